"""Choosing the few draws of a curve that are kept, so that they give nearly the quantiles of all."""

import numpy as np

from reweigh.arrays import Floats, Ints
from reweigh.dose.draws import Draws, Settings
from reweigh.dose.steadiness import PERCENTS, TAIL

_LD50 = PERCENTS.index(50)
# Values beyond this many of the prior's units of dose need no order among themselves.
_FAR = 1e6


def _squashed(values: Floats) -> Floats:
    """Numbers between -1 and 1 in the same order. NaN counts as the highest."""
    finite = np.fmax(np.fmin(values, _FAR), -_FAR)
    squashed: Floats = finite / (1 + np.abs(finite))
    return squashed


def _by_ld50(values: Floats) -> Ints:
    """Nearly the order of the LD50s. Rounded to 16 bits they sort in linear time, and ties keep their random order."""
    rounded = (_squashed(values[_LD50]) * np.iinfo(np.int16).max).astype(np.int16)
    return rounded.argsort(kind="stable")


def _by_tails(draws: Draws, values: Floats) -> Ints:
    """An order that groups the draws by the tails that they lie in, and within a group by how far beyond the end.

    `values` is percents x draws. An even pick from this order gives each tail its due number to within about one, where
    a random pick would miss 25 by 5.
    """
    is_rising = draws.steepness > 0
    # A draw's key is its group's number, plus a fraction that orders the group.
    groups = 2 * is_rising.astype(np.int16) + (draws.ceiling < 1)
    nearest_end = np.full(len(is_rising), np.inf, dtype=values.dtype)
    for own in values:
        ordered = np.sort(own[is_rising])
        n_beyond = int(TAIL * len(ordered))
        lower = ordered[n_beyond]
        upper = ordered[-1 - n_beyond]
        groups = 3 * groups + (own >= upper) + (own > lower)
        beyond = np.maximum(own - upper, lower - own) / (upper - lower)
        np.minimum(nearest_end, beyond, out=nearest_end, where=beyond >= 0)
    within_group = np.where(nearest_end < np.inf, nearest_end, values[_LD50])
    order: Ints = (groups + _squashed(within_group).astype(np.float64) / 4).argsort()
    return order


def representatives(draws: Draws, values: Floats, settings: Settings) -> Ints:
    """The positions of `settings.n_draws` draws, which divides their number. `values` are the `ld_values`."""
    step = len(draws.position) // settings.n_draws
    is_ordinary = len(draws.position) == settings.n_sampled and not draws.has_ceiling
    # The usual number of draws has as large an error as any pick from them, so for those the LD50's order is enough.
    order = _by_ld50(values) if is_ordinary or not draws.rising else _by_tails(draws, values)
    # Sorted, to restore the draws' own random order.
    return np.sort(order[step // 2 :: step])
