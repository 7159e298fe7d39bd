"""Second opinions on a row's Pareto k, which do not rest on its few most extreme draws.

A row that alone decides a parameter has k = 1. PSIS's own estimate is below 0.7 by chance for one such row in several,
and those are the samples that missed the tail, so the row's score is then far too high.
"""

import math

import numpy as np

from reweigh.arrays import Floats
from reweigh.results import buffers

# The mean excess falls short of k where the log likelihood varies little, as for a lone zero count. It overstates k
# where that varies much, as for a row that merely fits badly. So it gets a correction, interpolated between these.
_VARIANCES = (0.0, 1.0)
_CORRECTIONS = (0.15, -0.1)
# The mean excess is taken over one draw in this many. A longer tail has less noise, but takes in more of the bulk.
_DRAWS_PER_TAIL_DRAW = 20


def _leverage(log_lik: Floats, eta: Floats) -> Floats:
    """The share of its predictor's precision that each row supplies, which in normal theory is its k.

    It is the curvature of a parabola fitted to the log likelihood over the standardised predictor.
    """
    standard = np.subtract(eta, eta.mean(axis=1, keepdims=True), out=buffers.empty(*eta.shape))
    standard /= np.maximum(standard.std(axis=1, keepdims=True), np.finfo(np.float64).tiny)
    # With its linear and constant parts taken out, the square's coefficient is that of a simple regression.
    square = np.square(standard, out=buffers.empty(*eta.shape))
    slope = (square * standard).mean(axis=1, keepdims=True)
    line = np.multiply(standard, slope, out=standard)
    line += square.mean(axis=1, keepdims=True)
    square -= line
    # The floor keeps the division finite for a predictor that does not vary.
    sum_of_squares = np.maximum(np.einsum("rn,rn->r", square, square), 1.0)
    leverage: Floats = -2 * np.einsum("rn,rn->r", square, log_lik) / sum_of_squares
    return leverage


def _mean_excess(log_lik: Floats) -> Floats:
    """Hill's estimate of k, from the largest log ratios. Unlike the leverage, it sees a row that decides a scale."""
    tail_len = math.ceil(log_lik.shape[1] / _DRAWS_PER_TAIL_DRAW)
    # The largest ratios belong to the least likelihoods.
    least = np.partition(log_lik, tail_len, axis=1)
    excess: Floats = least[:, tail_len] - least[:, :tail_len].mean(axis=1)
    return excess


def steady_k(log_lik: Floats, eta: Floats) -> Floats:
    """The larger of two estimates of each row's k, from rows x draws of the log likelihood and of the predictor."""
    correction = np.interp(log_lik.var(axis=1), _VARIANCES, _CORRECTIONS)
    k: Floats = np.maximum(_leverage(log_lik, eta), _mean_excess(log_lik) + correction)
    return k
