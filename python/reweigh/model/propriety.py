"""Refusing models whose posterior does not exist, or whose parameters the data cannot tell apart.

A family says in which direction a row's main predictor can run off, but says nothing of its other predictors. So only
the main one is checked for separation. Improper posteriors that get past these checks are left to the fit's own.
"""

from dataclasses import dataclass

import numpy as np

from reweigh.arrays import Floats
from reweigh.errors import InputError, warn
from reweigh.model.blocks import Coefficients, Covariance, Parameter
from reweigh.model.data import Data, LinearPredictor
from reweigh.model.kernel import rotated_design
from reweigh.model.model import Model
from reweigh.model.priors import Flat
from reweigh.model.terms import Term

_REMEDY = "Leave those priors out, which gives them weak defaults, or state proper ones."
# A warning names at most this many aliased columns, so that it stays readable.
_MOST_NAMED = 10
# A message names a coefficient if it moves the predictor by this share of the most that any does. Less is rounding.
_LEAST_MOVE_SHARE = 1e-6
# A flat direction lies within the aliased coordinates if the cosine between them is 1 but for rounding error.
_ALIASED_COSINE = 1 - 1e-12
# The same for a move that effects could make too. Its sums run over all rows, and carry more rounding error.
_STAND_IN_COSINE = 1 - 1e-9
# A residual above this share of the response's size is plainly real, so it needs no second pass of least squares.
_PLAIN_RESIDUAL = 1e-4
# A residual below this share of the numbers that went into it is rounding error: about 50 times a double's precision.
_ROUNDING_RESIDUAL = 1e-14
# A predictor with an sd of 20 at the mode suggests that the mode ran off. A linear program then decides.
_SUSPICIOUS_VARIANCE = 400.0
# Without separation, that program's best total move is 0. This much allows for the solver's tolerance.
_LEAST_SEPARATING_MOVE = 1e-6


def check(model: Model) -> None:
    """Makes the checks that need no fit."""
    parameters = model.parameters
    for auxiliary in parameters.auxiliaries:
        if auxiliary.kind.needs_proper_prior and isinstance(auxiliary.prior, Flat):
            raise InputError(f"A flat prior on {auxiliary.name} always makes the posterior improper. {_REMEDY}")
    for predictor, block in zip(model.data.predictors, parameters.coefficients, strict=True):
        if block.aliased:
            _check_aliasing(predictor, block)
    if residual_sd := parameters.residual_sd:
        _check_residual(model)
        _check_flat_residual_sd(model, residual_sd)
    _check_flat_sds(model)


def check_separation(model: Model, covariance: Floats | None) -> None:
    """Refuses a model whose likelihood never falls along some direction of the main predictor that has a flat prior.

    `covariance` is that of this predictor's coordinates where Newton's method stopped, or None if it failed.
    """
    data = model.data
    main = model.parameters.main
    if data.family.is_quadratic or not (flat := _FlatCoefficients.of(data.main, main)):
        return
    has_trials = data.observations.trials > 0
    columns = rotated_design(data.main.design, main)[:, has_trials]
    if covariance is not None:
        variances = np.einsum("an,an->n", covariance @ columns, columns)
        if variances.max() < _SUSPICIOUS_VARIANCE:
            return
    escape = data.family.escape(data.observations.response, data.observations.trials)[has_trials]
    mix = _separating_mix(columns.T @ flat.directions, escape)
    if mix is not None:
        names = ", ".join(map(repr, flat.moved_by(mix)))
        raise InputError(
            f"The data are separated: moving {names} towards infinity never fits any row worse. "
            f"Under flat priors the posterior is therefore improper. {_REMEDY}"
        )


def n_pinned_levels(data: Data, term: Term, column: Floats) -> int:
    """The number of levels whose effect on `column` can run off in neither direction.

    Outside the main predictor it is an upper bound, since it counts every level in which the column is not zero.
    """
    observations = data.observations
    if term.is_on_main:
        escape = data.family.escape(observations.response, observations.trials) * np.sign(column)
    else:
        escape = np.zeros(data.n_rows)
    is_moved = (column != 0) & (observations.trials > 0)
    is_bounded_above = np.bincount(term.codes, is_moved & (escape != 1), term.n_levels) > 0
    is_bounded_below = np.bincount(term.codes, is_moved & (escape != -1), term.n_levels) > 0
    return int((is_bounded_above & is_bounded_below).sum())


