"""Finding the sheet, the separator and the header row, by looking for the columns that are wanted."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from statistics import multimode
from typing import NamedTuple

from reweigh.errors import InputError, suggestion, warn
from reweigh.reading import workbooks
from reweigh.reading.delimited import SEPARATORS, SPACES, decode, split
from reweigh.reading.numbers import is_number
from reweigh.reading.row_names import has_row_names, require_no_doubt_of_row_names
from reweigh.reading.sheets import Sheet
from reweigh.reading.text import as_text, folded

# The header is looked for in this many rows. More would allow a longer preamble, but slow the reading of every file.
MOST_TITLE_ROWS = 200
# Each separator is tried on this much of a text, which is meant to be enough to hold those rows.
_SAMPLED_CHARACTERS = 2_000_000


class NoColumnError(InputError):
    """The header lacks the wanted `column`."""


class Merit(NamedTuple):
    """How much a row looks like the header. Merits are compared field by field."""

    n_found: int
    n_words: int


@dataclass(frozen=True)
class Header:
    """A row of a sheet, taken as the names of its columns."""

    sheet: Sheet
    row: int
    names: list[str]
    """The name at each position. The list is empty if the sheet has no row that could be a header."""
    n_found: int
    """How many of the wanted columns it has."""

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def n_words(self) -> int:
        """How many of its names have a letter. A row of numbers has none."""
        return sum(any(map(str.isalpha, name)) for name in self.names)

    @property
    def merit(self) -> Merit:
        return Merit(self.n_found, self.n_words)

    def has(self, name: str) -> bool:
        return folded(name) in map(folded, self.names)

    def position(self, name: str, taken: Collection[str] = ()) -> int:
        """Finds a column by its name, whose letter case matters only where it tells two columns apart.

        If it is absent, the error suggests another, but none of those that are `taken` for other uses.
        """
        alike = [position for position, own in enumerate(self.names) if folded(own) == folded(name)]
        exact = [position for position in alike if self.names[position] == as_text(name)]
        found = exact or alike
        if not found:
            raise NoColumnError(f"{self.sheet.name} has no column {name!r}. {self._hint(name, taken)}", column=name)
        if len(found) > 1:
            raise self.sheet.error(self.row, found[1], f"a second column is named {name!r}. Rename all but one.")
        return found[0]

    def _hint(self, absent: str, taken: Collection[str]) -> str:
        """Says which other row has an absent name, or else which name may have been meant."""
        rows_with_it = [other.row for other in _candidates(self.sheet, [absent]) if other.n_found]
        if rows_with_it and self.n_found:
            return f"It is in {self.sheet.place(rows_with_it[0])}, apart from the others. Put all headings in one row."
        folded_taken = set(map(folded, taken))
        own_taken = [name for name in self.names if folded(name) in folded_taken]
        return suggestion(absent, filter(None, self.names), taken=own_taken)


def _without_comment_sign(names: list[str], separator: str | None) -> list[str]:
    """Removes the "# " that NumPy writes before a header."""
    if separator == SPACES and names[0] == "#":
        return names[1:]
    return [names[0].removeprefix("# "), *names[1:]]


def _candidates(sheet: Sheet, wanted: Collection[str]) -> list[Header]:
    """Each of the top rows that is not empty, taken as a header."""
    folded_wanted = [folded(name) for name in wanted]
    candidates = []
    for row, cells in enumerate(sheet.rows[:MOST_TITLE_ROWS]):
        names = [as_text(cell) for cell in cells]
        if names and not sheet.is_workbook:
            names = _without_comment_sign(names, sheet.separator)
        if any(names):
            present = set(map(folded, names))
            candidates.append(Header(sheet, row, names, n_found=sum(name in present for name in folded_wanted)))
    return candidates


def _with_the_names(candidates: list[Header], n_wanted: int) -> Header:
    """Chooses the first row that has all the wanted names, or else the one that comes nearest."""
    for header, below in zip(candidates, [*candidates[1:], None], strict=True):
        # Where spaces separate cells, a title such as "dead by dose" has the names too.
        is_title = header.sheet.separator == SPACES and below is not None and below.n_found == n_wanted
        if header.n_found == n_wanted and not is_title:
            return header
    return max(candidates, key=lambda header: header.merit)


def _reach(header: Header) -> int:
    """The number of cells up to a row's last filled one."""
    return max(number for number, name in enumerate(header.names, 1) if name)


