"""Finding the sheet, the separator and the header row, by looking for the columns that the command names."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from reweigh.cli.reading.sheets import SEPARATORS, WORKBOOK_SIGNATURES, Sheet, decode, split, worksheets
from reweigh.cli.reading.text import as_text, folded
from reweigh.errors import InputError, suggestion, warn

MOST_TITLE_ROWS = 200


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
            raise InputError(f"{self.sheet.name} has no column {name!r}. {hint}")
        if len(found) > 1:
            raise self.sheet.error(self.row, found[1], f"a second column is named {name!r}. Rename all but one.")
        return found[0]


def _best_row(sheet: Sheet, wanted: Collection[str]) -> Header:
    keys = [folded(name) for name in wanted]
    best = Header(sheet, 0, [], 0)
    for row, cells in enumerate(sheet.rows[:MOST_TITLE_ROWS]):
        names = [as_text(cell) for cell in cells]
        if sheet.separator and names:
            names[0] = names[0].removeprefix("# ")  # NumPy writes its header as a comment.
        present = set(map(folded, names))
        header = Header(sheet, row, names, sum(key in present for key in keys))
        if header.merit > best.merit:
            best = header
        if keys and header.n_found == len(keys):
            break
    return best


def find_header(name: str, content: bytes, wanted: Collection[str], sheet: str | None, encoding: str) -> Header:
    if content.startswith(WORKBOOK_SIGNATURES):
        headers = [_best_row(each, wanted) for each in worksheets(name, content, sheet)]
        complete = [header for header in headers if header.names and header.n_found == len(wanted)]
        if len(complete) > 1:
            warn(f"{len(complete)} sheets have these columns. Only {complete[0].sheet.name} was read: see --sheet.")
        best = complete[0] if complete else max(headers, key=lambda header: header.merit, default=None)
    elif sheet is not None:
        raise InputError(f"--sheet is for workbooks, but {name} is text.")
    else:
        text = decode(name, content, encoding)
        headers = [_best_row(split(name, text, each, MOST_TITLE_ROWS), wanted) for each in SEPARATORS]
        best = max(headers, key=lambda header: header.merit)
        best = replace(best, sheet=split(name, text, str(best.sheet.separator)))
    if best is None or not any(as_text(cell) for row in best.sheet.rows for cell in row):
        raise InputError(f"{name} is empty.")
    if not best.names:
        raise InputError(f"{name} has no header. Add a row of column names above the data.")
    return best
