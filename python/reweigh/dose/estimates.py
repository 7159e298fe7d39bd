"""LD values and their ratios from curves' draws, on the scale of the fit. Arrays are assays x draws."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from reweigh.arrays import Floats, Ints, Mask
from reweigh.dose.curves import Curves
from reweigh.dose.draws import SURE, is_undecided
from reweigh.model.families import BinomialWithMortality
from reweigh.results.summary import interval_ends

OK, EXTRAPOLATED, UNCLEAR = "ok", "extrapolated", "no clear effect"
_LINKS: dict[str, Callable[[float], float]] = {
    "logit": lambda share: math.log(share / (1 - share)),
    "probit": NormalDist().inv_cdf,
    "cloglog": lambda share: math.log(-math.log1p(-share)),
}


def quantiles(draws: Floats, level: float) -> Floats:
    """The median and the interval's ends, along a new last axis, of the draws that are not NaN.

    Each is one of the draws, so it may be infinite.
    """
    # Sorting puts NaN last.
    ordered, count = np.sort(draws, axis=-1), draws.shape[-1] - np.isnan(draws).sum(axis=-1, keepdims=True)
    outer = np.maximum(np.ceil(interval_ends(level)[0] * count - 1e-9).astype(np.int64) - 1, 0)
    return np.take_along_axis(ordered, np.concatenate([count // 2, outer, count - 1 - outer], axis=-1), axis=-1)


def effect_statuses(curves: Curves, falling: bool) -> NDArray[np.object_]:
    """Each assay's status, but for extrapolation, which depends on the percent."""
    rising, statuses = curves.records["rising"], np.full(len(curves.records), UNCLEAR, dtype=object)
    statuses[rising >= SURE] = OK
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
        doses: Floats = centre + (_LINKS[curves.link](percent / 100) - intercept) / np.maximum(slope, 0.0)
    return doses


@dataclass(frozen=True)
class Doses:
    """Draws of one LD value, with NaN for those that have none. Where there is only a bound, the two arrays differ."""

    least: Floats
    most: Floats
    has_estimate: Mask

    @classmethod
    def of(cls, curves: Curves, assays: Ints | slice, percent: float) -> "Doses":
        draws, records = crossings(curves, assays, percent), curves.records[assays, None]
        is_clear, is_unclear = records["rising"] >= SURE, is_undecided(records["rising"])
        # Where the curve clearly rises, the LD is that of the draws that do. The other few could fill a tail of the
        # interval, whose end would then be a near-flat curve's LD: huge, and different with each seed.
        own = np.where(is_clear & np.isfinite(draws), draws, math.nan)
        if not is_unclear.any():
            return cls(own, own, is_clear[:, 0])
        # Beyond the doses tested, a bound would come from the prior alone.
        is_above = (draws > records["centre"]).mean(axis=1, keepdims=True) >= 0.5
        least = np.where(is_above, np.minimum(draws, records["highest"]), -math.inf)
        most = np.where(is_above, math.inf, np.maximum(draws, records["lowest"]))
        return cls(np.where(is_unclear, least, own), np.where(is_unclear, most, own), is_clear[:, 0])

    def minus(self, other: "Doses") -> "Doses":
        is_known = ~np.isnan(self.least) & ~np.isnan(other.least)
        with np.errstate(invalid="ignore"):
            # Where both are infinite, the difference could be anything.
            least = np.where(is_known, np.fmax(self.least - other.most, -math.inf), math.nan)
            most = np.where(is_known, np.fmin(self.most - other.least, math.inf), math.nan)
        return Doses(least, most, self.has_estimate & other.has_estimate)

    def interval(self, level: float) -> Floats:
        """Assays x (estimate, lower, upper)."""
        table = quantiles(self.least, level)
        if self.most is not self.least:
            table[:, 2] = quantiles(self.most, level)[:, 2]
        table[~self.has_estimate, 0] = math.nan
        return table
