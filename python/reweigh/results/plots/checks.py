"""Plots that check a model: against data simulated from it, and for rows that sway it."""

from typing import TYPE_CHECKING

import numpy as np

from reweigh.arrays import Floats, Ints, Mask
from reweigh.results.plots import style
from reweigh.results.plots.smoothing import visible_range
from reweigh.results.summary import Blocks, interval_ends

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BINS = 30


def _simulated(ax: "Axes", x: Floats, values: Floats, level: float) -> tuple[object, str]:
    low, high = interval_ends(level)
    lower, median, upper = np.quantile(values, [low, 0.5, high], axis=1)
    bars = ax.errorbar(x, median, [median - lower, upper - median], fmt="o", color=style.COLOURS[0], ms=3.5, lw=1.3)
    return bars, f"simulated ({100 * level:g}% interval)"


def _bins(observed: Floats, is_count: bool) -> tuple[float, float, int]:
    """The first bin's lower edge, the bins' width and their number."""
    low, high = visible_range(observed)
    n_bins = int(np.clip(2 * len(observed) ** (1 / 3), 6, _MOST_BINS))
    width = (high - low) / n_bins
    if is_count:
        # Each bin holds the same number of counts: one, if that needs few enough bins.
        width = np.ceil((high - low + 1) / (_MOST_BINS if high - low < _MOST_BINS else n_bins))
        low = np.ceil(low) - 0.5
        n_bins = max(int(np.ceil((high - low) / width)), 1)
    # One more bin on each side shows simulated values beyond the data.
    has_lower = not is_count or low > width - 1
    return low - width * has_lower, width, n_bins + 1 + has_lower


def frequencies(ax: "Axes", observed: Floats, replicates: Blocks, is_count: bool, level: float) -> None:
    """How many rows fall in each bin of the response. The outer bins hold all that lies beyond them."""
    low, width, n_bins = _bins(observed, is_count)

    def tally(values: Floats) -> Ints:
        bins = np.clip((values - low) / width, 0, n_bins - 1).astype(np.int64)
        cells = bins * values.shape[1] + np.arange(values.shape[1])
        return np.bincount(cells.ravel(), minlength=n_bins * values.shape[1]).reshape(n_bins, -1)

    centres = low + width * (np.arange(n_bins) + 0.5)
    bars = ax.bar(centres, tally(observed[:, None])[:, 0], 0.92 * width, color=style.FAINT, alpha=0.5)
    totals = np.asarray(sum(tally(values) for _, values in replicates), np.float64)
    style.legend(ax, [(bars[0], "observed"), _simulated(ax, centres, totals, level)])
    style.label(ax, y="rows")
    style.whole_ticks(ax.yaxis)
    if is_count:
        style.whole_ticks(ax.xaxis)


def calibration(ax: "Axes", observed: Floats, replicates: Blocks, predicted: Floats, level: float) -> None:
    """The share of successes by predicted probability. Any model gets a binary response's frequencies right."""
    n_bins = int(np.clip(len(predicted) // 20, 2, 12))
    cuts = np.quantile(predicted, np.linspace(0, 1, n_bins + 1)[1:-1])
    bins = np.unique(np.searchsorted(cuts, predicted), return_inverse=True)[1]
    sizes = np.bincount(bins)
    totals = np.asarray(sum((bins[rows] == np.arange(len(sizes))[:, None]) @ values for rows, values in replicates))
    x = np.bincount(bins, predicted) / sizes
    simulated = _simulated(ax, x, totals / sizes[:, None], level)
    (points,) = ax.plot(x, np.bincount(bins, observed) / sizes, "x", color=style.INK, markersize=6, zorder=4)
    style.legend(ax, [(points, "observed"), simulated])
    style.label(ax, y="share of successes")


def pareto_k(ax: "Axes", rows: Ints, values: Floats, kinds: dict[str, Mask], threshold: float) -> None:
    """An infinite k is drawn at the edge of the others."""
    finite = values[np.isfinite(values)]
    shown = np.clip(values, finite.min(initial=0), finite.max(initial=1) + 0.1)
    entries = [
        (style.dots(ax, rows[mask], shown[mask], style.colour(at), 22), kind)
        for at, (kind, mask) in enumerate(kinds.items())
        if mask.any()
    ]
    line = ax.axhline(threshold, color=style.INK, linestyle="--", linewidth=0.9)
    for at in np.argsort(-shown)[:5]:
        if shown[at] > threshold:
            ax.annotate(str(rows[at]), (rows[at], shown[at]), (4, 2), textcoords="offset points", fontsize="x-small")
    ax.margins(y=0.15)
    above = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 4, "columnspacing": 1, "handletextpad": 0.3}
    style.legend(ax, [*entries, (line, f"limit ({threshold:.2g})")], None, **above)
    style.label(ax, "row", "Pareto k")
    style.whole_ticks(ax.xaxis)
