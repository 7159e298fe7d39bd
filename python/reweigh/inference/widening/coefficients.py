"""Deciding whether the main predictor's default prior would overrule the data, and how far it must widen.

A default's size comes from the design, which one far value can stretch a thousandfold. So it is compared with the
likelihood alone. Along the directions that the data pin down, the prior widens until it no longer matters. Along a
separated direction it is all that bounds the posterior, so there it stays, unless it spoils the fit.

The prior's *pull* is the most that it moves any combination of the coefficients, in posterior sds.
"""

from dataclasses import replace

import numpy as np

from reweigh.arrays import Floats, Ints, Mask
from reweigh.inference.posterior import Gaussian
from reweigh.inference.walls import may_have_walls
from reweigh.inference.widening import separation
from reweigh.inference.widening.likelihood import Likelihood, likelihood_alone
from reweigh.inference.widening.near_rows import is_stretched, near_weights
from reweigh.inference.widening.standard import StandardCoordinates
from reweigh.model.data import Data
from reweigh.model.default_priors import complete, row_weights
from reweigh.model.indicators import cells_with_own_slopes, common_line
from reweigh.model.model import Model
from reweigh.model.priors import Priors
from reweigh.model.recipe import Recipe

# Where the likelihood's variance is this share of the prior's, the prior makes the posterior's sd 7% smaller.
_MOST_VARIANCE_RATIO = 0.15
# Beyond that, the prior's variance grows this many times as fast as the likelihood's, which takes the 7% towards 1%.
_VARIANCE_MARGIN = 60.0
# The most pull that a default may have. Laplace's method can understate it threefold, for binary rows in small groups.
_MOST_PULL = 0.15
# The pull of a widened prior. It is well below the limit, since the estimate that it rests on is as rough.
_WIDENED_PULL = 0.04
# The first look is taken under the prior, which hides a part of its own effect. So its bars are this much lower.
_FIRST_LOOK_SHARE = 0.7


def may_overrule(model: Model, normal: Gaussian) -> bool:
    """Whether the default needs a closer look, judging by a normal approximation to the posterior. Most do not."""
    # A normal response's unit is its own sd, which bounds every orthonormal coefficient.
    if model.data.family.is_quadratic:
        return False
    standard = StandardCoordinates.of(model)
    if not standard.members:
        return False
    root = standard.rows @ normal.root[standard.run]
    pull = np.linalg.norm(standard.at(normal.mean) @ root)
    return bool(
        pull > _FIRST_LOOK_SHARE * _MOST_PULL
        or _has_variance_above(root, _FIRST_LOOK_SHARE * _MOST_VARIANCE_RATIO)
        or may_have_walls(model, normal)
    )


def _has_variance_above(root: Floats, limit: float) -> bool:
    """Whether the covariance root root' exceeds the limit in some direction."""
    # The sum of the variances bounds the largest, and costs far less.
    return bool(np.vdot(root, root) > limit and np.linalg.norm(root, 2) ** 2 > limit)


def widen_coefficients(model: Model, recipe: Recipe, priors: Priors, start: Floats) -> Model:
    """The model with a wider default, or the very one that was given if its default can stay.

    `priors` are those that the user stated. `start` is a point near the mode, whose scales count as known.
    """
    own_slope_cells = cells_with_own_slopes(recipe, row_weights(model.data))
    is_vague = _in_levels_with_one_event(model.data, own_slope_cells)
    standard = StandardCoordinates.of(model)
    likelihood = likelihood_alone(standard, start, is_vague)
    if own_slope_cells and (restated := _restated_for_near_rows(model, likelihood, recipe, priors)):
        standard = StandardCoordinates.of(restated)
        likelihood = likelihood_alone(standard, start, is_vague)

    extra_sds = _extra_sds(likelihood)
    directions = likelihood.pinned
    if likelihood.n_separated and extra_sds.any():
        directions = separation.carrying_separated_levels(standard, likelihood, recipe)
    extra_root = directions * extra_sds
    if likelihood.n_separated:
        # A level without a slope of its own drags little, and releasing it would invent an effect from few rows.
        if likelihood.n_pinned and own_slope_cells:
            extra_root = separation.releasing_separated_levels(standard, likelihood, extra_root, start)
        extra_root = separation.fitting_walls(standard, likelihood, extra_root, start)
    return standard.widened(extra_root) if extra_root.any() else standard.model


def _in_levels_with_one_event(data: Data, own_slope_cells: list[Ints]) -> Mask:
    """The rows of the levels that have their own slope, but only one event, or only one trial without an event.

    That cannot pin down both the level's intercept and its slope, though their likelihood may have a peak far out.
    """
    observations = data.observations
    outcomes = [observations.response]
    if data.family.has_trials:
        outcomes.append(observations.trials - observations.response)
    found = np.zeros(data.n_rows, dtype=bool)
    for cells in own_slope_cells:
        for counts in outcomes:
            has_one = np.bincount(cells, counts) == 1
            found |= has_one[cells]
    return found


def _restated_for_near_rows(model: Model, likelihood: Likelihood, recipe: Recipe, priors: Priors) -> Model | None:
    """The model whose levels' own slopes are stated for the near rows; or None, unless far rows had set their units."""
    near = near_weights(likelihood.freed)
    if near is None or not is_stretched(common_line(recipe, row_weights(model.data)), near):
        return None
    restated = complete(priors, model.data, recipe, near).main
    main = replace(model.parameters.main, combinations=restated.combinations, priors=restated.priors)
    return Model(model.data, model.parameters.with_main(main))


def _extra_sds(likelihood: Likelihood) -> Floats:
    """The sd to add to the prior along each pinned direction, so that it neither narrows nor pulls the posterior."""
    prior_variances = 1 + _VARIANCE_MARGIN * np.maximum(likelihood.variances - _MOST_VARIANCE_RATIO, 0)
    estimates = likelihood.mode @ likelihood.pinned
    pull = float(np.linalg.norm(estimates * np.sqrt(likelihood.variances) / prior_variances))
    if pull > _MOST_PULL:
        # All directions widen alike, so that the prior does not take on the pattern of the estimates.
        prior_variances *= pull / _WIDENED_PULL
    return np.sqrt(prior_variances - 1)
