"""Widening the default priors where they would overrule the data.

A default's scale comes from the design, which one far value can stretch a thousandfold. So the likelihood is looked at
without the defaults. Along the directions that the data pin down from both sides, the prior widens until it no longer
matters. Along a separated direction it is all that bounds the posterior, so there it stays, unless it spoils the fit.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from reweigh.arrays import Floats, Ints, Mask
from reweigh.inference.importance.target import RouteError
from reweigh.inference.latent import Latent, log_likelihoods
from reweigh.inference.posterior import Gaussian
from reweigh.inference.walls import find_walls, is_stretched, may_have_walls, near_weights
from reweigh.model.basis import Basis
from reweigh.model.data import Data
from reweigh.model.default_priors import complete
from reweigh.model.indicators import cells_with_own_slopes, common_line
from reweigh.model.model import Model
from reweigh.model.priors import Normal, Priors
from reweigh.model.recipe import Recipe

# The likelihood's variance along a direction, over the prior's, from which the prior starts to narrow the posterior.
_MOST_VARIANCE_RATIO = 0.15
# Beyond that, the prior's variance grows this many times as fast as the likelihood's.
_VARIANCE_MARGIN = 60.0
# In posterior sds: how far the prior may move any combination of coefficients, and how far it does once widened.
# Laplace's method can understate both threefold, for binary rows in small groups.
_MOST_PULL = 0.15
_WIDENED_PULL = 0.04
# The first look is taken under the prior, which hides a part of its own effect.
_SCREEN = 0.7
# The factors by which the defaults are widened to see the likelihood alone. Rounding can defeat the larger ones.
_FREEDOMS = (1e5, 1e3, 30.0, 0.0)
# After far values, even the first of those may hold the mode back. It may if the mode lies beyond this share of it.
_HELD_SHARE = 0.1
_MOST_FREEDOM = 1e9
# Separated rows can be fitted perfectly. The prior spoils their fit if it leaves more than this share of the misfit
# that they have at its centre, and more than this much log likelihood beside 1 for each separated direction.
_MOST_MISFIT_SHARE = 0.05
_MOST_MISFIT = 5.0
# Once it has to widen, it goes on until the misfit is this share of that allowance.
_WIDENED_MISFIT = 0.3
# In sds: how far separated levels may drag the others. Each release frees those that strain most.
_MOST_DRAG = 0.35
_MOST_RELEASES = 4
# A function is among those that the defaults cover if its projection on their columns keeps this share of its length.
_WITHIN_SPAN = 0.9999
# A move of the common line counts as separated if less than this share of its length is pinned.
_LEAST_COSINE = 0.1
# A floor under each row's curvature, so that a row that is fitted perfectly still shows its direction.
_LEAST_CURVATURE = 1e-12
# The step in the predictor over which curvatures are measured.
_DIFFERENCE = 0.05


@dataclass(frozen=True)
class _Defaults:
    """A model's default priors on coefficients, in coordinates that are standard normal under them."""

    model: Model
    positions: list[int]
    rows: Floats
    """They turn the model's coordinates into the standard ones, but for `means`."""
    means: Floats

    @classmethod
    def of(cls, model: Model) -> "_Defaults":
        prior, names = model.parameters.main, set(model.parameters.defaults)
        normals = {
            position: each
            for position, each in enumerate(prior.priors)
            if isinstance(each, Normal) and model.names[position] in names and position not in prior.aliased
        }
        sds = np.array([each.sd for each in normals.values()])
        means = np.array([each.mean for each in normals.values()])
        return cls(model, list(normals), prior.combinations[list(normals)] / sds[:, None], means / sds)

    @property
    def weights(self) -> Floats:
        trials = self.model.data.observations.trials
        weights: Floats = trials / trials.sum()
        return weights

    def standardised(self, point: Floats) -> Floats:
        return self.rows @ point[: self.model.parameters.n_coefficients] - self.means

    def of_coefficients(self, directions: Floats) -> Floats:
        """Turns columns that move the coefficients with defaults into those that move the standard coordinates."""
        moves: Floats = (
            np.linalg.solve(self.model.parameters.main.basis.T, self.rows.T).T[:, self.positions] @ directions
        )
        return moves

    def common_directions(self, recipe: Recipe) -> Floats:
        """Orthonormal columns that move all levels of every step alike."""
        columns, weights = self.model.data.main.design[self.positions], self.weights
        basis = Basis.of(columns, weights, list(range(len(columns)))).to_coefficients
        directions, cosines, _ = np.linalg.svd(basis.T @ (columns @ (common_line(recipe, weights) * weights).T), False)
        return np.linalg.qr(self.of_coefficients(basis @ directions[:, cosines > _WITHIN_SPAN]))[0]

    def with_spread(self, spread: Floats) -> Model:
        """The model whose prior also has the covariance spread spread', in the standard coordinates."""
        directions, sizes, _ = np.linalg.svd(spread, full_matrices=False)
        narrowing = np.eye(len(directions)) + (directions * (1 / np.hypot(1, sizes) - 1)) @ directions.T
        combinations = self.model.parameters.main.combinations.copy()
        combinations[self.positions] = narrowing @ self.rows
        means = (narrowing @ self.means).tolist()
        parameters = self.model.parameters
        changes = {parameters.main.names[at]: Normal(mean, 1) for at, mean in zip(self.positions, means, strict=True)}
        main = replace(parameters.main.with_priors(changes), combinations=combinations)
        return Model(self.model.data, parameters.with_main(main))


