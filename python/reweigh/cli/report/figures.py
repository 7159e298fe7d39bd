"""Figures sized for a report's page. The library's plots draw on them."""

import base64
import io
import math
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, cast

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from reweigh.arrays import Floats
from reweigh.cli.report.page import Picture
from reweigh.results.plots import style
from reweigh.results.plots.draws import MOST_NAMED_INTERVALS, intervals

# All lengths are in inches. A figure is no wider than the text of page.css.
_PAGE_WIDTH = 8.6
# The size of a figure with a single plot.
_PLOT_WIDTH = 6.6
_PLOT_HEIGHT = 3.9
# A few panels do not stretch to fill the page.
_WIDEST_PANEL = 3.2

# Texts are cut to these numbers of characters. Longer limits would show more of a name, but let it run into the next
# panel, squeeze the plot, or leave the figure.
_LONGEST_PANEL_LINE = 30
_LONGEST_TICK_LABEL = 30
_LONGEST_LEGEND_ENTRY = 120

# A logarithmic ranking reaches at most this many times beyond its outermost estimates, so that one very wide interval
# does not squeeze the rest.
_FURTHEST_REACH = 30
# Its limits then move out by this multiplier, so that no interval ends on the frame.
_AXIS_PADDING = 1.15
# An axis whose ends differ by more than this ratio has room to label only the powers of ten.
_WIDE_AXIS_RATIO = 300
# One whose ends differ by less than this may hold a single major tick, so its minor ticks are labelled too.
_NARROW_AXIS_RATIO = 5


class _PanelLayout(NamedTuple):
    """The height of a panel, the gap between two rows of panels, and the figure's margins."""

    height: float
    gap: float
    top: float
    bottom: float
    left: float
    right: float


# Curves have a title of two lines above, and a y axis at the left. Densities have only a name of two lines below.
_TITLED_PANELS = _PanelLayout(height=1.25, gap=0.8, top=0.45, bottom=0.5, left=0.55, right=0.2)
_UNTITLED_PANELS = _PanelLayout(height=1.35, gap=0.75, top=0.1, bottom=0.65, left=0.2, right=0.2)


@contextmanager
def drawing() -> Iterator[None]:
    """Makes the figures that are drawn inside it the same on every run, whatever the user's Matplotlib settings."""
    # Text stays text, which the browser can draw in any script. So a glyph that Matplotlib's fonts lack is no loss.
    # The salt fixes the ids of the SVG's elements, which would otherwise be random.
    settings = {"svg.fonttype": "none", "svg.hashsalt": "reweigh"}
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def _figure(ax: Axes) -> Figure:
    return cast(Figure, ax.figure)


