"""Plots of draws: one quantity, two, or many side by side."""

import math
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

# This many names fill two pages.
MOST_NAMED_INTERVALS = 120
# Of more names, this many fit beside a figure of fixed height. They are evenly spaced, from the first to the last.
_NAMES_AMONG_MANY = 25
# More dots than this take longer to draw, and show nothing new.
_MOST_DOTS = 10_000
# The opacities of the bands between contours, from the outside in.
_BAND_ALPHAS = (0.07, 0.2, 0.34, 0.48, 0.62)
# The width and height of one panel in a grid of pairs, in inches, and the characters that fit along it.
_PAIR_SIZE = (1.8, 1.7)
_LONGEST_PAIR_LABEL = 18
# Each bin is a shape of its own, so a mistaken number of them could take very long to draw.
_MOST_HISTOGRAM_BINS = 10_000
# A smaller share of draws beyond a histogram's axis is not worth a note, which has one decimal of a percent.
_LEAST_SHARE_NOTED = 0.001


def density(ax: "Axes", draws: Floats, level: float, tint: str = style.COLOURS[0]) -> Any:
    """A smooth density, shaded over the central interval, with a line at the median. Returns the curve."""
    x, height = density_curve(draws)
    low, high = interval_ends(level)
    lower, median, upper = np.quantile(draws, [low, 0.5, high])
    ax.fill_between(x, height, where=(lower <= x) & (x <= upper), color=tint, alpha=style.BAND_ALPHA, linewidth=0)
    ax.vlines(median, 0, np.interp(median, x, height), color=tint, linewidth=0.9)
    (curve,) = ax.plot(x, height, color=tint, linewidth=1.4)
    style.without_heights(ax)
    return curve


def marginals(names: Sequence[str], draws: Floats, level: float, ax: Any) -> style.AxesArray:
    """A panel with a density for each row of `draws`."""
    panels = style.panels(ax, len(names))
    for panel, name, values in zip(panels, names, draws, strict=True):
        # On a panel that already has curves, the new one takes the next colour.
        density(panel, values, level, style.colour(len(panel.lines)))
        style.label(panel, name)
    return panels


def scatter(ax: "Axes", x: Floats, y: Floats) -> None:
    step = math.ceil(len(x) / _MOST_DOTS)
    style.dots(ax, x[::step], y[::step], style.COLOURS[0])


def _fit_limits_to(ax: "Axes", lines: Any) -> None:
    """Lets contour `lines` set the limits. Their mesh reaches far beyond them, and would do so otherwise."""
    outline = np.vstack([path.vertices for path in lines.get_paths()])
    # The bands and their lines are two collections. Anything more was there before, and has to stay in view.
    was_empty = len(ax.collections) == 2 and not ax.lines
    ax.use_sticky_edges = False
    ax.dataLim.update_from_data_xy(outline, ignore=was_empty)
    ax.autoscale_view()


def contours(ax: "Axes", surface: Surface, with_legend: bool = True) -> None:
    """Shaded bands that enclose the surface's shares of its mass."""
    from matplotlib.colors import to_rgba
    from matplotlib.patches import Patch

    tint = style.COLOURS[0]
    # On a coarse mesh, two shares can have the same height. They then get one contour.
    share_at = dict(zip(surface.contour_heights().tolist(), surface.shares, strict=True))
    heights = list(share_at)
    shades = [to_rgba(tint, alpha) for alpha in _BAND_ALPHAS[-len(heights) :]]
    above_the_peak = 2 * surface.height.max()
    ax.contourf(surface.x, surface.y, surface.height, [*heights, above_the_peak], colors=shades)
    lines = ax.contour(surface.x, surface.y, surface.height, heights, colors=tint, linewidths=0.7)
    if ax.get_autoscale_on():
        _fit_limits_to(ax, lines)
    if with_legend:
        ax.legend(
            [Patch(facecolor=shade, edgecolor=tint, linewidth=0.7) for shade in reversed(shades)],
            [f"{share:.0%}" for share in reversed(share_at.values())],
            frameon=False,
            fontsize="x-small",
            handlelength=1.2,
            labelspacing=0.2,
            loc="upper left" if surface.rises else "upper right",
        )


