"""LD values and their ratios from curves' draws, on the scale of the fit. Arrays are assays x draws."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from reweigh.arrays import Floats, Ints, Mask
from reweigh.dose.curves import Curves
from reweigh.dose.draws import SURE
from reweigh.model.families import BinomialWithMortality
from reweigh.results.summary import interval_ends

OK, EXTRAPOLATED, UNCLEAR = "ok", "extrapolated", "no clear effect"
_LINKS: dict[str, Callable[[float], float]] = {
    "logit": lambda share: math.log(share / (1 - share)),
    "probit": NormalDist().inv_cdf,
    "cloglog": lambda share: math.log(-math.log1p(-share)),
}


def quantiles(draws: Floats, level: float) -> Floats:
    """The median and the interval's ends, along a new last axis. Each is one of the draws, so it may be infinite."""
    count, tail = draws.shape[-1], interval_ends(level)[0]
    outer = max(math.ceil(tail * count - 1e-9) - 1, 0)
    return np.sort(draws, axis=-1)[..., [count // 2, outer, count - 1 - outer]]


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


@dataclass(frozen=True)
class Doses:
    """Draws of one LD value. Where the data give only a bound, `least` and `most` differ."""

    draws: Floats
    least: Floats
    most: Floats
    has_estimate: Mask

    @classmethod
    def of(cls, curves: Curves, assays: Ints | slice, percent: float) -> "Doses":
        (intercept, slope), records = curves.lines(assays), curves.records[assays, None]
        # A curve that does not rise never gets there. It counts as flat, the limit of those that do.
        with np.errstate(divide="ignore", invalid="ignore"):
            draws = records["centre"] + (_LINKS[curves.link](percent / 100) - intercept) / np.maximum(slope, 0.0)
        is_clear, is_wrong = records["rising"] >= SURE, 1 - records["rising"] >= SURE
        if is_clear.all():
            return cls(draws, draws, draws, is_clear[:, 0])
        # Beyond the doses tested, a bound would come from the prior alone.
        is_above = (draws > records["centre"]).mean(axis=1, keepdims=True) >= 0.5
        least = np.where(is_above, np.minimum(draws, records["highest"]), -math.inf)
        most = np.where(is_above, math.inf, np.maximum(draws, records["lowest"]))
        has_none = is_wrong | np.isnan(records["rising"])
        least, most = (np.where(has_none, math.nan, np.where(is_clear, draws, end)) for end in (least, most))
        return cls(np.where(is_clear, draws, math.nan), least, most, is_clear[:, 0])

    def minus(self, other: "Doses") -> "Doses":
        is_known = ~np.isnan(self.least) & ~np.isnan(other.least)
        with np.errstate(invalid="ignore"):
            # Where both are infinite, the difference could be anything.
            least = np.where(is_known, np.fmax(self.least - other.most, -math.inf), math.nan)
            most = np.where(is_known, np.fmin(self.most - other.least, math.inf), math.nan)
        has_estimate = self.has_estimate & other.has_estimate
        return Doses(np.where(has_estimate[:, None], least, math.nan), least, most, has_estimate)

    def interval(self, level: float) -> Floats:
        """Assays x (estimate, lower, upper)."""
        table = quantiles(self.least, level)
        if self.most is not self.least:
            table[:, 2] = quantiles(self.most, level)[:, 2]
        table[~self.has_estimate, 0] = math.nan
        return table
