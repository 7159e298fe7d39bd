"""Writing tables as CSV, TSV, JSON or xlsx."""

import csv
import io
import json
import math
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from reweigh.errors import InputError
from reweigh.files import replacing
from reweigh.reading.numbers import is_number
from reweigh.reading.text import RUNS_AS_FORMULA

# Excel's limit, less one row for the header.
MOST_SHEET_ROWS = 1_048_575
# A sheet's column is as wide as the texts in this many of its first rows. Measuring all rows would slow a long table.
_ROWS_MEASURED = 200
# Widths are in characters. A column has room for a number, and one long remark does not push the rest out of view.
_NARROWEST_COLUMN = 11
_WIDEST_COLUMN = 60


def _as_inert_text(value: object) -> str:
    """Puts an apostrophe before a text such as =A1, which a spreadsheet would otherwise run as a formula."""
    text = str(value)
    return f"'{text}" if RUNS_AS_FORMULA.match(text) and not is_number(text) else text


def _text_cells(column: "pd.Series[Any]") -> Iterable[str]:
    if column.dtype.kind == "f":
        return ("" if math.isnan(value) else f"{value:.15g}" for value in map(float, column.to_numpy()))
    codes, distinct = column.factorize()
    # A missing value's code is -1, which picks the empty text at the end.
    texts = [*map(_as_inert_text, distinct), ""]
    return (texts[code] for code in codes.tolist())


def _write_text(separator: str, table: pd.DataFrame, file: BinaryIO) -> None:
    content = io.StringIO()
    writer = csv.writer(content, delimiter=separator, lineterminator="\n")
    writer.writerow(map(_as_inert_text, table.columns))
    writer.writerows(zip(*(_text_cells(column) for _, column in table.items()), strict=True))
    text = content.getvalue()
    # Without a byte-order mark, Excel garbles every letter beyond ASCII.
    file.write(text.encode("utf-8" if text.isascii() else "utf-8-sig"))


def _write_json(table: pd.DataFrame, file: BinaryIO) -> None:
    """Writes a list with one record a line. JSON has no NaN or infinity, so those become null."""
    is_finite = table.notna() & ~table.isin([np.inf, -np.inf])
    records = table.astype(object).where(is_finite, None).to_dict("records")
    lines = ",\n".join(json.dumps(record, ensure_ascii=False) for record in records)
    file.write(f"[\n{lines}\n]\n".encode())


def _column_width(name: str, values: "pd.Series[Any]") -> int:
    texts = [name, *(value for value in values.head(_ROWS_MEASURED) if isinstance(value, str))]
    padded = max(map(len, texts)) + 2
    return min(max(padded, _NARROWEST_COLUMN), _WIDEST_COLUMN)


def _fill_sheet(book: xlsxwriter.Workbook, table: pd.DataFrame) -> None:
    bold = book.add_format({"bold": True, "bottom": 1})
    sheet = book.add_worksheet("Results")
    sheet.freeze_panes(1, 0)
    for column, name in enumerate(table.columns):
        sheet.set_column(column, column, _column_width(name, table[name]))
        sheet.write_string(0, column, name, bold)
    for row, values in enumerate(table.itertuples(index=False), 1):
        for column, value in enumerate(values):
            if isinstance(value, int | float) and math.isfinite(value):
                sheet.write(row, column, value)
            elif not pd.isna(value) and value != "":
                sheet.write_string(row, column, str(value))


def _write_workbook(table: pd.DataFrame, file: BinaryIO) -> None:
    if len(table) > MOST_SHEET_ROWS:
        raise InputError(f"A sheet holds at most {MOST_SHEET_ROWS:,} rows. Write this table as .csv.")
    # After a failure, XlsxWriter leaves its scratch files behind, and its zip archive open.
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch, io.BytesIO() as content:
        book = xlsxwriter.Workbook(content, {"constant_memory": True, "tmpdir": scratch})
        _fill_sheet(book, table)
        try:
            book.close()
        except FileCreateError as error:
            # XlsxWriter wraps the OSError. Dropping its traceback closes the archive while `content` is still open.
            os_error = error.args[0]
            raise os_error.with_traceback(None) from None
        file.write(content.getvalue())


WRITERS: dict[str, Callable[[pd.DataFrame, BinaryIO], None]] = {
    ".csv": partial(_write_text, ","),
    ".tsv": partial(_write_text, "\t"),
    ".json": _write_json,
    ".xlsx": _write_workbook,
}


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Writes a table in the format that the extension of `path` names."""
    with replacing(path) as file:
        WRITERS[path.suffix.lower()](table, file)
