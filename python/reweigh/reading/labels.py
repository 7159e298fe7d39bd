"""A column's texts as labels. Those that may be slips, or marks for no value, are refused."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from reweigh.data.labels import TRUTHS
from reweigh.data.numbers_as_text import MISSING
from reweigh.reading import numbers
from reweigh.reading.column import Column
from reweigh.reading.delimited import are_quoted
from reweigh.reading.text import as_text, folded, in_ascii_forms

_POINT_ZERO = re.compile(r"^(-?\d+)[.,]0+$")
# In this letter case it is a label, although NA in any other marks a missing value.
_SODIUM = "Na"


def _without_point_zero(label: str) -> str:
    """Turns 7.0 into 7. Programs that hold ids as decimals write them in that way."""
    return _POINT_ZERO.sub(r"\1", label)


def _marks_no_value(text: str) -> bool:
    return bool(text) and text.casefold() in MISSING and text != _SODIUM


def _is_bare_among_quoted(column: Column, mark: str) -> bool:
    """Whether `mark` never has quotation marks, although the first label does. That is how R writes a missing value."""
    label_rows = column.rows[~column.where(lambda text: text.casefold() in MISSING)]
    if are_quoted(column.sheet, label_rows[:1].tolist(), column.position) != [True]:
        return False
    mark_rows = column.rows[column.where(lambda text: text == mark)]
    return not any(are_quoted(column.sheet, mark_rows.tolist(), column.position))


def _doubtful_marks(column: Column, marks: list[str], is_exact: bool) -> list[str]:
    """Those of the `marks` for a missing value that could also be labels, as NA is for North America."""
    words = [text for text in column.other_texts if text.casefold() not in MISSING]
    are_numbers = all(map(numbers.is_number, words))
    are_truths = bool(words) and all(word.casefold() in TRUTHS for word in words)
    if are_truths or (are_numbers and not is_exact):
        return []
    return [mark for mark in marks if not _is_bare_among_quoted(column, mark)]


def _without_missing_marks(column: Column, known: list[str], is_exact: bool) -> Column:
    """Empties the cells that say NA or the like. One that may be a label is refused, or with `is_exact` is kept."""
    marks = [text for text in column.other_texts if _marks_no_value(text) and text not in known]
    if not marks:
        return column
    doubtful = _doubtful_marks(column, marks, is_exact)
    if doubtful and not is_exact:
        remedies = "If it is missing, empty the cell. If it is a label, give exact_labels=True."
        raise column.error(doubtful[0], f"which may be a label or a missing value. {remedies}")
    missing = set(marks) - set(doubtful)
    new_codes, texts = pd.factorize(np.array(["" if text in missing else text for text in column.texts], object))
    return replace(column, codes=new_codes[column.codes], texts=texts, plain=numbers.plain_values(texts))


def _likeness(label: str) -> str:
    """Gives the same text for labels that differ only in case, width, spaces, a final full stop, or as 7 and 7.0 do."""
    return _without_point_zero(folded(label)).replace(" ", "").removesuffix(".")


def _require_distinct(column: Column, labels: list[str], known: list[str]) -> None:
    """Refuses a label that looks like an earlier one, or a `known` one. `labels` has one for each of the texts."""
    known_labels = set(known)
    first_by_likeness = {_likeness(label): label for label in known}
    for text, label in zip(column.texts, labels, strict=True):
        if not label or label in known_labels:
            continue
        first = first_by_likeness.setdefault(_likeness(label), label)
        if first != label:
            owner = "the fit" if first in known_labels else column.place(column.texts[labels.index(first)])
            how = "letter case" if label.casefold() == first.casefold() else "how they are typed"
            raise column.error(
                text,
                f"but {owner} has {first!r}, and they differ only in {how}. "
                "Write them alike, or give exact_labels=True if they are different.",
            )


def _respelled(texts: list[str], known: list[str]) -> list[str]:
    """Gives one spelling to labels that no one means to be different, which is the `known` one if there is any."""
    # A known label is found by its own spelling, or else by the way that a file would show it.
    known_by_spelling = {_without_point_zero(as_text(label)): label for label in known}
    known_by_spelling |= {label: label for label in known}
    # Keyboards and word processors choose a letter's width, a dash or an apostrophe on their own. Later entries win
    # here, so a known spelling is preferred, and then one in ASCII.
    preferred = {in_ascii_forms(label): label for label in (*texts, *filter(str.isascii, texts), *known)}
    labels = []
    for text in texts:
        label = text if text in known_by_spelling else preferred[in_ascii_forms(text)]
        labels.append(known_by_spelling.get(label) or known_by_spelling.get(_without_point_zero(label), label))
    return labels


def _in_order(labels: set[str]) -> list[str]:
    """Sorts labels by size if all are numbers with one decimal mark, and otherwise as text.

    The order matters, because the first becomes a model's reference level.
    """
    for mark in ".,":
        values = {label: value for label in labels if (value := numbers.parse(label, mark)) is not None}
        if len(values) == len(labels):
            return sorted(labels, key=lambda label: (values[label], label))
    return sorted(labels)


def as_labels(column: Column, known: Iterable[str], is_exact: bool) -> "pd.Categorical[str]":
    """Reads a column as labels, which stay text even if they look like numbers.

    `known` holds a fit's labels, which new data should spell in the same way. With `is_exact`, labels that look alike
    are taken to be different.
    """
    for text in column.other_texts:
        if numbers.SPREADSHEET_ERROR.fullmatch(text):
            cause, remedy = numbers.why_not(text)
            raise column.error(text, f"{cause} {remedy}")
    known = list(known)
    column = _without_missing_marks(column, known, is_exact)
    labels = column.texts.tolist()
    if not is_exact:
        labels = _respelled(labels, known)
        _require_distinct(column, labels, known)
    levels = pd.Index(_in_order(set(labels) - {""}))
    # The empty text is not a level, so it gets the code -1, which marks a missing value.
    level_of_text = levels.get_indexer(pd.Index(labels))
    return pd.Categorical.from_codes(level_of_text[column.codes], levels)
