"""Which doses set the centre and the scale of an assay's prior.

The prior expects a curve to rise over about the range of the doses. A dose far beyond the rise, such as a
range-finding one, would make it expect a far flatter curve than the counts show. Such doses stay in the likelihood, but
the prior is that of the assay without them.
"""

import math

import numpy as np

from reweigh.arrays import Floats, Mask
from reweigh.dose.counts import Counts
from reweigh.dose.likeliest import INTERCEPT, SLOPE, Fits

# A dose is far if even the shallowest curve that the counts allow moves by this many logits on the way to it. That
# takes a response of 50% to 1 in 3,000.
_FAR_LOGITS = 8
# The counts allow a curve whose log likelihood is within this of the best, as a 95% profile interval does.
_ALLOWED_LOSS = 1.92
# Bisection then finds that slope to within 1% of the best one.
_N_HALVINGS = 7
# The counts pin the slope down if the shallowest that they allow is above this share of the best.
_PINNED = 0.5
# In a series of doses this reaches the next one, even if the steps are uneven, and not the one after.
_NEIGHBOURING_STEPS = 1.5
# Far doses are left out only if that shrinks the doses' sd to this share. The prior is wide enough for less.
_WORTH_NARROWING = 0.5


def _shallowest_slope(best: Fits, pivot: Floats) -> Floats:
    """By bisection, turning each curve about its pivot. Scatter between rows weakens the evidence in proportion."""
    counts = best.counts
    n_spare = np.maximum(counts.sums(counts.trials > 0) - 2, 1)
    least = best.log_likelihood() - _ALLOWED_LOSS * np.maximum(best.deviance() / n_spare, 1)
    slope = best.parameters[:, SLOPE]
    flattening = np.zeros_like(best.parameters)
    flattening[:, INTERCEPT] = slope * (pivot - best.anchor)
    flattening[:, SLOPE] = -slope
    kept = np.zeros(len(counts))
    for halving in range(1, _N_HALVINGS + 1):
        trial = kept + 0.5**halving
        is_too_flat = best.moved(best.parameters + (1 - trial)[:, None] * flattening).log_likelihood() < least
        kept = np.where(is_too_flat, trial, kept)
    return kept * np.abs(slope)


def _least_reach(counts: Counts, distance: Floats, is_pinned: Mask) -> Floats:
    """The distance within which doses always count. A scale needs two, so it takes in the two nearest.

    Where the counts do not pin the slope down, as in a jump from none to all, it takes in their neighbours too. The
    prior is then all that keeps the slope finite, and should not be widened to follow it.
    """
    nearest = counts.least(np.where(distance == counts.least(distance)[counts.owners], counts.dose, math.inf))
    from_nearest = np.abs(counts.dose - nearest[counts.owners])
    second = counts.least(np.where(from_nearest > 0, distance, math.inf))
    step = counts.most(np.where(distance <= second[counts.owners], from_nearest, 0))
    return np.where(is_pinned, second, second + _NEIGHBOURING_STEPS * step)


def _sd(counts: Counts, rows: Mask) -> Floats:
    mean = counts.sums(counts.dose * rows) / counts.sums(rows)
    return np.sqrt(counts.sums(np.square(counts.dose - mean[counts.owners]) * rows) / counts.sums(rows))


def near_ranges(best: Fits) -> tuple[Floats, Floats]:
    """Each assay's lowest and highest dose that count for the prior, from its likeliest logistic curve.

    Where all doses count, these are -inf and inf.
    """
    counts = best.counts
    weights = best.weights()
    # The dose where the curve is best known.
    pivot = counts.sums(weights * counts.dose) / counts.sums(weights)
    distance = np.abs(counts.dose - pivot[counts.owners])
    slope = _shallowest_slope(best, pivot)
    is_pinned = slope > _PINNED * np.abs(best.parameters[:, SLOPE])
    reach = np.maximum(_FAR_LOGITS / slope, _least_reach(counts, distance, is_pinned))
    is_near = distance <= reach[counts.owners]
    is_narrowed = _sd(counts, counts.is_new_dose & is_near) < _WORTH_NARROWING * _sd(counts, counts.is_new_dose)
    lowest = counts.least(np.where(is_near, counts.dose, math.inf))
    highest = counts.most(np.where(is_near, counts.dose, -math.inf))
    return np.where(is_narrowed, lowest, -math.inf), np.where(is_narrowed, highest, math.inf)
