"""Tables as text, for the terminal and for reports."""

import math
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import click
import numpy as np
import pandas as pd

from reweigh.cli.messages import say
from reweigh.results.display import MOST_ROWS_SHOWN, as_text
from reweigh.results.summary import reasons_for_gaps


def _width(text: str) -> int:
    """The number of a terminal's columns that a text takes.

    East Asian characters take two, and an accent that combines with the letter before it takes none.
    """
    if text.isascii():
        return len(text)
    n_wide = sum(unicodedata.east_asian_width(character) in ("W", "F") for character in text)
    n_combining = sum(unicodedata.combining(character) != 0 for character in text)
    return len(text) + n_wide - n_combining


@dataclass(frozen=True)
class TextTable:
    """A table whose cells have been formatted. Its numeric columns are aligned to the right."""

    headings: list[str]
    is_numeric: list[bool]
    rows: list[list[str]]

    def __add__(self, right: "TextTable") -> "TextTable":
        """Puts two tables side by side."""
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


def _with_all_digits(value: Any) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.15g}"
    return "" if value is None or value is pd.NA else str(value)


def as_given(frame: pd.DataFrame) -> TextTable:
    """Formats the user's own values, with all their digits."""
    rows = [[_with_all_digits(value) for value in row] for row in frame.to_numpy(dtype=object).tolist()]
    return TextTable([str(name) for name in frame.columns], _is_numeric(frame), rows)


def row_names(labels: pd.DataFrame) -> list[str]:
    """Names each row by its labels, as in "A, female"."""
    return [", ".join(row) for row in as_given(labels).rows]


def as_summary(frame: pd.DataFrame) -> TextTable:
    """Formats summaries of draws. The narrower a row's posterior is, the more digits it gets."""
    rows = np.where(frame.isna(), "", as_text(frame)).tolist()
    return TextTable([str(name) for name in frame.columns], _is_numeric(frame), rows)


def of_priors(priors: Mapping[str, str]) -> TextTable:
    return TextTable(["parameter", "prior"], [False, False], [[name, text] for name, text in priors.items()])


def rows_to_show(count: int, is_written: bool) -> slice:
    """The rows of a table to print. A long table is cut short only if all of it is written to a file."""
    return slice(MOST_ROWS_SHOWN if is_written else count)


def show(table: TextTable, count: int) -> None:
    """Prints a table that holds the first of `count` rows."""
    click.echo(str(table))
    if count > len(table.rows):
        click.echo(f"... and {count - len(table.rows):,} more rows.")


def explain_gaps(summary: pd.DataFrame) -> None:
    """Says why cells of a summary are empty, if any are."""
    for reason in reasons_for_gaps(summary):
        say(f"Note: {reason}")


def joined(left: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    """Puts the user's columns to the left of the results. Where names clash, the results keep theirs."""
    taken = set(results.columns)
    names = []
    for name in left.columns:
        while name in taken:
            name = f"{name} (input)"
        taken.add(name)
        names.append(name)
    parts = [left.set_axis(names, axis="columns"), results]
    return pd.concat([part.reset_index(drop=True) for part in parts], axis="columns")
