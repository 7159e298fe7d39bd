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

_MOST_BINS = 30


def _simulated(ax: "Axes", x: Floats, values: Floats, level: float) -> tuple[object, str]:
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
        """Bins x data sets, from rows x data sets."""
        bins = np.clip((values - self.low) / self.width, int(self.sets_zeros_apart), self.count - 1).astype(np.int64)
        if self.sets_zeros_apart:
            bins[values == 0] = 0
        cells = bins * values.shape[1] + np.arange(values.shape[1])
        return np.bincount(cells.ravel(), minlength=self.count * values.shape[1]).reshape(self.count, -1)


def _bins(observed: Floats, is_count: bool) -> _Bins:
    """One more bin on each side shows simulated values beyond the data."""
    low, high = visible_range(observed)
    n_bins = int(np.clip(2 * len(observed) ** (1 / 3), 6, _MOST_BINS))
    if not is_count:
        width = (high - low) / n_bins
        return _Bins(low - width, width, n_bins + 2)
    # Each bin holds the same number of counts: one, if that needs few enough bins.
    width = math.ceil((high - low + 1) / (_MOST_BINS if high - low < _MOST_BINS else n_bins))
    first = max(math.ceil(low) - width, 1)
    n_bins = max(math.ceil((high + 0.5 - first) / width), 1) + 1
    # Too many zeros, or too few, is the commonest misfit of counts, and pooling them with small counts would hide it.
    if first == 1 or observed.min() == 0:
        return _Bins(first - 0.5 - width, width, n_bins + 1, sets_zeros_apart=True)
    return _Bins(first - 0.5, width, n_bins)


def _mark_zeros(ax: "Axes", bins: _Bins) -> None:
    """The bar of zeros is as wide as the others, so it gets a tick of its own and a line that sets it off."""
    edge = bins.low + bins.width
    ticks = [tick for tick in ax.get_xticks() if edge + bins.width / 2 <= tick <= bins.low + bins.count * bins.width]
    ax.set_xticks([bins.centres[0], *ticks], ["0", *(f"{tick:g}" for tick in ticks)])
    ax.axvline(edge, color=style.FAINT, linewidth=0.8, linestyle=":")


def frequencies(ax: "Axes", observed: Floats, replicates: Blocks, is_count: bool, level: float) -> None:
    """How many rows fall in each bin of the response."""
    bins = _bins(observed, is_count)
    bars = ax.bar(bins.centres, bins.tally(observed[:, None])[:, 0], 0.92 * bins.width, color=style.FAINT, alpha=0.5)
    totals = np.asarray(sum(bins.tally(values) for _, values in replicates), np.float64)
    style.legend(ax, [(bars[0], "observed"), _simulated(ax, bins.centres, totals, level)])
    style.label(ax, y="rows")
    style.whole_ticks(ax.yaxis)
    if is_count:
        style.whole_ticks(ax.xaxis)
    if bins.sets_zeros_apart and bins.centres[0] != 0:
        _mark_zeros(ax, bins)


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
