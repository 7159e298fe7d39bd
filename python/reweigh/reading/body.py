"""The cells below a header, as columns of text, without the rows that are not data."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

import numpy as np

from reweigh.arrays import Ints, Mask
from reweigh.data.numbers_as_text import MISSING
from reweigh.errors import InputError, warn
from reweigh.reading.column import Column, Objects
from reweigh.reading.delimited import MARKS, SPACES
from reweigh.reading.header import Header
from reweigh.reading.numbers import STARTS_AS_NUMBER, is_number, plain_values
from reweigh.reading.text import Cell, folded

_ANY_MARK = re.compile(f"[{MARKS}]")
_UNIT = re.compile(r"[(\[].*[)\]]|\w+/\w.*|%|-")


def _columns(header: Header, body: Sequence[Sequence[Cell]]) -> list[Column]:
    """Those that have a name or a value."""
    sheet, names = header.sheet, header.names
    rows, width = np.arange(header.row + 1, len(sheet.rows)), len(names)
    # Cells beyond the header are few, and may lie far out.
    beyond: dict[int, Objects] = defaultdict(lambda: np.full(len(body), "", dtype=object))
    for row, cells in enumerate(body) if max(map(len, body), default=0) > width else ():
        for position in (at for at in range(width, len(cells)) if cells[at] != ""):
            beyond[position][row] = cells[position]
    even = (row if len(row) == width else (*row[:width], *[""] * (width - len(row))) for row in body)
    grid = np.fromiter(chain.from_iterable(even), object, len(body) * width).reshape(len(body), width)
    named = [(at, name, grid[:, at]) for at, name in enumerate(names) if name or (grid[:, at] != "").any()]
    unnamed = [(at, "", beyond[at]) for at in sorted(beyond)]
    return [Column.of(sheet, at, name, rows, cells) for at, name, cells in named + unnamed]


def _is_row_of_data(line: str, width: int) -> bool:
    cells = _ANY_MARK.split(line)
    return len(cells) >= width > 1 and any(is_number(cell.strip()) for cell in cells[1:])


def _rejoined(cells: Sequence[Cell], width: int) -> Sequence[Cell]:
    """Where spaces separate cells, a comment or a line of words is one cell again."""
    is_words = len(cells) != width and not any(is_number(str(cell)) for cell in cells)
    return [" ".join(map(str, cells))] if cells and (cells[0] == "#" or is_words) else cells


def _require_split(header: Header, lengths: Ints) -> None:
    """Refuses a text in which a whole row of data has fallen into one cell."""
    sheet, width, first = header.sheet, len(header.names), header.row + 1
    for row in (first + np.flatnonzero(lengths == 1)).tolist() if width > 1 else ():
        if _is_row_of_data(str(sheet.rows[row][0]), width):
            raise sheet.error(row, None, f"its cells are not separated by {sheet.separator!r}, as the header's are.")
    for row in (first + np.flatnonzero(np.diff(sheet.lines[first:]) > 1)).tolist():
        if any(_is_row_of_data(line, width) for cell in sheet.rows[row] for line in str(cell).split("\n")[1:]):
            raise sheet.error(row, None, "a quotation mark is left open, so the next lines fall into one cell.")


def _require_aligned(header: Header, columns: list[Column], lengths: Ints, needed: list[int]) -> None:
    """Refuses a text whose cells may have slipped into the wrong columns."""
    sheet, width = header.sheet, len(header.names)
    is_off = np.zeros(len(lengths), dtype=bool)
    for column in (column for column in columns if column.position >= width):
        is_off |= column.is_filled
    if sheet.separator == "," and width - 1 not in needed and (lengths == width).any():
        is_off |= lengths > width  # An extra comma may have pushed an empty last cell out.
    remedy = f"Name every column, and put quotation marks around a number or text that holds {sheet.separator!r}."
    if (lengths[lengths > 1] == width + 1).all():
        remedy = (
            f"If the rows start with R's row names, add a name such as id at the start of the header. If not: {remedy}"
        )
    if sheet.separator == SPACES:
        is_off |= (lengths > 1) & (lengths < width)
        remedy += " Between spaces, write NA for an empty cell."
    if is_off.any():
        problem = f"it has {lengths[is_off.argmax()]} cells, but the header has {width}. {remedy}"
        raise sheet.error(header.row + 1 + int(is_off.argmax()), None, problem)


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
    """Every column of the table. `needed` holds the positions of those that will be used."""
    body = header.sheet.rows[header.row + 1 :]
    if header.sheet.separator == SPACES:
        body = [_rejoined(cells, len(header.names)) for cells in body]
    columns = _columns(header, body)
    if header.sheet.separator is not None:
        lengths = np.fromiter(map(len, body), np.int64, len(body))
        _require_split(header, lengths)
        _require_aligned(header, columns, lengths, needed)
    columns = _drop_other_rows(header, columns, [column for column in columns if column.position in needed])
    if not len(columns[0].rows):
        raise InputError(f"{header.sheet.name} has a header in {header.sheet.place(header.row)}, but no data below it.")
    return columns
