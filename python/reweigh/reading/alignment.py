"""Checks that a text was split into cells as its writer meant.

In each check, `lengths` holds the number of cells in each row below the header.
"""

import re

import numpy as np

from reweigh.arrays import Ints
from reweigh.reading.column import Column
from reweigh.reading.delimited import MARKS, SPACES
from reweigh.reading.header import Header
from reweigh.reading.numbers import is_number

_ANY_MARK = re.compile(f"[{MARKS}]")


def _is_row_of_data(line: str, width: int) -> bool:
    """Whether the usual separators would split a line into a whole row, with a number after its first cell."""
    cells = _ANY_MARK.split(line)
    return width > 1 and len(cells) >= width and any(is_number(cell.strip()) for cell in cells[1:])


def require_split(header: Header, lengths: Ints) -> None:
    """Refuses a text in which a whole row of data has fallen into one cell."""
    sheet = header.sheet
    first = header.row + 1
    if header.width > 1:
        rows_of_one_cell = first + np.flatnonzero(lengths == 1)
        for row in rows_of_one_cell.tolist():
            if _is_row_of_data(str(sheet.rows[row][0]), header.width):
                problem = f"its cells are not separated by {sheet.separator!r}, as the header's are."
                raise sheet.error(row, None, problem)
    rows_of_several_lines = first + np.flatnonzero(np.diff(sheet.lines[first:]) > 1)
    for row in rows_of_several_lines.tolist():
        later_lines = (line for cell in sheet.rows[row] for line in str(cell).split("\n")[1:])
        if any(_is_row_of_data(line, header.width) for line in later_lines):
            raise sheet.error(row, None, "a quotation mark is left open, so the next lines fall into one cell.")


def _remedy(header: Header, lengths: Ints) -> str:
    separator = header.sheet.separator
    remedy = f"Name every column, and put quotation marks around a number or text that holds {separator!r}."
    if (lengths[lengths > 1] == header.width + 1).all():
        if_row_names = "If the rows start with R's row names, add a name such as id at the start of the header."
        remedy = f"{if_row_names} If not: {remedy}"
    if separator == SPACES:
        remedy += " Between spaces, write NA for an empty cell."
    return remedy


def require_aligned(header: Header, columns: list[Column], lengths: Ints, needed: list[int]) -> None:
    """Refuses a text whose cells may have slipped into the wrong columns. `needed` holds the used ones' positions."""
    separator = header.sheet.separator
    width = header.width
    has_slipped = np.zeros(len(lengths), dtype=bool)
    for column in columns:
        if column.position >= width:
            has_slipped |= column.is_filled
    if separator == "," and width - 1 not in needed and (lengths == width).any():
        # A decimal comma may have pushed an empty last cell out, which leaves no value beyond the header.
        has_slipped |= lengths > width
    if separator == SPACES:
        # An empty cell leaves no trace between spaces, so the cells after it move to the left.
        has_slipped |= (lengths > 1) & (lengths < width)
    if has_slipped.any():
        index = int(has_slipped.argmax())
        problem = f"it has {lengths[index]} cells, but the header has {width}. {_remedy(header, lengths)}"
        raise header.sheet.error(header.row + 1 + index, None, problem)
