"""A column's texts as numbers or as labels. Whatever could be read in two ways is refused."""

import math
import re
from collections.abc import Iterable
from enum import IntEnum

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reweigh.arrays import Floats
from reweigh.cli.reading import numbers
from reweigh.cli.reading.body import Column
from reweigh.cli.reading.numbers import MISSING, SPREADSHEET_ERROR, Convention
from reweigh.cli.reading.text import folded
from reweigh.errors import warn

_TRUTHS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_QUANTITY = re.compile(r"[<>=≤≥~≈$€£(\s]*[-+\u2212]?[.,]?\d[\d.,]*([eE][-+]?\d+)?( .*|[-%*)])?")
# Nearly all the distinct numbers in a large file. With exactly three decimals, a point might mark thousands.
_PLAIN_DECIMAL = re.compile(r"-?\d+\.(\d\d?|\d{4,})")
_POINT_ZERO = re.compile(r"^(-?\d+)[.,]0+$")


class Role(IntEnum):
    """How a command uses a column. Of two uses, the greater decides how it is read."""

    LABEL = 1
    EITHER = 2
    """Numbers or labels, whichever it holds. So year is a number in `year + (1 | year)`."""
    OUTCOME = 3
    """Counts, or yes and no."""
    NUMBER = 4


def _is_code(text: str) -> bool:
    """Such as 007."""
    return text.startswith("0") and text[1:].isdecimal()


def holds_numbers(column: Column, role: Role) -> bool:
    """One number is enough, so that the other cells are refused and never pass for categories."""
    if role is Role.NUMBER or role is Role.LABEL:
        return role is Role.NUMBER
    present = [text for text in column.texts if text.casefold() not in MISSING]
    if any(map(_is_code, present)) and not all(map(numbers.STARTS_AS_NUMBER.match, present)):
        return False
    if any(map(numbers.is_number, present)):
        return True
    words = _TRUTHS if role is Role.OUTCOME else {}
    return 2 * sum(bool(_QUANTITY.fullmatch(text)) or text.casefold() in words for text in present) >= len(present)


def as_numbers(column: Column, role: Role, convention: Convention, decimal: str | None) -> Floats:
    """`decimal` is the decimal mark, if the user has named it."""
    typed, separator = column.typed_numbers(), column.sheet.separator
    as_categories = f" If the column holds categories, write C({column.name}) in the formula." * (role is Role.EITHER)
    # Beside 10 and 100, 1.000 may be a thousand, unless commas separate the cells.
    is_point_usual = separator == "," or (separator != ";" and not any(map(str.isdecimal, column.texts)))

    def read(text: str) -> float:
        if text in typed:
            return typed[text]
        if _PLAIN_DECIMAL.fullmatch(text) and decimal != ",":
            return float(text)
        if text.casefold() in MISSING:
            return math.nan
        if role is Role.OUTCOME and text.casefold() in _TRUTHS:
            return _TRUTHS[text.casefold()]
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

    return np.array([read(text) for text in column.texts], dtype=np.float64)[column.codes]


def _likeness(label: str) -> str:
    """One form for labels that differ only in case, width, spaces, a final full stop, or as 7 and 7.0 do."""
    return _POINT_ZERO.sub(r"\1", folded(label)).replace(" ", "").removesuffix(".")


def _require_distinct(column: Column, labels: list[str], known: list[str]) -> None:
    first_like, levels = {_likeness(label): label for label in known}, set(known)
    for text, label in zip(column.texts, labels, strict=True):
        if label and label not in levels and (other := first_like.setdefault(_likeness(label), label)) != label:
            owner = "the fit" if other in levels else column.place(other)
            how = "letter case" if label.casefold() == other.casefold() else "how they are typed"
            raise column.error(
                text,
                f"but {owner} has {other!r}, and they differ only in {how}. "
                "Write them alike, or give --exact-labels if they are different.",
            )


def as_labels(column: Column, known: Iterable[str], is_exact: bool) -> "pd.Categorical[str]":
    """Labels stay text. `known` holds those of a fit, which new data should spell in the same way."""
    for text in filter(SPREADSHEET_ERROR.fullmatch, column.texts):
        raise column.error(text, numbers.why_not(text))
    known, labels = list(known), column.texts
    if not is_exact:
        # Programs that hold ids as decimals write 7 as 7.0.
        whole = {_POINT_ZERO.sub(r"\1", label): label for label in known} | {label: label for label in known}
        labels = [whole.get(text) or whole.get(_POINT_ZERO.sub(r"\1", text), text) for text in column.texts]
        _require_distinct(column, labels, known)
    for text in column.texts:
        if text and text.casefold() in MISSING and text not in known:
            warn(f"{text!r} in {column.place(text)} is read as a label of {column.name!r}. If missing, leave it empty.")
    levels = sorted(set(labels) - {""})
    if all(numbers.parse(level, ".") is not None for level in levels):
        levels.sort(key=lambda level: numbers.parse(level, ".") or 0)
    return pd.Categorical.from_codes(pd.Index(levels).get_indexer(pd.Index(labels))[column.codes], pd.Index(levels))


def as_written(column: Column) -> Floats | NDArray[np.object_]:
    """A column that is only passed along: numbers where that changes nothing, and otherwise text."""
    values = [numbers.parse(text, ".") if text else math.nan for text in column.texts]
    if all(
        not text or (value is not None and f"{value:.15g}" == text)
        for text, value in zip(column.texts, values, strict=True)
    ):
        return np.array(values, dtype=np.float64)[column.codes]
    return column.values()
