"""A user's file as a data frame that remembers where each value stood."""

import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reweigh.arrays import Floats, Ints, Mask
from reweigh.errors import InputError, Place, naming_places, warn
from reweigh.reading import conversion, layout
from reweigh.reading.body import read_body
from reweigh.reading.column import Column
from reweigh.reading.conversion import Notation, Role
from reweigh.reading.header import Header, find_header
from reweigh.reading.labels import as_labels
from reweigh.reading.sheets import Sheet

# The warning about missing values names this many cells and counts the rest, so that it stays short.
MOST_PLACES_NAMED = 5
_DECIMAL_MARKS = {"point": ".", "comma": ",", None: None}


@dataclass(frozen=True)
class Source:
    """A file, or "-" for standard input, with what the user has said about it."""

    path: str
    sheet: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    """The name of the decimal mark: "point" or "comma"."""
    exact_labels: bool = False
    control_doses: Collection[str] = ()
    """Further spellings of the dose 0."""
    if_categories: str = "If the column holds categories, write C({}) in the formula."
    """The remedy for a column that is refused as numbers, with {} for its name. It depends on who is reading."""
    if_numbers: str = "For numbers, write I({})."
    """The remedy for a column whose codes, such as 007, are numbers after all."""

    def read_header(self, wanted: Collection[str]) -> Header:
        """Reads the file, and finds the header that has the `wanted` columns."""
        is_piped = self.path == "-"
        content = sys.stdin.buffer.read() if is_piped else Path(self.path).read_bytes()
        name = "standard input" if is_piped else Path(self.path).name
        return find_header(name, content, wanted, self.sheet, self.encoding)


