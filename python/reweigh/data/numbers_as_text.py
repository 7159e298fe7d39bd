"""Telling a column of labels from one of numbers that a stray cell has turned into text."""

import re

import numpy as np

from reweigh.data.labels import Label, Labels
from reweigh.data.table import Table
from reweigh.errors import InputError, warn

# What programs write for a missing number, in small letters.
MISSING = {"", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null"}
CONTROL = {"control", "controls", "ctrl", "untreated"}

# What people and spreadsheets write for one. Python's "None" is among them, but "none" is a dose.
_NO_VALUE = re.compile(r"[-\u2013\u2014?*._]+|None|(?i:n[./ ]?[ad]\.?|missing|unknown|not \w+|no data|#[\w/]+[!?])")
# Labels that belong beside numbers, such as 3+, 5-9 and placebo.
_CLASS = re.compile(r"\d+ ?(\+|or more|- ?\d+)|none|placebo|sham|vehicle|solvent|blank|baseline|other")
# Up to this many numbers may be treatments, even with one row each.
_FEW_LEVELS = 8
# Where the usual level has this many rows, a word with one row stands out.
_REPLICATED = 3


def _marks_no_value(label: Label) -> bool:
    text = str(label).strip()
    return text.casefold() in MISSING or bool(_NO_VALUE.fullmatch(text))


def _is_class(label: Label) -> bool:
    text = str(label).strip().casefold()
    return text in CONTROL or bool(_CLASS.fullmatch(text))


def refuse_numbers_as_text(name: str, column: Labels, table: Table) -> None:
    """Refuses a predictor that would get a coefficient for each number, where one slope was probably meant."""
    labels = Labels.of(column)
    numbers = Labels(np.arange(len(labels.levels)), labels.levels).numbers()
    is_word = np.isnan(numbers)
    if not labels.has_text or is_word.all():
        return
    words = [labels.levels[at] for at in np.flatnonzero(is_word)]
    counts = np.bincount(labels.codes)
    usual_count = np.median(counts[~is_word])
    n_numbers = len(numbers) - len(words)
    are_measurements = n_numbers > _FEW_LEVELS and usual_count < _REPLICATED
    as_categories = f"For a coefficient for each of its {len(numbers):,} values, write C({_written(name, table)})."

    if words:
        are_lone = counts[is_word].max() == 1 and usual_count >= _REPLICATED
        are_strays = len(words) < n_numbers and (are_measurements or are_lone) and not all(map(_is_class, words))
        is_doubtful = are_strays or all(map(_marks_no_value, words))
        if is_doubtful and not column.is_declared:
            slope = "For one slope, correct that cell or make it missing, and convert the column to numbers."
            table.require(name, labels, ~is_word[labels.codes], f"among numbers. {slope} {as_categories}")
        return
    # Whole numbers alone may well be ids.
    if n_numbers > _FEW_LEVELS and (numbers != np.rint(numbers)).any():
        message = f"{name!r} holds numbers as text. For one slope, convert it to numbers. {as_categories}"
        if are_measurements and not column.is_declared:
            raise InputError(message, column=name)
        warn(message)


def _written(name: str, table: Table) -> str:
    return f"`{name}`" if name in table.columns and not name.isidentifier() else name
