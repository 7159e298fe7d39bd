"""How many draws it takes for an assay's status and intervals not to depend on the seed."""

import math
from typing import Any

import numpy as np

from reweigh.arrays import Floats
from reweigh.dose.draws import SURE, USUAL_DRAWS, Draws, Settings
from reweigh.dose.links import LINKS
from reweigh.dose.prior import CurvePrior

# A slope's sign is a close call if its probability lies within this many standard errors of `SURE`.
_CLOSE_CALL = 2.5
# As shares of an interval's width: the Monte Carlo error from which its end needs more draws, and what they aim for.
_UNSTEADY = 0.05
_STEADY = 0.027
# This many times the draws leave a quarter of the error.
_MOST_MULTIPLE = 16
# The LD values that are judged. Those between them have steadier ends, and few reports go beyond them.
PERCENTS = (10, 50, 90)
# The share of the draws beyond each end of a 95% interval.
TAIL = 0.025
# A tail's slope is measured between these shares. That is wide enough to be steady itself.
_OUTER_TAIL = 0.015
_INNER_TAIL = 0.04
# Chains leave no equal draws, so a tail's ESS is believed only up to this many times that of all the draws.
_MOST_ESS_GAIN = 1.5


def ld_values(draws: Draws, link: str) -> Floats:
    """`PERCENTS` x draws, in the prior's unit of dose. They are infinite where a curve never gets there.

    They only serve to rank the draws, so single precision will do. It is three times as fast.
    """
    position: Any = draws.position.astype(np.float32)
    steepness: Any = draws.steepness.astype(np.float32)
    intercept, slope = CurvePrior(link).line(position, steepness)
    if draws.has_ceiling:
        needed = np.array([LINKS[link].below_ceiling(percent, draws.ceiling) for percent in PERCENTS])
    else:
        needed = np.array([[LINKS[link].at_percent(percent)] for percent in PERCENTS])
    values: Floats = (needed.astype(np.float32) - intercept) / np.maximum(slope, 0)
    return values


def _is_close_call(draws: Draws, settings: Settings) -> bool:
    """Whether Monte Carlo error alone could decide if the dose has a clear effect."""
    # On this scale, a share of n draws has a standard error of 1 / (2 sqrt(n)), however near it is to 1.
    share = math.asin(math.sqrt(max(draws.rising, 1 - draws.rising)))
    return abs(share - math.asin(math.sqrt(SURE))) < _CLOSE_CALL / (2 * math.sqrt(settings.n_draws))


def _mean_copies(tails: Floats) -> Floats:
    """For each row of sorted values, how many equal draws a draw is among, on average."""
    ranks = np.arange(tails.shape[1])
    is_new = np.ones(tails.shape, dtype=bool)
    is_new[:, 1:] = tails[:, 1:] != tails[:, :-1]
    n_earlier_copies = ranks - np.maximum.accumulate(ranks * is_new, axis=1)
    copies: Floats = 1 + 2 * n_earlier_copies.sum(axis=1) / len(ranks)
    return copies


def _worst_error(draws: Draws, values: Floats) -> float:
    """The largest Monte Carlo error of any end, as a share of its interval's width, among the curves that rise."""
    ordered = np.sort(values if draws.rising == 1 else values[:, draws.steepness > 0], axis=1)
    size = ordered.shape[1]
    length = int(_INNER_TAIL * size)
    # Each row runs from the outside of a tail inwards: first the lower tails, and then the upper ones.
    tails = np.concatenate([ordered[:, :length], ordered[:, : -length - 1 : -1]])
    # Where a proposal seldom reaches, a few heavy points stand for the whole tail, as runs of equal draws.
    tail_ess = np.minimum(size / _mean_copies(tails), _MOST_ESS_GAIN * draws.ess)
    # An end moves this far when its tail's share changes by a factor of e.
    reach = np.abs(tails[:, -1] - tails[:, int(_OUTER_TAIL * size)]) / math.log(_INNER_TAIL / _OUTER_TAIL)
    errors = reach * np.sqrt((1 - TAIL) / TAIL / tail_ess)
    lower, upper = tails[:, int(TAIL * size)].reshape(2, -1)
    shares = errors.reshape(2, -1) / (upper - lower)
    # An interval that a ceiling leaves open gives 0 or NaN, and has no end to steady.
    return float(np.fmax.reduce(shares, axis=None, initial=0))


def multiple_needed(draws: Draws, values: Floats, settings: Settings) -> int:
    """How many times these draws are needed. `values` are their `ld_values`."""
    if _is_close_call(draws, settings):
        return _MOST_MULTIPLE
    if draws.rising < SURE:
        return 1
    # A user who asks for fewer draws accepts more error, and one who asks for more has less already.
    error = _worst_error(draws, values) * math.sqrt(min(settings.n_draws / USUAL_DRAWS, 1))
    return math.ceil(min((error / _STEADY) ** 2, _MOST_MULTIPLE)) if error > _UNSTEADY else 1
