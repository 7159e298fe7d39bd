"""Telling when far rows have set the units of a default prior.

A slope's default is stated for one sd of its column. Rows with far values inflate that sd. If the model predicts them
with near certainty, they say nothing of the slope, and the default is better stated for the other, *near* rows.
"""

import numpy as np

from reweigh.arrays import Floats, Mask
from reweigh.inference.latent import Latent

# Rows say next to nothing if their log likelihoods together fall short of a perfect fit by less than this.
_MOST_CERTAIN_MISFIT = 0.05
# Far rows have set a column's units if it is this many times as wide with them as without. A lower bar would restate
# the defaults of ordinary skewed columns.
_MOST_STRETCH = 3.0
# A spread below this is rounding error: the near rows do not vary at all, so they offer no other units.
_LEAST_SPREAD = 1e-10


def near_weights(latent: Latent) -> Floats | None:
    """Weights without the rows that the mode predicts with near certainty; or None, if those are none or all."""
    is_certain = _certain_rows(latent)
    weights = latent.model.data.observations.trials * ~is_certain
    if not is_certain.any() or not weights.any():
        return None
    near: Floats = weights / weights.sum()
    return near


def is_stretched(columns: Floats, near: Floats) -> bool:
    """Whether far rows have set the units of some columns, each of which has a root mean square of 1 with them."""
    narrowest = np.linalg.svd(columns * np.sqrt(near), compute_uv=False)[-1]
    return bool(_LEAST_SPREAD < narrowest < 1 / _MOST_STRETCH)


def _certain_rows(latent: Latent) -> Mask:
    """The rows that the mode fits best, for as long as their misfits add up to next to nothing."""
    misfits = -latent.row_log_likelihoods()[:, 0]
    candidates = np.flatnonzero(misfits < _MOST_CERTAIN_MISFIT)
    best_first = candidates[misfits[candidates].argsort()]
    is_certain = np.zeros(len(misfits), dtype=bool)
    is_certain[best_first] = misfits[best_first].cumsum() < _MOST_CERTAIN_MISFIT
    return is_certain
