"""What calamine does not tell of an xlsx or ods sheet, or cannot be asked without the risk of running out of memory."""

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

_FILLED = re.compile(rb'<(?:\w+:)?c\s[^>]*?\br="([A-Z]{1,3})(\d{1,7})"[^>]*(?<!/)>\s*<(?!/)')
_FORMULA = re.compile(
    rb'<(?:\w+:)?c\s(?P<before>[^>]*?)\br="(?P<cell>[A-Z]{1,3}\d{1,7})"(?P<after>[^>]*)>'
    rb"\s*<(?:\w+:)?f\b[^>]*?(?:/>|>[^<]*</[^>]*>)\s*(?P<has_value><(?:\w+:)?v\b[^>]*>(?P<value>[^<]*))?"
)
_RECALCULATES = re.compile(rb'fullCalcOnLoad="(1|true)"')
_BUILT_IN_FORMATS: dict[str | None, str] = {"9": "0%", "10": "0.00%"}
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
# More equal neighbours than this are a formatted margin, not data.
_MOST_REPEATS = 10_000
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


@dataclass
class Survey:
    n_filled: int = 0
    last_in_row: dict[int, int] = field(default_factory=dict)
    """For each row that has a value, the column of the last."""
    merged: list[tuple[Position, Position]] = field(default_factory=list)
    """The first and last cell of each range. It is filled only for ods."""
    uncomputed: list[Position] = field(default_factory=list)
    """The formulas that were saved without their values."""
    percentages: list[Position] = field(default_factory=list)
    """The cells in a percent format."""


def is_percent_format(code: str) -> bool:
    """A sign in quotation marks, or after a backslash, is mere text and does not scale the number."""
    return "%" in re.sub(r'"[^"]*"|\\.', "", code)


def _percentages(xml: bytes, archive: ZipFile) -> list[Position]:
    if "xl/styles.xml" not in archive.namelist():
        return []
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    codes = {each.get("numFmtId"): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/{*}numFmt")}
    formats = (
        codes.get(each.get("numFmtId")) or _BUILT_IN_FORMATS.get(each.get("numFmtId"), "")
        for each in styles.iterfind("{*}cellXfs/{*}xf")
    )
    if not (numbers := "|".join(str(at) for at, code in enumerate(formats) if is_percent_format(code))):
        return []
    pattern = rf'<(?:\w+:)?c\s(?=[^>]*\bs="(?:{numbers})")[^>]*?\br="([A-Z]{{1,3}}\d{{1,7}})"[^>]*(?<!/)>'
    return [xl_cell_to_rowcol(each.decode()) for each in re.findall(pattern.encode(), xml)]


def _uncomputed(xml: bytes, recalculates: bool) -> list[Position]:
    """Programs that write formulas leave their values out, or write 0 for all and ask Excel to recalculate."""
    formulas = list(_FORMULA.finditer(xml)) if b"f>" in xml else []
    are_placeholders = recalculates and all(each["value"] in (None, b"", b"0") for each in formulas)

    def is_computed(formula: re.Match[bytes]) -> bool:
        is_empty_text = formula["has_value"] and b'"str"' in formula["before"] + formula["after"]
        return bool(formula["value"] or is_empty_text) and not are_placeholders

    return [xl_cell_to_rowcol(each["cell"].decode()) for each in formulas if not is_computed(each)]


def _part_of(archive: ZipFile, title: str) -> str:
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    attributes = next(each.attrib for each in sheets if each.get("name") == title)
    link = next(value for key, value in attributes.items() if key.endswith("}id"))
    targets = {each.get("Id"): each for each in ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))}
    return posixpath.normpath(posixpath.join("/xl", targets[link].attrib["Target"])).lstrip("/")


def of_xlsx(archive: ZipFile, title: str) -> Survey:
    xml = archive.read(_part_of(archive, title))
    cells = _FILLED.findall(xml)
    letters = {line: column for column, line in cells}
    columns = {each: xl_cell_to_rowcol(f"{each.decode()}1")[1] for each in set(letters.values())}
    last_in_row = {int(line) - 1: columns[each] for line, each in letters.items()}
    recalculates = bool(_RECALCULATES.search(archive.read("xl/workbook.xml")))
    return Survey(len(cells), last_in_row, [], _uncomputed(xml, recalculates), _percentages(xml, archive))


def _add_ods_row(survey: Survey, row: int, n_rows: int, cells: ElementTree.Element) -> None:
    column = 0
    for cell in cells:
        n_columns = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
        if cell.get(_VALUE_TYPE):
            # A value that is repeated a million times is as likely to be a stray as a single one.
            survey.n_filled += 1
            survey.last_in_row[row] = survey.last_in_row[row + n_rows - 1] = column + n_columns - 1
        elif cell.get(f"{_TABLE}formula") and not len(cell):
            survey.uncomputed.append((row, column))
        if cell.get(_VALUE_TYPE) == "percentage":
            repeats = product(range(row, row + n_rows), range(column, column + n_columns))
            survey.percentages += islice(repeats, _MOST_REPEATS)
        if (n_spanned := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
            survey.merged.append(((row, column), (row + n_spanned - 1, column)))
        column += n_columns


def of_ods(archive: ZipFile) -> Iterator[tuple[str, Survey]]:
    """Each sheet's, with its title."""
    survey, row = Survey(), 0
    for _, element in ElementTree.iterparse(archive.open("content.xml")):
        if element.tag == f"{_TABLE}table-row":
            n_rows = int(element.get(f"{_TABLE}number-rows-repeated", 1))
            _add_ods_row(survey, row, n_rows, element)
            row += n_rows
            element.clear()
        elif element.tag == f"{_TABLE}table":
            yield element.get(f"{_TABLE}name", ""), survey
            survey, row = Survey(), 0
