"""`reweigh.read`: the command line's reader, for library users."""

import os
from collections.abc import Sequence

import pandas as pd

from reweigh.data.numbers_as_text import MISSING
from reweigh.errors import InputError, require_choice
from reweigh.reading import conversion
from reweigh.reading.column import Column
from reweigh.reading.conversion import Role
from reweigh.reading.numbers import is_number
from reweigh.reading.table import Source, converted, read_columns

Names = str | Sequence[str]


def _as_texts(option: str, given: object) -> list[str]:
    """Checks an option that takes one text or number, or several."""
    if given is None:
        return []
    values = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(value, str | int | float) for value in values):
        raise InputError(f"{option} must be a text, or a list of texts, not {given!r}.")
    return [str(value) for value in values]


def _holds_remarks(column: Column) -> bool:
    """Whether a column is mostly empty, and has words in some rows."""
    has_words = any(text.casefold() not in MISSING and not is_number(text) for text in column.other_texts)
    is_mostly_empty = column.is_filled.mean() < 0.5
    # Labels that need filling down look the same, but they start in the first row.
    labels_blocks = column.is_filled[0] and column.is_filled.sum() > 1
    return bool(has_words and is_mostly_empty and not labels_blocks)


def _in_numpy_types(frame: pd.DataFrame) -> pd.DataFrame:
    """Turns pandas' booleans into NumPy's, in the columns that have no missing value."""
    complete = [name for name, column in frame.items() if column.dtype == "boolean" and not column.hasnans]
    return frame.astype(dict.fromkeys(complete, bool))


def _read_frame(source: Source, given_roles: dict[str, Role], *, only_those: bool) -> pd.DataFrame:
    """Reads the columns that have `given_roles`, and unless `only_those` are wanted, all others that have a name."""
    header = source.read_header(given_roles if only_those else [])
    # A column that the caller named keeps the caller's spelling.
    given_names = {header.position(name, taken=given_roles): name for name in given_roles}
    if only_those:
        names = list(given_roles)
    else:
        names = [given_names.get(position, name) for position, name in enumerate(header.names) if name]
    all_columns, named = read_columns(header, names)

    # Remarks stay text, and are spared the checks that labels must pass.
    remarks = {}
    used = {}
    roles = {}
    for name, column in named.items():
        if name not in given_roles and _holds_remarks(column):
            remarks[name] = pd.Series(column.texts[column.codes]).where(column.is_filled)
            continue
        used[name] = column
        roles[name] = given_roles.get(name, Role.EITHER)
        if roles[name] is Role.EITHER and conversion.holds_truths(column):
            # In this role, TRUE and FALSE become booleans and not labels.
            roles[name] = Role.NUMBER
    frame = converted(source, header, all_columns, used, roles, known={}).frame
    return _in_numpy_types(frame.assign(**remarks)[names])


def read(
    path: str | os.PathLike[str],
    columns: Names | None = None,
    *,
    labels: Names = (),
    numbers: Names = (),
    dose: str | None = None,
    control_dose: Names | float = (),
    sheet: str | int | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    exact_labels: bool = False,
) -> pd.DataFrame:
    """Reads a table as it was saved: text with any usual separator, or an xlsx, xls or ods workbook.

    Each column becomes numbers, booleans or a categorical, by what it holds.

    Args:
        columns: The columns to read, which also tell the sheet and the header row. By default, all that have a name.
        labels: Columns that hold labels, even if those look like numbers.
        numbers: Columns that hold numbers, even if those look like codes such as 007.
        dose: A column of doses, in which "control" is 0.
        control_dose: Further spellings of that 0, such as "Solvent control" or a measured 0.19.
        sheet: A sheet's name, or its number from 1. By default, the first visible one that has the columns.
        encoding: A text's encoding. By default, UTF-8, UTF-16 or cp1252.
        decimal: "point" or "comma", where the file's other numbers do not tell what 1,250 is.
        exact_labels: Whether labels that look alike, such as "Aa" and "aa", are different, and "NA" is a label.

    Raises:
        InputError: The file could be read in two ways, or not at all. The message names the line or cell.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be the name of a file, not {type(path).__name__}.")
    if decimal is not None:
        require_choice("decimal", decimal, ("point", "comma"))
    control_doses = _as_texts("control_dose", control_dose)
    if control_doses and dose is None:
        raise InputError("control_dose names values in the column of doses, so it needs dose=.")
    roles = dict.fromkeys(_as_texts("columns", columns), Role.EITHER)
    roles |= dict.fromkeys(_as_texts("A column of labels", labels), Role.LABEL)
    roles |= dict.fromkeys(_as_texts("A column of numbers", numbers), Role.NUMBER)
    roles |= dict.fromkeys(_as_texts("A column of doses", dose), Role.DOSE)
    source = Source(
        os.fspath(path),
        sheet=None if sheet is None else str(sheet),
        encoding=encoding,
        decimal=decimal,
        exact_labels=exact_labels,
        control_doses=control_doses,
        if_categories="If the column holds categories, name it in labels=. To skip it, name the others in columns=.",
        if_numbers="For numbers, name it in numbers=.",
    )
    return _read_frame(source, roles, only_those=bool(columns))
