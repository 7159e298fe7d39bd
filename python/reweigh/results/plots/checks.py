"""Plots that check a model: against data simulated from it, and for rows that sway it."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from reweigh.arrays import Floats, Ints, Mask
from reweigh.results.plots import style
from reweigh.results.plots.smoothing import visible_range
from reweigh.results.summary import Blocks, interval_ends

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Fewer bins of the response would hide its shape, and more would crowd their error bars.
_FEWEST_BINS = 6
_MOST_BINS = 30
# Rows are pooled into shares of at least this many. More make a share steadier, but give fewer shares.
_ROWS_A_SHARE = 20
# This many shares are enough to see a trend.
_MOST_SHARES = 12
# Only the rows with the highest k are numbered, so that the numbers stay legible.
_MOST_NUMBERED = 5


def _simulated(ax: "Axes", x: Floats, values: Floats, level: float) -> tuple[object, str]:
    """Draws the median and interval of bins x simulated data sets. Returns an entry for the legend."""
    low, high = interval_ends(level)
    lower, median, upper = np.quantile(values, [low, 0.5, high], axis=1)
    bars = ax.errorbar(x, median, [median - lower, upper - median], fmt="o", color=style.COLOURS[0], ms=3.5, lw=1.3)
    return bars, f"simulated ({100 * level:g}% interval)"


@dataclass(frozen=True)
class _Bins:
    """Bins of equal width from `low` on. The outer ones hold all that lies beyond them."""

    low: float
    width: float
    count: int
    sets_zeros_apart: bool = False
    """Whether the first bin holds the zeros and nothing else, however wide the others are."""

    @property
    def centres(self) -> Floats:
        return self.low + self.width * (np.arange(self.count) + 0.5)

    def tally(self, values: Floats) -> Ints:
        """Counts rows x data sets into bins x data sets."""
        n_sets = values.shape[1]
        first_bin = 1 if self.sets_zeros_apart else 0
        bins = np.clip((values - self.low) / self.width, first_bin, self.count - 1).astype(np.int64)
        if self.sets_zeros_apart:
            bins[values == 0] = 0
        cells = bins * n_sets + np.arange(n_sets)
        return np.bincount(cells.ravel(), minlength=self.count * n_sets).reshape(self.count, -1)


def _bins(observed: Floats, is_count: bool) -> _Bins:
    """Bins that cover the data, with one more on each side for simulated values beyond them."""
    low, high = visible_range(observed)
    # This is Rice's rule.
    n_bins = int(np.clip(2 * len(observed) ** (1 / 3), _FEWEST_BINS, _MOST_BINS))
    if not is_count:
        width = (high - low) / n_bins
        return _Bins(low - width, width, n_bins + 2)
    # Each bin holds the same number of counts: one, if that needs few enough bins.
    if high - low < _MOST_BINS:
        n_bins = _MOST_BINS
    width = math.ceil((high - low + 1) / n_bins)
    first = max(math.ceil(low) - width, 1)
    n_bins = max(math.ceil((high + 0.5 - first) / width), 1) + 1
    # Too many zeros, or too few, is the commonest misfit of counts, and pooling them with small counts would hide it.
    if first == 1 or observed.min() == 0:
        return _Bins(first - 0.5 - width, width, n_bins + 1, sets_zeros_apart=True)
    return _Bins(first - 0.5, width, n_bins)


def _mark_zeros(ax: "Axes", bins: _Bins) -> None:
    """Gives the bar of zeros a tick of its own and a line that sets it off, because it is as wide as the others."""
    edge = bins.low + bins.width
    end = bins.low + bins.count * bins.width
    ticks = [tick for tick in ax.get_xticks() if edge + bins.width / 2 <= tick <= end]
    ax.set_xticks([bins.centres[0], *ticks], ["0", *(f"{tick:g}" for tick in ticks)])
    ax.axvline(edge, color=style.FAINT, linewidth=0.8, linestyle=":")


def frequencies(ax: "Axes", observed: Floats, replicates: Blocks, is_count: bool, level: float) -> None:
    """Draws how many rows fall in each bin of the response, in the data and in simulated data sets."""
    bins = _bins(observed, is_count)
    heights = bins.tally(observed[:, None]).ravel()
    bars = ax.bar(bins.centres, heights, 0.92 * bins.width, color=style.FAINT, alpha=0.5)
    totals = np.asarray(sum(bins.tally(values) for _, values in replicates), np.float64)
    style.legend(ax, [(bars[0], "observed"), _simulated(ax, bins.centres, totals, level)])
    style.label(ax, y="rows")
    style.whole_ticks(ax.yaxis)
    if is_count:
        style.whole_ticks(ax.xaxis)
    if bins.sets_zeros_apart and bins.centres[0] != 0:
        _mark_zeros(ax, bins)


def calibration(ax: "Axes", observed: Floats, replicates: Blocks, predicted: Floats, level: float) -> None:
    """Draws the share of successes by predicted probability. Any model gets a binary response's frequencies right."""
    n_bins = int(np.clip(len(predicted) // _ROWS_A_SHARE, 2, _MOST_SHARES))
    cuts = np.quantile(predicted, np.linspace(0, 1, n_bins + 1)[1:-1])
    used, bins = np.unique(np.searchsorted(cuts, predicted), return_inverse=True)
    sizes = np.bincount(bins)
    is_in_bin = bins == np.arange(len(used))[:, None]
    totals = np.asarray(sum(is_in_bin[:, rows] @ values for rows, values in replicates))
    x = np.bincount(bins, predicted) / sizes
    simulated = _simulated(ax, x, totals / sizes[:, None], level)
    (points,) = ax.plot(x, np.bincount(bins, observed) / sizes, "x", color=style.INK, markersize=6, zorder=4)
    style.legend(ax, [(points, "observed"), simulated])
    style.label(ax, y="share of successes")


def pareto_k(ax: "Axes", rows: Ints, values: Floats, kinds: dict[str, Mask], threshold: float) -> None:
    """Draws each row's k, in a colour for each of the `kinds` of row. An infinite k lies at the edge of the others."""
    finite = values[np.isfinite(values)]
    shown = np.clip(values, finite.min(initial=0), finite.max(initial=1) + 0.1)
    entries = [
        (style.dots(ax, rows[mask], shown[mask], style.colour(at), largest=22), kind)
        for at, (kind, mask) in enumerate(kinds.items())
        if mask.any()
    ]
    line = ax.axhline(threshold, color=style.INK, linestyle="--", linewidth=0.9)
    for at in np.argsort(-shown)[:_MOST_NUMBERED]:
        if shown[at] > threshold:
            ax.annotate(str(rows[at]), (rows[at], shown[at]), (4, 2), textcoords="offset points", fontsize="x-small")
    ax.margins(y=0.15)
    above = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 4, "columnspacing": 1, "handletextpad": 0.3}
    style.legend(ax, [*entries, (line, f"limit ({threshold:.2g})")], **above)
    style.label(ax, "row", "Pareto k")
    style.whole_ticks(ax.xaxis)