def _n_filled(header: Header) -> int:
    return sum(map(bool, header.names))


def _as_wide_as_the_table(candidates: list[Header]) -> Header:
    """Chooses a header without names to look for: the first row of words that is as wide as most rows are.

    Titles are shorter than that, or leave most of their cells empty.
    """
    usual_reach = max(multimode(map(_reach, candidates)))
    usual_n_filled = max(multimode(map(_n_filled, candidates)))
    for header, below in zip(candidates, [*candidates[1:], None], strict=True):
        is_above_numbers = below is not None and any(map(is_number, below.names))
        # A text's header may be one cell short, because R gives its row names none.
        n_spared = 1 if is_above_numbers and not header.sheet.is_workbook else 0
        is_wide = _reach(header) + n_spared >= usual_reach
        is_half_filled = _n_filled(header) >= usual_n_filled / 2
        is_title = _n_filled(header) == 1 and usual_n_filled > 1 and not is_above_numbers
        if is_wide and is_half_filled and not is_title and header.n_words:
            return header
    return replace(candidates[0], names=[])


def _best_row(sheet: Sheet, wanted: Collection[str]) -> Header:
    """Finds a sheet's header, which has no names if the sheet seems to have none."""
    candidates = _candidates(sheet, wanted)
    if not candidates:
        return Header(sheet, row=0, names=[], n_found=0)
    header = _with_the_names(candidates, len(wanted)) if wanted else _as_wide_as_the_table(candidates)
    return header if header.n_found or header.n_words else replace(header, names=[])


def _allowing_for_row_names(header: Header) -> Header:
    """Gives R's row names an empty name, if the rows have them, so that the other names stand over their columns."""
    if has_row_names(header.sheet, header.row, header.width):
        return replace(header, names=["", *header.names])
    return header


class _SeparatorMerit(NamedTuple):
    """How well a separator splits a text. Merits are compared field by field."""

    n_found: int
    """The number of wanted columns in the header, or -1 for a separator that is ruled out."""
    share_aligned: float
    """The share of the rows that are as wide as the header, or have one cell more."""
    n_words: int


def _merit_of_separator(header: Header) -> _SeparatorMerit:
    width = _allowing_for_row_names(header).width
    lengths = [len(cells) for cells in header.sheet.rows[header.row + 1 :] if cells]
    share_aligned = 0.0
    if lengths and width > 1:
        share_aligned = sum(length in (width, width + 1) for length in lengths) / len(lengths)
    # Any line of words can be split by spaces, so they need more evidence: most rows aligned, or several names found.
    is_possible = header.sheet.separator != SPACES or share_aligned > 0.5 or header.n_found > 1
    return _SeparatorMerit(header.n_found if is_possible else -1, share_aligned, header.n_words)


def _in_text(name: str, text: str, wanted: Collection[str]) -> Header:
    """Tries each separator on the start of a text, and then splits all of it by the best."""
    samples = (split(name, text[:_SAMPLED_CHARACTERS], separator, MOST_TITLE_ROWS) for separator in SEPARATORS)
    best = max((_best_row(sample, wanted) for sample in samples), key=_merit_of_separator)
    best = replace(best, sheet=split(name, text, str(best.sheet.separator)))
    # Row names are in doubt only where they would leave the last column empty, which a wanted column is not.
    if best.names and folded(best.names[-1]) not in map(folded, wanted):
        require_no_doubt_of_row_names(best.sheet, best.row, best.width)
    return _allowing_for_row_names(best)


def _in_workbook(name: str, content: bytes, wanted: Collection[str], title: str | None) -> Header | None:
    """Chooses the first sheet that has all the wanted columns, or else the one that comes nearest."""
    headers = [_best_row(sheet, wanted) for sheet in workbooks.worksheets(name, content, title)]
    complete = [header for header in headers if header.names and header.n_found == len(wanted)]
    if len(complete) > 1:
        what = "these columns" if wanted else "a table"
        warn(f"{len(complete)} sheets have {what}. Only {complete[0].sheet.name} was read: choose one with sheet=.")
    return complete[0] if complete else max(headers, key=lambda header: header.merit, default=None)


def find_header(name: str, content: bytes, wanted: Collection[str], sheet: str | None, encoding: str | None) -> Header:
    """Finds the header in a file's `content`. Messages call the file by `name`."""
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
