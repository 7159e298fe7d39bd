"""How results print, in a terminal and in a notebook."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from html import escape
from typing import Any, TypeAlias

import pandas as pd

# A paragraph, a list of labelled facts, or a table.
Part: TypeAlias = str | Mapping[str, str] | pd.DataFrame

# A longer table or list is cut off. This is also pandas's default.
MOST_ROWS_SHOWN = 60
# Beyond these limits a number would be long or mostly zeros, and is written with an exponent.
_MOST_DECIMALS = 7
_FEWEST_DECIMALS = -6
_LARGEST_PLAIN = 1e12
# A float64 holds no more digits than these after its first.
_MOST_MANTISSA_DECIMALS = 15
# A normal posterior's sd is half of the way from its 2.5% quantile to its median, so this cap affects only long tails.
_MOST_SPREAD_OVER_LOWER_HALF = 4


def _exponent(value: float) -> int:
    """The power of ten of a positive number's first digit."""
    return math.floor(math.log10(value))


def number(value: float, spread: float | None = None) -> str:
    """Writes `value` to the decimal place that shows three digits of `spread`, or else three of its own."""
    if not math.isfinite(value):
        return str(value)
    if not spread or not math.isfinite(spread):
        if value == 0:
            return "0"
        spread = abs(value)
    decimals = 2 - _exponent(spread)
    if _FEWEST_DECIMALS <= decimals <= _MOST_DECIMALS and abs(value) < _LARGEST_PLAIN:
        return f"{value:z.{max(decimals, 0)}f}"
    mantissa_decimals = decimals + _exponent(abs(value) if value else spread)
    return f"{value:.{min(max(mantissa_decimals, 0), _MOST_MANTISSA_DECIMALS)}e}"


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
    low, median, *_ = quantiles
    high = quantiles[-1]
    lower_half = float(median - low)
    if math.isnan(row["sd"]):
        # A heavy tail's quantiles may lie orders of magnitude apart, and then no one decimal place suits them all.
        return lower_half if high - low < abs(median) else None
    sd = float(row["sd"])
    # A long tail inflates the sd, which would round the quantiles away. So the interval's lower half caps it.
    return min(sd, _MOST_SPREAD_OVER_LOWER_HALF * lower_half) if lower_half else sd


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
    """The parts as they are shown: long ones are cut off, and the tables' numbers become text."""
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
    """A result that lists the parts of its printout, from which both plain text and HTML are made."""

    @abstractmethod
    def _printout(self) -> list[Part]: ...

    def __repr__(self) -> str:
        text = ""
        for part in _shortened(self._printout()):
            # A list of facts belongs to the line before it, so no empty line comes between them.
            text += "\n" if isinstance(part, Mapping) else "\n\n"
            text += _text(part)
        return text.lstrip("\n")

    def _repr_html_(self) -> str:
        # The classes keep MathJax away from dollar signs in names.
        body = "".join(map(_html, _shortened(self._printout())))
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'
