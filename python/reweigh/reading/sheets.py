"""A grid of cells that knows how its owner would name each place in it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from xlsxwriter.utility import xl_col_to_name

from reweigh.errors import InputError
from reweigh.reading.text import Cell


def cell_name(line: int, column: int) -> str:
    """Names a cell as a spreadsheet does, such as "cell B3". Lines count from 1 and columns from 0."""
    return f"cell {xl_col_to_name(column)}{line}"


@dataclass(frozen=True)
class Sheet:
    """A workbook's sheet, or a text that has been split into cells."""

    name: str
    rows: Sequence[Sequence[Cell]]
    lines: list[int]
    """Each row's number, as the user's editor or spreadsheet shows it.

    A row of a text may span several lines. So a text has one more number, that of the line after its last row.
    """
    separator: str | None = None
    """The character between a text's cells. It is None for a workbook."""
    text: str = ""
    """The text before it was split, which still has its quotation marks."""
    merged: Collection[tuple[int, int]] = ()
    """The lines and columns of the cells that took their value from a merged cell above."""
    percentages: Collection[tuple[int, int]] = ()
    """The lines and columns of the cells in a percent format, which show 25% for 0.25."""

    @property
    def is_workbook(self) -> bool:
        return self.separator is None

    def place(self, row: int, column: int | None = None) -> str:
        """Names a row or a cell as the user would: "line 3" in a text, and "row 3" or "cell B3" in a workbook."""
        if not self.is_workbook:
            return f"line {self.lines[row]}"
        return f"row {self.lines[row]}" if column is None else cell_name(self.lines[row], column)

    def error(self, row: int, column: int | None, problem: str) -> InputError:
        return InputError(f"{self.name}, {self.place(row, column)}: {problem}")
