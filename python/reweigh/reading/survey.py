"""A look at the XML of an xlsx or ods sheet, before the calamine library reads its values.

calamine does not tell which cells are in a percent format, or which formulas lack their values. And it can tell how far
a sheet reaches only by loading it, which for one stray cell can take more memory than there is.
"""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, product
from xml.etree import ElementTree
from zipfile import ZipFile

from xlsxwriter.utility import xl_cell_to_rowcol

# A row and a column, each counted from 0.
Position = tuple[int, int]

# In xlsx, a cell is <c r="B2" s="its style" t="its type">, around any formula <f> and any value <v>. Each tag may have
# a prefix. This pattern finds the column's letters and the line of each cell that has content.
_FILLED = re.compile(rb'<(?:\w+:)?c\s[^>]*?\br="([A-Z]{1,3})(\d{1,7})"[^>]*(?<!/)>\s*<(?!/)')
# This one finds each cell that has a formula, with the attributes before and after its name, and with any value.
_FORMULA = re.compile(
    rb'<(?:\w+:)?c\s(?P<before>[^>]*?)\br="(?P<cell>[A-Z]{1,3}\d{1,7})"(?P<after>[^>]*)>'
    rb"\s*<(?:\w+:)?f\b[^>]*?(?:/>|>[^<]*</[^>]*>)\s*(?P<has_value><(?:\w+:)?v\b[^>]*>(?P<value>[^<]*))?"
)
_RECALCULATES = re.compile(rb'fullCalcOnLoad="(1|true)"')
# The percent formats that xlsx knows by number, so that a file need not define them.
_BUILT_IN_FORMATS: dict[str | None, str] = {"9": "0%", "10": "0.00%"}

# Names in the XML of ods.
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"
# An ods file writes a run of equal cells once, with their number. A longer run than this is taken for a formatted
# margin, so the rest of its cells are not listed.
_MOST_REPEATS = 10_000


@dataclass
class Survey:
    """What was found in one sheet."""

    n_filled: int = 0
    last_in_row: dict[int, int] = field(default_factory=dict)
    """For each row that has a value, the column of the last."""
    merged: list[tuple[Position, Position]] = field(default_factory=list)
    """The first and last cell of each merged range. It is filled only for ods, since calamine gives those of xlsx."""
    uncomputed: list[Position] = field(default_factory=list)
    """The formulas that were saved without their values."""
    percentages: list[Position] = field(default_factory=list)
    """The cells in a percent format."""


def is_percent_format(code: str) -> bool:
    """Whether a number format, such as 0.0%, shows 100 times a cell's value."""
    # A sign in quotation marks, or after a backslash, is mere text.
    return "%" in re.sub(r'"[^"]*"|\\.', "", code)


def _percent_styles(archive: ZipFile) -> list[int]:
    """The numbers of the cell styles that have a percent format."""
    if "xl/styles.xml" not in archive.namelist():
        return []
    root = ElementTree.fromstring(archive.read("xl/styles.xml"))
    own_formats = {each.get("numFmtId"): each.get("formatCode", "") for each in root.iterfind("{*}numFmts/{*}numFmt")}
    format_ids = (style.get("numFmtId") for style in root.iterfind("{*}cellXfs/{*}xf"))
    codes = (own_formats.get(format_id) or _BUILT_IN_FORMATS.get(format_id, "") for format_id in format_ids)
    return [number for number, code in enumerate(codes) if is_percent_format(code)]


def _cells_in_styles(xml: bytes, styles: list[int]) -> list[Position]:
    if not styles:
        return []
    any_style = "|".join(map(str, styles))
    pattern = rf'<(?:\w+:)?c\s(?=[^>]*\bs="(?:{any_style})")[^>]*?\br="([A-Z]{{1,3}}\d{{1,7}})"[^>]*(?<!/)>'
    return [xl_cell_to_rowcol(cell.decode()) for cell in re.findall(pattern.encode(), xml)]


def _has_value(formula: re.Match[bytes]) -> bool:
    if formula["value"]:
        return True
    # An empty value counts if the cell's type says that the formula gave a text.
    return bool(formula["has_value"]) and b'"str"' in formula["before"] + formula["after"]


