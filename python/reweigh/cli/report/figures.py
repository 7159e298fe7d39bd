"""Figures sized for a report's page. The library's plots draw on them."""

import base64
import io
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from reweigh.arrays import Floats
from reweigh.cli.report.page import Picture
from reweigh.results.plots import style
from reweigh.results.plots.draws import MOST_NAMED_INTERVALS, intervals

# In inches.
PAGE_WIDTH, PLOT_SIZE = 8.6, (6.6, 3.9)
_LONGEST_TITLE, _LONGEST_NAME = 30, 60


@contextmanager
def drawing() -> Iterator[None]:
    """The same figures on every run, whatever the user's settings. The browser draws their text, in any script."""
    settings = {"svg.fonttype": "none", "svg.hashsalt": "reweigh"}
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def _figure(ax: Axes) -> Figure:
    return cast(Figure, ax.figure)


def picture(ax: Axes, description: str, caption: str) -> Picture:
    """The whole figure that `ax` belongs to."""
    content = io.BytesIO()
    _figure(ax).savefig(content, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    return Picture(base64.b64encode(content.getvalue()).decode(), description, caption)


def _shortened(text: str, most: int) -> str:
    """Labels often differ only at one end, so the middle goes."""
    text = text.replace(r"\$", "$")
    return style.plain(text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}")


def single() -> Axes:
    return Figure(PLOT_SIZE, layout="constrained").add_subplot()


def panels(count: int, *, has_titles: bool) -> list[Axes]:
    """Laid out by fixed margins, which takes half the time of measuring their text."""
    n_columns = style.columns_for(count)
    n_rows, width = -(-count // n_columns), min(PAGE_WIDTH, 3.2 * n_columns)
    plot, above, below, left = (1.25, 0.45, 0.5, 0.55) if has_titles else (1.35, 0.1, 0.65, 0.2)
    gap = above + below - 0.15 * has_titles
    height = n_rows * plot + (n_rows - 1) * gap + above + below
    figure = Figure((width, height))
    grid = figure.add_gridspec(
        n_rows,
        n_columns,
        left=left / width,
        right=1 - 0.2 / width,
        bottom=below / height,
        top=1 - above / height,
        hspace=gap / plot,
        wspace=0.14,
    )
    return [figure.add_subplot(grid[at]) for at in range(count)]


def share_labels(axes: list[Axes]) -> None:
    """Panels with the same axes name them only at the left and at the foot."""
    for at, ax in enumerate(axes):
        spec = ax.get_subplotspec()
        assert spec is not None
        ax.minorticks_off()
        if not spec.is_first_col():
            ax.set_ylabel("")
            ax.tick_params(labelleft=False)
        if at + spec.get_gridspec().ncols < len(axes):
            ax.set_xlabel("")
        for label in (ax.xaxis.label, ax.yaxis.label):
            label.set_fontsize("small")
        name, _, rest = ax.get_title().partition("\n")
        # A fixed height spares matplotlib from measuring each panel.
        ax.set_title(f"{_shortened(name, _LONGEST_TITLE)}\n{rest}", fontsize="small", y=1)


def wrap_labels(axes: list[Axes]) -> None:
    """Long names take two lines, so that they stay under their own panel."""
    for ax in axes:
        name = _shortened(ax.get_xlabel(), 2 * _LONGEST_TITLE - 2).replace(r"\$", "$")
        lines = textwrap.wrap(name, _LONGEST_TITLE)
        ax.set_xlabel(style.plain("\n".join(lines)), fontsize="small")


def move_legend_below(ax: Axes) -> None:
    """Where it can hide no data."""
    if (legend := ax.get_legend()) is not None:
        names = [_shortened(text.get_text(), 2 * _LONGEST_NAME) for text in legend.get_texts()]
        _figure(ax).set_figheight(PLOT_SIZE[1] + 0.2 * len(names))
        legend.set_loc("upper center")
        legend.set_bbox_to_anchor((0.5, -0.16))
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set_text(name)


def fit_height_to_ticks(ax: Axes) -> None:
    if names := [_shortened(text.get_text(), _LONGEST_NAME // 2) for text in ax.get_yticklabels()]:
        ax.set_yticks(ax.get_yticks(), names)
        _figure(ax).set_figheight(0.9 + 0.16 * max(len(names), 5))


def ranking(names: list[str], ends: Floats, *, is_log: bool) -> Axes:
    """Intervals one below the other. `ends` has a row of lower, middle and upper for each name."""
    ax = intervals(single(), names, ends)
    fit_height_to_ticks(ax)
    if len(names) > MOST_NAMED_INTERVALS:
        ax.set_ylabel(f"all {len(names):,}, in order")
    if is_log:
        # One very wide interval must not squeeze the rest.
        low, high = max(ends.min(), ends[:, 1].min() / 30) / 1.15, min(ends.max(), ends[:, 1].max() * 30) * 1.15
        ax.set(xscale="log", xlim=(low, high))
        ax.xaxis.set_major_locator(LogLocator(subs=(1,) if high / low > 300 else (1, 2, 5)))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter("{x:g}" if high / low < 5 else NullFormatter())
    ax.grid(axis="x", color="#e5e8eb", linewidth=0.6)
    ax.set_axisbelow(True)
    return ax