def may_overrule(model: Model, normal: Gaussian) -> bool:
    """A quick look at a normal approximation to the posterior. It clears the defaults of most fits."""
    # A normal response's unit is its own sd, which bounds every orthonormal coefficient.
    if model.data.family.is_quadratic or not (defaults := _Defaults.of(model)).positions:
        return False
    spread = defaults.rows @ normal.root[: model.parameters.n_coefficients]
    pull = np.linalg.norm(defaults.standardised(normal.mean) @ spread)
    most = _SCREEN * _MOST_VARIANCE_RATIO
    # The sum of the variances bounds the largest, and costs far less.
    if pull > _SCREEN * _MOST_PULL or (np.vdot(spread, spread) > most and np.linalg.norm(spread, 2) ** 2 > most):
        return True
    return may_have_walls(model, normal)


@dataclass(frozen=True)
class _Likelihood:
    """What the data say of the coefficients, in the defaults' standard coordinates."""

    mode: Floats
    pinned: Floats
    """Orthonormal columns: the directions that the data bound on both sides."""
    variances: Floats
    """Along each of those."""
    is_wall: Mask
    freed: Latent

    @classmethod
    def of(cls, defaults: _Defaults, freed: Latent, is_vague: Mask) -> "_Likelihood":
        """The rows that are vague count for nothing."""
        data = defaults.model.data
        around = freed.row_log_likelihoods([-_DIFFERENCE, 0, _DIFFERENCE])
        curvatures = np.fmax(around @ [-1, 2, -1] / _DIFFERENCE**2, _LEAST_CURVATURE)
        columns = data.main.design[defaults.positions]

        def root_and_rest(weights: Floats) -> tuple[Floats, Floats]:
            """A root of the coefficients' covariance, and the directions that these rows do not see."""
            total = max(float(weights.sum()), _LEAST_CURVATURE)
            basis = Basis.of(columns, weights / total, list(range(len(columns))))
            root = np.delete(basis.to_coefficients, basis.aliased, axis=1) / math.sqrt(total)
            return root, basis.to_coefficients[:, basis.aliased]

        is_wall = find_walls(data, columns, root_and_rest(curvatures)[0])
        root, separated = root_and_rest(curvatures * ~(is_wall | is_vague) * (data.observations.trials > 0))
        pinned = np.linalg.qr(defaults.of_coefficients(separated), mode="complete")[0][:, separated.shape[1] :]
        spread = pinned.T @ defaults.of_coefficients(root)
        covariance = spread @ spread.T
        if data.terms:
            # The rows' curvatures take the effects as known.
            covariance += pinned.T @ defaults.rows @ freed.covariance @ defaults.rows.T @ pinned
        variances, directions = np.linalg.eigh(covariance)
        # Newton's method creeps along a steep wall, and may stop there. One step without the walls makes up for that.
        slopes = np.where(is_wall | is_vague, 0, around @ [-1, 0, 1] / (2 * _DIFFERENCE))
        mode = defaults.standardised(freed.point) + pinned @ spread @ (root.T @ (columns @ slopes))
        return cls(mode, pinned @ directions, np.maximum(variances, 0), is_wall, freed)

    def separated_part(self, move: Floats) -> Floats:
        """The direction of what is left of a move without the pinned directions."""
        rest = move - self.pinned @ (move @ self.pinned)
        direction: Floats = rest / (np.linalg.norm(rest) or 1)
        return direction

    def distance(self, first: Floats, second: Floats) -> float:
        """Along the pinned directions, in the likelihood's sds."""
        return float(np.linalg.norm((first - second) @ self.pinned / np.sqrt(self.variances + 1e-300)))

    def needed_spreads(self) -> Floats:
        """The sd to add to the prior along each pinned direction."""
        variances = 1 + _VARIANCE_MARGIN * np.maximum(self.variances - _MOST_VARIANCE_RATIO, 0)
        pull = float(np.linalg.norm(self.mode @ self.pinned * np.sqrt(self.variances) / variances))
        # All directions widen alike, so that the prior does not take on the pattern of the estimates.
        return np.sqrt(variances * (pull / _WIDENED_PULL if pull > _MOST_PULL else 1) - 1)

    def carrying_separated(self, common: Floats) -> Floats:
        """The pinned directions, changed so that separated levels go along with the common line.

        The likelihood cannot tell them from `pinned`. Otherwise a level without events would hold the line back.
        """
        seen, cosines, mixes = np.linalg.svd(self.pinned.T @ common, full_matrices=False)
        is_pinned = cosines > _LEAST_COSINE
        separated_parts = (common - self.pinned @ (self.pinned.T @ common)) @ mixes[is_pinned].T
        directions: Floats = self.pinned + separated_parts / cosines[is_pinned] @ seen[:, is_pinned].T
        return directions


