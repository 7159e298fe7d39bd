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


def find_walls(data: Data, columns: Floats, root: Floats) -> Mask:
    """Where the coefficients of `columns` have the covariance root root'."""
    runs = blocks(data.n_rows, min(len(columns), 50))
    variances = np.concatenate([np.square(root.T @ columns[:, run]).sum(axis=0) for run in runs])
    is_wall: Mask = variances > _WALL_VARIANCE
    if is_wall.any():
        is_wall &= data.family.escape(data.observations.response, data.observations.trials) != 0
    return is_wall


def walls_at(model: Model, normal: Gaussian) -> Mask:
    return find_walls(model.data, model.data.design, model.prior.basis @ normal.root[: model.n_coefficients])


def without_walls(latent: Latent) -> Gaussian:
    """The normal approximation to what the other rows say. Walls only cut pieces off it, so it makes a proposal."""
    model = latent.model
    is_wall = walls_at(model, latent.first_guess())
    return Latent(Model(model.data.take(~is_wall), model.prior), latent.point).approximation()
