"""A grid of cells that knows how its owner would name each place in it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from xlsxwriter.utility import xl_col_to_name

from reweigh.errors import InputError
from reweigh.reading.text import Cell


def cell_name(line: int, column: int) -> str:
    """Lines count from 1 and columns from 0."""
    return f"cell {xl_col_to_name(column)}{line}"


@dataclass(frozen=True)
class Sheet:
    """A workbook's sheet, or a text that has been split into cells."""

    name: str
    rows: Sequence[Sequence[Cell]]
    lines: list[int]
    """Each row's number, as the user's editor or spreadsheet shows it. In a text, that of the next line follows."""
    separator: str | None = None
    """None in a workbook."""
    text: str = ""
    """What was split."""
    merged: Collection[tuple[int, int]] = ()
    """The lines and columns of the cells that took their value from a merged cell above."""
    percentages: Collection[tuple[int, int]] = ()
    """Those of the cells in a percent format, which show 25% for 0.25."""

    def place(self, row: int, column: int | None = None) -> str:
        if self.separator is not None:
            return f"line {self.lines[row]}"
        return f"row {self.lines[row]}" if column is None else cell_name(self.lines[row], column)

    def error(self, row: int, column: int | None, problem: str) -> InputError:
        return InputError(f"{self.name}, {self.place(row, column)}: {problem}")
