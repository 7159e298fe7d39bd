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

# Of separators that do equally well, the first is chosen. So a text of one column is split by tabs, which leaves its
# decimal commas alone.
MARKS = "\t;,|"
# This separator stands for any run of spaces and tabs.
SPACES = " "
SEPARATORS = MARKS + SPACES
# The encodings that programs and Excel write, with their usual names.
_ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "cp1252"}
_ENCODING_REMEDY = "name its encoding with encoding=, such as cp1250, cp1251 or shift_jis"
# A control character, with which `are_quoted` tags the cells that have quotation marks.
_TAG = "\x01"


def _decoded_by_guess(name: str, content: bytes) -> str:
    # Tables are not prose, so no encoding is ruled out for the oddness of its text.
    matches = charset_normalizer.from_bytes(
        content, cp_isolation=list(_ENCODINGS), threshold=math.inf, preemptive_behaviour=False
    )
    if not matches:
        raise InputError(
            f"{name} is not text in {' or '.join(_ENCODINGS.values())}. If it is text, {_ENCODING_REMEDY}."
        )
    # Almost any bytes are valid cp1252, so it is the last resort.
    match = next((each for each in matches if each.encoding != "cp1252"), matches[0])
    if match.encoding != "utf_8":
        warn(f"{name} was read as {_ENCODINGS[match.encoding]}. If its letters look wrong, {_ENCODING_REMEDY}.")
    return str(match)


def decode(name: str, content: bytes, encoding: str | None) -> str:
    """Turns a file's bytes into text, without any byte-order mark."""
    try:
        text = content.decode(encoding) if encoding else _decoded_by_guess(name, content)
    except LookupError:
        raise InputError(f"encoding={encoding!r} is not known. Common ones are utf-8, cp1252 and utf-16.") from None
    except UnicodeError as error:
        raise InputError(f"{name} is not {encoding} text ({error}). Leave out encoding=, or name another.") from None
    return text.removeprefix("\ufeff")


def _reader(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == SPACES:
        lines = (line.replace("\t", SPACES).strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def split(name: str, text: str, separator: str, most_rows: int | None = None) -> Sheet:
    """Splits a text into cells. With `most_rows` it is only a trial, which stops quietly at a malformed row."""
    if separator in ("\t", SPACES) and text.startswith('"'):
        # R's write.table puts a backslash before a quotation mark within a text, where the csv module expects two.
        text = re.sub(r'\\"(?![\t\r\n])', '""', text)
    reader = _reader(io.StringIO(text, newline=None), separator)
    rows = []
    lines = [1]
    try:
        for row in islice(reader, most_rows):
            # Tuples are faster than lists here, because the garbage collector soon stops visiting tuples of text.
            rows.append(tuple(row))
            lines.append(reader.line_num + 1)  # type: ignore[attr-defined]
    except csv.Error as error:
        if most_rows is None:
            raise InputError(f"{name}, line {lines[-1]}: {error}. Is a quotation mark left open?") from None
    return Sheet(name, rows, lines, separator, text)


def are_quoted(sheet: Sheet, rows: list[int], column: int) -> list[bool]:
    """Whether some cells stood in quotation marks, which the csv module does not tell. `rows` must be in order."""
    if sheet.separator is None or not rows or '"' not in sheet.text:
        return [False] * len(rows)
    # The sheet counts its lines from 1.
    n_lines_needed = sheet.lines[rows[-1] + 1] - 1
    lines = list(islice(io.StringIO(sheet.text, newline=None), n_lines_needed))
    lines_of_rows = (line for row in rows for line in lines[sheet.lines[row] - 1 : sheet.lines[row + 1] - 1])
    # The rows are split again with a tag after each run of quotation marks. It ends up in the cell that they belong to.
    tagged = (re.sub('"+', rf"\g<0>{_TAG}", line) for line in lines_of_rows)
    return [column < len(cells) and _TAG in cells[column] for cells in _reader(tagged, sheet.separator)]