def _in_levels_with_one_event(data: Data, cells: list[Ints]) -> Mask:
    """One event cannot pin down a level's intercept and its slope, though their likelihood may have a peak far out."""
    response, trials = data.observations.response, data.observations.trials
    found = np.zeros(data.n_rows, dtype=bool)
    for codes in cells:
        for counts in (response, trials - response) if data.family.has_trials else (response,):
            found |= (np.bincount(codes, counts) == 1)[codes]
    return found


def _likelihood(defaults: _Defaults, start: Floats, is_vague: Mask) -> _Likelihood:
    def freed_by(freedom: float) -> _Likelihood | None:
        with suppress(ArithmeticError, np.linalg.LinAlgError):
            spread = freedom * np.eye(len(defaults.positions))
            return _Likelihood.of(defaults, Latent.of(defaults.with_spread(spread), start), is_vague)
        return None

    for freedom in _FREEDOMS:
        if likelihood := freed_by(freedom):
            is_held = np.linalg.norm(likelihood.mode) > _HELD_SHARE * _FREEDOMS[0]
            return (freed_by(_MOST_FREEDOM) if is_held else None) or likelihood
    raise RouteError("the likelihood's curvature cannot be computed")


def _along_separation(defaults: _Defaults, likelihood: _Likelihood, spread: Floats, start: Floats) -> Floats:
    """The column to add to `spread`, towards a separated mode. It is zero unless far values cramp the prior."""
    direction = likelihood.separated_part(likelihood.mode)

    def misfit_with(size: float) -> float:
        latent = Latent.of(defaults.with_spread(np.column_stack([spread, size * direction])), start)
        return -float(latent.row_log_likelihoods()[likelihood.is_wall].sum())

    model = defaults.model
    central = (
        model.data.main.offset + model.parameters.main.basis @ model.parameters.main.centre @ model.data.main.design
    )
    at_centre = -float(log_likelihoods(model, start, central[:, None])[likelihood.is_wall].sum())
    n_separated = len(direction) - len(likelihood.variances)
    allowed = max(_MOST_MISFIT + n_separated, _MOST_MISFIT_SHARE * at_centre)
    if misfit_with(0) <= allowed:
        return 0 * direction
    size = 1.0
    while size < _MOST_FREEDOM and misfit_with(size) > _WIDENED_MISFIT * allowed:
        size *= 2
    return size * direction


