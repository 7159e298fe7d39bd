"""The fitted rows as a record, and back."""

from typing import Any

import numpy as np

from reweigh.data.columns import Column
from reweigh.data.labels import Labels
from reweigh.data.table import Table
from reweigh.results.storage.checks import Record, codes, distinct_labels, require


def _of_column(name: str, column: Column) -> Record:
    if isinstance(column, Labels):
        return {"name": name, "values": column.codes, "levels": column.levels}
    return {"name": name, "values": column, "levels": None}


def of_table(table: Table, n_dropped: int) -> Record:
    columns = [_of_column(name, column) for name, column in table.columns.items()]
    return {"columns": columns, "positions": table.positions, "n_dropped": n_dropped}


def _column(n_rows: int, name: str, values: Any, levels: list[Any] | None) -> Column:
    what = f"the values of {name!r}"
    if levels is not None:
        return Labels(codes(values, n_rows, len(levels), what), distinct_labels(levels, what))
    require(values.shape == (n_rows,) and values.dtype.kind in "biuf", what)
    require(not np.isnan(values).any(), what)
    # The file may come from a machine with the other byte order.
    return np.asarray(values, values.dtype.newbyteorder("="))


def to_table(record: Record) -> Table:
    n_rows = len(record["positions"])
    positions = codes(record["positions"], n_rows, n_rows + record["n_dropped"], "the rows' positions")
    return Table({each["name"]: _column(n_rows, **each) for each in record["columns"]}, positions)