def pairs(names: Sequence[str], draws: Floats, level: float, ax: Any) -> style.AxesArray:
    """A grid with marginals on the diagonal, draws below it and contours above."""
    size = len(names)
    titles = [name.replace("|", "|\n") if len(name) > _LONGEST_PAIR_LABEL else name for name in names]
    panels = style.panels(ax, size * size, n_columns=size, size=_PAIR_SIZE).reshape(size, size)
    for row, column in np.ndindex(size, size):
        panel: Any = panels[row, column]
        if row == column:
            density(panel, draws[row], level)
        elif row > column:
            scatter(panel, draws[column], draws[row])
        else:
            contours(panel, density_surface(draws[column], draws[row]), with_legend=False)
        panel.set_xlim(visible_range(draws[column]))
        if row != column:
            panel.set_ylim(visible_range(draws[row]))
        names_x = row == size - 1
        names_y = column == 0 and row > 0
        panel.tick_params(labelbottom=names_x, labelleft=names_y)
        style.label(panel, titles[column] if names_x else None, titles[row] if names_y else None)
    return panels


def intervals(ax: "Axes | None", names: Sequence[object], ends: Floats) -> "Axes":
    """One line for each row of `ends`, which holds a lower end, a median and an upper end. The first is on top."""
    count = len(names)
    places = np.arange(count)
    if count <= MOST_NAMED_INTERVALS:
        named = places
        height = 1.2 + 0.17 * count
        line_look: dict[str, Any] = {"color": style.COLOURS[0], "linewidth": 1.4}
        marker_size = 4
    else:
        named = np.linspace(0, count - 1, _NAMES_AMONG_MANY).round().astype(np.int64)
        height = 5
        line_look = {"color": style.COLOURS[5], "linewidth": 0.6}
        marker_size = 1
    width, _ = style.FIGURE_SIZE
    ax = style.axes(ax, (width, height))
    lower, median, upper = ends.T
    is_crowd = style.is_crowd(count)
    ax.hlines(places, lower, upper, rasterized=is_crowd, **line_look)
    ax.plot(median, places, "o", color=style.COLOURS[0], markersize=marker_size, rasterized=is_crowd)
    ax.set_yticks(named, [style.plain(names[place]) for place in named.tolist()])
    ax.set_ylim(count - 0.3 + 0.01 * count, -0.7 - 0.01 * count)
    return ax


def _histogram_edges(values: Floats, bins: int | ArrayLike) -> Floats:
    if np.ndim(bins) == 0:
        return np.linspace(*visible_range(values), whole_number("bins", bins, 1, _MOST_HISTOGRAM_BINS) + 1)
    edges = as_floats(bins, "bins")
    if edges.ndim != 1 or len(edges) < 2 or not (np.diff(edges) > 0).all():
        raise InputError("bins must be a number of bins, or their edges in increasing order.")
    return edges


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
    values = as_floats(draws, "draws")
    low, high = interval_ends(level)
    if values.ndim != 1 or len(values) < 2 or not np.isfinite(values).all():
        raise InputError("draws must be a vector of two or more finite numbers.")
    edges = _histogram_edges(values, bins)
    ax = style.axes(ax)
    counts, _ = np.histogram(values, edges)
    widths = np.diff(edges)
    heights = counts / len(values) / widths
    ax.bar(edges[:-1], heights, widths, align="edge", color=style.COLOURS[0], alpha=0.55, ec="white", lw=0.4)
    lower, median, upper = np.quantile(values, [low, 0.5, high])
    ax.plot([lower, upper], [0, 0], color=style.INK, linewidth=3, solid_capstyle="butt", clip_on=False, zorder=4)
    ax.plot(median, 0, "o", color="white", markeredgecolor=style.INK, markersize=5, clip_on=False, zorder=5)
    beyond = 1 - counts.sum() / len(values)
    if beyond >= _LEAST_SHARE_NOTED:
        note = f"{beyond:.1%} beyond\nthe axis"
        ax.text(1, 1, note, transform=ax.transAxes, ha="right", va="top", fontsize="x-small", color=style.COLOURS[-1])
    style.without_heights(ax)
    style.label(ax, label or getattr(draws, "name", None))
    return ax
