"""A workbook's sheets as grids of cells."""

import io
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

import xlrd
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum
from xlrd.biffh import XLRDError
from xlrd.compdoc import CompDocError

from reweigh.errors import InputError, suggestion
from reweigh.reading import survey
from reweigh.reading.sheets import Sheet, cell_name
from reweigh.reading.survey import Position, Survey
from reweigh.reading.text import UNCOMPUTED, Cell, folded

_ZIP, _COMPOUND_FILE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
SIGNATURES = (_ZIP, _COMPOUND_FILE)
# calamine takes 32 bytes for every cell up to the last row and column, filled or not. A sheet may span this many
# cells, or this many for each that is filled.
_MOST_SPANNED, _MOST_SPANNED_EACH = 5_000_000, 10
# The ways in which these libraries meet a damaged file. zipfile raises NotImplementedError for an unknown compression.
_DAMAGE = (
    *(CalamineError, XLRDError, CompDocError, BadZipFile, ParseError, zlib.error, struct.error),
    *(LookupError, ValueError, AssertionError, EOFError, NotImplementedError, ArithmeticError),
)


def _chosen(wanted: str | None, is_visible: dict[str, bool]) -> list[str]:
    """The title that is wanted, by name or number, or else each visible one."""
    if wanted is None:
        return [title for title, visible in is_visible.items() if visible]
    titles = {str(number): title for number, title in enumerate(is_visible, 1)}
    titles |= {folded(title): title for title in is_visible}
    if folded(wanted) not in titles:
        raise InputError(f"The workbook has no sheet {wanted!r}. {suggestion(wanted, is_visible)}")
    return [titles[folded(wanted)]]


def _named(file: str, title: str) -> str:
    return f"{file}, sheet {title!r}"


def _put(row: list[Cell], column: int, value: Cell) -> None:
    row += [""] * (column + 1 - len(row))
    row[column] = value


def _sheet(
    name: str, rows: dict[int, list[Cell]], merged: Iterable[tuple[Position, Position]], percentages: list[Position]
) -> Sheet:
    """From the rows that have values. A cell that is merged down over several rows belongs to each of them."""
    last, filled = max(rows, default=0), []
    for (top, left), (bottom, _) in merged:
        for row in range(top + 1, min(bottom, last) + 1):
            if row in rows and left < len(rows.get(top, ())):
                _put(rows[row], left, rows[top][left])
                filled.append((row + 1, left))
    lines, in_percent = [row + 1 for row in rows], [(row + 1, column) for row, column in percentages]
    return Sheet(name, list(rows.values()), lines, merged=filled, percentages=in_percent)


def _require_compact(name: str, found: Survey) -> None:
    rows, columns = ([0, *sorted(set(each))] for each in (found.last_in_row, found.last_in_row.values()))
    if rows[-1] * (columns[-1] + 1) <= max(_MOST_SPANNED, _MOST_SPANNED_EACH * found.n_filled):
        return
    # The stray is the cell that stretches its side of the sheet the more.
    is_lowest = (rows[-1] + 1) / (rows[-2] + 1) > (columns[-1] + 1) / (columns[-2] + 1)
    row = rows[-1] if is_lowest else max(rows[1:], key=found.last_in_row.__getitem__)
    raise InputError(
        f"{name}, {cell_name(row + 1, found.last_in_row[row])}: this cell lies far from the others, which makes the "
        "sheet too large to read. Delete it, or move it closer."
    )


def _of_zip(file: str, content: bytes, wanted: str | None) -> Iterator[Sheet]:
    archive = ZipFile(io.BytesIO(content))
    is_ods, is_xlsx = (part in archive.namelist() for part in ("content.xml", "xl/workbook.xml"))
    # calamine reads all sheets of an ods file as it opens it.
    surveys = dict(survey.of_ods(archive)) if is_ods else {}
    for title, found in surveys.items():
        _require_compact(_named(file, title), found)
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheets = (each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet)
    for title in _chosen(wanted, {each.name: each.visible == SheetVisibleEnum.Visible for each in sheets}):
        found = survey.of_xlsx(archive, title) if is_xlsx else surveys.get(title, Survey())
        _require_compact(_named(file, title), found)
        sheet = book.get_sheet_by_name(title, load_merged_cells=not is_ods)
        rows: dict[int, list[Cell]] = {}
        grid: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        for row, cells in enumerate(grid):
            if cells.count("") < len(cells):
                own = cells[: found.last_in_row.get(row, len(cells)) + 1]
                rows[row] = [cell.value if isinstance(cell, CellError) else cell for cell in own]
        for row, column in found.uncomputed:
            _put(rows.setdefault(row, []), column, UNCOMPUTED)
        merged = found.merged if is_ods else sheet.merged_cell_ranges
        yield _sheet(_named(file, title), dict(sorted(rows.items())), merged, found.percentages)


def _xls_value(cell: xlrd.sheet.Cell, book: xlrd.Book) -> Cell:
    match cell.ctype:
        case xlrd.XL_CELL_DATE:
            return xlrd.xldate_as_datetime(float(cell.value), book.datemode)
        case xlrd.XL_CELL_BOOLEAN:
            return bool(cell.value)
        case xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[int(cell.value)]
    return cell.value


def _of_xls(file: str, content: bytes, wanted: str | None) -> Iterator[Sheet]:
    """Unlike calamine, xlrd spends nothing on empty cells."""
    book = xlrd.open_workbook(file_contents=content, ragged_rows=True, formatting_info=True, logfile=io.StringIO())
    codes = (book.format_map[style.format_key].format_str or "" for style in book.xf_list)
    in_percent = {at for at, code in enumerate(codes) if survey.is_percent_format(code)}
    for title in _chosen(wanted, {each.name: not each.visibility for each in book.sheets()}):
        sheet = book.sheet_by_name(title)
        filled = (row for row in range(sheet.nrows) if any(each != "" for each in sheet.row_values(row)))
        rows = {row: [_xls_value(cell, book) for cell in sheet.row(row)] for row in filled}
        merged = [((top, left), (below - 1, left)) for top, below, left, _ in sheet.merged_cells]
        cells = ((row, column) for row, own in rows.items() for column in range(len(own)))
        yield _sheet(_named(file, title), rows, merged, [at for at in cells if sheet.cell_xf_index(*at) in in_percent])


def worksheets(file: str, content: bytes, wanted: str | None) -> list[Sheet]:
    """The sheet that is wanted, by name or number, or else each visible one."""
    try:
        return list((_of_zip if content.startswith(_ZIP) else _of_xls)(file, content, wanted))
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{file} cannot be read as a workbook ({error}). Save it again as xlsx or CSV.") from None
