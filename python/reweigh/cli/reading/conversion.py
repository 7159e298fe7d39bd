"""A column's texts as numbers or as labels. Whatever could be read in two ways is refused."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace
from enum import IntEnum

import numpy as np
import pandas as pd

from reweigh.arrays import Floats, Ints
from reweigh.cli.reading import numbers
from reweigh.cli.reading.column import Column, Objects
from reweigh.cli.reading.numbers import SPREADSHEET_ERROR, Convention
from reweigh.cli.reading.text import folded, in_ascii_forms
from reweigh.errors import warn
from reweigh.model.labels import TRUTHS
from reweigh.model.numbers_as_text import CONTROL, MISSING

_QUANTITY = re.compile(r"[<>=≤≥~≈$€£(\s]*[-+\u2212]?[.,]?\d[\d.,]*([eE][-+]?\d+)?( .*|[-%*)])?")
_POINT_ZERO = re.compile(r"^(-?\d+)[.,]0+$")


class Role(IntEnum):
    """How a command uses a column. Of two uses, the greater decides how it is read."""

    LABEL = 1
    EITHER = 2
    """Numbers or labels, whichever it holds. So year is a number in `year + (1 | year)`."""
    OUTCOME = 3
    """Counts, or yes and no."""
    NUMBER = 4
    DOSE = 5
    """Numbers, or a word for the controls' dose of 0."""


_WORDS = {Role.OUTCOME: {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}, Role.DOSE: dict.fromkeys(CONTROL, 0.0)}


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


def without_missing_marks(column: Column) -> Column:
    """The column with empty cells in place of NA and its like."""
    codes, texts = pd.factorize(np.array(["" if text.casefold() in MISSING else text for text in column.texts], object))
    return replace(column, codes=codes[column.codes], texts=texts, plain=numbers.plain_values(texts))


def _plain_marks(column: Column) -> set[str]:
    """The decimal marks of a column's plain numbers. A workbook's are stored without any."""
    written = "".join(column.texts[~np.isnan(column.plain)].tolist()) if column.sheet.separator else ""
    return {mark for mark in ".," if mark in written}


def convention_of(columns: list[Column]) -> Convention:
    marks = {mark for column in columns for mark in _plain_marks(column)}
    return Convention.of(marks, (text for column in columns for text in column.others))


def as_numbers(column: Column, role: Role, convention: Convention, decimal: str | None) -> Floats:
    """`decimal` is the decimal mark, if the user has named it."""
    separator, words = column.sheet.separator, _WORDS.get(role, {})
    as_categories = f" If the column holds categories, write C({column.name}) in the formula." * (role is Role.EITHER)
    # Beside 10 and 100, 1.000 may be a thousand, unless commas separate the cells.
    is_point_usual = separator == "," or (separator != ";" and not any(map(str.isdecimal, column.texts)))

    def read(text: str) -> float:
        if text.casefold() in MISSING:
            return math.nan
        if text.casefold() in words:
            return words[text.casefold()]
        if role is Role.EITHER and _is_code(text):
            raise column.error(text, f"which may be a code. For numbers, write I({column.name}).{as_categories}")
        marks = decimal or ".,"
        if decimal is None and (mark := numbers.ambiguous_mark(text)):
            marks = convention.decimal_mark(mark, is_point_usual) or ""
            if not marks:
                readings = f"{numbers.parse(text, '.'):g} (--decimal point) or {numbers.parse(text, ','):g}"
                raise column.error(text, f"which could be {readings} (--decimal comma). Give one of these options.")
        for mark in marks:
            if (value := numbers.parse(text, mark)) is not None:
                return value
        if numbers.is_number(text):
            raise column.error(text, f"but --decimal says that the decimal mark is {decimal!r}.")
        raise column.error(text, numbers.why_not(text) + as_categories)

    values = column.plain.copy()
    if decimal is not None and _plain_marks(column) - {decimal}:
        values[:] = math.nan
    unread = np.isnan(values)
    values[unread] = [read(text) for text in column.texts[unread]]
    return values[column.codes]


