"""A column's texts as numbers. Whatever could be read in two ways is refused."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pandas as pd

from reweigh.arrays import Floats, Ints, Mask
from reweigh.data.labels import TRUTHS
from reweigh.data.numbers_as_text import CONTROL, MISSING
from reweigh.errors import InputError, suggestion
from reweigh.model.response import OUTCOME_WORDS
from reweigh.reading import numbers
from reweigh.reading.column import Column, Objects
from reweigh.reading.numbers import Convention
from reweigh.reading.text import as_text, folded

_QUANTITY = re.compile(r"[<>=≤≥~≈$€£(\s]*[-+\u2212]?[.,]?\d[\d.,]*([eE][-+]?\d+)?( .*|[-%*)])?")


class Role(IntEnum):
    """How a command uses a column. Of two uses, the greater decides how it is read."""

    LABEL = 1
    EITHER = 2
    """Numbers or labels, whichever it holds. So year is a number in `year + (1 | year)`."""
    OUTCOME = 3
    """Counts, or yes and no."""
    NUMBER = 4
    PERCENT = 5
    """Numbers, with or without the sign."""
    DOSE = 6
    """Numbers, or a word for the controls' dose of 0."""


_WORDS = {Role.OUTCOME: OUTCOME_WORDS, Role.DOSE: dict.fromkeys(CONTROL, 0.0)}


@dataclass(frozen=True)
class Notation:
    """How one table writes its numbers."""

    convention: Convention
    decimal: str | None
    """The decimal mark, if the user has named it."""
    control_doses: Collection[str]
    """Further spellings of the dose 0."""
    if_categories: str
    """What to do about a column that holds categories after all, with {} for its name."""
    if_numbers: str
    """What to do about one whose codes, such as 007, are numbers after all."""


def _is_code(text: str) -> bool:
    """Such as 007."""
    return text.startswith("0") and text[1:].isdecimal()


def holds_numbers(column: Column, role: Role) -> bool:
    """One number is enough, so that the other cells are refused and never pass for categories."""
    if role not in (Role.EITHER, Role.OUTCOME):
        return role is not Role.LABEL
    present = [text for text in column.others if text.casefold() not in MISSING]
    if any(map(_is_code, present)) and not all(map(numbers.STARTS_AS_NUMBER.match, present)):
        return False
    if column.has_plain_numbers or any(map(numbers.is_number, present)):
        return True
    words = _WORDS.get(role, {})
    return 2 * sum(bool(_QUANTITY.fullmatch(text)) or text.casefold() in words for text in present) >= len(present)


def holds_truths(column: Column) -> bool:
    """Whether the cells say TRUE and FALSE, apart from those that are missing."""
    words = {text.casefold() for text in column.others} - MISSING
    return bool(words) and words <= TRUTHS.keys() and not column.has_plain_numbers


def as_booleans(column: Column) -> "pd.arrays.BooleanArray":
    truths = np.array([TRUTHS.get(text.casefold(), False) for text in column.texts])
    return pd.arrays.BooleanArray(truths[column.codes], column.where(lambda text: text.casefold() in MISSING))


def _plain_marks(column: Column) -> set[str]:
    """The decimal marks of a column's plain numbers. A workbook's are stored without any."""
    written = "".join(column.texts[~np.isnan(column.plain)].tolist()) if column.sheet.separator else ""
    return {mark for mark in ".," if mark in written}


def convention_of(columns: list[Column]) -> Convention:
    marks = {mark for column in columns for mark in _plain_marks(column)}
    return Convention.of(marks, (without_sign(text) for column in columns for text in column.others))


def without_sign(text: str) -> str:
    return text.removesuffix("%").rstrip()


