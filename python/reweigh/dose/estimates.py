"""LD values and their ratios from curves' draws, on the scale of the fit. Arrays are assays x draws."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reweigh.arrays import Floats, Ints, Mask, blocks
from reweigh.dose.curves import Curves
from reweigh.dose.draws import SURE, is_undecided
from reweigh.model.families.links import INVERSE_LINKS
from reweigh.results.summary import interval_ends

OK = "ok"
EXTRAPOLATED = "extrapolated"
NOT_REACHED = "not reached"
UNCLEAR = "no clear effect"
NO_SLOPE = "no clear slope"
BELOW = "below lowest dose"
# An interval's end is left open if it lies this many times beyond both the estimate and the doses tested. It would be
# the LD of a nearly flat curve, a number that no assay can support.
_FARTHEST_END = 10_000
# With this share of infinite draws, the median of all is still within the bulk of the others.
_MOST_UNREACHED = 0.25


def quantiles(draws: Floats, level: float) -> Floats:
    """The median and the interval's ends, along a new last axis, of the draws that are not NaN.

    Each is one of the draws, so it may be infinite.
    """
    # Sorting puts NaN last.
    ordered = np.sort(draws, axis=-1)
    count = draws.shape[-1] - np.isnan(draws).sum(axis=-1, keepdims=True)
    # Each tail holds this many draws beyond the interval's end. The small margin absorbs rounding error.
    outer = np.maximum(np.ceil(interval_ends(level)[0] * count - 1e-9).astype(np.int64) - 1, 0)
    return np.take_along_axis(ordered, np.concatenate([count // 2, outer, count - 1 - outer], axis=-1), axis=-1)


def effect_statuses(curves: Curves, falling: bool) -> NDArray[np.object_]:
    """Each assay's status, but for what depends on the percent."""
    rising = curves.records["rising"]
    statuses = np.full(len(curves.records), UNCLEAR, dtype=object)
    statuses[rising >= SURE] = OK
    undecided = np.flatnonzero(is_undecided(rising))
    for chunk in blocks(len(undecided), curves.shape[1]):
        statuses[undecided[chunk][curves.beats_controls(undecided[chunk])]] = NO_SLOPE
    statuses[1 - rising >= SURE] = "rises with dose" if falling else "falls with dose"
    for index, cause in curves.failures.items():
        statuses[index] = f"failed: {cause}"
    return statuses


def responses(curves: Curves, assays: Ints | slice, doses: Floats, falling: bool, level: float) -> Floats:
    """Assays x doses x (estimate, lower, upper) of the share that the response counts."""
    intercept, slope = curves.lines(assays)
    offsets = (doses - curves.records["centre"][assays, None])[:, :, None]
    with np.errstate(invalid="ignore"):
        eta = np.where(offsets == -math.inf, -math.inf, intercept[:, None] + slope[:, None] * offsets)
    mortality = curves.mortality(assays)[:, None]
    affected = mortality + (1 - mortality) * curves.ceiling(assays)[:, None] * INVERSE_LINKS[curves.link](eta)
    return quantiles(1 - affected if falling else affected, level)


class Crossings(NamedTuple):
    """Where each draw's curve affects some percent of subjects."""

    doses: Floats
    """A curve that levels off below the percent gives an infinity. So does one that does not rise, of either sign: it
    counts as flat, the limit of those that do."""
    is_rising: Mask

    @classmethod
    def of(cls, curves: Curves, assays: Ints | slice, percent: float) -> "Crossings":
        intercept, slope = curves.lines(assays)
        with np.errstate(divide="ignore", invalid="ignore"):
            distances = (curves.predictor_at(assays, percent) - intercept) / np.maximum(slope, 0.0)
        return cls(curves.records["centre"][assays, None] + distances, slope > 0)


def _is_unreached(draws: Floats, highest: Floats, n_draws: Ints) -> Mask:
    """Whether an LD value's median lies beyond the doses tested, and many of its draws never get there at all.

    As their share nears one half, the median of all draws runs off to infinity, so it is no estimate well before that.
    """
    is_unreached: Mask = np.count_nonzero(draws == math.inf, axis=1, keepdims=True) >= _MOST_UNREACHED * n_draws
    if is_unreached.any():
        is_unreached &= 2 * np.count_nonzero(draws > highest, axis=1, keepdims=True) >= n_draws
    return is_unreached


