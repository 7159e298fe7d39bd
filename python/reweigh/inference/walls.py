"""Walls: rows that bound the posterior on one side, and say nothing of the other.

A row with no events, or with nothing but events, fits perfectly once its predictor is far enough out. If the row has a
far value, a tiny change in a coefficient takes it from there to a hopeless fit, so it acts as a wall. At the foot of
that wall, the mode's curvature says nothing of how far the other side reaches.

Only the main predictor has walls in this sense, since it is the one whose direction of escape a family knows.
"""

import numpy as np

from reweigh.arrays import Floats, Mask
from reweigh.inference.latent import Latent
from reweigh.inference.posterior import Gaussian
from reweigh.model.data import Data
from reweigh.model.kernel import design_chunks
from reweigh.model.model import Model

# Such a row is a wall if its predictor has an sd above 5, over which its log likelihood is far from quadratic.
_WALL_VARIANCE = 25.0
# At the foot of a steep wall, the wall's own curvature can make that variance look as small as this.
_FOOT_VARIANCE = 4.0


def find_walls(data: Data, columns: Floats, root: Floats, least_variance: float = _WALL_VARIANCE) -> Mask:
    """The rows that are walls, if the coefficients of some of the main `columns` have the covariance root root'."""
    chunks = design_chunks(columns)
    variances = np.concatenate([np.square(root.T @ columns[:, rows]).sum(axis=0) for rows in chunks])
    is_wall: Mask = variances > least_variance
    if is_wall.any():
        is_wall &= data.family.escape(data.observations.response, data.observations.trials) != 0
    return is_wall


def walls_at(model: Model, normal: Gaussian, least_variance: float = _WALL_VARIANCE) -> Mask:
    """The rows that are walls under a normal approximation to all parameters."""
    main = model.parameters.main
    root = main.basis @ normal.root[model.parameters.run_of(main)]
    return find_walls(model.data, model.data.main.design, root, least_variance)


def may_have_walls(model: Model, normal: Gaussian) -> bool:
    """Whether any row could be a wall, even if the normal approximation was taken at its foot."""
    return bool(walls_at(model, normal, _FOOT_VARIANCE).any())


def without_walls(latent: Latent) -> Gaussian:
    """The normal approximation to what the other rows say. Walls only cut pieces off it, so it makes a proposal."""
    model = latent.model
    is_wall = walls_at(model, latent.normal())
    other_rows = Model(model.data.take(~is_wall), model.parameters)
    return Latent.of(other_rows, latent.point).at_peak().normal()
