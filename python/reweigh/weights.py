"""Pareto smoothing and resampling of importance weights."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from reweigh import _core, seeds
from reweigh.arrays import MOST_MATRIX_CELLS, Floats, Ints, require_memory
from reweigh.errors import InputError, require_choice, whole_number

# The core may sort a whole column, if many of its ratios are tied. That takes this many numbers of memory a draw.
_WORK_A_DRAW = 4
# The core's record of one smoothed column takes up to this many numbers of memory, beside the column's weights.
_WORK_A_COLUMN = 24


@dataclass(frozen=True)
class SmoothedWeights:
    """What `psis` returns: log weights in the shape of the ratios, and the checks of those weights.

    For a vector of ratios, `pareto_k` and `ess` are numbers. For a matrix, they are arrays, with one entry a column.
    """

    log_weights: Floats
    pareto_k: Any
    ess: Any


def k_threshold(n_draws: int) -> float:
    """The largest Pareto k at which this many draws give a reliable estimate (Vehtari et al. 2024)."""
    return min(1 - 1 / math.log10(n_draws), 0.7)


def as_floats(values: ArrayLike, name: str) -> Floats:
    """`values` as a contiguous array of float64, copied only if need be. An error calls them `name`."""
    try:
        array = np.asarray(values)
        # NumPy would convert complex numbers, durations, dates and text, but the result would not be what was meant.
        if array.dtype.kind in "cmMSU":
            raise TypeError(f"they are of type {array.dtype}")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}.") from error
    is_contiguous = array.flags.c_contiguous or array.flags.f_contiguous
    return array if is_contiguous and array.flags.aligned else array.copy()


def read_r_eff(r_eff: ArrayLike, count: int, item: str) -> Floats:
    """The user's relative efficiency, checked, with a value for each of `count` items. `item` names one in errors."""
    efficiency = as_floats(r_eff, "r_eff")
    if efficiency.shape not in ((), (count,)) or not (np.isfinite(efficiency) & (efficiency > 0)).all():
        raise InputError(f"r_eff must be finite and positive: one number, or one for each {item}.")
    return np.full(count, efficiency)


def psis(log_ratios: ArrayLike, r_eff: ArrayLike = 1.0) -> SmoothedWeights:
    """Pareto smoothed importance weights for a vector of log ratios, or for each column of draws x columns.

    `r_eff` is the draws' effective sample size over their number: one value, or one a column. A ratio of -inf keeps
    a weight of zero. k is +inf where the tail cannot be fitted (20 draws or fewer), and -inf where it is flat.
    """
    ratios = as_floats(log_ratios, "log_ratios")
    if ratios.ndim not in (1, 2) or len(ratios) < 2 or ratios.size == 0:
        raise InputError(f"log_ratios must be a vector, or draws x columns, with 2 draws or more; not {ratios.shape}.")
    matrix = ratios.reshape(len(ratios), -1)
    n_draws, n_columns = matrix.shape
    efficiency = read_r_eff(r_eff, n_columns, "column")
    n_columns_at_once = min(n_columns, _core.threads())
    require_memory(matrix.size + _WORK_A_DRAW * n_draws * n_columns_at_once + _WORK_A_COLUMN * n_columns)
    try:
        log_weights, pareto_k, ess = _core.psis(matrix, efficiency)
    except ValueError as error:
        raise InputError(f"log_ratios cannot be smoothed: {error}.") from None
    if ratios.ndim == 1:
        return SmoothedWeights(log_weights[0], float(pareto_k[0]), float(ess[0]))
    return SmoothedWeights(log_weights.T, pareto_k, ess)


def resample(log_weights: ArrayLike, size: int, method: str = "systematic", seed: int | None = None) -> Ints:
    """`size` positions in `log_weights`, each as likely as its weight, in random order. Weights need not sum to 1.

    "systematic" picks each position its expected number of times, rounded up or down. "multinomial" picks
    independently.
    """
    require_choice("method", method, ("systematic", "multinomial"))
    values = as_floats(log_weights, "log_weights")
    size = whole_number("size", size, 0, MOST_MATRIX_CELLS)
    if values.ndim != 1 or values.size == 0:
        raise InputError(f"log_weights must be a vector that is not empty, but its shape is {values.shape}.")
    seed = seeds.resolve(seed)
    try:
        return _core.resample(values, size, method == "systematic", seed)
    except ValueError as error:
        raise InputError(f"log_weights cannot be resampled: {error}.") from None
