"""Second opinions on a row's Pareto k, which do not rest on its few most extreme draws.

A row that alone decides a parameter has k = 1. PSIS's own estimate is below 0.7 by chance for one such row in several,
and those are the samples that missed the tail, so the row's score is then far too high.
"""

import math

import numpy as np

from reweigh.arrays import Floats

# The mean excess falls short of k where the log likelihood varies little, as for a lone zero count. It overstates k
# where that varies much, as for a row that merely fits badly. These corrections hold at these variances, and between.
_VARIANCES = (0.0, 1.0)
_CORRECTIONS = (0.15, -0.1)


def _leverage(log_lik: Floats, eta: Floats) -> Floats:
    """The share of its predictor's precision that each row supplies, which in normal theory is its k.

    It is the curvature of a parabola fitted to the log likelihood over the standardised predictor.
    """
    standard = eta - eta.mean(axis=1, keepdims=True)
    standard /= np.maximum(standard.std(axis=1, keepdims=True), np.finfo(np.float64).tiny)
    bend = standard * standard
    bend -= standard * (bend * standard).mean(axis=1, keepdims=True) + bend.mean(axis=1, keepdims=True)
    squares = np.maximum(np.einsum("rn,rn->r", bend, bend), 1.0)
    leverage: Floats = -2 * np.einsum("rn,rn->r", bend, log_lik) / squares
    return leverage


def _mean_excess(log_lik: Floats) -> Floats:
    """Hill's estimate of k, from the top twentieth of the log ratios. It also sees a row that decides a scale."""
    tail_len = math.ceil(log_lik.shape[1] / 20)
    least = np.partition(log_lik, tail_len, axis=1)
    excess: Floats = least[:, tail_len] - least[:, :tail_len].mean(axis=1)
    return excess


def steady_k(log_lik: Floats, eta: Floats) -> Floats:
    """From rows x draws of the log likelihood and of the linear predictor."""
    correction = np.interp(log_lik.var(axis=1), _VARIANCES, _CORRECTIONS)
    k: Floats = np.maximum(_leverage(log_lik, eta), _mean_excess(log_lik) + correction)
    return k
