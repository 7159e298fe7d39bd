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
from reweigh.reading.column import LONGEST_QUOTE, Column, Objects
from reweigh.reading.numbers import Convention
from reweigh.reading.text import as_text, folded

# A number with something around it, such as <0.5, (2.5), 75% or 10 mg.
_QUANTITY = re.compile(r"[<>=≤≥~≈$€£(\s]*[-+\u2212]?[.,]?\d[\d.,]*([eE][-+]?\d+)?( .*|[-%*)])?")
# A float holds any whole number of up to 15 digits exactly, so only those become integers.
_INTEGER_LIMIT = 1e15


class Role(IntEnum):
    """How a command uses a column. Of two uses, the greater decides how it is read."""

    LABEL = 1
    EITHER = 2
    """Numbers or labels, whichever it holds. So year is a number in `year + (1 | year)`."""
    OUTCOME = 3
    """Counts, or yes and no."""
    NUMBER = 4
    PERCENT = 5
    """Numbers, with or without a percent sign."""
    DOSE = 6
    """Numbers, or a word for the controls' dose of 0."""


# The words that stand for numbers in some roles.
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
    """What to do about a column whose codes, such as 007, are numbers after all."""


def _is_code(text: str) -> bool:
    """Whether a text is digits with a leading zero, such as 007, which reading it as a number would lose."""
    return text.startswith("0") and text[1:].isdecimal()


def holds_numbers(column: Column, role: Role) -> bool:
    """Whether to read a column as numbers, as its role says or else as its cells suggest."""
    if role not in (Role.EITHER, Role.OUTCOME):
        return role is not Role.LABEL
    present = [text for text in column.other_texts if text.casefold() not in MISSING]
    # Codes beside words, such as 007 and A, are labels.
    if any(map(_is_code, present)) and not all(map(numbers.STARTS_AS_NUMBER.match, present)):
        return False
    # One number is enough, so that mistyped cells are refused and never turn a column into categories.
    if column.has_plain_numbers or any(map(numbers.is_number, present)):
        return True
    words = _WORDS.get(role, {})
    quantities = [text for text in present if _QUANTITY.fullmatch(text) or text.casefold() in words]
    return len(quantities) >= len(present) / 2


def holds_truths(column: Column) -> bool:
    """Whether the cells say TRUE and FALSE, apart from those that are missing."""
    words = {text.casefold() for text in column.other_texts} - MISSING
    return bool(words) and words <= TRUTHS.keys() and not column.has_plain_numbers


def as_booleans(column: Column) -> "pd.arrays.BooleanArray":
    truths = np.array([TRUTHS.get(text.casefold(), False) for text in column.texts])
    is_missing = column.where(lambda text: text.casefold() in MISSING)
    return pd.arrays.BooleanArray(truths[column.codes], is_missing)


def _plain_marks(column: Column) -> set[str]:
    """The decimal marks of a column's plain numbers. A workbook's are stored without any."""
    if column.sheet.is_workbook:
        return set()
    written = "".join(column.texts[~np.isnan(column.plain)].tolist())
    return {mark for mark in ".," if mark in written}


def _without_percent_sign(text: str) -> str:
    return text.removesuffix("%").rstrip()


def convention_of(columns: list[Column]) -> Convention:
    """The marks that some columns of numbers use."""
    plain_marks = {mark for column in columns for mark in _plain_marks(column)}
    texts = (_without_percent_sign(text) for column in columns for text in column.other_texts)
    return Convention.of(plain_marks, texts)


def _not_a_number(column: Column, text: str, role: Role, notation: Notation) -> InputError:
    cause, remedy = numbers.why_not(text)
    if role is Role.DOSE and not numbers.SPREADSHEET_ERROR.fullmatch(text):
        # The usual advice to empty such cells would drop the controls.
        if_controls = f"If those rows are untreated controls, give control_dose={text[:LONGEST_QUOTE]!r}."
        remedy = f"Write the dose as a number alone. {if_controls} Delete the rows of a positive control."
    elif role is Role.EITHER:
        remedy += f" {notation.if_categories.format(column.name)}"
    return column.error(text, f"{cause} {remedy}")


