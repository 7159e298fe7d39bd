"""Plots of predictions: a few rows' distributions, and a band over a predictor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from reweigh.arrays import Floats
from reweigh.errors import InputError, suggestion
from reweigh.results.plots import draws, style
from reweigh.weights import as_floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_OVERLAID = len(style.COLOURS)
MOST_CURVES = 40
_MASS_SHOWN = 0.9995


@dataclass(frozen=True)
class Rows:
    names: list[object]
    observed: Floats
    """NaN where there is nothing to mark."""

    @classmethod
    def of(cls, index: "pd.Index[Any]", labels: Sequence[object] | None, observed: ArrayLike | None) -> "Rows":
        if labels is None:
            labels = [f"row {each}" for each in index] if index.dtype.kind in "iu" else list(index)
        if isinstance(labels, str) or len(labels) != len(index):
            raise InputError(f"labels must be a list with one name for each of the {len(index):,} rows.")
        values = np.atleast_1d(as_floats(np.nan if observed is None else observed, "observed"))
        if values.shape not in ((1,), (len(index),)):
            raise InputError(f"observed must be one number, or one for each of the {len(index):,} rows.")
        return cls(list(labels), np.broadcast_to(values, len(index)))


def row_intervals(ends: Floats, rows: Rows, quantity: str, ax: "Axes | None") -> "Axes":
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
    if count > MOST_OVERLAID:
        raise InputError(f"Up to {MOST_OVERLAID} rows can be overlaid, not {count:,}. Give ax= an Axes for each.")
    return [style.axes(ax)] * count


def _mass(ax: "Axes", mass: Floats, tint: str, is_overlaid: bool) -> Any:
    first, last = np.searchsorted(mass.cumsum(), [1 - _MASS_SHOWN, _MASS_SHOWN * mass.sum()])
    counts, shown = np.arange(first, last + 1), mass[first : last + 1]
    style.whole_ticks(ax.xaxis)
    style.label(ax, y="probability")
    if not is_overlaid and len(counts) <= 100:
        return ax.bar(counts, shown, 0.8, color=tint, alpha=0.65)[0]
    edges = np.append(counts, counts[-1] + 1) - 0.5
    ax.stairs(shown, edges, color=tint, fill=True, alpha=style.BAND_ALPHA)
    return ax.stairs(shown, edges, color=tint, linewidth=1.2)


def distributions(values: Floats, rows: Rows, quantity: str, level: float | None, panels: list["Axes"]) -> Any:
    """Each row's draws, or without a `level`, its pmf."""
    is_apart = len(set(panels)) > 1
    is_overlaid, is_one_value = len(panels) > 1 and not is_apart, len(set(rows.observed)) == 1
    for at, (panel, row, name) in enumerate(zip(panels, values, rows.names, strict=True)):
        tint = style.colour(at)
        artist = _mass(panel, row, tint, is_overlaid) if level is None else draws.density(panel, row, level, tint)
        if is_overlaid:
            style.legend(panel, [(artist, name)])
        elif is_apart:
            panel.set_title(style.plain(name), fontsize="medium")
        style.label(panel, quantity)
    for at in np.flatnonzero(~np.isnan(rows.observed)).tolist():
        needs_name = is_overlaid and not is_one_value
        tint = style.colour(at) if needs_name else style.INK
        line = panels[at].axvline(rows.observed[at], color=tint, linestyle="--", linewidth=1.1)
        style.legend(panels[at], [(line, f"observed, {rows.names[at]}" if needs_name else "observed")])
    return np.array(panels, dtype=object) if is_apart else panels[0]


def curve_columns(rows: pd.DataFrame, x: str, by: str | Sequence[str] | None, predictors: list[str]) -> list[str]:
    if by is None:
        by = [name for name in dict.fromkeys(predictors) if name != x and rows[name].nunique() > 1]
        by = by if len(rows[by].drop_duplicates()) <= MOST_OVERLAID else []
    by = [by] if isinstance(by, str) else list(by)
    for name in (x, *by):
        if name not in rows:
            raise InputError(f"These predictions use no column {name!r}. {suggestion(name, rows)}", column=name)
    return by


def _curve(ax: "Axes", x: Floats, ends: Floats, tint: str, is_band: bool) -> Any:
    order = np.argsort(x, kind="stable")
    x, (lower, middle, upper) = x[order], ends[order].T
    if is_band:
        ax.fill_between(x, lower, upper, color=tint, alpha=style.BAND_ALPHA, linewidth=0)
        return ax.plot(x, middle, color=tint, linewidth=1.5)[0]
    ax.vlines(x, lower, upper, color=tint, linewidth=1.4, alpha=0.6, rasterized=len(x) > 5000)
    return ax.plot(x, middle, "D", color=tint, markersize=4, rasterized=len(x) > 5000)[0]


def _names(frame: pd.DataFrame, by: list[str]) -> "pd.Series[str]":
    """Each row's combination of `by`, written so that 1 and 1.0 agree."""
    parts = [[f"{each:.12g}" if isinstance(each, float) else str(each) for each in frame[name]] for name in by]
    return pd.Series([", ".join(each) for each in zip(*parts, strict=True)] if by else [""] * len(frame), dtype=object)


def band(
    rows: pd.DataFrame, ends: Floats, x: str, by: list[str], data: pd.DataFrame, observed: Floats | None, ax: "Axes"
) -> None:
    """Medians and intervals over `x`, with a curve for each combination of `by`. `observed` belongs to `data`."""
    curves, of_data = _names(rows, by), _names(data, by)
    names = list(curves.unique())
    if len(names) > MOST_CURVES:
        raise InputError(f"by= gives {len(names):,} curves, and the limit is {MOST_CURVES}. Predict for fewer.")
    is_numeric = all(pd.api.types.is_any_real_numeric_dtype(frame[x]) for frame in (rows, data))
    if is_numeric:
        places, data_places = rows[x].to_numpy(np.float64), data[x].to_numpy(np.float64)
    else:
        ticks = pd.Index(_names(rows.sort_values(x), [x]).unique())
        places, data_places = (ticks.get_indexer(pd.Index(_names(frame, [x]))).astype(float) for frame in (rows, data))
        data_places[data_places < 0] = np.nan
        ax.set_xticks(range(len(ticks)), [style.plain(each) for each in ticks])
        ax.set_xlim(-0.6, len(ticks) - 0.4)
    entries, is_drawn = [], np.zeros(len(data), bool)
    for at, name in enumerate(names):
        mine, own_data = (curves == name).to_numpy(), (of_data == name).to_numpy()
        dodge = 0.0 if is_numeric else 0.6 * ((at + 0.5) / len(names) - 0.5)
        n_points = len(np.unique(np.column_stack([places[mine], ends[mine]]), axis=0))
        is_band = is_numeric and n_points == len(np.unique(places[mine])) > 2
        entries.append((_curve(ax, places[mine] + dodge, ends[mine], style.colour(at), is_band), name))
        if observed is not None:
            beside = 0.0 if is_numeric else dodge + 0.15 / len(names)
            style.dots(ax, data_places[own_data] + beside, observed[own_data], style.colour(at) if by else style.INK)
        is_drawn |= own_data
    if observed is not None and not is_drawn.all():
        style.dots(ax, data_places[~is_drawn], observed[~is_drawn], style.FAINT)
    if 1 < len(names) <= MOST_OVERLAID:
        style.legend(ax, entries, ", ".join(by))
