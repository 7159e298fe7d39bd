"""How results print, in a terminal and in a notebook."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from html import escape
from typing import Any, TypeAlias

import pandas as pd

# A paragraph, a list of labelled facts, or a table.
Part: TypeAlias = str | Mapping[str, str] | pd.DataFrame

MOST_ROWS_SHOWN = 60


def number(value: float, spread: float | None = None) -> str:
    """`value`, to the decimal place that shows three digits of `spread`, or else three of its own."""
    if not math.isfinite(value):
        return str(value)
    spread = spread if spread and math.isfinite(spread) else abs(value) or 100.0
    decimals = 2 - math.floor(math.log10(spread))
    if -6 <= decimals <= 7 and abs(value) < 1e12:
        return f"{value:z.{max(decimals, 0)}f}"
    return f"{value:.{min(max(decimals + math.floor(math.log10(abs(value) or spread)), 0), 15)}e}"


def _cell(heading: object, value: Any, spread: float | None) -> str:
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return ""
    return f"{value:,.0f}" if heading == "ess" else number(value, spread)


def _spread(row: Mapping[Any, Any]) -> float | None:
    """The width that a row of a summary is rounded by. None where each number should keep three digits of its own."""
    quantiles = [value for heading, value in row.items() if str(heading).endswith("%")]
    if "sd" not in row or len(quantiles) < 2:
        return None
    lower_half = float(quantiles[1] - quantiles[0])
    if math.isnan(row["sd"]):
        # A heavy tail's quantiles may lie orders of magnitude apart.
        return lower_half if quantiles[-1] - quantiles[0] < abs(quantiles[1]) else None
    # A long tail inflates the sd, and would round the quantiles away.
    return min(float(row["sd"]), 4 * lower_half or math.inf)


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Writes the numbers out. In a summary, each row is as precise as its posterior is narrow."""
    rows = []
    for row in table.to_dict("records"):
        spread = _spread(row)
        rows.append([_cell(heading, value, spread) for heading, value in row.items()])
    return pd.DataFrame(rows, table.index, table.columns)


def left_off(count: int) -> list[str]:
    """A line that says how many of `count` rows are not shown, if any."""
    return [f"... and {count - MOST_ROWS_SHOWN:,} more."] if count > MOST_ROWS_SHOWN else []


def _shortened(parts: list[Part]) -> list[Part]:
    shown: list[Part] = []
    for part in parts:
        if isinstance(part, str):
            shown.append(part)
            continue
        if isinstance(part, pd.DataFrame):
            shown.append(as_text(part.head(MOST_ROWS_SHOWN)))
        else:
            shown.append(dict(list(part.items())[:MOST_ROWS_SHOWN]))
        shown += left_off(len(part))
    return shown


def _text(part: Part) -> str:
    if isinstance(part, str):
        return part
    if isinstance(part, pd.DataFrame):
        return "\n".join(line.rstrip() for line in part.to_string().splitlines())
    width = max(map(len, part), default=0)
    return "\n".join(f"  {label:<{width}}  {fact}" for label, fact in part.items())


def _html(part: Part) -> str:
    if isinstance(part, str):
        return f"<p>{escape(part)}</p>"
    if isinstance(part, pd.DataFrame):
        return part.to_html(escape=True, border=0)
    left = 'style="text-align: left"'
    rows = (f"<tr><th {left}>{escape(label)}</th><td {left}>{escape(fact)}</td></tr>" for label, fact in part.items())
    return f"<table>{''.join(rows)}</table>"


class Printable(ABC):
    """A result that says what to show, and gets both printouts."""

    @abstractmethod
    def _printout(self) -> list[Part]: ...

    def __repr__(self) -> str:
        # Facts hang under the line before them.
        spaced = (
            ("\n" if isinstance(part, Mapping) else "\n\n") + _text(part) for part in _shortened(self._printout())
        )
        return "".join(spaced).lstrip("\n")

    def _repr_html_(self) -> str:
        # The classes keep MathJax away from dollar signs in names.
        body = "".join(map(_html, _shortened(self._printout())))
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'
