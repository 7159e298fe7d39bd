"""Dose-response curves, drawn for a paper."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from reweigh.arrays import Floats
from reweigh.dose.assays import Assays
from reweigh.dose.curves import Curves
from reweigh.dose.draws import SURE
from reweigh.dose.estimates import NOT_REACHED, OK, Doses, effect_statuses, responses
from reweigh.dose.layout import Layout
from reweigh.dose.printing import interval_text
from reweigh.errors import InputError
from reweigh.results.plots import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# More curves than this hide each other on one Axes.
MOST_OVERLAID = 4
# More panels than this are too small to read on a page.
MOST_PLOTTED = 48
_MARKERS = "os^DvP<X"
# As shares of the range of the doses: the margin around it, the gap between it and the controls, the room beyond the
# controls, and the half width of all their bands together.
_MARGIN = 0.08
_GAP = 0.16
_BEYOND_CONTROLS = 0.07
_CONTROL_BANDS = 0.04
# A curve through this many points looks smooth in print.
_N_POINTS = 150
# A curve rises within this many sds of its near doses' mean.
_RISE_SDS = 6


def _mark_log_doses(ax: "Axes", low: float, high: float, control: float | None) -> None:
    """Plain numbers at round doses. Controls get the tick 0, beyond a break in the axis."""
    from matplotlib.ticker import FixedLocator, LogLocator, MaxNLocator, NullFormatter

    def inside(locator: Any) -> list[float]:
        return [float(tick) for tick in locator.tick_values(low, high) if low <= tick <= high]

    ax.set_xscale("log")
    for multiples in ([1], [1, 3], [1, 2, 5]):
        if len(ticks := inside(LogLocator(subs=multiples, numticks=7))) >= 3:
            break
    else:
        ticks = inside(MaxNLocator(4))
    labels = [f"{tick:g}" for tick in ticks]
    ax.xaxis.set_minor_locator(FixedLocator(inside(LogLocator(subs=range(1, 10), numticks=12))))
    ax.xaxis.set_minor_formatter(NullFormatter())
    if control is not None:
        ticks = [control, *ticks]
        labels = ["0", *labels]
        on_axis: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False, "zorder": 5}
        gap = control * (low / control) ** np.array([0.45, 0.7])
        ax.plot(gap, [0, 0], color=ax.get_facecolor(), linewidth=3, solid_capstyle="butt", **on_axis)
        ax.plot(gap, [0, 0], marker=[(-1, -2), (1, 2)], markersize=7, linestyle="", color=style.INK, mew=0.8, **on_axis)
    ax.set_xticks(ticks, labels)


@dataclass(frozen=True)
class _Look:
    """How one assay is drawn among others."""

    tint: Any
    marker: Any
    control: float
    """Where its controls go, on the scale of the fit."""
    reach: float
    """The half width of their band."""


@dataclass(frozen=True)
class Plot:
    layout: Layout
    assays: Assays
    curves: Curves
    percent: float
    level: float

    def _chosen(self, wanted: Sequence[Any] | slice | None) -> list[int]:
        if wanted is None or isinstance(wanted, slice):
            chosen = list(range(len(self.assays))[wanted or slice(None)])
        else:
            labels = wanted if isinstance(wanted, list | np.ndarray) else [wanted]
            found = (np.flatnonzero(self.assays.groups.find("assays", label).matches).tolist() for label in labels)
            chosen = [index for indices in found for index in indices]
        if not 0 < len(chosen) <= MOST_PLOTTED:
            raise InputError(
                f"A plot shows 1 to {MOST_PLOTTED} assays, not {len(chosen):,}. Pick some by their labels, as in "
                "assays=['a', 'b'], or by their order, as in assays=slice(0, 12)."
            )
        return chosen

    def _ld(self, index: int) -> Floats:
        doses = Doses.of(self.curves, slice(index, index + 1), self.percent)
        interval: Floats = doses.interval(self.level, self.layout.is_log)[0]
        return interval

    def _caption(self, index: int) -> str:
        status = effect_statuses(self.curves, self.layout.falling)[index]
        estimate, lower, upper = self.layout.to_doses(self._ld(index)).tolist()
        name = f"{self.layout.name}{self.percent:g}"
        if status == OK and math.isnan(estimate):
            return f"{name} {NOT_REACHED}"
        text = interval_text(estimate, lower, upper, self.layout.least_dose)
        if text == "-":
            return str(status).partition(":")[0]
        relation = " =" if status == OK else ""
        return f"{name}{relation} {text} {self.layout.unit or ''}".rstrip()

    def _range(self, indices: list[int]) -> tuple[float, float]:
        """The doses tested, and the LD values and their ends that are not far beyond them, on the scale of the fit."""
        tested = [dose for index in indices for dose in self.assays[index].doses] or [0.0]
        width = max(tested) - min(tested) or 2.0
        ends = [end for ld in map(self._ld, indices) if not math.isnan(ld[0]) for end in ld.tolist()]
        shown = tested + [each for each in ends if min(tested) - width / 2 < each < max(tested) + width / 2]
        return min(shown) - _MARGIN * width, max(shown) + _MARGIN * width

    def _draw_bound(self, ax: "Axes", lower: float, upper: float, grid: Floats, height: float, tint: Any) -> None:
        """An arrow from the bound, if there is one, towards the side where the LD lies."""
        if math.isfinite(lower) or math.isfinite(upper):
            bound, edge = (lower, grid[-1]) if math.isfinite(lower) else (upper, grid[0])
            start, tip = self.layout.to_doses(np.array([bound, edge])).tolist()
            arrow = {"arrowstyle": "-|>", "color": tint, "lw": 1.5, "shrinkA": 0, "shrinkB": 0}
            ax.annotate("", (tip, height), (start, height), arrowprops=arrow, annotation_clip=False)
            ax.plot(start, height, "|", color=tint, markersize=8, mew=1.5)

    def _draw_counts(self, ax: "Axes", index: int, look: _Look) -> Any:
        """Each row's observed share, in a mark whose area grows with its subjects."""
        assay = self.assays[index]
        shares = assay.affected / assay.trials
        doses = self.layout.to_doses(np.where(assay.is_treated, assay.dose, look.control))
        observed = 1 - shares if self.layout.falling else shares
        sizes = 22 * np.sqrt(assay.trials / assay.trials.max(initial=1)).clip(0.3)
        marks: dict[str, Any] = {
            "marker": look.marker,
            "facecolors": "none",
            "edgecolors": look.tint,
            "lw": 0.9,
            "zorder": 3,
        }
        return ax.scatter(doses, observed, sizes, **marks)

    def _grid(self, index: int) -> Floats:
        assay = self.assays[index]
        grid = np.linspace(*self._range([index]), _N_POINTS)
        if assay.near_doses == assay.doses:
            return grid
        # Beside far doses, the whole rise could fall between two points.
        rise = assay.centre + assay.spread * np.linspace(-_RISE_SDS, _RISE_SDS, _N_POINTS)
        return np.union1d(grid, rise.clip(grid[0], grid[-1]))

    def _draw_ld(self, ax: "Axes", index: int, grid: Floats, natural: float, look: _Look) -> None:
        """The LD value with its interval, or its bound. `natural` is the curve's height without a dose."""
        to_doses = self.layout.to_doses
        estimate, lower, upper = self._ld(index)
        complete = 0 if self.layout.falling else 1
        height = natural + (complete - natural) * self.percent / 100
        if math.isnan(estimate):
            self._draw_bound(ax, lower, upper, grid, height, look.tint)
            return
        ax.plot(to_doses(np.clip([lower, upper], grid[0], grid[-1])), [height] * 2, color=look.tint, lw=2, zorder=4)
        if grid[0] <= estimate <= grid[-1]:
            ax.plot(to_doses(estimate), height, look.marker, color=look.tint, mec=style.INK, markersize=5.5, zorder=5)

    def _draw_assay(self, ax: "Axes", index: int, look: _Look) -> Any:
        """Draws its counts, its curve and its LD value. Returns its entry for a legend."""
        points = self._draw_counts(ax, index, look)
        if index in self.curves.failures:
            return points
        to_doses = self.layout.to_doses
        grid = self._grid(index)
        only = slice(index, index + 1)
        shares = responses(self.curves, only, np.append(-math.inf, grid), self.layout.falling, self.level)[0]
        natural, natural_lower, natural_upper = shares[0]
        curve, lower, upper = shares[1:].T
        band: dict[str, Any] = {"color": look.tint, "alpha": style.BAND_ALPHA, "linewidth": 0}
        ax.fill_between(to_doses(grid), lower, upper, **band)
        is_clear = self.curves.records["rising"][index] >= SURE
        (line,) = ax.plot(to_doses(grid), curve, color=look.tint, linestyle="-" if is_clear else "--")
        if self.assays[index].has_controls:
            beside = to_doses(look.control + np.array([-look.reach, look.reach]))
            ax.fill_between(beside, natural_lower, natural_upper, **band)
            ax.plot(beside, [natural] * 2, color=look.tint)
        self._draw_ld(ax, index, grid, natural, look)
        return line, points

    def _draw_panel(self, ax: "Axes", indices: list[int]) -> list[Any]:
        low, high = self._range(indices)
        control = low - _GAP * (high - low)
        reach = _CONTROL_BANDS * (high - low) / max(len(indices), 1.6)
        entries = []
        for at, index in enumerate(indices):
            # The controls of overlaid assays stand side by side.
            place = control + reach * (2 * at + 1 - len(indices))
            look = _Look(style.colour(at), _MARKERS[at % len(_MARKERS)], place, reach)
            entries.append(self._draw_assay(ax, index, look))
        has_controls = any(self.assays[index].has_controls for index in indices)
        edge = control - _BEYOND_CONTROLS * (high - low)
        first, middle, last = self.layout.to_doses(np.array([edge, low, high])).tolist()
        if self.layout.is_log:
            _mark_log_doses(ax, middle, last, math.exp(control) if has_controls else None)
        elif has_controls:
            ticks = [tick for tick in ax.get_xticks() if low <= tick <= high]
            ax.set_xticks([control, *ticks], ["control", *(f"{tick:g}" for tick in ticks)])
        ax.set(xlim=(first if has_controls else middle, last), ylim=(-0.04, 1.04))
        style.label(ax, self.layout.dose_label, f"{self.layout.response} (proportion)")
        return entries

    def draw(self, wanted: Sequence[Any] | slice | None, panels: bool | None, ax: Any) -> "Axes | style.AxesArray":
        chosen = self._chosen(wanted)
        groups = self.assays.groups
        if panels is None:
            panels = len(chosen) > MOST_OVERLAID if ax is None else np.ndim(ax) > 0
        if not panels:
            only = style.axes(ax)
            separator = ": " if groups.columns else ""
            names = [f"{groups.name(index)}{separator}{self._caption(index)}" for index in chosen]
            entries = list(zip(self._draw_panel(only, chosen), names, strict=True))
            style.legend(only, entries, ", ".join(groups.columns) or None)
            return only
        axes = style.panels(ax, len(chosen), size=(2.9, 2.4))
        for panel, index in zip(axes, chosen, strict=True):
            self._draw_panel(panel, [index])
            panel.set_title(style.plain(f"{groups.name(index)}\n{self._caption(index)}".strip()), fontsize="small")
        return axes