@dataclass(frozen=True)
class Doses:
    """Draws of one LD value, with NaN for those that have none. Where there is only a bound, the two arrays differ."""

    least: Floats
    most: Floats
    has_estimate: Mask
    lowest: Floats
    """With `highest`, the range that the doses tested can speak for."""
    highest: Floats

    @classmethod
    def of(cls, curves: Curves, assays: Ints | slice, percent: float) -> "Doses":
        draws, is_rising = Crossings.of(curves, assays, percent)
        records = curves.records[assays, None]
        lowest = records["lowest"]
        highest = records["highest"]
        is_clear = records["rising"] >= SURE
        # Where the curve clearly rises, the LD is that of the draws that do. The other few could fill a tail of the
        # interval, whose end would then be a near-flat curve's LD: huge, and different with each seed.
        own = np.where(is_clear & is_rising, draws, math.nan)
        is_unreached = is_clear & _is_unreached(own, highest, np.count_nonzero(is_rising, axis=1, keepdims=True))
        has_estimate = (is_clear & ~is_unreached)[:, 0]
        if has_estimate.all():
            return cls(own, own, has_estimate, lowest[:, 0], highest[:, 0])

        # A response that is high at every dose may dip by chance. Above low controls, that is no count of survivors.
        is_low = (draws <= lowest).mean(axis=1, keepdims=True) >= SURE
        is_dipping = ~is_clear & is_low & curves.beats_controls(assays)[:, None]
        is_bounded = is_undecided(records["rising"]) | is_dipping | is_unreached
        # Beyond the doses tested, a bound would come from the prior alone.
        is_above = is_unreached | ((draws > records["centre"]).mean(axis=1, keepdims=True) >= 0.5)
        least = np.where(is_above & (draws >= lowest), np.minimum(draws, highest), -math.inf)
        most = np.where(is_above | (draws > highest), math.inf, np.maximum(draws, lowest))
        least = np.where(is_bounded, least, own)
        most = np.where(is_bounded, most, own)
        return cls(least, most, has_estimate, lowest[:, 0], highest[:, 0])

    def minus(self, other: "Doses") -> "Doses":
        is_known = ~np.isnan(self.least) & ~np.isnan(other.least)
        with np.errstate(invalid="ignore"):
            # Where both are infinite, the difference could be anything.
            least = np.where(is_known, np.fmax(self.least - other.most, -math.inf), math.nan)
            most = np.where(is_known, np.fmin(self.most - other.least, math.inf), math.nan)
        has_estimate = self.has_estimate & other.has_estimate
        return Doses(least, most, has_estimate, self.lowest - other.highest, self.highest - other.lowest)

    def interval(self, level: float, is_log: bool) -> Floats:
        """Assays x (estimate, lower, upper)."""
        table = quantiles(self.least, level)
        if self.most is not self.least:
            table[:, 2] = quantiles(self.most, level)[:, 2]
        table[~self.has_estimate, 0] = math.nan
        if is_log:
            estimate, lower, upper = table.T
            lower[lower < np.minimum(estimate, self.lowest) - math.log(_FARTHEST_END)] = -math.inf
            upper[upper > np.maximum(estimate, self.highest) + math.log(_FARTHEST_END)] = math.inf
        return table


def ld_statuses(curves: Curves, intervals: Floats, falling: bool) -> NDArray[np.object_]:
    """Assays x percents, from their (estimate, lower, upper)."""
    statuses = effect_statuses(curves, falling)[:, None].repeat(intervals.shape[1], axis=1)
    estimate = intervals[..., 0]
    statuses[np.isnan(estimate) & (statuses == OK)] = NOT_REACHED
    statuses[curves.is_outside(estimate)] = EXTRAPOLATED
    is_below = np.isnan(estimate) & (intervals[..., 2] <= curves.records["lowest"][:, None])
    # Without a clear effect against controls, the deaths could be natural ones.
    statuses[is_below & (statuses != UNCLEAR) & (statuses != NOT_REACHED)] = BELOW
    return statuses
