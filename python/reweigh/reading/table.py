"""A user's file as a data frame that remembers where each value stood."""

import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reweigh.arrays import Floats, Mask
from reweigh.errors import InputError, Place, naming_places, warn
from reweigh.reading import conversion, layout
from reweigh.reading.body import read_body
from reweigh.reading.column import Column
from reweigh.reading.conversion import Notation, Role
from reweigh.reading.header import Header, find_header
from reweigh.reading.labels import as_labels
from reweigh.reading.sheets import Sheet

MOST_PLACES_NAMED = 5
_MAY_BE_TRUTHS = (Role.EITHER, Role.NUMBER)
_MARKS = {"point": ".", "comma": ",", None: None}


@dataclass(frozen=True)
class Source:
    """A file, or "-" for standard input, with what the user has said about it."""

    path: str
    sheet: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    """"point" or "comma"."""
    exact_labels: bool = False
    control_doses: Collection[str] = ()
    if_categories: str = "If the column holds categories, write C({}) in the formula."
    if_numbers: str = "For numbers, write I({})."

    def header(self, wanted: Collection[str]) -> Header:
        is_piped = self.path == "-"
        content = sys.stdin.buffer.read() if is_piped else Path(self.path).read_bytes()
        name = "standard input" if is_piped else Path(self.path).name
        return find_header(name, content, wanted, self.sheet, self.encoding)


@dataclass(frozen=True)
class UserTable:
    header: Header
    frame: pd.DataFrame
    """The columns that were asked for, under the names that they were asked by."""
    used: dict[str, Column]
    columns: list[Column]

    @property
    def sheet(self) -> Sheet:
        return self.header.sheet

    def place(self, row: int, name: str | None = None) -> str:
        """Where a row of `frame`, or one of its values, stands in the file."""
        position = self.used[name].position if name in self.used else None
        return self.sheet.place(self.columns[0].rows[row], position)

    def numbers(self, name: str) -> Floats:
        """A column of numbers, with NaN where one is missing."""
        return self.frame[name].to_numpy(np.float64, na_value=np.nan)

    def heading(self, name: str) -> str:
        """With the unit below it, if that row was skipped."""
        column = self.used[name]
        below = self.sheet.rows[self.header.row + 1 : column.rows[0]]
        return " ".join([column.name, *(str(row[column.position]) for row in below if len(row) > column.position)])

    def among(self, name: str, cells: Collection[tuple[int, int]]) -> Mask:
        """Which of a column's values are in some `cells` of the sheet, each given by its line and column."""
        column = self.used[name]
        lines = [line for line, position in cells if position == column.position]
        return np.isin(np.array(self.sheet.lines)[column.rows], lines) if lines else np.zeros(len(column.rows), bool)

    def error_in_header(self, name: str, problem: str) -> InputError:
        return self.sheet.error(self.header.row, self.used[name].position, problem)

    def error(self, row: int, name: str, problem: str) -> InputError:
        column = self.used[name]
        return self.sheet.error(column.rows[row], column.position, f"{name!r} is {column.text_at(row)}, {problem}")

    def refuse(self, name: str, is_wrong: Mask, problem: str) -> None:
        """Raises an error about the first cell that is wrong, if any is."""
        if is_wrong.any():
            raise self.error(int(is_wrong.argmax()), name, problem)

    @contextmanager
    def locating_errors(self, n_copies: int = 1) -> Iterator[None]:
        """Errors and warnings that are given inside name the user's lines or cells.

        They are about a table that has each row of `frame` `n_copies` times in a row.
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
        """Every column that has a name, in the file's order."""
        names = {column.position: name for name, column in self.used.items()}
        named = [column for column in self.columns if column.name]
        values = [
            self.frame[names[each.position]] if each.position in names else conversion.as_written(each)
            for each in named
        ]
        frame = pd.DataFrame(dict(enumerate(values)), index=self.frame.index)
        return frame.set_axis([column.name for column in named], axis="columns")

    def warn_of_gaps(self) -> None:
        rows, columns = np.nonzero(self.frame.isna().to_numpy())
        names = self.frame.columns[columns[:MOST_PLACES_NAMED]]
        if places := [f"{name!r} in {self.place(row, name)}" for row, name in zip(rows.tolist(), names, strict=False)]:
            more = f", and {len(rows) - len(places):,} more" if len(rows) > len(places) else ""
            warn(f"Missing values: {', '.join(places)}{more}.")


def converted(
    source: Source,
    header: Header,
    columns: list[Column],
    used: dict[str, Column],
    roles: Mapping[str, Role],
    known: Mapping[str, list[str]],
    responses: Collection[str] = (),
) -> UserTable:
    """`used` holds some of the `columns` by name. See `read_table` for the rest."""
    layout.require_no_summary_word(columns, {label for labels in known.values() for label in labels})
    truths = [name for name, each in used.items() if roles[name] in _MAY_BE_TRUTHS and conversion.holds_truths(each)]
    numeric = [
        name for name, each in used.items() if name not in truths and conversion.holds_numbers(each, roles[name])
    ]
    convention = conversion.convention_of([used[name] for name in numeric])
    notation = Notation(
        convention, _MARKS[source.decimal], source.control_doses, source.if_categories, source.if_numbers
    )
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
    """All the table's columns, and those that are named."""
    positions = {name: header.position(name, names) for name in names}
    columns = {column.position: column for column in read_body(header, sorted(set(positions.values())))}
    return list(columns.values()), {name: columns[position] for name, position in positions.items()}


def read_table(
    source: Source,
    roles: Mapping[str, Role],
    *,
    optional: Collection[str] = (),
    known: Mapping[str, list[str]] | None = None,
    responses: Collection[str] = (),
) -> UserTable:
    """Reads the columns in `roles`. Those in `optional` may be absent, and `known` holds a fit's labels.

    In `responses`, an empty cell never means the value above it.
    """
    required = [name for name in roles if name not in optional]
    header = source.header(required or list(roles))
    columns, used = read_columns(header, [name for name in roles if name in required or header.has(name)])
    return converted(source, header, columns, used, roles, known or {}, responses)
