"""Turning the columns of any table library into plain numbers or labels."""

import datetime
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reweigh.data.labels import Label, Labels
from reweigh.errors import InputError, suggestion

# Integers and booleans keep their type, so that they can serve as ids. Where some are missing, the array is masked.
Column: TypeAlias = NDArray[Any] | Labels

# The type in which a column of Python objects is held, by what pandas' `infer_dtype` calls it. All others are labels.
_NUMBER_TYPES = {
    "boolean": np.bool_,
    "integer": np.int64,
    "decimal": np.float64,
    "empty": np.float64,
    "floating": np.float64,
    "integer-na": np.float64,
    "mixed-integer-float": np.float64,
}


def require_columns(available: Iterable[Any], names: Iterable[str] | None, taken: Iterable[str] = ()) -> list[Any]:
    """Refuses any of `names` that is not `available` exactly once, and returns the columns to read.

    Those are `names`, or all columns if there are no names, because some column must still give the number of rows.
    An error does not suggest a column that is among `names`, or is `taken` for another use.
    """
    known = list(available)
    wanted = list(names or ())
    distinct = set(known)
    has_repeats = len(distinct) < len(known)
    for name in wanted:
        if name not in distinct:
            hint = suggestion(name, known, taken={*wanted, *taken})
            raise InputError(f"The data has no column {name!r}. {hint}", column=name)
        if has_repeats and known.count(name) > 1:
            raise InputError(f"The data has several columns named {name!r}. Rename all but one.", column=name)
    return wanted or known


def as_frame(data: Any, names: Iterable[str] | None = None) -> pd.DataFrame:
    """A pandas frame from pandas, Polars, Arrow or a dict of columns. Columns outside `names` may be left out."""
    if isinstance(data, pd.DataFrame):
        return data
    if not isinstance(data, Mapping):
        data = _foreign_columns(data, names)
    wanted = require_columns(data, names)
    try:
        columns = {name: _for_pandas(data[name]) for name in wanted}
        is_one_row = bool(columns) and all(map(pd.api.types.is_scalar, columns.values()))
        return pd.DataFrame(columns, index=[0] if is_one_row else None, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"The columns {wanted} do not form a table: {error}.") from error


def _foreign_columns(data: Any, names: Iterable[str] | None) -> dict[str, Any]:
    """The columns of a table from a library other than pandas, each still in that library's own type."""
    import narwhals

    try:
        frame = narwhals.from_native(data, eager_only=True)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The data must be a pandas or Polars DataFrame, an Arrow table or a dict, with distinct column names; "
            f"this {type(data).__name__} is not."
        ) from error
    return {name: frame[name].to_native() for name in require_columns(frame.columns, names)}


def _for_pandas(column: Any) -> Any:
    """A column without an index, in a form from which pandas loses nothing."""
    if isinstance(column, pd.Series):
        return column.array
    if hasattr(column, "__arrow_c_array__") or type(column).__module__.startswith("pyarrow"):
        return pd.array(column, dtype=pd.ArrowDtype(column.type))
    if isinstance(column, list) and any(value is None for value in column):
        # pandas would turn integers beside None into floats, which cannot keep long ids apart.
        return pd.Series(column, dtype=object).array
    if type(column).__module__.startswith("polars"):
        return _from_polars(column)
    return column


def _from_polars(column: Any) -> Any:
    # An Enum lists its categories in a Series, in the user's order. A Polars Categorical has no such order.
    is_enum = hasattr(column.dtype, "categories") and isinstance(column.dtype.categories, type(column))
    if is_enum:
        return pd.Categorical(column.to_list(), categories=column.dtype.categories.to_list())
    if column.dtype.is_float() or (column.dtype.is_integer() and not column.has_nulls()):
        return column.to_numpy()
    return pd.Series(column.to_list(), dtype=object).array


def _label(value: Any) -> Label:
    """A value as plain Python text, number or boolean. Dates become text, in one spelling for all their types."""
    if isinstance(value, datetime.datetime) and value.tzinfo is None and value.time() == datetime.time():
        # pandas holds a date as the midnight that starts it.
        value = value.date()
    elif isinstance(value, datetime.timedelta):
        value = pd.Timedelta(value)
    elif isinstance(value, np.generic):
        value = value.item()
    return value if type(value) in (str, int, float, bool) else str(value)


def _numbers(series: "pd.Series[Any]", dtype: Any) -> NDArray[Any]:
    """A numeric column as an array. It is always a copy, so that a fit does not change with the user's table.

    Floats become float64, with NaN where they are missing. Integers and booleans keep `dtype`, and are masked there.
    """
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return series.to_numpy(np.float64, na_value=np.nan, copy=True)
    dtype = dtype.newbyteorder("=")
    cannot_be_missing = isinstance(series.dtype, np.dtype) and series.dtype != "object"
    if cannot_be_missing or not series.hasnans:
        return series.to_numpy(dtype, copy=True)
    is_missing = series.isna().to_numpy()
    values = np.zeros(len(series), dtype)
    values[~is_missing] = series[~is_missing].to_numpy(dtype)
    return np.ma.MaskedArray(values, is_missing)


def narrow_precision(series: "pd.Series[Any]") -> str | None:
    """The name of the column's type, if it holds floats of less than double precision."""
    dtype: Any = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        dtype = dtype.categories.dtype
    elif isinstance(dtype, pd.SparseDtype):
        dtype = dtype.subtype
    return f"float{8 * dtype.itemsize}" if dtype.kind == "f" and dtype.itemsize < 8 else None


def read_column(name: str, series: "pd.Series[Any]") -> Column:
    """A column as numbers, if it holds only numbers or booleans and is not categorical, and otherwise as labels."""
    if isinstance(series.dtype, pd.SparseDtype):
        series = pd.Series(series.to_numpy())
    elif isinstance(series.dtype, pd.ArrowDtype) and series.dtype.kind == "O":
        # Arrow's own conversion turns its dictionaries into categoricals, and its decimals into Python's.
        series = series.array.__arrow_array__().to_pandas()
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        declared = list(map(_label, dtype.categories.tolist()))
        return Labels(np.array(series.cat.codes, np.int64), declared, is_declared=True)
    if dtype.kind == "c":
        raise InputError(f"{name!r} holds complex numbers. Use their real part or modulus.", column=name)
    try:
        if dtype.kind in "biuf":  # Booleans, signed and unsigned integers, and floats.
            return _numbers(series, getattr(dtype, "numpy_dtype", dtype))
        if dtype == "object" and (number_type := _NUMBER_TYPES.get(pd.api.types.infer_dtype(series))):
            with suppress(OverflowError):  # Integers beyond 64 bits stay exact as labels.
                return _numbers(series, number_type)
        codes, levels = series.factorize(sort=True)
    except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
        raise InputError(f"{name!r} must hold one number or label in each row: {error}.", column=name) from error
    return Labels(codes.astype(np.int64, copy=False), list(map(_label, levels.tolist())))
