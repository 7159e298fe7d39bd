"""The user's table, as plain columns of numbers or labels. Rows go by position, never by an index."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reweigh.arrays import Ints, Mask
from reweigh.errors import InputError, suggestion
from reweigh.model.labels import Labels

# Integers and booleans keep their type, so that they can serve as ids.
Column: TypeAlias = NDArray[Any] | Labels

_NUMBER_KINDS = {"boolean", "decimal", "empty", "floating", "integer", "mixed-integer-float"}


def as_frame(data: Any, names: Iterable[str] | None = None) -> pd.DataFrame:
    """A pandas frame from pandas, Polars, Arrow or a dict of columns. Columns outside `names` may be left out."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping):
        wanted = _present(data, names)
        try:
            columns = {name: getattr(data[name], "array", data[name]) for name in wanted}
            is_one_row = all(pd.api.types.is_scalar(column) for column in columns.values())
            return pd.DataFrame(columns, index=[0] if is_one_row else None)
        except (TypeError, ValueError) as error:
            raise InputError(f"The columns {wanted} do not form a table: {error}.") from error
    import narwhals

    try:
        frame = narwhals.from_native(data, eager_only=True)
    except TypeError as error:
        raise InputError(
            f"The data must be a pandas or Polars DataFrame, an Arrow table or a dict, not {type(data).__name__}."
        ) from error
    series = {name: frame[name] for name in _present(frame.columns, names)}
    return pd.DataFrame(
        {
            name: pd.Categorical(column.to_list(), categories=column.dtype.categories)
            if isinstance(column.dtype, narwhals.Enum)
            else column.to_numpy()
            for name, column in series.items()
        }
    )


def _present(available: Iterable[Any], names: Iterable[str] | None) -> list[Any]:
    """`names`, which must all be there. With none, some column still has to tell the number of rows."""
    known = list(available)
    for name in names or ():
        if name not in known:
            raise InputError(f"The data has no column {name!r}. {suggestion(name, known)}", column=name)
        if known.count(name) > 1:
            raise InputError(f"The data has several columns named {name!r}. Rename all but one.", column=name)
    return list(names or known)


def _plain(levels: Iterable[Any]) -> list[Any]:
    values = (level.item() if isinstance(level, np.generic) else level for level in levels)
    return [value if isinstance(value, str | int | float) else str(value) for value in values]


def _column(name: str, series: "pd.Series[Any]") -> Column:
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return Labels(series.cat.codes.to_numpy(np.int64), _plain(dtype.categories))
    if dtype.kind in "biu" and (isinstance(dtype, np.dtype) or not series.hasnans):
        return series.to_numpy(copy=True)
    if dtype.kind == "c":
        raise InputError(f"{name!r} holds complex numbers. Use their real part or modulus.", column=name)
    try:
        if dtype.kind in "biuf" or (dtype == "object" and pd.api.types.infer_dtype(series) in _NUMBER_KINDS):
            return series.to_numpy(np.float64, na_value=np.nan, copy=True)
        codes, levels = pd.factorize(series.array, sort=True)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name!r} must hold one number or label in each row: {error}.", column=name) from error
    return Labels(codes.astype(np.int64, copy=False), _plain(levels.tolist()))


def _is_missing(column: Column) -> Mask:
    return column.codes < 0 if isinstance(column, Labels) else column != column


@dataclass(frozen=True)
class Table:
    columns: dict[str, Column]
    positions: Ints
    """Where each row stood in the user's data."""

    @classmethod
    def read(cls, data: Any, names: Iterable[str]) -> "Table":
        names = list(dict.fromkeys(names))
        frame = as_frame(data, names)
        _present(frame.columns, names)
        if len(frame) == 0:
            raise InputError("The data has no rows.")
        return cls({name: _column(name, frame[name]) for name in names}, np.arange(len(frame)))

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, rows: Ints | Mask | slice) -> "Table":
        return Table({name: column[rows] for name, column in self.columns.items()}, self.positions[rows])

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                name: pd.Categorical.from_codes(column.codes, pd.Index(column.levels))  # type: ignore[arg-type]
                if isinstance(column, Labels)
                else column
                for name, column in self.columns.items()
            },
            index=self.positions,
        )

    def missing(self) -> dict[str, Mask]:
        """The rows that are missing, for each column that has some."""
        return {name: mask for name, column in self.columns.items() if (mask := _is_missing(column)).any()}

    def require(self, name: str, values: Column, valid: Mask, problem: str) -> None:
        """Raises an error about the first row that is not valid."""
        if not valid.all():
            index = int(valid.argmin())
            value, row = values.values()[index] if isinstance(values, Labels) else values[index], self.positions[index]
            shown = "missing" if value is None else repr(value) if isinstance(value, str) else f"{value:.12g}"
            raise InputError(f"{name!r} is {shown} in row {row}, {problem}", column=name, row=int(row))
