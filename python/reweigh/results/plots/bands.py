"""Predictions over a predictor, with the data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from reweigh.arrays import Floats, Ints, Mask
from reweigh.errors import InputError, suggestion
from reweigh.results.plots import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# More curves than this would hide each other.
_MOST_CURVES = 40
# With more bands than this, each is fainter, so that their overlap is no darker.
_MOST_FULL_BANDS = 6
# Rows of single subjects are pooled into shares of about this many. More make a share steadier, but give fewer shares.
_SUBJECTS_A_SHARE = 15
# This many shares are enough to follow a curve.
_MOST_SHARES = 12
# Categories lie 1 apart. Their curves' bars are spread over this width, and the data lie this far to the bars' right.
_DODGE_WIDTH = 0.6
_DATA_SHIFT = 0.15


@dataclass(frozen=True)
class Observed:
    """A value to draw for each fitted row."""

    values: Floats
    footing: str
    """What the values were rescaled to, if anything, as the end of an axis label."""
    pooled_trials: Floats | None = None
    """Each row's trials, where rows should be pooled before they are drawn."""


def _n_combinations(rows: pd.DataFrame, columns: list[str]) -> int:
    return len(rows[columns].drop_duplicates())


def _default_curve_columns(rows: pd.DataFrame, x: str) -> list[str]:
    """All other columns that vary, if they give few curves, with two rows or more on average."""
    varying = [name for name in rows.columns if name != x and rows[name].nunique() > 1]
    count = _n_combinations(rows, varying)
    return varying if count <= _MOST_CURVES and 2 * count <= len(rows) else []


def curve_columns(rows: pd.DataFrame, x: str, by: str | Sequence[str] | None) -> list[str]:
    """The columns whose combinations get a curve each, from the user's `by`."""
    if by is None:
        by = _default_curve_columns(rows, x)
    by = [by] if isinstance(by, str) else list(by)
    for name in (x, *by):
        if name not in rows:
            hint = suggestion(name, rows.columns)
            raise InputError(f"These predictions do not depend on a column {name!r}. {hint}", column=name)
    count = _n_combinations(rows, by) if by else 1
    if count > _MOST_CURVES:
        raise InputError(f"by= gives {count:,} curves, and the limit is {_MOST_CURVES}. Predict for fewer.")
    return by


def _names(frame: pd.DataFrame, columns: list[str]) -> "pd.Index[Any]":
    """Each row's combination of `columns`, written so that 1 and 1.0 agree."""
    if not columns:
        return pd.Index([""] * len(frame))
    parts = [[f"{each:.12g}" if isinstance(each, float) else str(each) for each in frame[name]] for name in columns]
    return pd.Index([", ".join(each) for each in zip(*parts, strict=True)])


class _Places(NamedTuple):
    """Positions along the horizontal axis."""

    of_rows: Floats
    of_data: Floats
    """NaN for a category that nothing is predicted for."""
    is_categorical: bool


def _lay_out_axis(ax: "Axes", rows: pd.DataFrame, data: pd.DataFrame, x: str) -> _Places:
    """Places the rows and the data by `x`. Text, and numbers with only two values, get a tick for each category."""
    is_numeric = all(pd.api.types.is_any_real_numeric_dtype(frame[x]) for frame in (rows, data))
    if is_numeric and max(rows[x].nunique(), data[x].nunique()) > 2:
        return _Places(rows[x].to_numpy(np.float64), data[x].to_numpy(np.float64), is_categorical=False)
    ticks = _names(rows.sort_values(x), [x]).unique()
    of_rows, of_data = (ticks.get_indexer(_names(frame, [x])).astype(np.float64) for frame in (rows, data))
    ax.set_xticks(range(len(ticks)), [style.plain(each) for each in ticks])
    ax.set_xlim(-0.6, len(ticks) - 0.4)
    return _Places(of_rows, np.where(of_data < 0, np.nan, of_data), is_categorical=True)


