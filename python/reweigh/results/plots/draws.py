"""Plots of draws: one quantity, two, or many side by side."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from reweigh.arrays import Floats
from reweigh.errors import InputError, whole_number
from reweigh.results.plots import style
from reweigh.results.plots.smoothing import Surface, density_curve, density_surface, visible_range
from reweigh.results.summary import interval_ends
from reweigh.weights import as_floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# This many names fill two pages. Of more, an evenly spaced few are shown, which include the first and the last.
MOST_NAMED_INTERVALS = 120
_NAMES_AMONG_MANY = 25
_MOST_DOTS = 10_000


def density(ax: "Axes", draws: Floats, level: float, tint: str = style.COLOURS[0]) -> Any:
    """A smooth density, shaded over the central interval, with a line at the median. Returns the curve."""
    (x, height), (low, high) = density_curve(draws), interval_ends(level)
    lower, median, upper = np.quantile(draws, [low, 0.5, high])
    ax.fill_between(x, height, where=(lower <= x) & (x <= upper), color=tint, alpha=style.BAND_ALPHA, linewidth=0)
    ax.vlines(median, 0, np.interp(median, x, height), color=tint, linewidth=0.9)
    (curve,) = ax.plot(x, height, color=tint, linewidth=1.4)
    style.without_heights(ax)
    return curve


def marginals(names: Sequence[str], draws: Floats, level: float, ax: Any) -> style.AxesArray:
    panels = style.panels(ax, len(names))
    for panel, name, values in zip(panels, names, draws, strict=True):
        density(panel, values, level, style.colour(len(panel.lines)))
        style.label(panel, name)
    return panels


def scatter(ax: "Axes", x: Floats, y: Floats) -> None:
    step = -(-len(x) // _MOST_DOTS)
    style.dots(ax, x[::step], y[::step], style.COLOURS[0])


def contours(ax: "Axes", surface: Surface, named: bool = True) -> None:
    from matplotlib.colors import to_rgba
    from matplotlib.patches import Patch

    x, y, height, heights = surface.x, surface.y, surface.height, surface.contour_heights().tolist()
    shares = dict(zip(heights, (f"{share:.0%}" for share in surface.shares), strict=True))
    shades = [to_rgba(style.COLOURS[0], alpha) for alpha in (0.07, 0.2, 0.34, 0.48, 0.62)[-len(shares) :]]
    ax.contourf(x, y, height, [*shares, 2 * height.max()], colors=shades)
    lines = ax.contour(x, y, height, list(shares), colors=style.COLOURS[0], linewidths=0.7)
    if ax.get_autoscale_on():
        # The mesh reaches far beyond the outer contour, and would set the limits.
        outline = np.vstack([path.vertices for path in lines.get_paths()])
        ax.use_sticky_edges = False
        ax.dataLim.update_from_data_xy(outline, ignore=len(ax.collections) == 2 and not ax.lines)
        ax.autoscale_view()
    if named:
        bands = [Patch(facecolor=shade, edgecolor=style.COLOURS[0], linewidth=0.7) for shade in shades]
        ax.legend(
            bands[::-1],
            list(shares.values())[::-1],
            frameon=False,
            fontsize="x-small",
            handlelength=1.2,
            labelspacing=0.2,
            loc="upper left" if surface.rises else "upper right",
        )


def pairs(names: Sequence[str], draws: Floats, level: float, ax: Any) -> style.AxesArray:
    """Marginals on the diagonal, draws below it and contours above."""
    size, titles = len(names), [name.replace("|", "|\n") if len(name) > 18 else name for name in names]
    panels = style.panels(ax, size * size, size, (1.8, 1.7)).reshape(size, size)
    for row, column in np.ndindex(size, size):
        panel: Any = panels[row, column]
        if row == column:
            density(panel, draws[row], level)
        elif row > column:
            scatter(panel, draws[column], draws[row])
        else:
            contours(panel, density_surface(draws[column], draws[row]), named=False)
        panel.set_xlim(visible_range(draws[column]))
        if row != column:
            panel.set_ylim(visible_range(draws[row]))
        has_heights = column == 0 < row
        panel.tick_params(labelbottom=row == size - 1, labelleft=has_heights)
        style.label(panel, titles[column] if row == size - 1 else None, titles[row] if has_heights else None)
    return panels


def intervals(ax: "Axes | None", names: Sequence[object], ends: Floats) -> "Axes":
    """One line for each row of `ends`, which holds a lower end, a median and an upper end. The first is on top."""
    count, is_named = len(names), len(names) <= MOST_NAMED_INTERVALS
    ax = style.axes(ax, (style.FIGURE_SIZE[0], 1.2 + 0.17 * count if is_named else 5))
    places, is_crowd = np.arange(count), style.is_crowd(count)
    width, tint = (1.4, style.COLOURS[0]) if is_named else (0.6, style.COLOURS[5])
    ax.hlines(places, ends[:, 0], ends[:, 2], color=tint, linewidth=width, rasterized=is_crowd)
    ax.plot(ends[:, 1], places, "o", color=style.COLOURS[0], markersize=4 if is_named else 1, rasterized=is_crowd)
    named = places if is_named else np.linspace(0, count - 1, _NAMES_AMONG_MANY).round().astype(np.int64)
    ax.set_yticks(named, [style.plain(names[place]) for place in named])
    ax.set_ylim(count - 0.3 + 0.01 * count, -0.7 - 0.01 * count)
    return ax


def plot_histogram(
    draws: ArrayLike,
    *,
    label: str | None = None,
    bins: int | ArrayLike = 40,
    level: float = 0.95,
    ax: "Axes | None" = None,
) -> "Axes":
    """A histogram of any draws, such as a function of a fit's parameters, with their median and central interval.

    `bins` is a number of bins, or their edges. A long tail is left out, and a note gives its share.
    """
    values, (low, high) = as_floats(draws, "draws"), interval_ends(level)
    if values.ndim != 1 or len(values) < 2 or not np.isfinite(values).all():
        raise InputError("draws must be a vector of two or more finite numbers.")
    if np.ndim(bins) == 0:
        edges = np.linspace(*visible_range(values), whole_number("bins", bins, 1, 10_000) + 1)
    elif (edges := as_floats(bins, "bins")).ndim != 1 or len(edges) < 2 or not (np.diff(edges) > 0).all():
        raise InputError("bins must be a number of bins, or their edges in increasing order.")
    ax, counts = style.axes(ax), np.histogram(values, edges)[0]
    heights = counts / len(values) / np.diff(edges)
    ax.bar(edges[:-1], heights, np.diff(edges), align="edge", color=style.COLOURS[0], alpha=0.55, ec="white", lw=0.4)
    lower, median, upper = np.quantile(values, [low, 0.5, high])
    ax.plot([lower, upper], [0, 0], color=style.INK, linewidth=3, solid_capstyle="butt", clip_on=False, zorder=4)
    ax.plot(median, 0, "o", color="white", markeredgecolor=style.INK, markersize=5, clip_on=False, zorder=5)
    if (beyond := 1 - counts.sum() / len(values)) >= 0.001:
        note = f"{beyond:.1%} beyond\nthe axis"
        ax.text(1, 1, note, transform=ax.transAxes, ha="right", va="top", fontsize="x-small", color=style.COLOURS[-1])
    style.without_heights(ax)
    style.label(ax, label or getattr(draws, "name", None))
    return ax
