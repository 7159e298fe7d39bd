"""Text files: from bytes to cells, and what the quotation marks around those cells say."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator
from itertools import islice

import charset_normalizer

from reweigh.errors import InputError, warn
from reweigh.reading.sheets import Sheet

# A text of one column is split by the first, which leaves decimal commas alone.
MARKS = "\t;,|"
SPACES = " "
SEPARATORS = MARKS + SPACES
# What programs and Excel write, with their usual names. Bytes that are valid in one of the first two mean it.
_ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "cp1252"}
_ENCODING_REMEDY = "name its encoding with encoding=, such as cp1250, cp1251 or shift_jis"


def _guessed(name: str, content: bytes) -> str:
    # Tables are not prose, so no encoding is ruled out for the oddness of its text.
    matches = charset_normalizer.from_bytes(
        content, cp_isolation=list(_ENCODINGS), threshold=math.inf, preemptive_behaviour=False
    )
    if not matches:
        raise InputError(
            f"{name} is not text in {' or '.join(_ENCODINGS.values())}. If it is text, {_ENCODING_REMEDY}."
        )
    match = min(matches, key=lambda each: each.encoding == "cp1252")
    if match.encoding != "utf_8":
        warn(f"{name} was read as {_ENCODINGS[match.encoding]}. If its letters look wrong, {_ENCODING_REMEDY}.")
    return str(match)


def decode(name: str, content: bytes, encoding: str | None) -> str:
    try:
        return (content.decode(encoding) if encoding else _guessed(name, content)).removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"encoding={encoding!r} is not known. Common ones are utf-8, cp1252 and utf-16.") from None
    except UnicodeError as error:
        raise InputError(f"{name} is not {encoding} text ({error}). Leave out encoding=, or name another.") from None


def _reader(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == SPACES:
        lines = (line.replace("\t", SPACES).strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def split(name: str, text: str, separator: str, most_rows: int | None = None) -> Sheet:
    if separator in "\t " and text.startswith('"'):
        # R's write.table puts a backslash before a quotation mark within a text.
        text = re.sub(r'\\"(?![\t\r\n])', '""', text)
    reader = _reader(io.StringIO(text, newline=None), separator)
    rows, lines = [], [1]
    try:
        for row in islice(reader, most_rows):
            rows.append(tuple(row))  # The garbage collector soon stops visiting tuples of text.
            lines.append(reader.line_num + 1)  # type: ignore[attr-defined]
    except csv.Error as error:
        if most_rows is None:
            raise InputError(f"{name}, line {lines[-1]}: {error}. Is a quotation mark left open?") from None
    return Sheet(name, rows, lines, separator, text)


def are_quoted(sheet: Sheet, rows: list[int], column: int) -> list[bool]:
    """Whether some cells stood in quotation marks, which the csv module does not tell. `rows` must be in order."""
    if sheet.separator is None or not rows or '"' not in sheet.text:
        return [False] * len(rows)
    lines = list(islice(io.StringIO(sheet.text, newline=None), sheet.lines[rows[-1] + 1] - 1))
    wanted = (line for row in rows for line in lines[sheet.lines[row] - 1 : sheet.lines[row + 1] - 1])
    # A sign after each run of marks ends up inside the cell that they belong to.
    signed = (re.sub('"+', "\\g<0>\x01", line) for line in wanted)
    return ["\x01" in "".join(cells[column : column + 1]) for cells in _reader(signed, sheet.separator)]