@dataclass(frozen=True)
class _FlatCoefficients:
    """Those coefficients of one predictor that have flat priors."""

    predictor: LinearPredictor
    block: Coefficients
    members: list[int]
    """Where they lie in the block."""
    directions: Floats
    """Orthonormal columns: the directions of the block's coordinates that no other prior sees."""

    @classmethod
    def of(cls, predictor: LinearPredictor, block: Coefficients) -> "_FlatCoefficients | None":
        members = [member for member, prior in enumerate(block.priors) if isinstance(prior, Flat)]
        if not members:
            return None
        directions, _ = np.linalg.qr(np.linalg.inv(block.combinations)[:, members])
        return cls(predictor, block, members, np.asarray(directions, np.float64))

    def moved_by(self, mix: Floats) -> list[str]:
        """The names of those that change along a combination of the `directions`."""
        changes = self.block.basis[self.members] @ (self.directions @ mix)
        column_sizes = np.array([np.abs(self.predictor.design[member]).max() or 1 for member in self.members])
        moves = np.abs(changes) * column_sizes
        moved = np.flatnonzero(moves >= _LEAST_MOVE_SHARE * moves.max())
        return [self.block.names[self.members[at]] for at in moved]


def _separating_mix(moves: Floats, escape: Floats) -> Floats | None:
    """A combination of the columns of `moves` that fits some row better and none worse, or None if there is none.

    `moves` is rows x directions. A row may move only the way of its `escape`, and not at all where that is 0.
    """
    from scipy.optimize import linprog

    gains = (moves * escape[:, None])[escape != 0]
    pinned = moves[escape == 0]
    best = linprog(
        -gains.sum(axis=0),
        A_ub=-gains,
        b_ub=np.zeros(len(gains)),
        A_eq=pinned,
        b_eq=np.zeros(len(pinned)),
        bounds=(-1, 1),
    )
    is_separated = best.fun is not None and best.fun < -_LEAST_SEPARATING_MOVE
    return best.x if is_separated else None


def _check_aliasing(predictor: LinearPredictor, block: Coefficients) -> None:
    """Warns of aliased columns, and refuses them if a flat direction lies wholly in what the data do not see."""
    if flat := _FlatCoefficients.of(predictor, block):
        _, cosines, mixes = np.linalg.svd(flat.directions[block.aliased])
        if cosines[0] > _ALIASED_COSINE:
            name = flat.moved_by(mixes[0])[-1]
            raise InputError(
                f"{name!r} is constant, or a combination of other columns, so under flat priors the posterior "
                f"is improper. Drop the column. Or: {_REMEDY.lower()}",
                column=name,
            )
    names = ", ".join(repr(block.names[member]) for member in block.aliased[:_MOST_NAMED])
    warn(
        f"The data cannot tell {names} from other columns (each is constant, or a combination of them). "
        "Predictions for such data are unaffected, but how the coefficients split the effect is up to their priors."
    )


def _check_residual(model: Model) -> None:
    """Refuses a normal response whose scatter the coefficients, or one term's intercepts, can absorb entirely."""
    data = model.data
    main = model.parameters.main
    target = data.observations.response - data.main.offset
    rank = len(main.names) - len(main.aliased)
    if data.n_rows > rank and _is_fitted_exactly(data.main.design, main, target):
        raise InputError("The response is constant, or the predictors give it exactly, so sigma has no posterior.")
    for term in data.terms:
        if "Intercept" in term.columns and term.is_on_main:
            _check_scatter_within_levels(term, target)


