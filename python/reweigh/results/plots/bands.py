"""Predictions over a predictor, with the data."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from reweigh.arrays import Floats, Ints, Mask
from reweigh.errors import InputError, suggestion
from reweigh.results.plots import style
from reweigh.results.predict.observed import Observed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_CURVES = 40
# Rows of single subjects are pooled into shares of about this many, and into no more shares than this for a curve.
_SUBJECTS_A_SHARE = 15
_MOST_SHARES = 12


def curve_columns(rows: pd.DataFrame, x: str, by: str | Sequence[str] | None) -> list[str]:
    """The columns whose combinations get a curve each. By default: all others that vary, if they give few curves."""
    if by is None:
        by = [name for name in rows.columns if name != x and rows[name].nunique() > 1]
        count = len(rows[by].drop_duplicates())
        by = by if count <= MOST_CURVES and 2 * count <= len(rows) else []
    by = [by] if isinstance(by, str) else list(by)
    for name in (x, *by):
        if name not in rows:
            hint = suggestion(name, rows.columns)
            raise InputError(f"These predictions do not depend on a column {name!r}. {hint}", column=name)
    if by and (count := len(rows[by].drop_duplicates())) > MOST_CURVES:
        raise InputError(f"by= gives {count:,} curves, and the limit is {MOST_CURVES}. Predict for fewer.")
    return by


def _names(frame: pd.DataFrame, columns: list[str]) -> "pd.Index[Any]":
    """Each row's combination of `columns`, written so that 1 and 1.0 agree."""
    parts = [[f"{each:.12g}" if isinstance(each, float) else str(each) for each in frame[name]] for name in columns]
    return pd.Index([", ".join(each) for each in zip(*parts, strict=True)] if columns else [""] * len(frame))


def _places(ax: "Axes", rows: pd.DataFrame, data: pd.DataFrame, x: str) -> tuple[Floats, Floats, bool]:
    """Where the rows and the data lie on the axis, and whether it is one of categories."""
    is_numeric = all(pd.api.types.is_any_real_numeric_dtype(frame[x]) for frame in (rows, data))
    if is_numeric and max(rows[x].nunique(), data[x].nunique()) > 2:
        return rows[x].to_numpy(np.float64), data[x].to_numpy(np.float64), False
    ticks = _names(rows.sort_values(x), [x]).unique()
    places, data_places = (ticks.get_indexer(_names(frame, [x])).astype(np.float64) for frame in (rows, data))
    ax.set_xticks(range(len(ticks)), [style.plain(each) for each in ticks])
    ax.set_xlim(-0.6, len(ticks) - 0.4)
    return places, np.where(data_places < 0, np.nan, data_places), True


def _is_curve(rows: pd.DataFrame, x: str) -> bool:
    """Whether there are several rows, and nothing but `x` differs among them."""
    return len(rows) > 1 and bool((rows.drop(columns=x).nunique() <= 1).all())


def _curve(ax: "Axes", x: Floats, ends: Floats, tint: str, alpha: float) -> Any:
    order = np.argsort(x)
    x, (lower, middle, upper) = x[order], ends[order].T
    ax.fill_between(x, lower, upper, color=tint, alpha=alpha, linewidth=0)
    return ax.plot(x, middle, color=tint, linewidth=1.5)[0]


def _bars(ax: "Axes", x: Floats, ends: Floats, tint: str) -> Any:
    ax.vlines(x, ends[:, 0], ends[:, 2], color=tint, linewidth=1.4, alpha=0.6, rasterized=style.is_crowd(len(x)))
    return ax.plot(x, ends[:, 1], "D", color=tint, markersize=4, rasterized=style.is_crowd(len(x)))[0]


def _bins(x: Floats, trials: Floats, is_categorical: bool) -> Ints:
    """A bin for each value of `x` if those have enough subjects, and otherwise bins with about equal numbers."""
    values, codes = np.unique(x, return_inverse=True)
    sizes = np.bincount(codes, trials)
    if is_categorical or (sizes.mean() >= _SUBJECTS_A_SHARE / 3 and len(values) <= 2 * _MOST_SHARES):
        return codes
    n_bins = np.clip(sizes.sum() // _SUBJECTS_A_SHARE, 2, _MOST_SHARES)
    of_values = (n_bins * (sizes.cumsum() - sizes / 2) / sizes.sum()).astype(np.int64)
    return np.unique(of_values, return_inverse=True)[1][codes]


def _data(ax: "Axes", x: Floats, observed: Observed, rows: Mask, tint: str, is_categorical: bool) -> None:
    """A dot for each row. Single subjects would lie at 0 and 1 and say nothing of the curve, so they become shares."""
    if observed.pooled_trials is None:
        style.dots(ax, x[rows], observed.values[rows], tint)
        return
    rows = rows & np.isfinite(x) & (observed.pooled_trials > 0)
    if rows.any():
        trials = observed.pooled_trials[rows]
        bins = _bins(x[rows], trials, is_categorical)
        sizes = np.bincount(bins, trials)
        places, shares = (np.bincount(bins, trials * each[rows]) / sizes for each in (x, observed.values))
        style.dots(ax, places, shares, tint, largest=24)


def band(
    ax: "Axes", rows: pd.DataFrame, ends: Floats, x: str, by: list[str], data: pd.DataFrame, observed: Observed | None
) -> None:
    """`rows` holds all that the predictions in `ends` depend on. `observed` belongs to `data`."""
    is_first = ~rows.duplicated().to_numpy()
    rows, ends = rows[is_first], ends[is_first]
    places, data_places, is_categorical = _places(ax, rows, data, x)
    curves, of_data = _names(rows, by), _names(data, by)
    names, entries = curves.unique(), []
    for at, name in enumerate(names):
        mine, tint = curves == name, style.colour(at)
        dodge = 0.6 * ((at + 0.5) / len(names) - 0.5) * is_categorical
        if not is_categorical and _is_curve(rows[mine], x):
            alpha = style.BAND_ALPHA * min(1, 6 / len(names))
            entries.append((_curve(ax, places[mine], ends[mine], tint, alpha), name))
        else:
            entries.append((_bars(ax, places[mine] + dodge, ends[mine], tint), name))
        if observed is not None:
            beside = data_places + dodge + 0.15 / len(names) * is_categorical
            _data(ax, beside, observed, of_data == name, tint if by else style.INK, is_categorical)
    if observed is not None and (others := ~of_data.isin(names)).any():
        _data(ax, data_places, observed, others, style.FAINT, is_categorical)
    if 1 < len(names) <= len(style.COLOURS):
        style.legend(ax, entries, ", ".join(by))
