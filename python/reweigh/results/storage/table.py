"""The fitted rows as a record, and back."""

from typing import Any

import numpy as np

from reweigh.data.columns import Column
from reweigh.data.labels import Labels
from reweigh.data.table import Table
from reweigh.results.storage.checks import Record, codes, distinct_labels, require


def of_table(table: Table, n_dropped: int) -> Record:
    columns = [
        {"name": name, "values": column.codes, "levels": column.levels}
        if isinstance(column, Labels)
        else {"name": name, "values": column, "levels": None}
        for name, column in table.columns.items()
    ]
    return {"columns": columns, "positions": table.positions, "n_dropped": n_dropped}


def to_table(record: Record) -> Table:
    count = len(record["positions"])

    def column(values: Any, levels: list[Any] | None, name: str) -> Column:
        what = f"the values of {name!r}"
        if levels is None:
            require(values.shape == (count,) and values.dtype.kind in "biuf" and (values == values).all(), what)
            return np.asarray(values, values.dtype.newbyteorder("="))
        return Labels(codes(values, count, len(levels), what), distinct_labels(levels, what))

    positions = codes(record["positions"], count, count + record["n_dropped"], "the rows' positions")
    return Table({each["name"]: column(**each) for each in record["columns"]}, positions)
