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

# By what pandas infers of a column of Python objects.
_NUMBER_TYPES = {"boolean": np.bool_, "integer": np.int64} | dict.fromkeys(
    ("decimal", "empty", "floating", "integer-na", "mixed-integer-float"), np.float64
)


def require_columns(available: Iterable[Any], names: Iterable[str] | None, taken: Iterable[str] = ()) -> list[Any]:
    """`names`, which must all be there. With none, all columns: some column still has to tell the number of rows.

    A column that is among `names`, or is `taken` for another use, is not offered in place of an absent one.
    """
    known, wanted = list(available), list(names or ())
    has_repeats = len(distinct := set(known)) < len(known)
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
        return pd.Series(column, dtype=object).array
    if not type(column).__module__.startswith("polars"):
        return column
    if hasattr(column.dtype, "categories") and isinstance(column.dtype.categories, type(column)):
        return pd.Categorical(column.to_list(), categories=column.dtype.categories.to_list())
    is_plain = column.dtype.is_float() or (column.dtype.is_integer() and not column.has_nulls())
    return column.to_numpy() if is_plain else pd.Series(column.to_list(), dtype=object).array


def _label(level: Any) -> Label:
    """Dates become text, in one spelling for all their types."""
    if isinstance(level, datetime.datetime) and level.tzinfo is None and level.time() == datetime.time():
        level = level.date()
    elif isinstance(level, datetime.timedelta):
        level = pd.Timedelta(level)
    elif isinstance(level, np.generic):
        level = level.item()
    return level if type(level) in (str, int, float, bool) else str(level)


def _numbers(series: "pd.Series[Any]", kind: Any) -> NDArray[Any]:
    """A copy, so that a fit does not change with the user's table."""
    if np.dtype(kind).kind == "f":
        with np.errstate(over="ignore"):
            return series.to_numpy(np.float64, na_value=np.nan, copy=True)
    kind = np.dtype(kind).newbyteorder("=")
    if (isinstance(series.dtype, np.dtype) and series.dtype != "object") or not series.hasnans:
        return series.to_numpy(kind, copy=True)
    is_missing = series.isna().to_numpy()
    values = np.zeros(len(series), kind)
    values[~is_missing] = series[~is_missing].to_numpy(kind)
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
        if dtype.kind in "biuf":
            return _numbers(series, getattr(dtype, "numpy_dtype", dtype))
        if dtype == "object" and (kind := _NUMBER_TYPES.get(pd.api.types.infer_dtype(series))):
            with suppress(OverflowError):  # Integers beyond 64 bits stay exact as labels.
                return _numbers(series, kind)
        codes, levels = series.factorize(sort=True)
    except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
        raise InputError(f"{name!r} must hold one number or label in each row: {error}.", column=name) from error
    return Labels(codes.astype(np.int64, copy=False), list(map(_label, levels.tolist())))
