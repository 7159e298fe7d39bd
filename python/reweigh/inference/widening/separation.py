"""Widening the default prior where some directions are separated.

There the prior is all that bounds the posterior, so it stays as it is, with three exceptions: it must not hold the
common line back, tie a separated level so closely to the others that it drags them, or keep the walls from being
fitted. Everything here is in the standard coordinates.
"""

import numpy as np

from reweigh.arrays import Floats
from reweigh.inference.latent import Latent, log_likelihoods
from reweigh.inference.widening.likelihood import FULL_FREEDOM, MOST_FREEDOM, Likelihood
from reweigh.inference.widening.standard import StandardCoordinates
from reweigh.model.basis import Basis
from reweigh.model.default_priors import row_weights
from reweigh.model.indicators import common_line
from reweigh.model.recipe import Recipe

# The coefficients with defaults can make a move of the common line if their columns keep this share of its length.
_WITHIN_SPAN = 0.9999
# A move of the common line counts as separated if less than this share of its length is pinned. Carrying it along
# would magnify its separated part by the inverse of that share.
_LEAST_PINNED_SHARE = 0.1

# In the likelihood's sds: how far separated levels may drag the others. Releasing one leaves its own interval far
# wider, so this allows more than the pull that pinned directions put up with.
_MOST_DRAG = 0.35
# How far they may still drag once released, which is that usual pull.
_RELEASED_DRAG = 0.15
# Each release frees the levels that strain most, and costs a search for the mode at each size that it tries.
_MOST_RELEASES = 4

# Walls can be fitted perfectly, so minus their log likelihood is their *misfit*. The prior may leave this much of it,
# and 1 more for each separated direction. A lower bar would widen the prior for any separated data.
_MOST_MISFIT = 5.0
# Many walls add up to more. So the prior may also leave this share of the misfit that they have at its centre.
_MOST_MISFIT_SHARE = 0.05
# Once it has to widen, it goes on to this share of that allowance, so that it does not end at the edge of it.
_WIDENED_MISFIT = 0.3


def carrying_separated_levels(standard: StandardCoordinates, likelihood: Likelihood, recipe: Recipe) -> Floats:
    """The pinned directions, each with a separated part added, so that all levels go along with the common line.

    The likelihood cannot tell these from the pinned directions. But if the prior widened along those alone, a level
    without events would stay behind, and hold the common line back.
    """
    pinned = likelihood.pinned
    common = _common_directions(standard, recipe)
    # The principal angles pair combinations of the pinned directions with combinations of the common ones.
    pinned_mixes, cosines, common_mixes = np.linalg.svd(pinned.T @ common, full_matrices=False)
    is_pinned = cosines > _LEAST_PINNED_SHARE
    separated_parts = (common - pinned @ (pinned.T @ common)) @ common_mixes[is_pinned].T
    directions: Floats = pinned + separated_parts / cosines[is_pinned] @ pinned_mixes[:, is_pinned].T
    return directions


def _common_directions(standard: StandardCoordinates, recipe: Recipe) -> Floats:
    """Orthonormal columns that span the moves of the common line, which move all levels of every indicator alike."""
    columns = standard.columns
    weights = row_weights(standard.model.data)
    basis = Basis.of(columns, weights).to_coefficients
    overlaps = basis.T @ (columns @ (common_line(recipe, weights) * weights).T)
    mixes, cosines, _ = np.linalg.svd(overlaps, full_matrices=False)
    changes = basis @ mixes[:, cosines > _WITHIN_SPAN]
    directions, _ = np.linalg.qr(standard.moves(changes))
    return directions


def releasing_separated_levels(
    standard: StandardCoordinates, likelihood: Likelihood, extra_root: Floats, start: Floats
) -> Floats:
    """The extra root, with a column added wherever a separated level drags the others along.

    A strain without deaths at a far dose needs a slope near zero. It must not force that slope on the other strains.
    """

    def mode_with(*columns: Floats) -> Floats:
        latent = Latent.of(standard.widened(np.column_stack(columns)), start)
        return standard.at(latent.point)

    # The drag is how far the pinned directions lie from where they would be without the tie.
    drag = likelihood.distance
    for _ in range(_MOST_RELEASES):
        mode = mode_with(extra_root)
        # The prior's force on the mode shows which of the separated levels are straining at it.
        prior_covariance = np.eye(standard.size) + extra_root @ extra_root.T
        force = np.linalg.solve(prior_covariance, mode).astype(np.float64)
        direction = likelihood.separated_direction(force)
        released = mode_with(extra_root, FULL_FREEDOM * direction)
        if drag(mode, released) < _MOST_DRAG:
            break
        size = 1.0
        while size < FULL_FREEDOM and drag(mode_with(extra_root, size * direction), released) > _RELEASED_DRAG:
            size *= 2
        extra_root = np.column_stack([extra_root, size * direction])
    return extra_root


def fitting_walls(standard: StandardCoordinates, likelihood: Likelihood, extra_root: Floats, start: Floats) -> Floats:
    """The extra root, with one more column that points to the separated mode.

    That column is zero unless the prior is too narrow to fit the walls, which happens where far values have shrunk it.
    """
    direction = likelihood.separated_direction(likelihood.mode)

    def extended_by(size: float) -> Floats:
        return np.column_stack([extra_root, size * direction])

    def misfit_with(size: float) -> float:
        latent = Latent.of(standard.widened(extended_by(size)), start)
        return -float(latent.row_log_likelihoods()[likelihood.is_wall].sum())

    allowed = _allowed_misfit(standard, likelihood, start)
    if misfit_with(0) <= allowed:
        return extended_by(0)
    size = 1.0
    while size < MOST_FREEDOM and misfit_with(size) > _WIDENED_MISFIT * allowed:
        size *= 2
    return extended_by(size)


def _allowed_misfit(standard: StandardCoordinates, likelihood: Likelihood, start: Floats) -> float:
    model = standard.model
    main = model.parameters.main
    central_eta = model.data.main.offset + main.basis @ main.centre @ model.data.main.design
    central_misfit = -float(log_likelihoods(model, start, central_eta[:, None])[likelihood.is_wall].sum())
    return max(_MOST_MISFIT + likelihood.n_separated, _MOST_MISFIT_SHARE * central_misfit)
