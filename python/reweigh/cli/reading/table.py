"""A user's file as a data frame that remembers where each value stood."""

import re
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reweigh.cli.reading import layout
from reweigh.cli.reading.body import read_body
from reweigh.cli.reading.column import Column
from reweigh.cli.reading.conversion import (
    Role,
    as_booleans,
    as_labels,
    as_numbers,
    as_written,
    convention_of,
    holds_numbers,
    holds_truths,
    whole_if_possible,
    without_missing_marks,
)
from reweigh.cli.reading.header import find_header
from reweigh.cli.reading.sheets import Sheet
from reweigh.errors import InputError, collected_warnings, warn

MOST_PLACES_NAMED = 5
_MAY_BE_TRUTHS = (Role.EITHER, Role.NUMBER)


@dataclass(frozen=True)
class Source:
    """A file, or "-" for standard input, with what the user has said about it."""

    path: str
    sheet: str | None = None
    encoding: str = "utf-8"
    decimal: str | None = None
    """"point" or "comma"."""
    exact_labels: bool = False

    @property
    def name(self) -> str:
        return "standard input" if self.path == "-" else Path(self.path).name

    def content(self) -> bytes:
        return sys.stdin.buffer.read() if self.path == "-" else Path(self.path).read_bytes()


@dataclass(frozen=True)
class UserTable:
    sheet: Sheet
    frame: pd.DataFrame
    """The columns that the command uses, under the names that it gave them."""
    used: dict[str, Column]
    columns: list[Column]

    def place(self, row: int, name: str | None = None) -> str:
        """Where a row of `frame`, or one of its values, stands in the file."""
        position = self.used[name].position if name in self.used else None
        return self.sheet.place(self.columns[0].rows[row], position)

    def locate(self, message: str, column: str | None = None) -> str:
        """Turns the library's "in row 3", which counts from 0, into the user's line or cell."""
        return re.sub(r"(?<=\bin )row (\d+)", lambda match: self._place_of(match, column), message)

    def _place_of(self, match: re.Match[str], column: str | None) -> str:
        return self.place(int(match[1]), column) if int(match[1]) < len(self.frame) else match[0]

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Errors and warnings that are given inside name the user's lines or cells."""
        try:
            with collected_warnings() as messages:
                yield
        except InputError as error:
            if error.row is None:
                raise
            raise InputError(f"{self.sheet.name}: {self.locate(str(error), error.column)}") from None
        for message in messages:
            warn(self.locate(message))

    def with_unused_columns(self) -> pd.DataFrame:
        """Every column that has a name, in the file's order."""
        names = {column.position: name for name, column in self.used.items()}
        named = [column for column in self.columns if column.name]
        values = [self.frame[names[each.position]] if each.position in names else as_written(each) for each in named]
        frame = pd.DataFrame(dict(enumerate(values)), index=self.frame.index)
        return frame.set_axis([column.name for column in named], axis="columns")

    def warn_of_gaps(self) -> None:
        rows, columns = np.nonzero(self.frame.isna().to_numpy())
        names = self.frame.columns[columns[:MOST_PLACES_NAMED]]
        if places := [f"{name!r} in {self.place(row, name)}" for row, name in zip(rows.tolist(), names, strict=False)]:
            more = f", and {len(rows) - len(places):,} more" if len(rows) > len(places) else ""
            warn(f"Missing values: {', '.join(places)}{more}.")


def read_table(
    source: Source,
    roles: Mapping[str, Role],
    *,
    optional: Collection[str] = (),
    known: Mapping[str, list[str]] | None = None,
) -> UserTable:
    """Reads the columns in `roles`. Those in `optional` may be absent, and `known` holds a fit's labels."""
    required = [name for name in roles if name not in optional]
    header = find_header(source.name, source.content(), required or list(roles), source.sheet, source.encoding)
    positions = {name: header.position(name, roles) for name in roles if name in required or header.has(name)}
    columns = read_body(header, sorted(set(positions.values())))
    used = {name: columns[position] for name, position in positions.items()}
    known = known or {}
    layout.require_no_summary_word(columns, {label for labels in known.values() for label in labels})
    truths = [name for name, column in used.items() if roles[name] in _MAY_BE_TRUTHS and holds_truths(column)]
    numeric = [name for name, column in used.items() if name not in truths and holds_numbers(column, roles[name])]
    convention = convention_of([used[name] for name in numeric])
    decimal = {"point": ".", "comma": ",", None: None}[source.decimal]
    values: dict[str, Any] = {}
    for name, column in used.items():
        layout.require_filled_down(column)
        if name in numeric:
            values[name] = as_numbers(column, roles[name], convention, decimal)
        elif name in truths and roles[name] is Role.NUMBER:
            values[name] = as_booleans(column)
        else:
            # Beside TRUE and FALSE, NA cannot be a third label.
            labels = without_missing_marks(column) if name in truths else column
            values[name] = as_labels(labels, known.get(name, ()), source.exact_labels)
    layout.require_no_totals(columns, [values[name] for name in numeric])
    values |= {name: whole_if_possible(values[name]) for name in numeric}
    return UserTable(header.sheet, pd.DataFrame(values, index=pd.RangeIndex(len(columns[0].rows))), used, columns)
