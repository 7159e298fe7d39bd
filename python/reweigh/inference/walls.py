"""Rows that bound the posterior on one side, and say nothing of the other.

A row with no events, or nothing else, is content once its predictor is far enough out. If the row has a far value, it
acts as a wall. A mode at the foot of that wall has a curvature that says nothing of how far the other side reaches.
"""

import numpy as np

from reweigh.arrays import Floats, Mask, blocks
from reweigh.inference.latent import Latent
from reweigh.inference.posterior import Gaussian
from reweigh.model.data import Data
from reweigh.model.model import Model

# A row's log likelihood is far from quadratic over 5 units of its predictor.
_WALL_VARIANCE = 25.0
# At the foot of a steep wall, the curvature makes the variance look no larger than this.
_FOOT_VARIANCE = 4.0
# Rows say next to nothing if their log likelihoods together fall short of a perfect fit by no more than this.
_IDLE_MISFIT = 0.05
# Far rows have set the units of a slope if its column is this many times as wide with them as without.
_MOST_STRETCH = 3.0


def find_walls(data: Data, columns: Floats, root: Floats, least_variance: float = _WALL_VARIANCE) -> Mask:
    """Where the coefficients of `columns` have the covariance root root'."""
    runs = blocks(data.n_rows, min(len(columns), 50))
    variances = np.concatenate([np.square(root.T @ columns[:, run]).sum(axis=0) for run in runs])
    is_wall: Mask = variances > least_variance
    if is_wall.any():
        is_wall &= data.family.escape(data.observations.response, data.observations.trials) != 0
    return is_wall


def walls_at(model: Model, normal: Gaussian, least_variance: float = _WALL_VARIANCE) -> Mask:
    root = model.parameters.main.basis @ normal.root[model.parameters.run_of(model.parameters.main)]
    return find_walls(model.data, model.data.main.design, root, least_variance)


def may_have_walls(model: Model, normal: Gaussian) -> bool:
    return bool(walls_at(model, normal, _FOOT_VARIANCE).any())


def _idle_rows(latent: Latent) -> Mask:
    misfits = -latent.row_log_likelihoods()[:, 0]
    near = np.flatnonzero(misfits < _IDLE_MISFIT)
    near = near[misfits[near].argsort()]
    is_idle = np.zeros(len(misfits), dtype=bool)
    is_idle[near[misfits[near].cumsum() < _IDLE_MISFIT]] = True
    return is_idle


def near_weights(latent: Latent) -> Floats | None:
    """Weights without the rows that the mode predicts with near certainty; or None, if those are none or all."""
    is_idle = _idle_rows(latent)
    weights = latent.model.data.observations.trials * ~is_idle
    return weights / weights.sum() if is_idle.any() and weights.any() else None


def is_stretched(columns: Floats, near: Floats) -> bool:
    """Whether far rows have set the units of some columns, each of which has a root mean square of 1 with them."""
    narrowest = np.linalg.svd(columns * np.sqrt(near), compute_uv=False)[-1]
    # Rounding error is no spread at all.
    return bool(1e-10 < narrowest < 1 / _MOST_STRETCH)


def without_walls(latent: Latent) -> Gaussian:
    """The normal approximation to what the other rows say. Walls only cut pieces off it, so it makes a proposal."""
    model = latent.model
    is_wall = walls_at(model, latent.normal())
    return Latent.of(Model(model.data.take(~is_wall), model.parameters), latent.point).at_peak().normal()
