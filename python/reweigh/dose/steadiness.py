"""How many draws it takes for an assay's status and intervals not to depend on the seed."""

import math
from collections.abc import Sequence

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


def ld_values(draws: Draws, link: str, percents: Sequence[float]) -> Floats:
    """Percents x draws, in the prior's unit of dose. They are infinite where a curve never gets there."""
    intercept, slope = CurvePrior(link).line(draws.position, draws.steepness)
    if draws.has_ceiling:
        needed = np.array([LINKS[link].below_ceiling(percent, draws.ceiling) for percent in percents])
    else:
        needed = np.array([[LINKS[link].at_percent(percent)] for percent in percents])
    values: Floats = (needed - intercept) / np.maximum(slope, 0)
    return values


def _is_close_call(draws: Draws, settings: Settings) -> bool:
    """Whether Monte Carlo error alone could decide if the dose has a clear effect."""
    # On this scale, a share of n draws has a standard error of 1 / (2 sqrt(n)), however near it is to 1.
    share = math.asin(math.sqrt(max(draws.rising, 1 - draws.rising)))
    return abs(share - math.asin(math.sqrt(SURE))) < _CLOSE_CALL / (2 * math.sqrt(settings.n_draws))


def _tail_values(ordered: Floats) -> list[float]:
    """From sorted values: the lower end with one value on each side of it, and then the upper end likewise."""
    ranks = [int(share * len(ordered)) for share in (_OUTER_TAIL, TAIL, _INNER_TAIL)]
    return [float(ordered[rank]) for rank in ranks] + [float(ordered[-1 - rank]) for rank in ranks]


def _end_error(tail_values: list[float], ess: float) -> float:
    """The larger Monte Carlo error of a 95% interval's two ends, as a share of its width."""
    first_outer, first, first_inner, last_outer, last, last_inner = tail_values
    # An interval that a ceiling leaves open has no end to steady.
    if not 0 < abs(last - first) < math.inf:
        return 0.0
    # An end moves this far when its tail's share changes by a factor of e.
    reach = max(abs(first_inner - first_outer), abs(last_inner - last_outer)) / math.log(_INNER_TAIL / _OUTER_TAIL)
    return reach * math.sqrt((1 - TAIL) / (TAIL * ess)) / abs(last - first)


def _worst_error(draws: Draws, link: str) -> float:
    """Among the LD values of the curves that rise."""
    # An LD value's long tail is that of the flattest curves, in proportion to 1 / slope. That alone clears most assays.
    steepness = np.sort(draws.steepness)
    inverse_slopes = [1 / math.sinh(each) for each in _tail_values(steepness[steepness.searchsorted(0, "right") :])]
    if not draws.has_ceiling and _end_error(inverse_slopes, draws.ess) <= _UNSTEADY:
        return 0.0
    ordered = np.sort(ld_values(draws, link, PERCENTS)[:, draws.steepness > 0], axis=1)
    return max(_end_error(_tail_values(values), draws.ess) for values in ordered)


def multiple_needed(draws: Draws, settings: Settings) -> int:
    """How many times these draws are needed."""
    if _is_close_call(draws, settings):
        return _MOST_MULTIPLE
    if draws.rising < SURE:
        return 1
    # A user who asks for fewer draws accepts more error, and one who asks for more has less already.
    error = _worst_error(draws, settings.link) * math.sqrt(min(settings.n_draws / USUAL_DRAWS, 1))
    return math.ceil(min((error / _STEADY) ** 2, _MOST_MULTIPLE)) if error > _UNSTEADY else 1
