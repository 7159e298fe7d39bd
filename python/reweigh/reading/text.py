"""What a cell says, without the differences that nobody can see."""

import re
import unicodedata
from datetime import date, datetime, time, timedelta
from typing import TypeAlias

Cell: TypeAlias = str | float | date | time | timedelta

# Control characters other than white space, soft hyphens, zero-width spaces, direction marks and byte-order marks.
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\xad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
# The ASCII for full-width forms, and for the minus signs and apostrophes of word processors.
_ASCII_FORMS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans("\u2212\u2013\u2019", "--'")
# A spreadsheet runs a cell such as =A1 when it opens a text file, so programs write '=A1. Our own CSV files do too.
RUNS_AS_FORMULA = re.compile(r"[=+\-@].")
# This text is put in a cell whose formula was saved without its value.
UNCOMPUTED = "(a formula without a value)"


def as_text(cell: Cell) -> str:
    """The text that a cell shows, without invisible characters, spare spaces or an apostrophe that guards it."""
    if isinstance(cell, str):
        if not (cell.isascii() and cell.isprintable()):
            cell = unicodedata.normalize("NFC", _INVISIBLE.sub("", cell))
        if cell.startswith("'") and RUNS_AS_FORMULA.match(cell, 1):
            cell = cell[1:]
        return " ".join(cell.split())
    if isinstance(cell, float):
        return f"{cell:.15g}"
    if isinstance(cell, datetime) and cell.time() == time():
        # A workbook stores a date as its midnight.
        return str(cell.date())
    return str(cell).upper() if isinstance(cell, bool) else str(cell)


def in_ascii_forms(text: str) -> str:
    return text if text.isascii() else text.translate(_ASCII_FORMS)


def folded(cell: Cell) -> str:
    """Gives the same text for cells that differ only in letter case or character width."""
    return unicodedata.normalize("NFKC", as_text(cell)).casefold()
