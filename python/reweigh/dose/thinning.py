"""Choosing the few draws of a curve that are kept, so that they give nearly the quantiles of all."""

import math

import numpy as np

from reweigh.arrays import Ints
from reweigh.dose.draws import Draws

# A strip holds about this many draws. Fewer would resolve the steepness better, and more the position.
_STRIP = 40
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


def representatives(draws: Draws, count: int) -> Ints:
    """The positions of `count` draws, which divides their number.

    The draws are cut into strips by their steepness, and each strip is thinned evenly in order of position. The strips
    start at offsets that step by the golden ratio, so their rounding errors cancel. Any LD value's tail then holds its
    due number of draws to within one or two, where a random choice would miss 25 by 5.
    """
    size = len(draws.position)
    step = size // count
    # The draws with a ceiling come after the rest, so that they too get their due number.
    order = (draws.steepness + np.ptp(draws.steepness) * 2 * (draws.ceiling < 1)).argsort()
    strips = np.arange(size) // (step * max(_STRIP // step, 1))
    order = order[(draws.position[order] + np.ptp(draws.position) * 2 * strips).argsort()]
    offsets = strips[::step] * _GOLDEN_RATIO % 1 * step
    # Sorted, to restore the draws' own random order.
    return np.sort(order[np.arange(0, size, step) + offsets.astype(np.int64)])
