"""Numbers as people write them, with either decimal mark and with or without marks between thousands."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from reweigh.arrays import Floats
from reweigh.reading.text import UNCOMPUTED, in_ascii_forms

SPREADSHEET_ERROR = re.compile(
    r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|SPILL!|CALC!|#{2,})|" + re.escape(UNCOMPUTED)
)
STARTS_AS_NUMBER = re.compile(r"[<>=≤≥~≈$€£\s]*[-+\u2212\u2013]?[.,]?\d")

_OTHER = {".": ",", ",": "."}
# A number with an exponent has no marks between thousands, so 1,250E-05 has a decimal comma.
_PATTERNS = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)"
        rf"(\d*([{mark}]\d*)?([eE][-+]?\d+)?"
        rf"|[1-9]\d{{0,2}}(?P<group>[{other} '])\d{{3}}((?P=group)\d{{3}})*([{mark}]\d*)?)"
    )
    for mark, other in _OTHER.items()
}
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
# Nearly all the distinct texts of a large file. They are neither ambiguous, nor codes such as 007.
_PLAIN = re.compile(rf"(?!{_AMBIGUOUS.pattern}$)-?(?:0|[1-9]\d*+)(?:[.,]\d++)?+(?:[eE][-+]?\d++)?+", re.ASCII)


def plain_values(texts: Iterable[str]) -> Floats:
    """The value of each text that can be only one number, and NaN for the others."""
    is_plain = _PLAIN.fullmatch
    return np.array([float(text.replace(",", ".")) if is_plain(text) else math.nan for text in texts])


def parse(text: str, mark: str) -> float | None:
    """The number that a text spells if `mark` is the decimal mark."""
    text = in_ascii_forms(text)
    if not (match := _PATTERNS[mark].fullmatch(text)):
        return None
    return float((text.replace(match["group"], "") if match["group"] else text).replace(",", "."))


def is_number(text: str) -> bool:
    return parse(text, ".") is not None or parse(text, ",") is not None


def ambiguous_mark(text: str) -> str | None:
    """The mark in a text such as 1,250, which is a different number under each convention."""
    match = _AMBIGUOUS.fullmatch(in_ascii_forms(text))
    return match[1] if match else None


@dataclass(frozen=True)
class Convention:
    """What a file's other numbers show about its marks."""

    decimal: set[str]
    thousands: set[str]

    @classmethod
    def of(cls, plain_marks: set[str], texts: Iterable[str]) -> "Convention":
        """From the marks in the plain numbers, which are decimal ones, and from the other `texts`."""
        shown = cls(set(plain_marks), set())
        for text in map(in_ascii_forms, texts):
            for mark, other in _OTHER.items():
                if parse(text, mark) is not None and not ambiguous_mark(text):
                    shown.decimal.update({mark} & set(text))
                    shown.thousands.update({other} & set(text))
        return shown

    def decimal_mark(self, mark: str, is_point_usual: bool) -> str | None:
        """The decimal mark by which to read an ambiguous number that holds `mark`, if that can be told."""
        if mark in self.thousands:
            return None if mark in self.decimal else _OTHER[mark]
        if _OTHER[mark] in self.decimal:
            return None
        return mark if mark in self.decimal or (mark == "." and is_point_usual) else None


# For a text that is not a number: the first pattern that it starts with, what it is then, and the remedy.
_CAUSES = (
    (
        re.escape(UNCOMPUTED),
        "because the program that wrote the file did not compute it.",
        "Open the file in Excel and save it. In LibreOffice, press Ctrl+Shift+F9 before saving.",
    ),
    (SPREADSHEET_ERROR.pattern, "which is a spreadsheet's error.", "Correct its formula, or empty the cell."),
    (r"[<>≤≥]", "which is a bound, not a number.", "Write the value to use, or empty the cell to leave the row out."),
    (
        r"\d{4}-\d\d-\d\d|\d\d?[-/. ]([A-Za-z]{3}$|\d\d?[-/.]\d{2,4}$)|\d\d?:\d\d",
        "which is a date or a time, not a number.",
        "If a spreadsheet changed it, type the number again.",
    ),
    (r"(\([\d.,]+\)|[\d.,]+-)$", "which may be negative.", "If it is, write a minus sign before the number alone."),
    (
        r"[-+]?[\d.,]+ ?%$",
        "which is a percentage.",
        "For a response, write the count, or give `reweigh ld50` --in-percent. Otherwise leave out the sign.",
    ),
    (
        r"[-+]?[\d.,]+ ?([^\W\d_]|[%°])|[$€£] ?[\d.,]+$",
        "which has a unit or a remark.",
        "Write the number alone, in the same unit on every row.",
    ),
    ("", "which is not a number.", "Correct it, or write NA if the value is missing."),
)


def why_not(text: str) -> tuple[str, str]:
    """The cause and the remedy, for a text that is not a number."""
    return next((cause, remedy) for pattern, cause, remedy in _CAUSES if re.match(pattern, in_ascii_forms(text)))
