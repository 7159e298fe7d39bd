"""The user's table, as plain columns of numbers or labels. Rows go by position, never by an index."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from reweigh.arrays import Floats, Ints, Mask
from reweigh.data.columns import Column, as_frame, narrow_precision, read_column, require_columns
from reweigh.data.labels import Labels
from reweigh.errors import InputError, Message, Place, warn

# The limit on the size of any number in a model's data. A coefficient can be as large as the ratio of a large response
# to a small column, and its square must not overflow.
LARGEST_NUMBER = 1e60


def _is_missing(column: Column) -> Mask:
    if isinstance(column, Labels):
        return column.codes < 0
    if isinstance(column, np.ma.MaskedArray):
        return np.ma.getmaskarray(column)
    is_nan: Mask = column != column
    return is_nan


def _take(column: Column, rows: Ints | Mask | slice) -> Column:
    """Some rows of a column. A masked array becomes a plain one if none of those rows is missing."""
    taken = column[rows]
    if isinstance(taken, np.ma.MaskedArray) and not _is_missing(taken).any():
        return taken.data
    return taken


def _shown(value: Any) -> str:
    """A cell's value, as a message gives it."""
    if isinstance(value, float):
        return f"{value:.15g}"
    return repr(value) if isinstance(value, str) else f"{value}"


@dataclass(frozen=True)
class Table:
    """The columns that a model uses, for all of the user's rows or for some of them."""

    columns: dict[str, Column]
    positions: Ints
    """Where each row stood in the user's data."""
    precisions: dict[str, str] = field(default_factory=dict)
    """The columns that the user held in less than double precision, each with its type, such as "float32"."""

    @classmethod
    def read(cls, data: Any, names: Iterable[str]) -> "Table":
        """The columns `names` of `data`, which is a table of any supported library, a dict, or another `Table`."""
        names = list(dict.fromkeys(names))
        if isinstance(data, Table):
            require_columns(data.columns, names)
            precisions = {name: data.precisions[name] for name in names if name in data.precisions}
            table = cls({name: data.columns[name] for name in names}, data.positions, precisions)
        else:
            frame = as_frame(data, names)
            require_columns(frame.columns.tolist(), names)
            columns = {}
            precisions = {}
            for name in names:
                series = frame[name]
                columns[name] = read_column(name, series)
                if precision := narrow_precision(series):
                    precisions[name] = precision
            table = cls(columns, np.arange(len(frame)), precisions)
        if len(table) == 0:
            raise InputError("The data has no rows.")
        return table

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, rows: Ints | Mask | slice) -> "Table":
        columns = {name: _take(column, rows) for name, column in self.columns.items()}
        return Table(columns, self.positions[rows], self.precisions)

    def to_frame(self) -> pd.DataFrame:
        """A pandas frame whose index is each row's position in the user's data."""
        columns: dict[str, Any] = dict(self.columns)
        for name, column in self.columns.items():
            if isinstance(column, Labels):
                columns[name] = pd.Categorical.from_codes(column.codes, pd.Index(column.levels))
        return pd.DataFrame(columns, index=self.positions)

    def missing(self) -> dict[str, Mask]:
        """For each column that has missing values, the rows where it has them."""
        return {name: mask for name, column in self.columns.items() if (mask := _is_missing(column)).any()}

    def require(self, name: str, values: Column, valid: Mask, problem: str) -> None:
        """Refuses the first row that is not `valid`, with a message such as "'x' is -1 in row 3, " and `problem`."""
        if valid.all():
            return
        index = int(valid.argmin())
        row = int(self.positions[index])
        value = values.values()[index] if isinstance(values, Labels) else values[index]
        # In one of the user's columns, NaN marks a missing value. In a computed one, it is the result, and is shown.
        is_missing = value is None or value is np.ma.masked or (name in self.columns and value != value)
        shown = "missing" if is_missing else _shown(value)
        raise InputError(Message(f"{name!r} is {shown} in ", Place(row, name), f", {problem}"), column=name, row=row)


def as_numbers(name: str, values: Any, table: Table) -> Floats:
    """A column or a single number as floats. Labels must spell numbers. A masked value becomes NaN."""
    if isinstance(values, Labels):
        numbers = values.numbers()
        table.require(name, values, ~np.isnan(numbers), "but it must be a number.")
        return numbers
    if not isinstance(values, np.ndarray | np.generic | int | float):
        raise InputError(f"{name} must give one number in each row.")
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(values), np.nan, values.data)
    try:
        return np.asarray(values, dtype=np.float64)
    except OverflowError:
        raise InputError(f"{name} is too large. The limit is {LARGEST_NUMBER:g}.") from None


def finite_column(name: str, values: Any, table: Table) -> Floats:
    """`values` as one finite number for each row of `table`. A single number is repeated."""
    numbers = as_numbers(name, values, table)
    if numbers.ndim == 0:
        numbers = np.full(len(table), numbers)
    if numbers.shape != (len(table),):
        raise InputError(f"{name} must give one number in each row.")
    problem = f"but it must be finite, and smaller than {LARGEST_NUMBER:g}. Correct or drop that row."
    table.require(name, numbers, np.abs(numbers) < LARGEST_NUMBER, problem)
    return numbers


def complete_rows(table: Table, missing: Mapping[str, Mask]) -> Mask:
    """The rows that no mask in `missing` marks. Refuses a table that has no such row."""
    is_kept = np.ones(len(table), dtype=bool)
    for is_missing in missing.values():
        is_kept &= ~is_missing
    if not is_kept.any():
        names = _incomplete_columns(missing)
        raise InputError(f"Every row has a missing value in {', '.join(map(repr, names))}.", column=names[0])
    return is_kept


def rows_to_fit(table: Table, missing: Mapping[str, Mask]) -> Mask:
    """The `complete_rows`. If any others are left out, one warning says how many."""
    is_kept = complete_rows(table, missing)
    n_dropped = len(table) - np.count_nonzero(is_kept)
    if n_dropped > 0:
        names = ", ".join(map(repr, _incomplete_columns(missing)))
        warn(f"{n_dropped:,} of {len(table):,} rows were left out, because of missing values in {names}.")
    return is_kept


def _incomplete_columns(missing: Mapping[str, Mask]) -> list[str]:
    return [name for name, is_missing in missing.items() if is_missing.any()]