def _is_curve(rows: pd.DataFrame, x: str) -> bool:
    """Whether there are several rows, and nothing but `x` differs among them."""
    return len(rows) > 1 and bool((rows.drop(columns=x).nunique() <= 1).all())


def _curve(ax: "Axes", x: Floats, ends: Floats, tint: str, alpha: float) -> Any:
    order = np.argsort(x)
    lower, median, upper = ends[order].T
    ax.fill_between(x[order], lower, upper, color=tint, alpha=alpha, linewidth=0)
    (line,) = ax.plot(x[order], median, color=tint, linewidth=1.5)
    return line


def _bars(ax: "Axes", x: Floats, ends: Floats, tint: str) -> Any:
    lower, median, upper = ends.T
    is_crowd = style.is_crowd(len(x))
    ax.vlines(x, lower, upper, color=tint, linewidth=1.4, alpha=0.6, rasterized=is_crowd)
    (marks,) = ax.plot(x, median, "D", color=tint, markersize=4, rasterized=is_crowd)
    return marks


def _bins(x: Floats, trials: Floats, is_categorical: bool) -> Ints:
    """Each row's bin: one for each value of `x` if those have enough subjects, or else bins of about equal size."""
    values, codes = np.unique(x, return_inverse=True)
    sizes = np.bincount(codes, trials)
    # Values that a design repeats, such as doses, are worth keeping apart even if their shares are small and many.
    are_repeated = sizes.mean() >= _SUBJECTS_A_SHARE / 3 and len(values) <= 2 * _MOST_SHARES
    if is_categorical or are_repeated:
        return codes
    n_bins = np.clip(sizes.sum() // _SUBJECTS_A_SHARE, 2, _MOST_SHARES)
    middle_ranks = sizes.cumsum() - sizes / 2
    bin_of_value = (n_bins * middle_ranks / sizes.sum()).astype(np.int64)
    _, without_gaps = np.unique(bin_of_value, return_inverse=True)
    return without_gaps[codes]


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
        places = np.bincount(bins, trials * x[rows]) / sizes
        shares = np.bincount(bins, trials * observed.values[rows]) / sizes
        style.dots(ax, places, shares, tint, largest=24)


def band(
    ax: "Axes", rows: pd.DataFrame, ends: Floats, x: str, by: list[str], data: pd.DataFrame, observed: Observed | None
) -> None:
    """Draws predictions over `x`, as a curve or as bars for each combination of the columns `by`, with the data.

    `ends` holds each row's lower end, median and upper end, and `rows` all that those depend on. `observed` holds the
    responses of the fitted rows, which are `data`.
    """
    is_first = ~rows.duplicated().to_numpy()
    rows = rows[is_first]
    ends = ends[is_first]
    places = _lay_out_axis(ax, rows, data, x)
    is_categorical = places.is_categorical
    curve_of_rows = _names(rows, by)
    curve_of_data = _names(data, by)
    names = curve_of_rows.unique()
    entries = []
    for at, name in enumerate(names):
        mine = curve_of_rows == name
        tint = style.colour(at)
        row_places = places.of_rows[mine]
        data_places = places.of_data
        if is_categorical:
            dodge = _DODGE_WIDTH * ((at + 0.5) / len(names) - 0.5)
            row_places = row_places + dodge
            data_places = data_places + dodge + _DATA_SHIFT / len(names)
        if not is_categorical and _is_curve(rows[mine], x):
            alpha = style.BAND_ALPHA * min(1, _MOST_FULL_BANDS / len(names))
            artist = _curve(ax, row_places, ends[mine], tint, alpha)
        else:
            artist = _bars(ax, row_places, ends[mine], tint)
        entries.append((artist, name))
        if observed is not None:
            _data(ax, data_places, observed, curve_of_data == name, tint if by else style.INK, is_categorical)
    has_no_curve = ~curve_of_data.isin(names)
    if observed is not None and has_no_curve.any():
        _data(ax, places.of_data, observed, has_no_curve, style.FAINT, is_categorical)
    if 1 < len(names) <= len(style.COLOURS):
        style.legend(ax, entries, ", ".join(by))
