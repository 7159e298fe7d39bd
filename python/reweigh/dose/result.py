"""What `dose_response` returns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from reweigh import threads
from reweigh.arrays import Floats, blocks, require_room
from reweigh.dose import summary
from reweigh.dose.assays import Assays
from reweigh.dose.curves import Curves
from reweigh.dose.estimates import EXTRAPOLATED, OK, Crossings, Doses, effect_statuses, ld_statuses, responses
from reweigh.dose.layout import Layout
from reweigh.dose.plot import Plot
from reweigh.dose.printing import printout, prior_unit
from reweigh.dose.prior import in_words
from reweigh.dose.shared_slope import Parallelism
from reweigh.errors import InputError
from reweigh.results.display import Part, Printable
from reweigh.weights import as_floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from reweigh.results.plots.style import AxesArray

_INTERVAL = ("estimate", "lower", "upper")
_LD50 = ("ld50", "ld50_lower", "ld50_upper")
HEADINGS = ("percent", "dose", *_INTERVAL, *_LD50, *summary.COLUMNS, "status", "note")


class _Estimates(NamedTuple):
    intervals: Floats
    """Assays x percents x (estimate, lower, upper), in the user's units."""
    statuses: Any
    """Assays x percents."""


def _vector(values: ArrayLike, name: str) -> Floats:
    vector = np.atleast_1d(as_floats(values, name))
    if vector.ndim != 1 or not len(vector) or not np.isfinite(vector).all():
        raise InputError(f"{name} must be a finite number, or a list of them.")
    return vector


def _percents(percent: ArrayLike) -> list[float]:
    percents = _vector(percent, "percent")
    if not ((percents > 1e-9) & (percents < 100 - 1e-9)).all():
        raise InputError(f"percent must lie between 0 and 100, as in 50 for the LD50, not {percent!r}.")
    return [float(each) for each in percents]


def one_percent(percent: float) -> float:
    if len(percents := _percents(percent)) > 1:
        raise InputError("percent must be one number here.")
    return percents[0]


