"""Writing tables to files, and making sure beforehand that they can be written."""

import io
import json
import math
import os
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import numpy as np
import pandas as pd
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from reweigh.errors import InputError
from reweigh.files import replacing

MOST_SHEET_ROWS = 1_048_575
_RUNS_AS_FORMULA = re.compile(r"[=+\-@](?!\d*\.?\d*$)")


def _as_inert_text(value: object) -> object:
    """A spreadsheet that opens a CSV file runs a cell such as =A1, but not '=A1."""
    return f"'{value}" if isinstance(value, str) and _RUNS_AS_FORMULA.match(value) else value


def _write_text(separator: str, table: pd.DataFrame, file: BinaryIO) -> None:
    table = table.rename(columns=_as_inert_text)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(_as_inert_text)
    text = table.to_csv(sep=separator, index=False, float_format="%.15g", lineterminator="\n")
    # Without a byte-order mark, Excel garbles every letter beyond ASCII.
    file.write(text.encode("utf-8" if text.isascii() else "utf-8-sig"))


def _write_json(table: pd.DataFrame, file: BinaryIO) -> None:
    is_finite = table.notna() & ~table.isin([np.inf, -np.inf])
    records = table.astype(object).where(is_finite, None).to_dict("records")
    lines = ",\n".join(json.dumps(record, ensure_ascii=False) for record in records)
    file.write(f"[\n{lines}\n]\n".encode())


def _fill_sheet(book: xlsxwriter.Workbook, table: pd.DataFrame) -> None:
    bold = book.add_format({"bold": True, "bottom": 1})
    sheet = book.add_worksheet("Results")
    sheet.freeze_panes(1, 0)
    for column, name in enumerate(table.columns):
        longest = max([len(name), *(len(each) for each in table[name].head(200) if isinstance(each, str))])
        sheet.set_column(column, column, min(max(longest + 2, 11), 60))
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
            # Dropping the traceback closes that archive now, while `content` is still open.
            raise error.args[0].with_traceback(None) from None
        file.write(content.getvalue())


_WRITERS: dict[str, Callable[[pd.DataFrame, BinaryIO], None]] = {
    ".csv": partial(_write_text, ","),
    ".tsv": partial(_write_text, "\t"),
    ".json": _write_json,
    ".xlsx": _write_workbook,
}
_EXTENSIONS = {"output": list(_WRITERS), "report": [".html", ".htm"]}


def write_table(table: pd.DataFrame, path: Path) -> None:
    """In the format that the extension names."""
    with replacing(path) as file:
        _WRITERS[path.suffix.lower()](table, file)


def _is_read(path: Path, inputs: Iterable[str | None]) -> bool:
    for name in filter(None, inputs):
        with suppress(OSError):  # The output does not exist yet, or standard input is not a file.
            if os.path.samestat(path.stat(), os.stat(sys.stdin.fileno() if name == "-" else name)):
                return True
    return False


def require_writable(inputs: list[str | None], **outputs: Path | None) -> None:
    """Refuses, before any work is done, an output that cannot be written or that would replace an input."""
    taken: dict[str, str] = {}
    for option, path in outputs.items():
        if path is None:
            continue
        if _is_read(path, inputs):
            raise InputError(f"--{option} {path} would overwrite an input. Choose another name.")
        if option in _EXTENSIONS and path.suffix.lower() not in _EXTENSIONS[option]:
            raise InputError(f"--{option} {path} must end in one of {', '.join(_EXTENSIONS[option])}.")
        if not path.parent.is_dir():
            raise InputError(f"--{option} {path} cannot be written, because there is no folder {path.parent}.")
        if (other := taken.setdefault(os.path.realpath(path), option)) != option:
            raise InputError(f"--{other} and --{option} name the same file.")
