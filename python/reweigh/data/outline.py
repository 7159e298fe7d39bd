"""The outline of a table, which stands in for the fitted rows in a fit that was saved without them."""

from dataclasses import dataclass

from reweigh.data.columns import Column
from reweigh.data.labels import Labels
from reweigh.data.table import Table

KINDS = ("numbers", "booleans", "labels")


@dataclass(frozen=True)
class ColumnOutline:
    """What a column holds, so that the same column of a new file can be read in the same way."""

    kind: str
    """One of `KINDS`."""
    labels: list[str]
    """The known labels that are text."""

    @classmethod
    def of(cls, column: Column) -> "ColumnOutline":
        if isinstance(column, Labels):
            return cls("labels", [level for level in column.levels if isinstance(level, str)])
        return cls("booleans" if column.dtype == bool else "numbers", [])


@dataclass(frozen=True)
class Outline:
    """A table's size and the kinds of its columns, without its rows."""

    n_rows: int
    columns: dict[str, ColumnOutline]

    @classmethod
    def of(cls, table: Table) -> "Outline":
        return cls(len(table), {name: ColumnOutline.of(column) for name, column in table.columns.items()})

    def __len__(self) -> int:
        return self.n_rows
