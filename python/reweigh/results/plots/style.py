"""The look that all plots share. It is set on each Axes, so matplotlib's own settings are never changed."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from reweigh.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

AxesArray: TypeAlias = NDArray[Any]

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#8C6D31", "#666666")
INK = "#222222"
FAINT = "#999999"
BAND_ALPHA = 0.2
# Width and height, in inches.
FIGURE_SIZE = (5.2, 3.6)
PANEL_SIZE = (2.7, 2.1)
# A vector file grows with each mark, so more marks than this are drawn as pixels.
_MOST_VECTOR_MARKS = 5000
# More dots than this begin to hide each other.
_UNCROWDED_DOTS = 100


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def is_crowd(count: int) -> bool:
    """Whether so many marks should be drawn as pixels."""
    return count > _MOST_VECTOR_MARKS


def plain(text: object) -> str:
    """Text that matplotlib shows as it is, and never reads as a formula."""
    return str(text).replace("$", r"\$")


def _dressed(ax: Any) -> "Axes":
    """Gives the shared look to what the user passed as one Axes."""
    from matplotlib.axes import Axes

    if not isinstance(ax, Axes):
        raise InputError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize="small", length=3)
    return ax


def axes(ax: "Axes | None", size: tuple[float, float] = FIGURE_SIZE) -> "Axes":
    """The given axes, or those of a new figure, in the shared look."""
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=size, layout="constrained")
    return _dressed(ax)


def columns_for(n_panels: int) -> int:
    """The number of columns for a figure's panels: up to four, or three where that leaves fewer gaps."""
    return 3 if n_panels in (5, 6, 9) else min(n_panels, 4)


def panels(ax: Any, count: int, n_columns: int | None = None, size: tuple[float, float] = PANEL_SIZE) -> AxesArray:
    """A flat array of `count` axes: the first of those given, or a new figure's, row by row."""
    if ax is None:
        import matplotlib.pyplot as plt

        n_columns = n_columns or columns_for(count)
        n_rows = math.ceil(count / n_columns)
        width, height = size
        figure = plt.figure(figsize=(width * n_columns, height * n_rows), layout="constrained")
        ax = [figure.add_subplot(n_rows, n_columns, at + 1) for at in range(count)]
    given = np.ravel(np.array(ax, dtype=object))
    if len(given) < count:
        raise InputError(f"This plot has {count} panels, but ax holds {len(given)}. Give more axes, or none.")
    return np.array([_dressed(each) for each in given[:count]], dtype=object)


def label(ax: "Axes", x: object = None, y: object = None) -> None:
    if x is not None:
        ax.set_xlabel(plain(x))
    if y is not None:
        ax.set_ylabel(plain(y))


def legend(ax: "Axes", entries: Sequence[tuple[Any, object]], title: object = None, **place: Any) -> None:
    """Adds artists with their names to the legend, so that several calls can draw on one Axes."""
    named: dict[str, Any] = {}
    old = ax.get_legend()
    if old is not None:
        old_names = [text.get_text() for text in old.get_texts()]
        named.update(zip(old_names, old.legend_handles, strict=True))
    named.update((plain(name), artist) for artist, name in entries)
    if named:
        heading = None if title is None else plain(title)
        ax.legend(list(named.values()), list(named), frameon=False, fontsize="small", title=heading, **place)


def without_heights(ax: "Axes") -> None:
    """Hides the vertical axis of a density, whose shape matters and whose height does not."""
    ax.set_yticks([])
    ax.spines["left"].set_visible(False)
    ax.autoscale(axis="y")
    ax.set_ylim(bottom=0)


def whole_ticks(axis: Any) -> None:
    """Puts an axis's ticks at whole numbers only."""
    from matplotlib.ticker import MaxNLocator

    axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def dots(ax: "Axes", x: Any, y: Any, tint: Any = INK, largest: float = 14) -> Any:
    """A scatter whose points shrink and fade as they grow in number."""
    crowding = max(len(x) / _UNCROWDED_DOTS, 1)
    size = max(largest / crowding**0.4, 1.5)
    alpha = max(0.8 / crowding**0.3, 0.1)
    return ax.scatter(x, y, s=size, color=tint, alpha=alpha, linewidths=0, rasterized=is_crowd(len(x)), zorder=3)
