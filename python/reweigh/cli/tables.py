"""Tables as text, for the terminal and for reports."""

import math
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import click
import numpy as np
import pandas as pd

from reweigh.cli.messages import say
from reweigh.results.display import MOST_ROWS_SHOWN, as_text
from reweigh.results.summary import reasons_for_gaps


def _width(text: str) -> int:
    """In a terminal's columns."""
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") - bool(unicodedata.combining(each)) for each in text)


@dataclass(frozen=True)
class TextTable:
    headings: list[str]
    is_numeric: list[bool]
    rows: list[list[str]]

    def __add__(self, right: "TextTable") -> "TextTable":
        """Side by side."""
        rows = [mine + theirs for mine, theirs in zip(self.rows, right.rows, strict=True)]
        return TextTable(self.headings + right.headings, self.is_numeric + right.is_numeric, rows)

    def __str__(self) -> str:
        lines = [self.headings, *self.rows]
        widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]

        def aligned(cell: str, width: int, is_numeric: bool) -> str:
            padding = " " * (width - _width(cell))
            return padding + cell if is_numeric else cell + padding

        return "\n".join("  ".join(map(aligned, line, widths, self.is_numeric)).rstrip() for line in lines)


def _is_numeric(frame: pd.DataFrame) -> list[bool]:
    return [dtype.kind in "iuf" for dtype in frame.dtypes]


def formatted(frame: pd.DataFrame, number: Callable[[float], str]) -> TextTable:
    def cell(value: Any) -> str:
        if isinstance(value, float):
            return "" if math.isnan(value) else number(value)
        return "" if value is None or value is pd.NA else str(value)

    rows = [[cell(value) for value in row] for row in frame.to_numpy(dtype=object).tolist()]
    return TextTable([str(name) for name in frame.columns], _is_numeric(frame), rows)


def as_given(frame: pd.DataFrame) -> TextTable:
    """The user's own values, with all their digits."""
    return formatted(frame, "{:.15g}".format)


def row_names(labels: pd.DataFrame) -> list[str]:
    return [", ".join(row) for row in as_given(labels).rows]


def as_summary(frame: pd.DataFrame) -> TextTable:
    """Summaries of draws, each row as precise as its posterior is narrow."""
    rows = np.where(frame.isna(), "", as_text(frame)).tolist()
    return TextTable([str(name) for name in frame.columns], _is_numeric(frame), rows)


def of_priors(priors: Mapping[str, str]) -> TextTable:
    return TextTable(["parameter", "prior"], [False, False], [[name, text] for name, text in priors.items()])


def rows_to_show(count: int, is_written: bool) -> slice:
    """A long table is cut short only if a file holds all of it."""
    return slice(MOST_ROWS_SHOWN if is_written else count)


def show(table: TextTable, count: int) -> None:
    click.echo(str(table))
    if count > len(table.rows):
        click.echo(f"... and {count - len(table.rows):,} more rows.")


def explain_gaps(summary: pd.DataFrame) -> None:
    for reason in reasons_for_gaps(summary):
        say(f"Note: {reason}")


def joined(left: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    """The user's columns, then the results. Where names clash, the results keep theirs."""
    taken, names = set(results.columns), []
    for name in left.columns:
        while name in taken:
            name = f"{name} (input)"
        taken.add(name)
        names.append(name)
    parts = [left.set_axis(names, axis="columns"), results]
    return pd.concat([part.reset_index(drop=True) for part in parts], axis="columns")
