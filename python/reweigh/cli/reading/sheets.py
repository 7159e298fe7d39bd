"""A file as grids of cells: a workbook's sheets, or a text split by each separator that it might use."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum
from xlsxwriter.utility import xl_col_to_name

from reweigh.cli.reading.text import Cell, folded
from reweigh.errors import InputError, suggestion

# A text of one column is split by the first, which leaves decimal commas alone.
SEPARATORS = "\t;,|"
# How zip archives (xlsx, ods) and compound files (xls) begin.
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class Sheet:
    name: str
    rows: Sequence[Sequence[Cell]]
    lines: list[int]
    """Each row's number, as the user's editor or spreadsheet shows it. In a text, that of the next line follows."""
    separator: str | None = None
    """None in a workbook."""

    def place(self, row: int, column: int | None = None) -> str:
        if self.separator is not None:
            return f"line {self.lines[row]}"
        return f"row {self.lines[row]}" if column is None else f"cell {xl_col_to_name(column)}{self.lines[row]}"

    def error(self, row: int, column: int | None, problem: str) -> InputError:
        return InputError(f"{self.name}, {self.place(row, column)}: {problem}")


def decode(name: str, content: bytes, encoding: str) -> str:
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"--encoding {encoding} is not known. Common ones are utf-8, cp1252 and utf-16.") from None
    except UnicodeError as error:
        raise InputError(
            f"{name} is not {encoding} text ({error}). Name its encoding with --encoding: Excel on Windows writes "
            "cp1252 for 'CSV' in Western languages, and utf-16 for 'Unicode Text'."
        ) from None


def split(name: str, text: str, separator: str, most_rows: int | None = None) -> Sheet:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    rows, lines = [], [1]
    try:
        for row in islice(reader, most_rows):
            rows.append(tuple(row))  # The garbage collector soon stops visiting tuples of text.
            lines.append(reader.line_num + 1)
    except csv.Error as error:
        if most_rows is None:
            raise InputError(f"{name}, line {lines[-1]}: {error}. Is a quotation mark left open?") from None
    return Sheet(name, rows, lines, separator)


def _chosen(wanted: str, names: list[str]) -> str:
    by_name = {str(number): name for number, name in enumerate(names, 1)} | {folded(name): name for name in names}
    if folded(wanted) not in by_name:
        raise InputError(f"The workbook has no sheet {wanted!r}. {suggestion(wanted, names)}")
    return by_name[folded(wanted)]


def _fill_merged(rows: list[list[Cell]], ranges: Iterable[tuple[tuple[int, int], tuple[int, int]]]) -> None:
    """A cell that is merged down over several rows belongs to each of them."""
    for (top, left), (bottom, _) in ranges:
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]


def worksheets(name: str, content: bytes, wanted: str | None) -> Iterator[Sheet]:
    """The sheet that is wanted, by name or number, or else each visible one."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        titles = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
        is_ods = b"opendocument" in content[:100]
        for title in titles if wanted is None else [_chosen(wanted, [each.name for each in sheets])]:
            sheet = book.get_sheet_by_name(title, load_merged_cells=not is_ods)
            rows: list[list[Cell]] = [
                [cell.value if isinstance(cell, CellError) else cell for cell in row]
                for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
            ]
            _fill_merged(rows, [] if is_ods else sheet.merged_cell_ranges)
            yield Sheet(f"{name}, sheet {title!r}", rows, list(range(1, len(rows) + 1)))
    except CalamineError as error:
        raise InputError(f"{name} cannot be read as a workbook ({error}). Save it again as xlsx or CSV.") from None
