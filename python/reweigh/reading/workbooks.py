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

# The first bytes of a workbook. xlsx and ods files are zip archives, and an xls file is a "compound file".
_ZIP = b"PK\x03\x04"
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
SIGNATURES = (_ZIP, _COMPOUND_FILE)
# calamine takes 32 bytes for every cell up to the last row and column, filled or not. Any sheet may span this many
# cells, which take 160 MB.
_MOST_SPANNED = 5_000_000
# A sheet may span more if it is really that large: up to this many cells for each that is filled.
_MOST_SPANNED_PER_FILLED = 10
# The errors that the libraries raise for a damaged file.
_DAMAGE = (
    CalamineError,
    XLRDError,
    CompDocError,
    BadZipFile,
    ParseError,
    zlib.error,
    struct.error,
    LookupError,
    ValueError,
    AssertionError,
    EOFError,
    ArithmeticError,
    NotImplementedError,  # zipfile raises this for an unknown compression.
)


def _chosen_titles(wanted: str | None, is_visible: dict[str, bool]) -> list[str]:
    """The title that is wanted, by name or number, or else each visible one. `is_visible` has all titles, in order."""
    if wanted is None:
        return [title for title, visible in is_visible.items() if visible]
    titles = {str(number): title for number, title in enumerate(is_visible, 1)}
    titles |= {folded(title): title for title in is_visible}
    if folded(wanted) not in titles:
        raise InputError(f"The workbook has no sheet {wanted!r}. {suggestion(wanted, is_visible)}")
    return [titles[folded(wanted)]]


def _sheet_name(file: str, title: str) -> str:
    return f"{file}, sheet {title!r}"


def _put(row: list[Cell], column: int, value: Cell) -> None:
    """Sets a cell, and lengthens the row if it is too short."""
    row += [""] * (column + 1 - len(row))
    row[column] = value


def _sheet(
    name: str, rows: dict[int, list[Cell]], merged: Iterable[tuple[Position, Position]], percentages: list[Position]
) -> Sheet:
    """Makes a sheet of the `rows` that have values. A cell that is merged down over several belongs to each of them."""
    last_row = max(rows, default=0)
    filled_from_above = []
    for (top, left), (bottom, _) in merged:
        for row in range(top + 1, min(bottom, last_row) + 1):
            if row in rows and left < len(rows.get(top, ())):
                _put(rows[row], left, rows[top][left])
                filled_from_above.append((row + 1, left))
    # Rows count from 0 here, and a sheet's lines from 1.
    return Sheet(
        name,
        rows=list(rows.values()),
        lines=[row + 1 for row in rows],
        merged=filled_from_above,
        percentages=[(row + 1, column) for row, column in percentages],
    )


def _stretch(positions: Iterable[int]) -> float:
    """How many times longer one side of a sheet is for the last of these rows or columns than without it."""
    *_, next_to_last, last = [0, *sorted(set(positions))]
    return (last + 1) / (next_to_last + 1)


def _require_compact(name: str, found: Survey) -> None:
    """Refuses a sheet that a stray cell makes too large to load, and names that cell."""
    last_in_row = found.last_in_row
    last_row = max(last_in_row, default=0)
    last_column = max(last_in_row.values(), default=0)
    if last_row * (last_column + 1) <= max(_MOST_SPANNED, _MOST_SPANNED_PER_FILLED * found.n_filled):
        return
    # The stray is the lowest cell or the rightmost, whichever stretches its side of the sheet the more.
    if _stretch(last_in_row.keys()) > _stretch(last_in_row.values()):
        stray_row = last_row
    else:
        stray_row = min(row for row, column in last_in_row.items() if column == last_column)
    raise InputError(
        f"{name}, {cell_name(stray_row + 1, last_in_row[stray_row])}: this cell lies far from the others, which makes "
        "the sheet too large to read. Delete it, or move it closer."
    )


def _filled_rows(grid: list[list[Any]], found: Survey) -> dict[int, list[Cell]]:
    """The rows of calamine's `grid` that have a value or a formula, in order, each without its empty end."""
    rows: dict[int, list[Cell]] = {}
    for row, cells in enumerate(grid):
        if cells.count("") < len(cells):
            last_column = found.last_in_row.get(row, len(cells))
            rows[row] = [cell.value if isinstance(cell, CellError) else cell for cell in cells[: last_column + 1]]
    for row, column in found.uncomputed:
        _put(rows.setdefault(row, []), column, UNCOMPUTED)
    return dict(sorted(rows.items()))


def _of_zip(file: str, content: bytes, wanted: str | None) -> Iterator[Sheet]:
    """Reads an xlsx or ods file with calamine, once a survey has shown that its sheets will fit in memory."""
    archive = ZipFile(io.BytesIO(content))
    is_ods = "content.xml" in archive.namelist()
    is_xlsx = "xl/workbook.xml" in archive.namelist()
    # calamine reads all sheets of an ods file as it opens it, so they must all be checked first.
    ods_surveys = dict(survey.of_ods(archive)) if is_ods else {}
    for title, found in ods_surveys.items():
        _require_compact(_sheet_name(file, title), found)

    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    is_visible = {
        metadata.name: metadata.visible == SheetVisibleEnum.Visible
        for metadata in book.sheets_metadata
        if metadata.typ == SheetTypeEnum.WorkSheet
    }
    for title in _chosen_titles(wanted, is_visible):
        name = _sheet_name(file, title)
        found = survey.of_xlsx(archive, title) if is_xlsx else ods_surveys.get(title, Survey())
        _require_compact(name, found)
        sheet = book.get_sheet_by_name(title, load_merged_cells=not is_ods)
        rows = _filled_rows(sheet.to_python(skip_empty_area=False, preserve_errors=True), found)
        merged = found.merged if is_ods else sheet.merged_cell_ranges
        yield _sheet(name, rows, merged, found.percentages)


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
    """Reads an xls file with xlrd. Unlike calamine, it spends no memory on empty cells, so it needs no survey."""
    book = xlrd.open_workbook(file_contents=content, ragged_rows=True, formatting_info=True, logfile=io.StringIO())
    codes = (book.format_map[style.format_key].format_str or "" for style in book.xf_list)
    percent_styles = {number for number, code in enumerate(codes) if survey.is_percent_format(code)}
    is_visible = {sheet.name: not sheet.visibility for sheet in book.sheets()}
    for title in _chosen_titles(wanted, is_visible):
        sheet = book.sheet_by_name(title)
        filled = (row for row in range(sheet.nrows) if any(value != "" for value in sheet.row_values(row)))
        rows = {row: [_xls_value(cell, book) for cell in sheet.row(row)] for row in filled}
        merged = [((top, left), (below - 1, left)) for top, below, left, _ in sheet.merged_cells]
        percentages = [
            (row, column)
            for row, cells in rows.items()
            for column in range(len(cells))
            if sheet.cell_xf_index(row, column) in percent_styles
        ]
        yield _sheet(_sheet_name(file, title), rows, merged, percentages)


def worksheets(file: str, content: bytes, wanted: str | None) -> list[Sheet]:
    """Reads the sheet that is wanted, by name or number, or else each visible one."""
    read = _of_zip if content.startswith(_ZIP) else _of_xls
    try:
        return list(read(file, content, wanted))
    except InputError:
        # This is a ValueError too, but its message is already meant for the user.
        raise
    except _DAMAGE as error:
        raise InputError(f"{file} cannot be read as a workbook ({error}). Save it again as xlsx or CSV.") from None
