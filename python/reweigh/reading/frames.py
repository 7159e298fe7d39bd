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


def _listed(option: str, names: object) -> list[str]:
    given = [names] if isinstance(names, str | int | float) else [] if names is None else names
    if not isinstance(given, list | tuple) or not all(isinstance(each, str | int | float) for each in given):
        raise InputError(f"{option} must be a text, or a list of texts, not {names!r}.")
    return [str(each) for each in given]


def _holds_remarks(column: Column) -> bool:
    """Remarks are words in a few rows. So is a label that needs filling down, but that starts in the first row."""
    has_words = any(text.casefold() not in MISSING and not is_number(text) for text in column.others)
    is_block_label = column.is_filled[0] and column.is_filled.sum() > 1
    return bool(has_words and column.is_filled.mean() < 0.5 and not is_block_label)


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
    if (spellings := _listed("control_dose", control_dose)) and dose is None:
        raise InputError("control_dose names values in the column of doses, so it needs dose=.")
    roles = dict.fromkeys(_listed("columns", columns), Role.EITHER)
    for role, names in ((Role.LABEL, labels), (Role.NUMBER, numbers), (Role.DOSE, dose)):
        roles |= dict.fromkeys(_listed(f"A column of {role.name.lower()}s", names), role)
    source = Source(
        os.fspath(path),
        None if sheet is None else str(sheet),
        encoding,
        decimal,
        exact_labels,
        spellings,
        if_categories="If the column holds categories, name it in labels=. To skip it, name the others in columns=.",
        if_numbers="For numbers, name it in numbers=.",
    )
    header = source.header(roles if columns else [])
    asked = {header.position(name, roles): name for name in roles}
    names = list(roles) if columns else [asked.get(at, name) for at, name in enumerate(header.names) if name]
    every, used = read_columns(header, names)
    remarks = {name: each for name, each in used.items() if name not in roles and _holds_remarks(each)}
    used = {name: each for name, each in used.items() if name not in remarks}
    for name, column in used.items():
        role = roles.get(name, Role.EITHER)
        roles[name] = Role.NUMBER if role is Role.EITHER and conversion.holds_truths(column) else role
    frame = converted(source, header, every, used, roles, {}).frame
    texts = {name: pd.Series(each.texts[each.codes]).where(each.is_filled) for name, each in remarks.items()}
    return _in_numpy_types(frame.assign(**texts)[names])


def _in_numpy_types(frame: pd.DataFrame) -> pd.DataFrame:
    """Booleans without gaps need no mask."""
    complete = [name for name, each in frame.items() if each.dtype == "boolean" and not each.hasnans]
    return frame.astype(dict.fromkeys(complete, bool))
