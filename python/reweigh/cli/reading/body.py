"""The cells below a header, as columns of text, without the rows that are not data."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reweigh.arrays import Ints, Mask
from reweigh.cli.reading.header import Header
from reweigh.cli.reading.numbers import MISSING, STARTS_AS_NUMBER, is_number
from reweigh.cli.reading.sheets import SEPARATORS, Sheet
from reweigh.cli.reading.text import as_text, folded
from reweigh.errors import InputError, warn

_ANY_SEPARATOR = re.compile(f"[{SEPARATORS}]")
_UNIT = re.compile(r"[(\[].*[)\]]|\w+/\w.*|%|-")


@dataclass(frozen=True)
class Column:
    """Each distinct text is kept once, so it is parsed once."""

    sheet: Sheet
    position: int
    name: str
    rows: Ints
    """Where each value stands among the sheet's rows."""
    codes: Ints
    texts: list[str]
    """In order of first appearance."""

    def where(self, flags: list[bool]) -> Mask:
        """Spreads a flag for each text over the rows."""
        return np.array(flags, dtype=bool)[self.codes]

    def values(self) -> NDArray[np.object_]:
        return np.array(self.texts, dtype=object)[self.codes]

    def first_row(self, text: str) -> int:
        return int(self.rows[(self.codes == self.texts.index(text)).argmax()])

    def place(self, text: str) -> str:
        return self.sheet.place(self.first_row(text), self.position)

    def error(self, text: str, problem: str) -> InputError:
        shown = repr(text[:60]) if text else "empty"
        return self.sheet.error(self.first_row(text), self.position, f"{self.name!r} is {shown}, {problem}")

    def take(self, kept: Mask) -> "Column":
        codes, used = pd.factorize(self.codes[kept])
        return Column(self.sheet, self.position, self.name, self.rows[kept], codes, [self.texts[at] for at in used])

    def typed_numbers(self) -> dict[str, float]:
        """The cells that a workbook holds as numbers, which need no reading."""
        if self.sheet.separator is not None:
            return {}
        cells = {self.sheet.rows[row][self.position] for row in self.rows.tolist()}
        as_typed = {as_text(cell) for cell in cells if isinstance(cell, str)}
        return {text: cell for cell in cells if type(cell) in (int, float) and (text := as_text(cell)) not in as_typed}


def _column(header: Header, position: int) -> Column:
    sheet = header.sheet
    cells = [row[position] if position < len(row) else "" for row in sheet.rows[header.row + 1 :]]
    # Cells of a workbook become text first, because True and 1 are equal in Python.
    codes, distinct = pd.factorize(np.array(cells if sheet.separator else list(map(as_text, cells)), dtype=object))
    merged, texts = pd.factorize(np.array([as_text(cell) for cell in distinct], dtype=object))
    name = header.names[position] if position < len(header.names) else ""
    return Column(sheet, position, name, np.arange(header.row + 1, len(sheet.rows)), merged[codes], texts.tolist())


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
    is_long = np.logical_or.reduce([column.where(list(map(bool, column.texts))) for column in columns[width:]])
    if sheet.separator == "," and width - 1 not in needed and (lengths == width).any():
        is_long |= lengths > width  # An extra comma may have pushed an empty last cell out.
    if is_long.any():
        raise sheet.error(
            int(columns[0].rows[is_long.argmax()]),
            None,
            f"it has {lengths[is_long.argmax()]} cells, but the header has {width}. Name every column, and put "
            f"quotation marks around a number or text that holds {sheet.separator!r}.",
        )


def _is_units(texts: list[str], needed: list[int], numeric: list[int]) -> bool:
    """Whether a row has words, but no number, above columns of numbers."""
    words = [texts[at] for at in numeric if texts[at].casefold() not in MISSING]
    if any(STARTS_AS_NUMBER.match(texts[at]) for at in needed) or any(map(is_number, texts)):
        return False
    return len(words) > 1 or any(map(_UNIT.fullmatch, words))


def _drop_other_rows(header: Header, columns: list[Column], needed: list[int]) -> list[Column]:
    """Leaves out empty rows, copies of the header, a row of units below it and notes below the table."""
    sheet, rows = header.sheet, columns[0].rows
    filled = np.array([column.where(list(map(bool, column.texts))) for column in columns])
    kept: Mask = np.logical_or.reduce(filled)

    def skip(skipped: Mask | Ints | list[int], what: str) -> None:
        if len(rows[skipped]):
            others = f" and {len(rows[skipped]) - 1} more" if len(rows[skipped]) > 1 else ""
            warn(f"Skipped {sheet.place(rows[skipped][0])}{others}: {what}.")
            kept[skipped] = False

    if needed:
        copies = np.ones(len(rows), dtype=bool)
        for column in (columns[at] for at in needed):
            if copies.any():
                name = folded(column.name)
                copies &= column.where(
                    [len(text) == len(column.name) and folded(text) == name for text in column.texts]
                )
        skip(copies, "the header again")
    numeric = [at for at in needed if any(map(STARTS_AS_NUMBER.match, columns[at].texts))]
    for first in np.flatnonzero(kept)[:1]:
        if _is_units([column.texts[column.codes[first]] for column in columns], needed, numeric):
            skip([first], "units, or more of the header")
    is_lone = kept & (filled.sum(axis=0) == 1)
    if len(needed) > 1 and (kept & ~is_lone).any():
        last, notes = np.flatnonzero(kept & ~is_lone)[-1], []
        for index in np.flatnonzero(is_lone).tolist():
            column = columns[int(filled[:, index].argmax())]
            text = column.texts[column.codes[index]]
            if is_number(text) or text.casefold() in MISSING:
                continue
            if index > last or text.startswith("# "):
                notes.append(index)
            elif column.position in numeric:
                raise column.error(text, "which stands alone, like a heading. Give such labels a column of their own.")
        skip(notes, "text alone, not a row of data")
    return columns if kept.all() else [column.take(kept) for column in columns]


def read_body(header: Header, needed: list[int]) -> list[Column]:
    """Every column of the table. `needed` holds the positions of those that the command uses."""
    width = max(map(len, header.sheet.rows[header.row :]))
    columns = [_column(header, position) for position in range(width)]
    if header.sheet.separator is not None:
        _require_split(header, columns)
        _require_aligned(header, columns, needed)
    columns = _drop_other_rows(header, columns, needed)
    if not len(columns[0].rows):
        raise InputError(f"{header.sheet.name} has a header in {header.sheet.place(header.row)}, but no data below it.")
    return columns