def _is_control_dose(column: Column, spelling: str, values: Floats) -> Mask:
    """Which of a column's texts are `spelling`, or have its value. `values` holds the number that each was read as."""
    found: Mask = np.array([folded(text) == folded(spelling) for text in column.texts])
    value = numbers.parse(as_text(spelling), ".")
    if value is None:
        value = numbers.parse(as_text(spelling), ",")
    if value is not None:
        found |= values == value
    if not found.any():
        hint = suggestion(spelling, filter(None, column.texts))
        raise InputError(f"control_dose={spelling!r} is not among the doses in {column.name!r}. {hint}")
    return found


def _is_point_usual(column: Column) -> bool:
    """Whether 1.000 can be taken for 1 where no other number shows what a point means."""
    # Commas between cells go with decimal points, and semicolons with decimal commas.
    if column.sheet.separator in (",", ";"):
        return column.sheet.separator == ","
    # Beside whole numbers such as 10 and 100, it may be a thousand.
    return not any(map(str.isdecimal, column.texts))


def _number_in(column: Column, cell: str, role: Role, notation: Notation, is_point_usual: bool) -> float:
    """Reads one of a column's texts as a number, or refuses it."""
    text = _without_percent_sign(cell) if role is Role.PERCENT else cell
    if role is Role.EITHER and _is_code(text):
        remedies = f"{notation.if_numbers.format(column.name)} {notation.if_categories.format(column.name)}"
        raise column.error(cell, f"which may be a code. {remedies}")

    decimal = notation.decimal
    if decimal is None and (mark := numbers.ambiguous_mark(text)):
        decimal = notation.convention.decimal_mark(mark, is_point_usual)
        if decimal is None:
            readings = f"{numbers.parse(text, '.'):g} (decimal='point') or {numbers.parse(text, ','):g}"
            raise column.error(cell, f"which could be {readings} (decimal='comma'). Give one of these options.")

    # A number that is not ambiguous has the same value by any mark that can read it.
    for mark in [decimal] if decimal else [".", ","]:
        if (value := numbers.parse(text, mark)) is not None:
            return value
    if numbers.is_number(text):
        raise column.error(cell, f"but decimal= says that the decimal mark is {notation.decimal!r}.")
    raise _not_a_number(column, cell, role, notation)


def as_numbers(column: Column, role: Role, notation: Notation) -> Floats:
    """Reads a column as numbers, with NaN for a missing value."""
    control_doses = notation.control_doses if role is Role.DOSE else ()
    words = _WORDS.get(role, {}) | dict.fromkeys(map(folded, control_doses), 0.0)
    is_point_usual = _is_point_usual(column)

    def read(cell: str) -> float:
        if words and folded(cell) in words:
            return words[folded(cell)]
        if cell.casefold() in MISSING:
            return math.nan
        return _number_in(column, cell, role, notation, is_point_usual)

    values = column.plain.copy()
    if notation.decimal is not None and _plain_marks(column) - {notation.decimal}:
        # A plain number contradicts the mark that the user named. Reading them all again finds it and refuses it.
        values[:] = math.nan
    is_unread = np.isnan(values)
    values[is_unread] = [read(text) for text in column.texts[is_unread]]

    is_control = np.zeros(len(values), dtype=bool)
    for spelling in control_doses:
        is_control |= _is_control_dose(column, spelling, values)
    values[is_control] = 0
    return values[column.codes]


def whole_if_possible(values: Floats) -> "Floats | Ints | pd.arrays.IntegerArray":
    """Turns a column of whole numbers into integers, so that one which also serves as a label is named 2, not 2.0."""
    is_missing = np.isnan(values)
    filled = np.where(is_missing, 0, values)
    if np.abs(filled).max() >= _INTEGER_LIMIT or (filled != np.rint(filled)).any():
        return values
    whole = filled.astype(np.int64)
    return pd.arrays.IntegerArray(whole, is_missing) if is_missing.any() else whole


def as_written(column: Column) -> Floats | Objects:
    """Reads a column that is only passed along: as numbers if they would be written back the same, or else as text."""
    values = column.plain.copy()
    values[np.isnan(values)] = np.array([numbers.parse(text, ".") for text in column.other_texts], dtype=np.float64)
    pairs = zip(column.texts, values.tolist(), strict=True)
    is_unchanged = all(f"{value:.15g}" == text and not math.isnan(value) for text, value in pairs if text)
    return values[column.codes] if is_unchanged else column.texts[column.codes]