def _uncomputed(xml: bytes, recalculates: bool) -> list[Position]:
    """Finds the formulas that lack their values.

    Programs that write formulas leave their values out, or write 0 for all of them and ask Excel to recalculate.
    """
    if b"f>" not in xml:
        return []
    formulas = list(_FORMULA.finditer(xml))
    are_placeholders = recalculates and all(formula["value"] in (None, b"", b"0") for formula in formulas)
    uncomputed = formulas if are_placeholders else [formula for formula in formulas if not _has_value(formula)]
    return [xl_cell_to_rowcol(formula["cell"].decode()) for formula in uncomputed]


def _path_of_sheet(archive: ZipFile, title: str) -> str:
    """Finds a sheet's XML in the archive. The workbook gives each title an id, and its relations give that a path."""
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    attributes = next(sheet.attrib for sheet in sheets if sheet.get("name") == title)
    relation_id = next(value for key, value in attributes.items() if key.endswith("}id"))
    relations = {each.get("Id"): each for each in ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))}
    # The path is either absolute or relative to the folder xl.
    target = relations[relation_id].attrib["Target"]
    return posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")


def _last_in_row(cells: list[tuple[bytes, bytes]]) -> dict[int, int]:
    """Gives each row's last column, from the letters and line of each filled cell in the file's order."""
    last_letters = {line: letters for letters, line in cells}
    # Most rows end in the same column, so each distinct one is converted once.
    columns = {}
    for letters in set(last_letters.values()):
        _, columns[letters] = xl_cell_to_rowcol(f"{letters.decode()}1")
    return {int(line) - 1: columns[letters] for line, letters in last_letters.items()}


def of_xlsx(archive: ZipFile, title: str) -> Survey:
    """Surveys one sheet of an xlsx file."""
    xml = archive.read(_path_of_sheet(archive, title))
    filled = _FILLED.findall(xml)
    recalculates = bool(_RECALCULATES.search(archive.read("xl/workbook.xml")))
    return Survey(
        n_filled=len(filled),
        last_in_row=_last_in_row(filled),
        uncomputed=_uncomputed(xml, recalculates),
        percentages=_cells_in_styles(xml, _percent_styles(archive)),
    )


def _add_ods_row(survey: Survey, row: int, n_rows: int, cells: ElementTree.Element) -> None:
    """Adds `cells` that are repeated over `n_rows` rows, starting at `row`."""
    column = 0
    for cell in cells:
        n_columns = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
        if cell.get(_VALUE_TYPE):
            # A run counts as one cell, since a value that is repeated a million times may still be a stray.
            survey.n_filled += 1
            last_column = column + n_columns - 1
            survey.last_in_row[row] = last_column
            survey.last_in_row[row + n_rows - 1] = last_column
        elif cell.get(f"{_TABLE}formula") and not len(cell):
            survey.uncomputed.append((row, column))
        if cell.get(_VALUE_TYPE) == "percentage":
            repeats = product(range(row, row + n_rows), range(column, column + n_columns))
            survey.percentages += islice(repeats, _MOST_REPEATS)
        n_spanned = int(cell.get(f"{_TABLE}number-rows-spanned", 1))
        if n_spanned > 1:
            survey.merged.append(((row, column), (row + n_spanned - 1, column)))
        column += n_columns


def of_ods(archive: ZipFile) -> Iterator[tuple[str, Survey]]:
    """Surveys all sheets of an ods file, and yields each one's title and survey."""
    survey = Survey()
    row = 0
    for _, element in ElementTree.iterparse(archive.open("content.xml")):
        if element.tag == f"{_TABLE}table-row":
            n_rows = int(element.get(f"{_TABLE}number-rows-repeated", 1))
            _add_ods_row(survey, row, n_rows, element)
            row += n_rows
            element.clear()
        elif element.tag == f"{_TABLE}table":
            yield element.get(f"{_TABLE}name", ""), survey
            survey = Survey()
            row = 0