def picture(ax: Axes, description: str, caption: str) -> Picture:
    """Renders the whole figure that `ax` belongs to."""
    content = io.BytesIO()
    _figure(ax).savefig(content, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    return Picture(base64.b64encode(content.getvalue()).decode(), description, caption)


def _unescaped(text: str) -> str:
    """Undoes `style.plain`, which escapes dollar signs so that Matplotlib does not read them as mathematics."""
    return text.replace(r"\$", "$")


def _shortened(label: str, most: int) -> str:
    """Cuts a plot's label to `most` characters. Labels often differ only at one end, so the middle is left out."""
    text = _unescaped(label)
    if len(text) > most:
        half = most // 2
        text = f"{text[:half]}…{text[-(half - 1) :]}"
    return style.plain(text)


def single() -> Axes:
    """Makes a figure with one plot."""
    return Figure((_PLOT_WIDTH, _PLOT_HEIGHT), layout="constrained").add_subplot()


def panels(count: int, *, has_titles: bool) -> list[Axes]:
    """Makes a figure with a grid of plots. Its margins are fixed, which takes half the time of measuring the text."""
    layout = _TITLED_PANELS if has_titles else _UNTITLED_PANELS
    n_columns = style.columns_for(count)
    n_rows = math.ceil(count / n_columns)
    width = min(_PAGE_WIDTH, _WIDEST_PANEL * n_columns)
    height = n_rows * layout.height + (n_rows - 1) * layout.gap + layout.top + layout.bottom
    figure = Figure((width, height))
    grid = figure.add_gridspec(
        n_rows,
        n_columns,
        left=layout.left / width,
        right=1 - layout.right / width,
        bottom=layout.bottom / height,
        top=1 - layout.top / height,
        hspace=layout.gap / layout.height,
        wspace=0.14,
    )
    return [figure.add_subplot(grid[index]) for index in range(count)]


def share_labels(axes: list[Axes]) -> None:
    """Labels panels that have the same axes only at the left and at the foot, and fits their titles to them."""
    for index, ax in enumerate(axes):
        place = ax.get_subplotspec()
        assert place is not None
        ax.minorticks_off()
        if not place.is_first_col():
            ax.set_ylabel("")
            ax.tick_params(labelleft=False)
        has_panel_below = index + place.get_gridspec().ncols < len(axes)
        if has_panel_below:
            ax.set_xlabel("")
        for label in (ax.xaxis.label, ax.yaxis.label):
            label.set_fontsize("small")
        name, _, rest = ax.get_title().partition("\n")
        # Giving the title's height spares Matplotlib from measuring each panel.
        ax.set_title(f"{_shortened(name, _LONGEST_PANEL_LINE)}\n{rest}", fontsize="small", y=1)


def wrap_labels(axes: list[Axes]) -> None:
    """Breaks long x labels into two lines, so that each stays under its own panel."""
    for ax in axes:
        name = _unescaped(_shortened(ax.get_xlabel(), 2 * _LONGEST_PANEL_LINE - 2))
        lines = textwrap.wrap(name, _LONGEST_PANEL_LINE)
        ax.set_xlabel(style.plain("\n".join(lines)), fontsize="small")


def move_legend_below(ax: Axes) -> None:
    """Moves any legend under the plot, where it can hide no data."""
    legend = ax.get_legend()
    if legend is None:
        return
    entries = legend.get_texts()
    entry_height = 0.2
    _figure(ax).set_figheight(_PLOT_HEIGHT + entry_height * len(entries))
    legend.set_loc("upper center")
    legend.set_bbox_to_anchor((0.5, -0.16))
    for entry in entries:
        entry.set_text(_shortened(entry.get_text(), _LONGEST_LEGEND_ENTRY))


def fit_height_to_ticks(ax: Axes) -> None:
    """Makes the figure tall enough for a line of text for each name on its y axis."""
    names = [_shortened(label.get_text(), _LONGEST_TICK_LABEL) for label in ax.get_yticklabels()]
    if not names:
        return
    ax.set_yticks(ax.get_yticks(), names)
    margins = 0.9
    line_height = 0.16
    fewest_lines = 5
    _figure(ax).set_figheight(margins + line_height * max(len(names), fewest_lines))


def _use_log_axis(ax: Axes, ends: Floats) -> None:
    estimates = ends[:, 1]
    low = max(ends.min(), estimates.min() / _FURTHEST_REACH) / _AXIS_PADDING
    high = min(ends.max(), estimates.max() * _FURTHEST_REACH) * _AXIS_PADDING
    ax.set(xscale="log", xlim=(low, high))
    ax.xaxis.set_major_locator(LogLocator(subs=(1,) if high / low > _WIDE_AXIS_RATIO else (1, 2, 5)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter("{x:g}" if high / low < _NARROW_AXIS_RATIO else NullFormatter())


def ranking(names: list[str], ends: Floats, *, is_log: bool) -> Axes:
    """Plots intervals one below the other. For each name, `ends` has a row of lower end, estimate and upper end."""
    ax = intervals(single(), names, ends)
    fit_height_to_ticks(ax)
    if len(names) > MOST_NAMED_INTERVALS:
        ax.set_ylabel(f"all {len(names):,}, in order")
    if is_log:
        _use_log_axis(ax, ends)
    ax.grid(axis="x", color="#e5e8eb", linewidth=0.6)
    ax.set_axisbelow(True)
    return ax
