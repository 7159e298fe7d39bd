"""Numbers as people write them, with either decimal mark and with or without marks between thousands."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reweigh.arrays import Floats
from reweigh.reading.text import UNCOMPUTED, in_ascii_forms

SPREADSHEET_ERROR = re.compile(
    r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|SPILL!|CALC!|#{2,})|" + re.escape(UNCOMPUTED)
)
# A digit after any bound, currency or sign, as in <0.5, $20 and -.5.
STARTS_AS_NUMBER = re.compile(r"[<>=≤≥~≈$€£\s]*[-+\u2212\u2013]?[.,]?\d")

_OTHER_MARK = {".": ",", ",": "."}
# For each decimal mark, the numbers that can be written with it. A number with an exponent has no marks between
# thousands, so 1,250E-05 has a decimal comma.
_PATTERNS = {
    mark: re.compile(
        rf"""
        [-+]? (?=[{mark}]?\d)
        ( \d* ([{mark}]\d*)? ([eE][-+]?\d+)?                        # 1250.5, .5 or 1.25e3
        | [1-9]\d{{0,2}} (?P<thousands>[{other} ']) \d{{3}}         # 1,250 or 1 250 or 1'250,
          ((?P=thousands)\d{{3}})* ([{mark}]\d*)?                   # perhaps followed by ,000.5
        )
        """,
        re.VERBOSE,
    )
    for mark, other in _OTHER_MARK.items()
}
# Such as 1,250, whose mark may be a decimal one or stand between thousands.
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}(?P<mark>[.,])\d{3}")
# The numbers that are neither ambiguous nor codes such as 007. They are nearly all the distinct texts of a large file,
# so the pattern never backtracks.
_PLAIN = re.compile(rf"(?!{_AMBIGUOUS.pattern}$)-?(?:0|[1-9]\d*+)(?:[.,]\d++)?+(?:[eE][-+]?\d++)?+", re.ASCII)


def plain_values(texts: Iterable[str]) -> Floats:
    """The value of each text that can be only one number, and NaN for the others."""
    is_plain = _PLAIN.fullmatch
    return np.array([float(text.replace(",", ".")) if is_plain(text) else math.nan for text in texts])


def parse(text: str, mark: str) -> float | None:
    """The number that a text spells if `mark` is the decimal mark, or None if it spells none."""
    text = in_ascii_forms(text)
    match = _PATTERNS[mark].fullmatch(text)
    if not match:
        return None
    if match["thousands"]:
        text = text.replace(match["thousands"], "")
    return float(text.replace(",", "."))


def is_number(text: str) -> bool:
    return parse(text, ".") is not None or parse(text, ",") is not None


def ambiguous_mark(text: str) -> str | None:
    """The mark in a text such as 1,250, which is a different number under each convention."""
    match = _AMBIGUOUS.fullmatch(in_ascii_forms(text))
    return match["mark"] if match else None


@dataclass(frozen=True)
class Convention:
    """The marks that a file's unambiguous numbers use, which may tell how to read the ambiguous ones."""

    decimal: set[str]
    thousands: set[str]

    @classmethod
    def of(cls, plain_marks: set[str], texts: Iterable[str]) -> "Convention":
        """Collects the marks in some `texts`, and those of the plain numbers, which can only be decimal marks."""
        decimal = set(plain_marks)
        thousands = set()
        for text in map(in_ascii_forms, texts):
            for mark, other in _OTHER_MARK.items():
                if parse(text, mark) is None or ambiguous_mark(text):
                    continue
                if mark in text:
                    decimal.add(mark)
                if other in text:
                    thousands.add(other)
        return cls(decimal, thousands)

    def decimal_mark(self, mark: str, is_point_usual: bool) -> str | None:
        """The decimal mark by which to read an ambiguous number that holds `mark`, or None if it cannot be told.

        With `is_point_usual`, a point is a decimal one unless the other numbers speak against that.
        """
        other = _OTHER_MARK[mark]
        if mark in self.thousands:
            return None if mark in self.decimal else other
        if other in self.decimal:
            return None
        if mark in self.decimal or (mark == "." and is_point_usual):
            return mark
        return None


class Explanation(NamedTuple):
    """Why a text is not a number, and what to do about it."""

    cause: str
    remedy: str


# The first pattern that a text starts with gives its explanation.
_EXPLANATIONS = {
    re.escape(UNCOMPUTED): Explanation(
        "because the program that wrote the file did not compute it.",
        "Open the file in Excel and save it. In LibreOffice, press Ctrl+Shift+F9 before saving.",
    ),
    SPREADSHEET_ERROR.pattern: Explanation(
        "which is a spreadsheet's error.",
        "Correct its formula, or empty the cell.",
    ),
    r"[<>≤≥]": Explanation(
        "which is a bound, not a number.",
        "Write the value to use, or empty the cell to leave the row out.",
    ),
    # 2024-05-01, 1-May, 1.5.24 or 12:30
    r"\d{4}-\d\d-\d\d|\d\d?[-/. ]([A-Za-z]{3}$|\d\d?[-/.]\d{2,4}$)|\d\d?:\d\d": Explanation(
        "which is a date or a time, not a number.",
        "If a spreadsheet changed it, type the number again.",
    ),
    # (2.5) or 2.5-, as accountants write
    r"(\([\d.,]+\)|[\d.,]+-)$": Explanation(
        "which may be negative.",
        "If it is, write a minus sign before the number alone.",
    ),
    r"[-+]?[\d.,]+ ?%$": Explanation(
        "which is a percentage.",
        "For a response, write the count, or give `reweigh ld50` --in-percent. Otherwise leave out the sign.",
    ),
    # 10 mg, 20° or $5
    r"[-+]?[\d.,]+ ?([^\W\d_]|[%°])|[$€£] ?[\d.,]+$": Explanation(
        "which has a unit or a remark.",
        "Write the number alone, in the same unit on every row.",
    ),
}


def why_not(text: str) -> Explanation:
    """Explains a text that is not a number."""
    for pattern, explanation in _EXPLANATIONS.items():
        if re.match(pattern, in_ascii_forms(text)):
            return explanation
    return Explanation("which is not a number.", "Correct it, or write NA if the value is missing.")
