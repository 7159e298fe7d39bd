"""How many draws it takes for an assay's status and intervals not to depend on the seed."""

import math

import numpy as np

from reweigh.arrays import Floats
from reweigh.dose.draws import SURE, USUAL_DRAWS, Draws, Settings
from reweigh.dose.links import LINKS
from reweigh.dose.prior import CurvePrior

# A slope's sign is a close call if its probability lies within this many standard errors of `SURE`.
_CLOSE_CALL = 2.5
# As shares of an interval's width: the Monte Carlo error from which its end needs more draws, and what they aim for.
_UNSTEADY = 0.05
_STEADY = 0.025
# This many times the draws leave a quarter of the error.
_MOST_MULTIPLE = 16
# The LD values that are judged. Those between them have steadier ends, and few reports go beyond them.
_PERCENTS = (10, 50, 90)
# The share of the draws beyond each end of a 95% interval.
_TAIL = 0.025
# A tail's slope is measured between these shares. That is wide enough to be steady itself.
_OUTER_TAIL = 0.015
_INNER_TAIL = 0.04


def _is_close_call(draws: Draws, settings: Settings) -> bool:
    """Whether Monte Carlo error alone could decide if the dose has a clear effect."""
    # On this scale, a share of n draws has a standard error of 1 / (2 sqrt(n)), however near it is to 1.
    share = math.asin(math.sqrt(max(draws.rising, 1 - draws.rising)))
    return abs(share - math.asin(math.sqrt(SURE))) < _CLOSE_CALL / (2 * math.sqrt(settings.n_draws))


def _end_error(values: Floats, ess: float) -> float:
    """The larger Monte Carlo error of a 95% interval's two ends, as a share of its width."""
    ordered = np.sort(values)
    ranks = (np.array([_OUTER_TAIL, _TAIL, _INNER_TAIL]) * len(values)).astype(np.int64)
    lower_outer, lower, lower_inner = ordered[ranks].tolist()
    upper_outer, upper, upper_inner = ordered[-1 - ranks].tolist()
    # An end moves this far when its tail's share changes by a factor of e.
    reach = max(lower_inner - lower_outer, upper_outer - upper_inner) / math.log(_INNER_TAIL / _OUTER_TAIL)
    return reach * math.sqrt((1 - _TAIL) / (_TAIL * ess)) / (upper - lower)


def _worst_error(draws: Draws, link: str) -> float:
    """Among the LD values of the curves that rise. Ceilings are ignored: they open an end, but do not shake it."""
    is_rising = draws.steepness > 0
    steepness = draws.steepness[is_rising]
    # An LD value's long tail is that of the flattest curves, in proportion to 1 / slope. That alone clears most assays.
    if _end_error(1 / np.sinh(steepness), draws.ess) <= _UNSTEADY:
        return 0.0
    intercept, slope = CurvePrior(link).line(draws.position[is_rising], steepness)
    return max(_end_error((LINKS[link].at_percent(percent) - intercept) / slope, draws.ess) for percent in _PERCENTS)


def multiple_needed(draws: Draws, settings: Settings) -> int:
    """How many times these draws are needed."""
    if _is_close_call(draws, settings):
        return _MOST_MULTIPLE
    if draws.rising < SURE:
        return 1
    # A user who asks for fewer draws accepts more error, and one who asks for more has less already.
    error = _worst_error(draws, settings.link) * math.sqrt(min(settings.n_draws / USUAL_DRAWS, 1))
    return min(math.ceil((error / _STEADY) ** 2), _MOST_MULTIPLE) if error > _UNSTEADY else 1
