"""Choosing the few draws of a curve that are kept, so that they give nearly the quantiles of all."""

import numpy as np

from reweigh.arrays import Floats, Ints
from reweigh.dose.draws import Draws, Settings
from reweigh.dose.steadiness import PERCENTS, TAIL, ld_values


def _by_tails(draws: Draws, values: Floats) -> Ints:
    """An order that groups the draws by the tails that they lie in, and within a group by how far beyond the end.

    `values` is percents x draws. An even pick from this order gives each tail its due number to within about one, where
    a random pick would miss 25 by 5.
    """
    is_rising = draws.steepness > 0
    rising = np.sort(values[:, is_rising], axis=1)
    n_beyond = int(TAIL * rising.shape[1])
    lower = rising[:, [n_beyond]]
    upper = rising[:, [-1 - n_beyond]]
    sides = (values >= upper).astype(np.int64) - (values <= lower)
    beyond = np.where(sides > 0, values - upper, lower - values) / (upper - lower)
    nearest = np.where(sides != 0, beyond, np.inf).min(axis=0)
    within_group = np.where(sides.any(axis=0), nearest, values[PERCENTS.index(50)])
    groups = np.ravel_multi_index((is_rising, *sides + 1, draws.ceiling < 1), (2, *[3] * len(sides), 2))
    # One sort on one key is several times as fast as one on several. The arctangent keeps each group's keys apart.
    order: Ints = (4 * groups + np.arctan(np.nan_to_num(within_group))).argsort()
    return order


def representatives(draws: Draws, settings: Settings) -> Ints:
    """The positions of `settings.n_draws` draws, which divides their number."""
    step = len(draws.position) // settings.n_draws
    is_ordinary = len(draws.position) == settings.n_sampled and not draws.has_ceiling
    if is_ordinary or not draws.rising:
        # The draws' own error is then as large as that of any pick, so one sort is enough.
        order = ld_values(draws, settings.link, [50])[0].argsort()
    else:
        order = _by_tails(draws, ld_values(draws, settings.link, PERCENTS))
    # Sorted, to restore the draws' own random order.
    return np.sort(order[step // 2 :: step])