@dataclass(frozen=True, repr=False, eq=False)
class DoseResponse(Printable):
    """Fitted dose-response curves. Tables have the columns of `by` first, and the assays in the order of `sort`.

    LD values are those of a typical tank and block, whose effects are zero, and leave out natural mortality.
    """

    _layout: Layout
    _assays: Assays
    _curves: Curves
    parallelism: Parallelism | None
    """With `parallel=True`, whether the data support one slope."""
    level: float
    seed: int

    def __len__(self) -> int:
        return len(self._assays)

    @property
    def by(self) -> list[str]:
        return list(self._layout.by)

    @property
    def name(self) -> str:
        """What the estimated doses are called, such as "LD"."""
        return self._layout.name

    @property
    def priors(self) -> dict[str, str]:
        """The priors, in words."""
        layout = self._layout
        unit = prior_unit(layout, self._assays, self._curves, self.parallelism)
        return in_words(self._curves.link, layout.replicate is not None, layout.block is not None, unit, layout.name)

    def _level(self, level: float | None) -> float:
        return self.level if level is None else level

    def _table(self, name: str, values: Sequence[float] | Floats, numbers: Floats, status: Any) -> pd.DataFrame:
        """From assays x values x (estimate, lower, upper)."""
        labels = self._assays.groups.frame(np.arange(len(self)).repeat(len(values)))
        columns = {name: np.tile(values, len(self)), **dict(zip(_INTERVAL, numbers.reshape(-1, 3).T, strict=True))}
        return labels.assign(**columns, status=np.broadcast_to(status, numbers.shape[:2]).ravel())

    def _ld(self, percents: list[float], level: float | None) -> _Estimates:
        require_room(len(self), 3 * len(percents), "This table", "Ask for fewer percents.")
        curves = self._curves
        numbers = np.empty((len(self), len(percents), 3))

        def fill(chunk: slice) -> None:
            for at, percent in enumerate(percents):
                numbers[chunk, at] = Doses.of(curves, chunk, percent).interval(self._level(level), self._layout.is_log)

        threads.each(fill, list(blocks(*curves.shape)))
        status = ld_statuses(curves, numbers, self._layout.falling)
        doses = self._layout.to_doses(numbers)
        is_bound = np.isnan(numbers[..., :1]) & np.isfinite(numbers)
        doses[is_bound] = self._layout.to_doses_tested(numbers[is_bound])
        return _Estimates(doses, status)

    def ld(self, percent: ArrayLike = 50, *, level: float | None = None) -> pd.DataFrame:
        """The doses that affect each `percent` of subjects: posterior medians and central intervals, with a status.

        Where the data give only a bound, there is no estimate, and the interval's other end is 0 or infinity.
        """
        percents = _percents(percent)
        numbers, status = self._ld(percents, level)
        return self._table("percent", percents, numbers, status)

    def ld_draws(self, percent: float = 50) -> pd.DataFrame:
        """Draws x assays of one LD value, which are NaN for an assay without a clear slope."""
        percent = one_percent(percent)
        draws = np.empty(self._curves.shape)
        for chunk in blocks(*draws.shape):
            draws[chunk] = self._layout.to_doses(Crossings.of(self._curves, chunk, percent).doses)
        draws[effect_statuses(self._curves, self._layout.falling) != OK] = math.nan
        labels = self._assays.groups.frame(np.arange(len(self)))
        columns = labels.set_index(self.by).index if self.by else [f"{self._layout.name}{percent:g}"]
        return pd.DataFrame(draws.T, columns=columns, copy=False)

    def ratio(self, reference: Any, percent: float = 50, *, level: float | None = None) -> pd.DataFrame:
        """Each assay's LD over that of `reference`: a resistance ratio, or the inverse of a relative potency.

        With several columns in `by`, a label of one compares within the others' labels, and a tuple names one assay.
        """
        if not self._layout.is_log:
            raise InputError(
                "A ratio needs doses on their own scale. Fit those with dose_scale='log'. Or, if these doses are "
                "logarithms, subtract columns of ld_draws() for the logarithm of the ratio."
            )
        percent = one_percent(percent)
        references = self._assays.groups.counterparts("reference", reference)
        curves = self._curves
        numbers = np.empty((len(self), 3))
        for chunk in blocks(*curves.shape):
            difference = Doses.of(curves, chunk, percent).minus(Doses.of(curves, references[chunk], percent))
            numbers[chunk] = self._layout.to_doses(difference.interval(self._level(level), is_log=True))
        own = self._ld([percent], level).statuses[:, 0]
        theirs = own[references]
        has_estimate = (own == OK) | (own == EXTRAPOLATED)
        status = np.where(has_estimate & (theirs != OK), theirs, own)
        lacks = has_estimate & ~has_estimate[references]
        status[lacks] = "reference: " + theirs[lacks]
        numbers[(references == np.arange(len(self))) & has_estimate] = 1
        numbers[references < 0] = math.nan
        status[references < 0] = "failed: it has no reference"
        return self._table("percent", [percent], numbers[:, None], status[:, None]).drop(columns="percent")

    def predict(self, doses: ArrayLike, *, level: float | None = None) -> pd.DataFrame:
        """The share that `response` counts at each dose, natural mortality included, with its interval."""
        given = _vector(doses, "doses")
        if self._layout.is_log and given.min() < 0:
            raise InputError(f"A dose cannot be negative, but one is {given.min():g}.")
        require_room(len(self), 3 * len(given), "This table", "Ask for fewer doses.")
        scaled = self._layout.to_scale(given)
        n_draws = self._curves.shape[1]
        numbers = np.empty((len(self), len(given), 3))
        for chunk in blocks(len(self), len(given) * n_draws):
            for run in blocks(len(given), n_draws):
                numbers[chunk, run] = responses(
                    self._curves, chunk, scaled[run], self._layout.falling, self._level(level)
                )
        status = effect_statuses(self._curves, self._layout.falling)[:, None]
        is_outside = (scaled > -math.inf) & self._curves.is_outside(scaled)
        return self._table("dose", given, numbers, np.where(is_outside & (status == OK), EXTRAPOLATED, status))

    def summary(self, *, level: float | None = None) -> pd.DataFrame:
        """One row an assay: its size, LD50, slope, control mortality, heterogeneity, status and a note on that.

        The slope is per unit of ln(dose), and `heterogeneity` is the posterior weight of the model with row effects.
        `plateau` is that of the model with a ceiling.
        """
        numbers, status = self._ld([50], level)
        is_above = numbers[:, 0, 1] >= self._layout.to_doses_tested(self._curves.records["highest"])
        return self._assays.groups.frame(np.arange(len(self))).assign(
            **dict(zip(_LD50, numbers[:, 0].T, strict=True)),
            **summary.columns(self._layout, self._assays, self._curves, self._level(level)),
            status=status[:, 0],
            note=summary.notes(self._assays, self._curves, self._layout, status[:, 0], is_above),
        )

    def plot(
        self,
        percent: float = 50,
        *,
        assays: Sequence[Any] | slice | None = None,
        panels: bool | None = None,
        level: float | None = None,
        ax: Any = None,
    ) -> "Axes | AxesArray":
        """Observed proportions, each curve with its band, and its LD with the interval.

        `assays` picks some by their labels, or by a slice of their order. Up to four are overlaid on one Axes, and more
        get an array of panels, unless `panels` says otherwise.
        """
        figure = Plot(self._layout, self._assays, self._curves, one_percent(percent), self._level(level))
        return figure.draw(assays, panels, ax)

    def _printout(self) -> list[Part]:
        return printout(self.summary(), self._layout, self._assays, self._curves.link, self.parallelism, self.level)
