"""Plots of predictions: a few rows' distributions, or many rows' intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from reweigh.arrays import Floats
from reweigh.errors import InputError
from reweigh.results.plots import draws, style
from reweigh.weights import as_floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Each overlaid row needs a colour of its own.
_MOST_OVERLAID = len(style.COLOURS)
# Larger counts look continuous, and are drawn as a density.
_LARGEST_DISCRETE_COUNT = 1000
# More bars than this would be too thin to see, so they are drawn as one outline.
_MOST_BARS = 100
# Each of a pmf's tails is cut at this quantile, or a long one would squeeze the bulk out of sight.
_MASS_SHOWN = 0.9995


@dataclass(frozen=True)
class Rows:
    """What a plot says of each row, beside its prediction."""

    names: list[object]
    observed: Floats
    """NaN where there is nothing to mark."""

    @classmethod
    def of(cls, index: "pd.Index[Any]", labels: Sequence[object] | None, observed: ArrayLike | None) -> "Rows":
        """Checks the user's `labels` and `observed` values. Without labels, the index names the rows."""
        if labels is None:
            labels = [f"row {each}" for each in index] if index.dtype.kind in "iu" else list(index)
        if isinstance(labels, str) or len(labels) != len(index):
            raise InputError(f"labels must be a list with one name for each of the {len(index):,} rows.")
        values = np.atleast_1d(as_floats(np.nan if observed is None else observed, "observed"))
        if values.shape not in ((1,), (len(index),)):
            raise InputError(f"observed must be one number, or one for each of the {len(index):,} rows.")
        return cls(list(labels), np.broadcast_to(values, len(index)))


def needs_intervals(n_rows: int, ax: Any) -> bool:
    """Whether there are too many rows to overlay their distributions, and `ax` has no panels to set them apart."""
    return n_rows > _MOST_OVERLAID and np.ndim(ax) == 0


def suit_bars(counts: Floats) -> bool:
    """Whether nearly all of these simulated counts are small enough to be drawn as a pmf."""
    return bool(np.quantile(counts, 0.99) <= _LARGEST_DISCRETE_COUNT)


def row_intervals(ends: Floats, rows: Rows, quantity: str, ax: "Axes | None") -> "Axes":
    """Each row's median and interval, with any observed value."""
    ax = draws.intervals(ax, rows.names, ends)
    if not np.isnan(rows.observed).all():
        size = 5 if len(ends) <= draws.MOST_NAMED_INTERVALS else 2
        (marks,) = ax.plot(rows.observed, np.arange(len(ends)), "x", color=style.INK, markersize=size)
        style.legend(ax, [(marks, "observed")])
    style.label(ax, quantity)
    return ax


def panels_for(count: int, ax: Any) -> list["Axes"]:
    """An Axes for each row: its own if `ax` holds several, or else the same one."""
    if np.ndim(ax) > 0:
        return list(style.panels(ax, count))
    if count > _MOST_OVERLAID:
        raise InputError(f"Up to {_MOST_OVERLAID} rows can be overlaid, not {count:,}. Give ax= an Axes for each.")
    return [style.axes(ax)] * count


def _pmf(ax: "Axes", mass: Floats, tint: str, is_overlaid: bool) -> Any:
    """Draws the probabilities of the counts from 0 on. Returns an artist for the legend."""
    first, last = np.searchsorted(mass.cumsum(), [1 - _MASS_SHOWN, _MASS_SHOWN * mass.sum()])
    counts = np.arange(first, last + 1)
    shown = mass[first : last + 1]
    style.whole_ticks(ax.xaxis)
    style.label(ax, y="probability")
    if not is_overlaid and len(counts) <= _MOST_BARS:
        return ax.bar(counts, shown, 0.8, color=tint, alpha=0.65)[0]
    edges = np.append(counts, counts[-1] + 1) - 0.5
    ax.stairs(shown, edges, color=tint, fill=True, alpha=style.BAND_ALPHA)
    return ax.stairs(shown, edges, color=tint, linewidth=1.2)


def _mark_observed(panels: list["Axes"], rows: Rows, is_overlaid: bool) -> None:
    """Draws a line at each observed value. Different values on one Axes take their rows' colours and names."""
    needs_names = is_overlaid and len(set(rows.observed)) > 1
    for at in np.flatnonzero(~np.isnan(rows.observed)).tolist():
        tint = style.colour(at) if needs_names else style.INK
        name = f"observed, {rows.names[at]}" if needs_names else "observed"
        line = panels[at].axvline(rows.observed[at], color=tint, linestyle="--", linewidth=1.1)
        style.legend(panels[at], [(line, name)])


def distributions(values: Floats, rows: Rows, quantity: str, level: float | None, panels: list["Axes"]) -> Any:
    """Each row's distribution on its panel. `values` holds its draws, or without a `level`, its pmf."""
    is_apart = len(set(panels)) > 1
    is_overlaid = len(panels) > 1 and not is_apart
    for at, (panel, row, name) in enumerate(zip(panels, values, rows.names, strict=True)):
        tint = style.colour(at)
        artist = _pmf(panel, row, tint, is_overlaid) if level is None else draws.density(panel, row, level, tint)
        if is_overlaid:
            style.legend(panel, [(artist, name)])
        elif is_apart:
            panel.set_title(style.plain(name), fontsize="medium")
        style.label(panel, quantity)
    _mark_observed(panels, rows, is_overlaid)
    return np.array(panels, dtype=object) if is_apart else panels[0]
