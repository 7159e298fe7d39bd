"""Leaves out the rows below a header that are not data: empty rows, the header again, units and notes.

Throughout, `needed` holds those of the `columns` that will be used, and `kept` marks the rows not yet left out.
"""

import re

import numpy as np

from reweigh.arrays import Mask
from reweigh.data.numbers_as_text import MISSING
from reweigh.errors import warn
from reweigh.reading.column import Column
from reweigh.reading.numbers import STARTS_AS_NUMBER, is_number, plain_values
from reweigh.reading.text import folded

# Such as (mg), [h], mg/L, % or a dash for no unit.
_UNIT = re.compile(r"[(\[].*[)\]]|\w+/\w.*|%|-")


def _has_numbers(column: Column) -> bool:
    return column.has_plain_numbers or any(map(STARTS_AS_NUMBER.match, column.other_texts))


def _repeats_its_name(column: Column) -> Mask:
    name = folded(column.name)
    # Comparing the lengths first spares most texts from being folded.
    is_name = column.where(lambda text: len(text) == len(column.name) and folded(text) == name)
    # A name may be a number, such as 24 for the hour of a count.
    is_name |= (column.plain == plain_values([name]))[column.codes]
    return is_name


def _header_copies(needed: list[Column], kept: Mask) -> Mask:
    """Marks the rows that repeat the header, as where files were joined."""
    if not needed:
        return np.zeros_like(kept)
    copies: Mask = np.logical_and.reduce([kept, *map(_repeats_its_name, needed)])
    return copies


def _holds_units(columns: list[Column], needed: list[Column], index: int) -> bool:
    """Whether a row has no number, and has words in columns of numbers."""
    if any(is_number(column.text_at(index)) for column in columns):
        return False
    if any(STARTS_AS_NUMBER.match(column.text_at(index)) for column in needed):
        return False
    texts = [column.text_at(index) for column in needed if _has_numbers(column)]
    words = [text for text in texts if text.casefold() not in MISSING]
    # A single word may be a value, such as "control", unless it looks like a unit.
    return len(words) > 1 or any(map(_UNIT.fullmatch, words))


def _units(columns: list[Column], needed: list[Column], kept: Mask) -> Mask:
    """Marks the first row, if it holds units or a second line of the header."""
    found = np.zeros_like(kept)
    if kept.any():
        first = int(kept.argmax())
        found[first] = _holds_units(columns, needed, first)
    return found


def _notes(columns: list[Column], needed: list[Column], kept: Mask) -> Mask:
    """Marks comments, and lines of text below the table. A heading inside the table is refused."""
    found = np.zeros_like(kept)
    is_filled = np.array([column.is_filled for column in columns])
    has_one_cell = kept & (is_filled.sum(axis=0) == 1)
    fuller_rows = np.flatnonzero(kept & ~has_one_cell)
    if len(needed) < 2 or not len(fuller_rows):
        # In such a table, a row of one cell is ordinary data.
        return found
    end_of_table = fuller_rows[-1]
    numeric_positions = [column.position for column in needed if _has_numbers(column)]
    for index in np.flatnonzero(has_one_cell).tolist():
        column = columns[int(is_filled[:, index].argmax())]
        text = column.text_at(index)
        if is_number(text) or text.casefold() in MISSING:
            continue
        if index > end_of_table or text.startswith("# "):
            found[index] = True
        elif column.position in numeric_positions:
            raise column.error(text, "which stands alone, like a heading. Give such labels a column of their own.")
    return found


def only_rows_of_data(columns: list[Column], needed: list[Column]) -> list[Column]:
    """Leaves out empty rows quietly, and the other rows that are not data with a warning."""
    kept: Mask = np.logical_or.reduce([column.is_filled for column in columns])

    def skip(skipped: Mask, what: str) -> None:
        rows = columns[0].rows[skipped]
        if len(rows):
            more = f" and {len(rows) - 1} more" if len(rows) > 1 else ""
            warn(f"Skipped {columns[0].sheet.place(rows[0])}{more}: {what}.")
            kept[skipped] = False

    skip(_header_copies(needed, kept), "the header again")
    skip(_units(columns, needed, kept), "units, or more of the header")
    skip(_notes(columns, needed, kept), "text alone, not a row of data")
    return columns if kept.all() else [column.take(kept) for column in columns]
