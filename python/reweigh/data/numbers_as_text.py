"""Telling a column of labels from one of numbers that a stray cell has turned into text."""

import re

import numpy as np

from reweigh.data.labels import Label, Labels
from reweigh.data.table import Table
from reweigh.errors import InputError, warn

# What programs write for a missing number, in small letters.
MISSING = {"", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null"}
# What people write for a control in a column of doses, in small letters.
CONTROL = {"control", "controls", "ctrl", "untreated"}

# What people and spreadsheets write for a missing number. Python's "None" is among them, but "none" is a dose.
_NO_VALUE = re.compile(r"[-\u2013\u2014?*._]+|None|(?i:n[./ ]?[ad]\.?|missing|unknown|not \w+|no data|#[\w/]+[!?])")
# Labels that belong beside numbers in a true category, such as 3+, 5-9 and placebo.
_CLASS = re.compile(r"\d+ ?(\+|or more|- ?\d+)|none|placebo|sham|vehicle|solvent|blank|baseline|other")
# Up to this many distinct numbers may be treatments, even with one row each. A higher limit lets more measurements pass
# as categories, and a lower one refuses more true categories.
_FEW_LEVELS = 8
# Numbers count as replicated if the median one has this many rows. Then they look like treatments, not measurements,
# and a word with only one row stands out among them.
_REPLICATED = 3


def _marks_no_value(label: Label) -> bool:
    text = str(label).strip()
    return text.casefold() in MISSING or bool(_NO_VALUE.fullmatch(text))


def _is_class(label: Label) -> bool:
    text = str(label).strip().casefold()
    return text in CONTROL or bool(_CLASS.fullmatch(text))


def refuse_numbers_as_text(name: str, column: Labels, table: Table) -> None:
    """Refuses a column of text that would get a coefficient for each number, where one slope was probably meant.

    Where the signs are weaker, it only warns. A column that the user has made categorical is never refused.
    """
    labels = Labels.of(column)
    if not labels.has_text:
        return
    # These arrays have an entry for each level.
    numbers = Labels(np.arange(len(labels.levels)), labels.levels).numbers()
    is_word = np.isnan(numbers)
    if is_word.all():
        return
    row_counts = np.bincount(labels.codes)

    words = [labels.levels[position] for position in np.flatnonzero(is_word)]
    n_numbers = len(numbers) - len(words)
    are_many = n_numbers > _FEW_LEVELS
    are_replicated = np.median(row_counts[~is_word]) >= _REPLICATED
    are_measurements = are_many and not are_replicated
    as_categories = f"For a coefficient for each of its {len(numbers):,} values, write C({_written(name, table)})."

    if words:
        are_lone_words = are_replicated and row_counts[is_word].max() == 1
        stand_out = len(words) < n_numbers and (are_measurements or are_lone_words)
        are_strays = stand_out and not all(map(_is_class, words))
        is_doubtful = are_strays or all(map(_marks_no_value, words))
        if is_doubtful and not column.is_declared:
            as_slope = "For one slope, correct that cell or make it missing, and convert the column to numbers."
            table.require(name, labels, ~is_word[labels.codes], f"among numbers. {as_slope} {as_categories}")
        return

    # Every label spells a number. If all are whole, they may well be ids.
    if are_many and (numbers != np.rint(numbers)).any():
        message = f"{name!r} holds numbers as text. For one slope, convert it to numbers. {as_categories}"
        if are_measurements and not column.is_declared:
            raise InputError(message, column=name)
        warn(message)


def _written(name: str, table: Table) -> str:
    """A variable as a formula must write it: in backticks, if it is a column with an odd name."""
    return f"`{name}`" if name in table.columns and not name.isidentifier() else name
