"""The cells below a header, as columns of text, without the rows that are not data."""

import re
from itertools import chain

import numpy as np

from reweigh.arrays import Mask
from reweigh.cli.reading.column import Column
from reweigh.cli.reading.header import Header
from reweigh.cli.reading.numbers import STARTS_AS_NUMBER, is_number, plain_values
from reweigh.cli.reading.sheets import SEPARATORS
from reweigh.cli.reading.text import folded
from reweigh.errors import InputError, warn
from reweigh.model.numbers_as_text import MISSING

_ANY_SEPARATOR = re.compile(f"[{SEPARATORS}]")
_UNIT = re.compile(r"[(\[].*[)\]]|\w+/\w.*|%|-")


def _columns(header: Header) -> list[Column]:
    sheet, body = header.sheet, header.sheet.rows[header.row + 1 :]
    width = max(map(len, sheet.rows[header.row :]))
    padded = (row if len(row) == width else (*row, *[""] * (width - len(row))) for row in body)
    cells = np.fromiter(chain.from_iterable(padded), object, len(body) * width).reshape(len(body), width)
    names, rows = header.names + [""] * width, np.arange(header.row + 1, len(sheet.rows))
    return [Column.of(sheet, position, names[position], rows, cells[:, position]) for position in range(width)]


def _is_row_of_data(line: str, width: int) -> bool:
    cells = _ANY_SEPARATOR.split(line)
    return len(cells) >= width > 1 and any(is_number(cell.strip()) for cell in cells[1:])


def _require_split(header: Header, columns: list[Column]) -> None:
    """Refuses a text in which a whole row of data has fallen into one cell."""
    sheet, width = header.sheet, len(header.names)
    for row in columns[0].rows.tolist():
        cells = sheet.rows[row]
        if len(cells) == 1 and _is_row_of_data(str(cells[0]), width):
            raise sheet.error(row, None, f"its cells are not separated by {sheet.separator!r}, as the header's are.")
        spans_lines = sheet.lines[row + 1] - sheet.lines[row] > 1
        if spans_lines and any(_is_row_of_data(line, width) for cell in cells for line in str(cell).split("\n")[1:]):
            raise sheet.error(row, None, "a quotation mark is left open, so the next lines fall into one cell.")


def _require_aligned(header: Header, columns: list[Column], needed: list[int]) -> None:
    """Refuses a text whose cells may have slipped into the wrong columns."""
    sheet, width = header.sheet, len(header.names)
    if len(columns) <= width:
        return
    lengths = np.array([len(sheet.rows[row]) for row in columns[0].rows])
    is_long = np.logical_or.reduce([column.is_filled for column in columns[width:]])
    if sheet.separator == "," and width - 1 not in needed and (lengths == width).any():
        is_long |= lengths > width  # An extra comma may have pushed an empty last cell out.
    if is_long.any():
        raise sheet.error(
            int(columns[0].rows[is_long.argmax()]),
            None,
            f"it has {lengths[is_long.argmax()]} cells, but the header has {width}. Name every column, and put "
            f"quotation marks around a number or text that holds {sheet.separator!r}.",
        )


def _header_copies(needed: list[Column], kept: Mask) -> Mask:
    """The rows that repeat the header, as where files were joined."""

    def repeats_name(column: Column) -> Mask:
        name = folded(column.name)
        is_name = column.where(lambda text: len(text) == len(column.name) and folded(text) == name)
        is_name |= (column.plain == plain_values([name]))[column.codes]  # A name may be a number.
        return is_name

    copies: Mask = np.logical_and.reduce([kept & bool(needed), *map(repeats_name, needed)])
    return copies


def _units(columns: list[Column], needed: list[Column], kept: Mask) -> Mask:
    """The first row, if it has words, but no number, above columns of numbers."""
    found = np.zeros_like(kept)
    for first in np.flatnonzero(kept)[:1].tolist():
        has_number = any(is_number(column.text_at(first)) for column in columns)
        if not has_number and not any(STARTS_AS_NUMBER.match(column.text_at(first)) for column in needed):
            texts = [column.text_at(first) for column in filter(_has_numbers, needed)]
            words = [text for text in texts if text.casefold() not in MISSING]
            found[first] = len(words) > 1 or any(map(_UNIT.fullmatch, words))
    return found


def _has_numbers(column: Column) -> bool:
    return column.has_plain_numbers or any(map(STARTS_AS_NUMBER.match, column.others))


def _notes(columns: list[Column], needed: list[Column], kept: Mask) -> Mask:
    """Comments, and lines of text below the table. A heading inside the table is refused."""
    filled, found = np.array([column.is_filled for column in columns]), np.zeros_like(kept)
    is_lone = kept & (filled.sum(axis=0) == 1)
    if len(needed) < 2 or not (kept & ~is_lone).any():
        return found
    last, numeric = np.flatnonzero(kept & ~is_lone)[-1], [column.position for column in filter(_has_numbers, needed)]
    for index in np.flatnonzero(is_lone).tolist():
        column = columns[int(filled[:, index].argmax())]
        text = column.text_at(index)
        if is_number(text) or text.casefold() in MISSING:
            continue
        found[index] = index > last or text.startswith("# ")
        if not found[index] and column.position in numeric:
            raise column.error(text, "which stands alone, like a heading. Give such labels a column of their own.")
    return found


def _drop_other_rows(header: Header, columns: list[Column], needed: list[Column]) -> list[Column]:
    """Leaves out empty rows, and with a note, the other rows that are not data."""
    kept: Mask = np.logical_or.reduce([column.is_filled for column in columns])

    def skip(skipped: Mask, what: str) -> None:
        if len(rows := columns[0].rows[skipped]):
            others = f" and {len(rows) - 1} more" if len(rows) > 1 else ""
            warn(f"Skipped {header.sheet.place(rows[0])}{others}: {what}.")
            kept[skipped] = False

    skip(_header_copies(needed, kept), "the header again")
    skip(_units(columns, needed, kept), "units, or more of the header")
    skip(_notes(columns, needed, kept), "text alone, not a row of data")
    return columns if kept.all() else [column.take(kept) for column in columns]


def read_body(header: Header, needed: list[int]) -> list[Column]:
    """Every column of the table. `needed` holds the positions of those that the command uses."""
    columns = _columns(header)
    if header.sheet.separator is not None:
        _require_split(header, columns)
        _require_aligned(header, columns, needed)
    columns = _drop_other_rows(header, columns, [columns[position] for position in needed])
    if not len(columns[0].rows):
        raise InputError(f"{header.sheet.name} has a header in {header.sheet.place(header.row)}, but no data below it.")
    return columns