def _refusal(column: Column, text: str, role: Role, notation: Notation) -> InputError:
    cause, remedy = numbers.why_not(text)
    if role is Role.DOSE and not numbers.SPREADSHEET_ERROR.fullmatch(text):
        # The usual advice to empty such cells would drop the controls.
        if_controls = f"If those rows are untreated controls, give control_dose={text[:60]!r}."
        remedy = f"Write the dose as a number alone. {if_controls} Delete the rows of a positive control."
    elif role is Role.EITHER:
        remedy += f" {notation.if_categories.format(column.name)}"
    return column.error(text, f"{cause} {remedy}")


def _is_spelling(column: Column, spelling: str, values: Floats) -> Mask:
    """Which of a column's texts are `spelling`, or have its value. `values` holds those that are numbers."""
    readings = [value for mark in ".," if (value := numbers.parse(as_text(spelling), mark)) is not None]
    found: Mask = np.array([folded(text) == folded(spelling) for text in column.texts]) | np.isin(values, readings[:1])
    if not found.any():
        hint = suggestion(spelling, filter(None, column.texts))
        raise InputError(f"control_dose={spelling!r} is not among the doses in {column.name!r}. {hint}")
    return found


def as_numbers(column: Column, role: Role, notation: Notation) -> Floats:
    separator, decimal = column.sheet.separator, notation.decimal
    spellings = notation.control_doses if role is Role.DOSE else ()
    words = _WORDS.get(role, {}) | dict.fromkeys(map(folded, spellings), 0.0)
    # Beside 10 and 100, 1.000 may be a thousand, unless commas separate the cells.
    is_point_usual = separator == "," or (separator != ";" and not any(map(str.isdecimal, column.texts)))

    def read(cell: str) -> float:
        if words and folded(cell) in words:
            return words[folded(cell)]
        if cell.casefold() in MISSING:
            return math.nan
        text = without_sign(cell) if role is Role.PERCENT else cell
        if role is Role.EITHER and _is_code(text):
            raise column.error(
                cell, f"which may be a code. {notation.if_numbers} {notation.if_categories}".format(*[column.name] * 2)
            )
        marks = decimal or ".,"
        if decimal is None and (mark := numbers.ambiguous_mark(text)):
            marks = notation.convention.decimal_mark(mark, is_point_usual) or ""
            if not marks:
                readings = f"{numbers.parse(text, '.'):g} (decimal='point') or {numbers.parse(text, ','):g}"
                raise column.error(cell, f"which could be {readings} (decimal='comma'). Give one of these options.")
        for mark in marks:
            if (value := numbers.parse(text, mark)) is not None:
                return value
        if numbers.is_number(text):
            raise column.error(cell, f"but decimal= says that the decimal mark is {decimal!r}.")
        raise _refusal(column, cell, role, notation)

    values = column.plain.copy()
    if decimal is not None and _plain_marks(column) - {decimal}:
        values[:] = math.nan
    unread = np.isnan(values)
    values[unread] = [read(text) for text in column.texts[unread]]
    for is_control in [_is_spelling(column, each, values) for each in spellings]:
        values[is_control] = 0
    return values[column.codes]


def whole_if_possible(values: Floats) -> "Floats | Ints | pd.arrays.IntegerArray":
    """So that a number which also serves as a label is named 2, not 2.0."""
    is_missing = np.isnan(values)
    present = np.where(is_missing, 0, values)
    if np.abs(present).max() >= 1e15 or (present != np.rint(present)).any():
        return values
    whole = present.astype(np.int64)
    return pd.arrays.IntegerArray(whole, is_missing) if is_missing.any() else whole


def as_written(column: Column) -> Floats | Objects:
    """A column that is only passed along: numbers where that changes nothing, and otherwise text."""
    values = column.plain.copy()
    values[np.isnan(values)] = np.array([numbers.parse(text, ".") for text in column.others], dtype=np.float64)
    pairs = zip(column.texts, values.tolist(), strict=True)
    is_unchanged = all(f"{value:.15g}" == text and not math.isnan(value) for text, value in pairs if text)
    return (values if is_unchanged else column.texts)[column.codes]
