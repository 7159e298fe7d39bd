"""Finding the sheet, the separator and the header row, by looking for the columns that are wanted."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from statistics import multimode

from reweigh.errors import InputError, suggestion, warn
from reweigh.reading import workbooks
from reweigh.reading.delimited import SEPARATORS, SPACES, decode, split
from reweigh.reading.numbers import is_number
from reweigh.reading.row_names import has_row_names, require_no_row_names
from reweigh.reading.sheets import Sheet
from reweigh.reading.text import as_text, folded

MOST_TITLE_ROWS = 200
# Enough of a text to hold those rows.
_SAMPLED_CHARACTERS = 2_000_000


class NoColumnError(InputError):
    """The header lacks the wanted `column`."""


@dataclass(frozen=True)
class Header:
    sheet: Sheet
    row: int
    names: list[str]
    n_found: int
    """How many of the wanted columns it has."""

    @property
    def merit(self) -> tuple[int, int]:
        return self.n_found, sum(any(map(str.isalpha, name)) for name in self.names)

    def has(self, name: str) -> bool:
        return folded(name) in map(folded, self.names)

    def position(self, name: str, taken: Collection[str] = ()) -> int:
        """Letter case matters only where it tells two columns apart. Columns `taken` are not offered for this one."""
        alike = [at for at, each in enumerate(self.names) if folded(each) == folded(name)]
        found = [at for at in alike if self.names[at] == as_text(name)] or alike
        if not found:
            used = set(map(folded, taken))
            others = [each for each in self.names if folded(each) in used]
            hint = suggestion(name, filter(None, self.names), taken=others)
            for near in (each for each in _candidates(self.sheet, [name]) if each.n_found and self.n_found):
                hint = f"It is in {self.sheet.place(near.row)}, apart from the others. Put all headings in one row."
                break
            raise NoColumnError(f"{self.sheet.name} has no column {name!r}. {hint}", column=name)
        if len(found) > 1:
            raise self.sheet.error(self.row, found[1], f"a second column is named {name!r}. Rename all but one.")
        return found[0]


def _candidates(sheet: Sheet, wanted: Collection[str]) -> list[Header]:
    """Each of the top rows that has any text."""
    keys, found = [folded(name) for name in wanted], []
    for row, cells in enumerate(sheet.rows[:MOST_TITLE_ROWS]):
        names = [as_text(cell) for cell in cells]
        if sheet.separator and names:
            # NumPy writes its header as a comment.
            is_comment = sheet.separator == SPACES and names[0] == "#"
            names = names[1:] if is_comment else [names[0].removeprefix("# "), *names[1:]]
        if any(names):
            present = set(map(folded, names))
            found.append(Header(sheet, row, names, sum(key in present for key in keys)))
    return found


def _with_the_names(rows: list[Header], n_wanted: int) -> Header:
    for header, below in zip(rows, [*rows[1:], None], strict=True):
        # A title such as "dead by dose" has the names too, where spaces separate cells.
        if header.n_found == n_wanted and not (
            header.sheet.separator == SPACES and below and below.n_found == n_wanted
        ):
            return header
    return max(rows, key=lambda header: header.merit)


def _as_wide_as_the_table(rows: list[Header]) -> Header:
    """With no names to look for: the first row of words that reaches as far as most rows do. Titles are shorter."""
    spans = [max(at for at, name in enumerate(header.names, 1) if name) for header in rows]
    counts = [sum(map(bool, header.names)) for header in rows]
    span, count = max(multimode(spans)), max(multimode(counts))
    for at, header in enumerate(rows):
        is_above_numbers = at + 1 < len(rows) and any(map(is_number, rows[at + 1].names))
        # R gives its row names no header.
        is_wide = spans[at] + (is_above_numbers and header.sheet.separator is not None) >= span
        if is_wide and 2 * counts[at] >= count and counts[at] + is_above_numbers > (count > 1) and header.merit[1]:
            return header
    return replace(rows[0], names=[])


def _best_row(sheet: Sheet, wanted: Collection[str]) -> Header:
    if not (rows := _candidates(sheet, wanted)):
        return Header(sheet, 0, [], 0)
    header = _with_the_names(rows, len(wanted)) if wanted else _as_wide_as_the_table(rows)
    return header if any(header.merit) else replace(header, names=[])


def _above_row_names(header: Header) -> Header:
    is_short = has_row_names(header.sheet, header.row, len(header.names))
    return replace(header, names=["", *header.names]) if is_short else header


def _merit_of_separator(header: Header) -> tuple[int, float, int]:
    """Of separators that give the same names, the right one gives the most rows the header's width."""
    width, rows = len(_above_row_names(header).names), [row for row in header.sheet.rows[header.row + 1 :] if row]
    share = sum(0 <= len(row) - width <= 1 for row in rows) / len(rows) if rows and width > 1 else 0
    # Any line of words can be split by spaces.
    is_possible = header.sheet.separator != SPACES or share > 0.5 or header.n_found > 1
    return header.n_found if is_possible else -1, share, header.merit[1]


def _in_text(name: str, text: str, wanted: Collection[str]) -> Header:
    samples = (split(name, text[:_SAMPLED_CHARACTERS], each, MOST_TITLE_ROWS) for each in SEPARATORS)
    best = max((_best_row(sample, wanted) for sample in samples), key=_merit_of_separator)
    best = replace(best, sheet=split(name, text, str(best.sheet.separator)))
    # With row names, the last column would be empty. If it is wanted, that cannot be.
    if best.names and folded(best.names[-1]) not in map(folded, wanted):
        require_no_row_names(best.sheet, best.row, len(best.names))
    return _above_row_names(best)


def _in_workbook(name: str, content: bytes, wanted: Collection[str], sheet: str | None) -> Header | None:
    headers = [_best_row(each, wanted) for each in workbooks.worksheets(name, content, sheet)]
    complete = [header for header in headers if header.names and header.n_found == len(wanted)]
    if len(complete) > 1:
        what = "these columns" if wanted else "a table"
        warn(f"{len(complete)} sheets have {what}. Only {complete[0].sheet.name} was read: choose one with sheet=.")
    return complete[0] if complete else max(headers, key=lambda header: header.merit, default=None)


def find_header(name: str, content: bytes, wanted: Collection[str], sheet: str | None, encoding: str | None) -> Header:
    if content.startswith(workbooks.SIGNATURES):
        best = _in_workbook(name, content, wanted, sheet)
    elif sheet is not None:
        raise InputError(f"sheet= is for workbooks, but {name} is text.")
    else:
        best = _in_text(name, decode(name, content, encoding), wanted)
    if best is None or not any(as_text(cell) for row in best.sheet.rows for cell in row):
        raise InputError(f"{name} is empty.")
    if not best.names:
        raise InputError(f"{name} has no header. Add a row of column names above the data.")
    return best
