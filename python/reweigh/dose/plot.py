"""Dose-response curves, drawn for a paper."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from reweigh.arrays import Floats
from reweigh.dose.curves import Curves
from reweigh.dose.estimates import OK, Doses, effect_statuses, responses
from reweigh.dose.printing import interval_text
from reweigh.dose.reading import Assays, Layout
from reweigh.errors import InputError
from reweigh.results.plots import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_OVERLAID, MOST_PLOTTED = 4, 48
_MARKERS = "os^DvP<X"
# As shares of the range of the doses: the margin around it, and the gap between it and the controls.
_MARGIN, _GAP = 0.08, 0.16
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
        ticks, labels = [control, *ticks], ["0", *labels]
        on_axis: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False, "zorder": 5}
        gap = control * (low / control) ** np.array([0.45, 0.7])
        ax.plot(gap, [0, 0], color=ax.get_facecolor(), linewidth=3, solid_capstyle="butt", **on_axis)
        ax.plot(gap, [0, 0], marker=[(-1, -2), (1, 2)], markersize=7, linestyle="", color=style.INK, mew=0.8, **on_axis)
    ax.set_xticks(ticks, labels)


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
            found = (np.flatnonzero(self.assays.groups.find("assays", label)[0]).tolist() for label in labels)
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
        status, least = effect_statuses(self.curves, self.layout.falling)[index], 0 if self.layout.is_log else -math.inf
        estimate, lower, upper = self.layout.to_doses(self._ld(index)).tolist()
        text = interval_text(estimate, lower, upper, least)
        if text == "-":
            return str(status).partition(":")[0]
        return f"{self.layout.name}{self.percent:g} {'= ' * (status == OK)}{text} {self.layout.unit or ''}".rstrip()

    def _range(self, indices: list[int]) -> tuple[float, float]:
        """The doses tested, and the LD values and their ends that are not far beyond them, on the scale of the fit."""
        levels = [level for index in indices for level in self.assays[index].levels] or [0.0]
        width = max(levels) - min(levels) or 2.0
        ends = [end for ld in map(self._ld, indices) if not math.isnan(ld[0]) for end in ld.tolist()]
        shown = levels + [each for each in ends if min(levels) - width / 2 < each < max(levels) + width / 2]
        return min(shown) - _MARGIN * width, max(shown) + _MARGIN * width

    def _draw_bound(self, ax: "Axes", lower: float, upper: float, grid: Floats, height: float, tint: Any) -> None:
        """An arrow from the bound, if there is one, towards the side where the LD lies."""
        if math.isfinite(lower) or math.isfinite(upper):
            bound, edge = (lower, grid[-1]) if math.isfinite(lower) else (upper, grid[0])
            start, tip = self.layout.to_doses(np.array([bound, edge])).tolist()
            arrow = {"arrowstyle": "-|>", "color": tint, "lw": 1.5, "shrinkA": 0, "shrinkB": 0}
            ax.annotate("", (tip, height), (start, height), arrowprops=arrow, annotation_clip=False)
            ax.plot(start, height, "|", color=tint, markersize=8, mew=1.5)

    def _draw_assay(self, ax: "Axes", index: int, order: int, control: float, reach: float) -> Any:
        """Returns its entry for a legend. The controls go at `control`, with a band that has this `reach` each way."""
        assay, falling, tint = self.assays[index], self.layout.falling, style.colour(order)
        to_doses, marker, shares = self.layout.to_doses, _MARKERS[order % len(_MARKERS)], assay.affected / assay.trials
        sizes = 22 * np.sqrt(assay.trials / assay.trials.max(initial=1)).clip(0.3)
        doses, observed = to_doses(np.where(assay.is_treated, assay.dose, control)), 1 - shares if falling else shares
        points = ax.scatter(doses, observed, sizes, marker=marker, facecolors="none", edgecolors=tint, lw=0.9, zorder=3)
        if index in self.curves.failures:
            return points
        grid = np.linspace(*self._range([index]), _N_POINTS)
        if assay.near_levels != assay.levels:
            # Beside far doses, the whole rise could fall between two points.
            rise = assay.centre + assay.spread * np.linspace(-_RISE_SDS, _RISE_SDS, _N_POINTS)
            grid = np.union1d(grid, rise.clip(grid[0], grid[-1]))
        band = responses(self.curves, slice(index, index + 1), np.append(-math.inf, grid), falling, self.level)[0]
        (estimate, lower, upper), natural = self._ld(index), band[0, 0]
        ax.fill_between(to_doses(grid), band[1:, 1], band[1:, 2], color=tint, alpha=style.BAND_ALPHA, linewidth=0)
        (line,) = ax.plot(to_doses(grid), band[1:, 0], color=tint, linestyle="--" if math.isnan(estimate) else "-")
        if assay.has_controls:
            beside = to_doses(control + np.array([-reach, reach]))
            ax.fill_between(beside, band[0, 1], band[0, 2], color=tint, alpha=style.BAND_ALPHA, linewidth=0)
            ax.plot(beside, [natural] * 2, color=tint)
        height = natural + ((0 if falling else 1) - natural) * self.percent / 100
        if math.isnan(estimate):
            self._draw_bound(ax, lower, upper, grid, height, tint)
        else:
            ax.plot(to_doses(np.clip([lower, upper], grid[0], grid[-1])), [height] * 2, color=tint, lw=2, zorder=4)
            if grid[0] <= estimate <= grid[-1]:
                ax.plot(to_doses(estimate), height, marker, color=tint, mec=style.INK, markersize=5.5, zorder=5)
        return line, points

    def _draw_panel(self, ax: "Axes", indices: list[int]) -> list[Any]:
        low, high = self._range(indices)
        control, reach = low - _GAP * (high - low), 0.04 * (high - low) / max(len(indices), 1.6)
        # The controls of overlaid assays stand side by side.
        places = control + reach * (2 * np.arange(len(indices)) + 1 - len(indices))
        entries = [self._draw_assay(ax, index, at, places[at], reach) for at, index in enumerate(indices)]
        has_controls = any(self.assays[index].has_controls for index in indices)
        first, middle, last = self.layout.to_doses(np.array([control - 0.07 * (high - low), low, high])).tolist()
        if self.layout.is_log:
            _mark_log_doses(ax, middle, last, math.exp(control) if has_controls else None)
        elif has_controls:
            ticks = [tick for tick in ax.get_xticks() if low <= tick <= high]
            ax.set_xticks([control, *ticks], ["control", *(f"{tick:g}" for tick in ticks)])
        ax.set(xlim=(first if has_controls else middle, last), ylim=(-0.04, 1.04))
        style.label(ax, self.layout.dose_label, f"{self.layout.response} (proportion)")
        return entries

    def draw(self, wanted: Sequence[Any] | slice | None, panels: bool | None, ax: Any) -> "Axes | style.AxesArray":
        chosen, groups = self._chosen(wanted), self.assays.groups
        if panels is None:
            panels = len(chosen) > MOST_OVERLAID if ax is None else np.ndim(ax) > 0
        if not panels:
            only = style.axes(ax)
            names = [f"{groups.name(index)}{': ' * bool(groups.columns)}{self._caption(index)}" for index in chosen]
            style.legend(
                only, list(zip(self._draw_panel(only, chosen), names, strict=True)), ", ".join(groups.columns) or None
            )
            return only
        axes = style.panels(ax, len(chosen), size=(2.9, 2.4))
        for panel, index in zip(axes, chosen, strict=True):
            self._draw_panel(panel, [index])
            panel.set_title(style.plain(f"{groups.name(index)}\n{self._caption(index)}".strip()), fontsize="small")
        return axes
