"""The cells below a header, as columns of text."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

import numpy as np

from reweigh.errors import InputError
from reweigh.reading.alignment import require_aligned, require_split
from reweigh.reading.column import Column, Objects
from reweigh.reading.delimited import SPACES
from reweigh.reading.header import Header
from reweigh.reading.numbers import is_number
from reweigh.reading.skipping import only_rows_of_data
from reweigh.reading.text import Cell


def _rejoined(cells: Sequence[Cell], width: int) -> Sequence[Cell]:
    """Makes one cell again of a comment or a line of words that was split at its spaces."""
    if not cells:
        return cells
    is_words = len(cells) != width and not any(is_number(str(cell)) for cell in cells)
    return [" ".join(map(str, cells))] if cells[0] == "#" or is_words else cells


def _grid(body: Sequence[Sequence[Cell]], width: int) -> Objects:
    """The cells under the header as a matrix. Long rows are cut to its `width`, and short ones are padded."""
    even_rows = (cells if len(cells) == width else (*cells[:width], *[""] * (width - len(cells))) for cells in body)
    return np.fromiter(chain.from_iterable(even_rows), object, len(body) * width).reshape(len(body), width)


def _cells_beyond(body: Sequence[Sequence[Cell]], width: int) -> dict[int, Objects]:
    """The columns to the right of the header that hold a value, by position.

    They are kept out of the grid, because one stray cell far to the right would make it huge.
    """
    if max(map(len, body), default=0) <= width:
        return {}
    columns: dict[int, Objects] = defaultdict(lambda: np.full(len(body), "", dtype=object))
    for row, cells in enumerate(body):
        for position in range(width, len(cells)):
            if cells[position] != "":
                columns[position][row] = cells[position]
    return columns


def _columns(header: Header, body: Sequence[Sequence[Cell]]) -> list[Column]:
    """The columns that have a name or a value."""
    sheet = header.sheet
    rows = np.arange(header.row + 1, len(sheet.rows))
    grid = _grid(body, header.width)
    columns = [
        Column.of(sheet, position, name, rows, grid[:, position])
        for position, name in enumerate(header.names)
        if name or (grid[:, position] != "").any()
    ]
    beyond = _cells_beyond(body, header.width)
    return columns + [Column.of(sheet, position, "", rows, beyond[position]) for position in sorted(beyond)]


def read_body(header: Header, needed: list[int]) -> list[Column]:
    """Reads every column of the table. `needed` holds the positions of those that will be used."""
    sheet = header.sheet
    body = sheet.rows[header.row + 1 :]
    if sheet.separator == SPACES:
        body = [_rejoined(cells, header.width) for cells in body]
    columns = _columns(header, body)
    if not sheet.is_workbook:
        lengths = np.fromiter(map(len, body), np.int64, len(body))
        require_split(header, lengths)
        require_aligned(header, columns, lengths, needed)
    columns = only_rows_of_data(columns, needed=[column for column in columns if column.position in needed])
    if not len(columns[0].rows):
        raise InputError(f"{sheet.name} has a header in {sheet.place(header.row)}, but no data below it.")
    return columns