def _releasing_separated(defaults: _Defaults, likelihood: _Likelihood, spread: Floats, start: Floats) -> Floats:
    """Adds to `spread` wherever the prior ties a separated level so closely to the others that it drags them along.

    A strain without deaths at a far dose needs a slope near zero. It must not force that slope on the other strains.
    """

    def mode_with(*columns: Floats) -> Floats:
        return defaults.standardised(Latent.of(defaults.with_spread(np.column_stack(columns)), start).point)

    for _ in range(_MOST_RELEASES):
        mode = mode_with(spread)
        # The prior's force on the mode shows which of the separated levels are straining at it.
        force = np.linalg.solve(np.eye(len(mode)) + spread @ spread.T, mode)
        direction = likelihood.separated_part(force.astype(np.float64))
        released = mode_with(spread, _FREEDOMS[0] * direction)
        if likelihood.distance(mode, released) < _MOST_DRAG:
            break
        size = 1.0
        while size < _FREEDOMS[0] and likelihood.distance(mode_with(spread, size * direction), released) > _MOST_PULL:
            size *= 2
        spread = np.column_stack([spread, size * direction])
    return spread


def _for_near_rows(defaults: _Defaults, likelihood: _Likelihood, recipe: Recipe, priors: Priors) -> Model | None:
    """States the levels' own slopes for the rows that inform them, if other rows had set their units."""
    near, model = near_weights(likelihood.freed), defaults.model
    if near is None or not is_stretched(common_line(recipe, defaults.weights), near):
        return None
    restated = complete(priors, model.data, recipe, near).main
    main = replace(model.parameters.main, combinations=restated.combinations, priors=restated.priors)
    return Model(model.data, model.parameters.with_main(main))


def widen_coefficients(model: Model, recipe: Recipe, priors: Priors, start: Floats) -> Model:
    """The model that was given, if its defaults can stay. `start` is near the mode, and its scales count as known."""
    defaults = _Defaults.of(model)
    cells = cells_with_own_slopes(recipe, defaults.weights)
    is_vague = _in_levels_with_one_event(model.data, cells)
    likelihood = _likelihood(defaults, start, is_vague)
    if cells and (restated := _for_near_rows(defaults, likelihood, recipe, priors)):
        model, defaults = restated, _Defaults.of(restated)
        likelihood = _likelihood(defaults, start, is_vague)
    spreads = likelihood.needed_spreads()
    spread = likelihood.pinned * spreads
    if len(spreads) < len(defaults.positions):
        if spreads.any():
            spread = likelihood.carrying_separated(defaults.common_directions(recipe)) * spreads
        # A step alone drags little, and releasing it would invent an effect for a level with few rows.
        if len(spreads) and cells:
            spread = _releasing_separated(defaults, likelihood, spread, start)
        spread = np.column_stack([spread, _along_separation(defaults, likelihood, spread, start)])
    return defaults.with_spread(spread) if spread.any() else model
