"""LD values and their ratios from curves' draws, on the scale of the fit. Arrays are assays x draws."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from reweigh.arrays import Floats, Ints, Mask, blocks
from reweigh.dose.curves import Curves
from reweigh.dose.draws import SURE, is_undecided
from reweigh.dose.links import LINKS
from reweigh.model.families.binomial import BinomialWithMortality
from reweigh.results.summary import interval_ends

OK, EXTRAPOLATED, UNCLEAR = "ok", "extrapolated", "no clear effect"
NO_SLOPE = "no clear slope"
BELOW = "below lowest dose"
# An interval's end is left open if it lies this many times beyond both the estimate and the doses tested. It would be
# the LD of a nearly flat curve, a number that no assay can support.
_FARTHEST_END = 10_000


def quantiles(draws: Floats, level: float) -> Floats:
    """The median and the interval's ends, along a new last axis, of the draws that are not NaN.

    Each is one of the draws, so it may be infinite.
    """
    # Sorting puts NaN last.
    ordered, count = np.sort(draws, axis=-1), draws.shape[-1] - np.isnan(draws).sum(axis=-1, keepdims=True)
    outer = np.maximum(np.ceil(interval_ends(level)[0] * count - 1e-9).astype(np.int64) - 1, 0)
    return np.take_along_axis(ordered, np.concatenate([count // 2, outer, count - 1 - outer], axis=-1), axis=-1)


def effect_statuses(curves: Curves, falling: bool) -> NDArray[np.object_]:
    """Each assay's status, but for what depends on the percent."""
    rising, statuses = curves.records["rising"], np.full(len(curves.records), UNCLEAR, dtype=object)
    statuses[rising >= SURE] = OK
    undecided = np.flatnonzero(is_undecided(rising))
    for block in blocks(len(undecided), curves.shape[1]):
        statuses[undecided[block][curves.beats_controls(undecided[block])]] = NO_SLOPE
    statuses[1 - rising >= SURE] = "rises with dose" if falling else "falls with dose"
    for index, cause in curves.failures.items():
        statuses[index] = f"failed: {cause}"
    return statuses


def responses(curves: Curves, assays: Ints | slice, doses: Floats, falling: bool, level: float) -> Floats:
    """Assays x doses x (estimate, lower, upper) of the share that the response counts."""
    (intercept, slope), offsets = curves.lines(assays), (doses - curves.records["centre"][assays, None])[:, :, None]
    with np.errstate(invalid="ignore"):
        eta = np.where(offsets == -math.inf, -math.inf, intercept[:, None] + slope[:, None] * offsets)
    affected = BinomialWithMortality(curves.link).mean(eta, curves.mortality(assays)[None, :, None])
    return quantiles(1 - affected if falling else affected, level)


def crossings(curves: Curves, assays: Ints | slice, percent: float) -> Floats:
    """The dose at which each draw's curve affects `percent` of subjects.

    A curve that does not rise never gets there. It counts as flat, the limit of those that do, and gives an infinity.
    """
    (intercept, slope), centre = curves.lines(assays), curves.records["centre"][assays, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        doses: Floats = centre + (LINKS[curves.link].at_percent(percent) - intercept) / np.maximum(slope, 0.0)
    return doses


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
        draws, records = crossings(curves, assays, percent), curves.records[assays, None]
        is_clear, is_unclear = records["rising"] >= SURE, is_undecided(records["rising"])
        # Where the curve clearly rises, the LD is that of the draws that do. The other few could fill a tail of the
        # interval, whose end would then be a near-flat curve's LD: huge, and different with each seed.
        own = np.where(is_clear & np.isfinite(draws), draws, math.nan)
        tested = records["lowest"][:, 0], records["highest"][:, 0]
        if is_clear.all():
            return cls(own, own, is_clear[:, 0], *tested)
        # A response that is high at every dose may dip by chance. Above low controls, that is no count of survivors.
        is_low = (draws <= records["lowest"]).mean(axis=1, keepdims=True) >= SURE
        is_bounded = is_unclear | (~is_clear & is_low & curves.beats_controls(assays)[:, None])
        # Beyond the doses tested, a bound would come from the prior alone.
        is_above = (draws > records["centre"]).mean(axis=1, keepdims=True) >= 0.5
        least = np.where(is_above, np.minimum(draws, records["highest"]), -math.inf)
        most = np.where(is_above, math.inf, np.maximum(draws, records["lowest"]))
        return cls(np.where(is_bounded, least, own), np.where(is_bounded, most, own), is_clear[:, 0], *tested)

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
    statuses[curves.is_outside(estimate)] = EXTRAPOLATED
    is_below = np.isnan(estimate) & (intervals[..., 2] <= curves.records["lowest"][:, None])
    # Without a clear effect against controls, the deaths could be natural ones.
    statuses[is_below & (statuses != UNCLEAR)] = BELOW
    return statuses