def whole_if_possible(values: Floats) -> "Floats | Ints | pd.arrays.IntegerArray":
    """So that a number which also serves as a label is named 2, not 2.0."""
    is_missing = np.isnan(values)
    present = np.where(is_missing, 0, values)
    if np.abs(present).max() >= 1e15 or (present != np.rint(present)).any():
        return values
    whole = present.astype(np.int64)
    return pd.arrays.IntegerArray(whole, is_missing) if is_missing.any() else whole


def _likeness(label: str) -> str:
    """One form for labels that differ only in case, width, spaces, a final full stop, or as 7 and 7.0 do."""
    return _POINT_ZERO.sub(r"\1", folded(label)).replace(" ", "").removesuffix(".")


def _require_distinct(column: Column, labels: list[str], known: list[str]) -> None:
    first_like, levels = {_likeness(label): label for label in known}, set(known)
    for text, label in zip(column.texts, labels, strict=True):
        if label and label not in levels and (other := first_like.setdefault(_likeness(label), label)) != label:
            owner = "the fit" if other in levels else column.place(column.texts[labels.index(other)])
            how = "letter case" if label.casefold() == other.casefold() else "how they are typed"
            raise column.error(
                text,
                f"but {owner} has {other!r}, and they differ only in {how}. "
                "Write them alike, or give --exact-labels if they are different.",
            )


def _respelled(texts: list[str], known: list[str]) -> list[str]:
    """Gives one spelling to labels that no one means to be different, which is the `known` one if there is any."""
    # Programs that hold ids as decimals write 7 as 7.0.
    of_fit = {_POINT_ZERO.sub(r"\1", label): label for label in known} | {label: label for label in known}
    # Keyboards and word processors choose a letter's width, a dash or an apostrophe on their own.
    by_form = {in_ascii_forms(label): label for label in (*texts, *filter(str.isascii, texts), *known)}
    labels = (by_form[in_ascii_forms(text)] if text not in of_fit else text for text in texts)
    return [of_fit.get(label) or of_fit.get(_POINT_ZERO.sub(r"\1", label), label) for label in labels]


def _in_order(labels: set[str]) -> list[str]:
    """By size if all are numbers with one decimal mark, and otherwise as text. The first is a model's reference."""
    for mark in ".,":
        values = {label: value for label in labels if (value := numbers.parse(label, mark)) is not None}
        if len(values) == len(labels):
            return sorted(labels, key=lambda label: (values[label], label))
    return sorted(labels)


def as_labels(column: Column, known: Iterable[str], is_exact: bool) -> "pd.Categorical[str]":
    """Labels stay text. `known` holds those of a fit, which new data should spell in the same way."""
    for text in filter(SPREADSHEET_ERROR.fullmatch, column.others):
        raise column.error(text, numbers.why_not(text))
    known, labels = list(known), column.texts.tolist()
    if not is_exact:
        labels = _respelled(labels, known)
        _require_distinct(column, labels, known)
    for text in column.others:
        if text and text.casefold() in MISSING and text not in known:
            warn(f"{text!r} in {column.place(text)} is read as a label of {column.name!r}. If missing, leave it empty.")
    levels = _in_order(set(labels) - {""})
    return pd.Categorical.from_codes(pd.Index(levels).get_indexer(pd.Index(labels))[column.codes], pd.Index(levels))


def as_written(column: Column) -> Floats | Objects:
    """A column that is only passed along: numbers where that changes nothing, and otherwise text."""
    values = column.plain.copy()
    values[np.isnan(values)] = np.array([numbers.parse(text, ".") for text in column.others], dtype=np.float64)
    pairs = zip(column.texts, values.tolist(), strict=True)
    is_unchanged = all(f"{value:.15g}" == text and not math.isnan(value) for text, value in pairs if text)
    return (values if is_unchanged else column.texts)[column.codes]
