"""Numbers as people write them, with either decimal mark and with or without marks between thousands."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

MISSING = {"", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null"}
SPREADSHEET_ERROR = re.compile(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|SPILL!|CALC!|#{2,})")
STARTS_AS_NUMBER = re.compile(r"[<>=≤≥~≈$€£\s]*[-+\u2212\u2013]?[.,]?\d")

# Full-width forms, and the minus signs and apostrophes of word processors.
_PLAIN_FORMS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans("\u2212\u2013\u2019", "--'")
_OTHER = {".": ",", ",": "."}
_PATTERNS = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}(?P<group>[{other} '])\d{{3}}((?P=group)\d{{3}})*)"
        rf"([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, other in _OTHER.items()
}
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")


def _plain(text: str) -> str:
    return text if text.isascii() else text.translate(_PLAIN_FORMS)


def parse(text: str, mark: str) -> float | None:
    """The number that a text spells if `mark` is the decimal mark."""
    text = _plain(text)
    if not (match := _PATTERNS[mark].fullmatch(text)):
        return None
    return float((text.replace(match["group"], "") if match["group"] else text).replace(",", "."))


def is_number(text: str) -> bool:
    return parse(text, ".") is not None or parse(text, ",") is not None


def ambiguous_mark(text: str) -> str | None:
    """The mark in a text such as 1,250, which is a different number under each convention."""
    match = _AMBIGUOUS.fullmatch(_plain(text))
    return match[1] if match else None


@dataclass(frozen=True)
class Convention:
    """What a file's other numbers show about its marks."""

    decimal: set[str]
    thousands: set[str]

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Convention":
        shown = cls(set(), set())
        for text in map(_plain, texts):
            if "," not in text and "." in shown.decimal and text.count(".") < 2:
                continue  # Nothing new, and the usual case.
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


def why_not(text: str) -> str:
    """The cause and the remedy, for a text that is not a number."""
    if SPREADSHEET_ERROR.fullmatch(text):
        return "which is a spreadsheet's error. Correct its formula, or empty the cell."
    if re.match(r"[<>≤≥]", _plain(text)):
        return "which is a bound, not a number. Write the value to use, or empty the cell to leave the row out."
    if re.match(r"\d{4}-\d\d-\d\d|\d\d?[-/. ]([A-Za-z]{3}$|\d\d?[-/.]\d{2,4}$)|\d\d?:\d\d", text):
        return "which is a date or a time, not a number. If a spreadsheet changed it, type the number again."
    if re.fullmatch(r"\([\d.,]+\)|[\d.,]+-", text):
        return "which may be negative. If it is, write a minus sign before the number, and nothing else."
    if text.endswith("%") and is_number(text[:-1].strip()):
        return "which is a percentage. For a response, write the count. Otherwise leave out the sign."
    if re.fullmatch(r"[-+]?[\d.,]+ ?([^\W\d_]|[%°]).*|[$€£] ?[\d.,]+", text):
        return "which has a unit or a remark. Write the number alone, in the same unit on every row."
    if text.casefold() in ("control", "ctrl", "untreated", "solvent", "blank"):
        return "which is not a number. For a control, write the dose 0."
    return "which is not a number. Correct it, or write NA if the value is missing."