@dataclass(frozen=True)
class UserTable:
    """The values that were read from a file, with the means to point the user to any of them."""

    header: Header
    frame: pd.DataFrame
    """The columns that were asked for, under the names that they were asked by."""
    used: dict[str, Column]
    """The cells behind each column of `frame`."""
    columns: list[Column]
    """All the columns of the file's table, whether they are used or not."""

    @property
    def sheet(self) -> Sheet:
        return self.header.sheet

    @property
    def sheet_rows(self) -> Ints:
        """Where each row of `frame` stands among the sheet's rows."""
        return self.columns[0].rows

    def place(self, row: int, name: str | None = None) -> str:
        """Where a row of `frame`, or one of its values, stands in the file."""
        position = self.used[name].position if name in self.used else None
        return self.sheet.place(self.sheet_rows[row], position)

    def numbers(self, name: str) -> Floats:
        """A column of numbers, with NaN where one is missing."""
        return self.frame[name].to_numpy(np.float64, na_value=np.nan)

    def heading(self, name: str) -> str:
        """A column's name, followed by any text in the skipped rows below it, such as its unit."""
        column = self.used[name]
        skipped = self.sheet.rows[self.header.row + 1 : column.rows[0]]
        below = [str(cells[column.position]) for cells in skipped if len(cells) > column.position]
        return " ".join([column.name, *below])

    def among(self, name: str, cells: Collection[tuple[int, int]]) -> Mask:
        """Which of a column's values are in some `cells` of the sheet, each given by its line and column."""
        column = self.used[name]
        lines = [line for line, position in cells if position == column.position]
        if not lines:
            return np.zeros(len(column.rows), bool)
        return np.isin(np.array(self.sheet.lines)[column.rows], lines)

    def error_in_header(self, name: str, problem: str) -> InputError:
        return self.sheet.error(self.header.row, self.used[name].position, problem)

    def error(self, row: int, name: str, problem: str) -> InputError:
        """An error about one value. `problem` ends a sentence that starts like "'dead' is 30, "."""
        column = self.used[name]
        return self.sheet.error(column.rows[row], column.position, f"{name!r} is {column.text_at(row)}, {problem}")

    def refuse(self, name: str, is_wrong: Mask, problem: str) -> None:
        """Raises an error about the first cell that is wrong, if any is."""
        if is_wrong.any():
            raise self.error(int(is_wrong.argmax()), name, problem)

    @contextmanager
    def locating_errors(self, n_copies: int = 1) -> Iterator[None]:
        """Makes the library's errors and warnings name the user's lines or cells, in place of rows of `frame`.

        If the library was given a table that repeats each row of `frame`, `n_copies` says how many times.
        """

        def named(place: Place) -> str:
            return self.place(place.row // n_copies, place.column)

        with naming_places(named):
            try:
                yield
            except InputError as error:
                if error.row is None:
                    raise
                raise InputError(f"{self.sheet.name}: {error}") from None

    def with_unused_columns(self) -> pd.DataFrame:
        """Every column that has a name, in the file's order. Those that were not asked for stay as written."""
        used_names = {column.position: name for name, column in self.used.items()}
        named = [column for column in self.columns if column.name]
        # The columns are keyed by position at first, because two may have the same name.
        values: dict[int, Any] = {}
        for column in named:
            if column.position in used_names:
                values[column.position] = self.frame[used_names[column.position]]
            else:
                values[column.position] = conversion.as_written(column)
        frame = pd.DataFrame(values, index=self.frame.index)
        return frame.set_axis([column.name for column in named], axis="columns")

    def warn_of_gaps(self) -> None:
        """Warns of missing values, and names the cells of the first few."""
        gaps = np.argwhere(self.frame.isna().to_numpy())
        if not len(gaps):
            return
        places = []
        for row, column in gaps[:MOST_PLACES_NAMED].tolist():
            name = self.frame.columns[column]
            places.append(f"{name!r} in {self.place(row, name)}")
        more = f", and {len(gaps) - len(places):,} more" if len(gaps) > len(places) else ""
        warn(f"Missing values: {', '.join(places)}{more}.")


def _notation(source: Source, numeric: list[Column]) -> Notation:
    return Notation(
        convention=conversion.convention_of(numeric),
        decimal=_DECIMAL_MARKS[source.decimal],
        control_doses=source.control_doses,
        if_categories=source.if_categories,
        if_numbers=source.if_numbers,
    )


def converted(
    source: Source,
    header: Header,
    columns: list[Column],
    used: dict[str, Column],
    roles: Mapping[str, Role],
    known: Mapping[str, list[str]],
    responses: Collection[str] = (),
) -> UserTable:
    """Turns the `used` columns, which are among `columns`, into numbers, booleans or labels.

    The last three arguments are those of `read_table`.
    """
    known_labels = {label for labels in known.values() for label in labels}
    layout.require_no_summary_word(columns, known_labels)
    truths = [
        name
        for name, column in used.items()
        if roles[name] in (Role.EITHER, Role.NUMBER) and conversion.holds_truths(column)
    ]
    numeric = [
        name for name, column in used.items() if name not in truths and conversion.holds_numbers(column, roles[name])
    ]
    notation = _notation(source, [used[name] for name in numeric])

    values: dict[str, Any] = {}
    for name, column in used.items():
        if name in responses:
            layout.require_own_heading(column, columns)
        else:
            layout.require_filled_down(column)
        if name in numeric:
            values[name] = conversion.as_numbers(column, roles[name], notation)
        elif name in truths and roles[name] is Role.NUMBER:
            values[name] = conversion.as_booleans(column)
        else:
            values[name] = as_labels(column, known.get(name, ()), source.exact_labels)
    layout.require_no_totals(columns, [values[name] for name in numeric])

    values |= {name: conversion.whole_if_possible(values[name]) for name in numeric}
    frame = pd.DataFrame(values, index=pd.RangeIndex(len(columns[0].rows)))
    return UserTable(header, frame, used, columns)


def read_columns(header: Header, names: Collection[str]) -> tuple[list[Column], dict[str, Column]]:
    """Returns all the table's columns in order, and those in `names` by name."""
    positions = {name: header.position(name, taken=names) for name in names}
    columns = read_body(header, needed=sorted(set(positions.values())))
    by_position = {column.position: column for column in columns}
    return columns, {name: by_position[position] for name, position in positions.items()}


def read_table(
    source: Source,
    roles: Mapping[str, Role],
    *,
    optional: Collection[str] = (),
    known: Mapping[str, list[str]] | None = None,
    responses: Collection[str] = (),
) -> UserTable:
    """Reads some columns of a file.

    Args:
        roles: The columns to read, each with the way in which it will be used.
        optional: Columns that may be absent.
        known: For some columns, a fit's labels, which the file should spell in the same way.
        responses: Columns of an assay's counts. In these, an empty cell never means the value above it.
    """
    required = [name for name in roles if name not in optional]
    header = source.read_header(required or list(roles))
    columns, used = read_columns(header, [name for name in roles if name in required or header.has(name)])
    return converted(source, header, columns, used, roles, known or {}, responses)