def _is_fitted_exactly(design: Floats, block: Coefficients, target: Floats) -> bool:
    """Whether least squares leaves only rounding error. The block's coordinates must be orthonormal."""
    basis = np.delete(block.basis, block.aliased, axis=1)
    size = np.abs(target).max()
    coefficients = np.zeros(len(design))
    residuals = target
    # The second pass removes the rounding error of the first.
    for _ in range(2):
        coefficients += basis @ (basis.T @ (design @ residuals)) / len(target)
        residuals = target - coefficients @ design
        worst = np.abs(residuals).argmax()
        if abs(residuals[worst]) > _PLAIN_RESIDUAL * size:
            return False
    size_of_addends = size + np.abs(coefficients) @ np.abs(design[:, worst])
    return bool(abs(residuals[worst]) <= _ROUNDING_RESIDUAL * size_of_addends)


def _check_scatter_within_levels(term: Term, target: Floats) -> None:
    if term.n_levels == len(target):
        problem = "has one row for each level, so its effects cannot be told from the residual. Drop its term"
        raise InputError(f"{term.name!r} {problem}.", column=term.name)
    one_of_each_level = np.empty(term.n_levels)
    one_of_each_level[term.codes] = target
    if (one_of_each_level[term.codes] == target).all():
        problem = "has one value of the response in each level, so sigma has no posterior. Fit one row a level"
        raise InputError(f"{term.name!r} {problem}.", column=term.name)


def _check_flat_residual_sd(model: Model, residual_sd: Parameter) -> None:
    """Refuses a flat prior on sigma if there are too few rows.

    When all flat scales grow together, the likelihood falls by one power for each row beyond the flat coefficients.
    That must exceed the number of those scales.
    """
    if not isinstance(residual_sd.prior, Flat):
        return
    data = model.data
    priors = [residual_sd.prior, *model.parameters.main.priors]
    for block in model.parameters.covariances:
        if data.terms[block.term].is_on_main:
            priors += block.sd_priors
    if data.n_rows <= sum(isinstance(prior, Flat) for prior in priors):
        raise InputError(f"With {data.n_rows} rows and flat priors, the posterior of sigma is improper. {_REMEDY}")


def _check_flat_sds(model: Model) -> None:
    """Refuses a flat prior on an sd that too few levels inform.

    As an sd grows, the likelihood falls by one power of it for each level that pins its effect down, less one for each
    flat coefficient that can stand in for an effect (Hobert and Casella 1996). It must fall by two.
    """
    for block in model.parameters.covariances:
        if any(isinstance(prior, Flat) for prior in block.sd_priors):
            _check_flat_sds_of(model, block)


def _check_flat_sds_of(model: Model, block: Covariance) -> None:
    data = model.data
    term = data.terms[block.term]
    moves = _flat_moves(model, term.predictor)
    columns = term.design[block.columns] * (data.observations.trials > 0)
    for name, prior, column in zip(block.sd_names, block.sd_priors, columns, strict=True):
        if isinstance(prior, Flat) and n_pinned_levels(data, term, column) - _n_stand_ins(moves, term, column) < 2:
            raise InputError(f"Too few levels inform {name}, so its flat prior leaves it improper. {_REMEDY}")


def _flat_moves(model: Model, predictor_index: int) -> Floats:
    """Orthonormal moves x rows, which span what one predictor's flat coefficients can do to the rows with trials."""
    data = model.data
    flat = _FlatCoefficients.of(data.predictors[predictor_index], model.parameters.coefficients[predictor_index])
    if flat is None:
        return np.empty((0, data.n_rows))
    columns = rotated_design(flat.predictor.design, flat.block) * (data.observations.trials > 0)
    moves, _ = np.linalg.qr(columns.T @ flat.directions)
    return np.asarray(moves.T, np.float64)


def _n_stand_ins(moves: Floats, term: Term, column: Floats) -> int:
    """How many combinations of some orthonormal moves of the predictor the effects on `column` could make too."""
    if not len(moves):
        return 0
    squares = np.bincount(term.codes, column**2, term.n_levels)
    lengths = np.sqrt(np.where(squares > 0, squares, 1))
    overlaps = np.array([np.bincount(term.codes, move * column, term.n_levels) / lengths for move in moves])
    cosines = np.linalg.svd(overlaps, compute_uv=False)
    return int((cosines > _STAND_IN_COSINE).sum())
