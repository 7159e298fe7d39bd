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
_SODIUM = "Na"


def _marks_no_value(text: str) -> bool:
    return bool(text) and text.casefold() in MISSING and text != _SODIUM


def _are_bare_among_quoted(column: Column, mark: str) -> bool:
    """R puts every label in quotation marks, and writes NA without them."""
    bare = column.rows[column.where(mark.__eq__)].tolist()
    example = column.rows[~column.where(lambda text: text.casefold() in MISSING)][:1].tolist()
    sheet, position = column.sheet, column.position
    return are_quoted(sheet, example, position) == [True] and not any(are_quoted(sheet, bare, position))


def _without_missing_marks(column: Column, known: list[str], is_exact: bool) -> Column:
    """The column with empty cells in place of NA and its like, where those cannot be labels."""
    if not (marks := [text for text in column.others if _marks_no_value(text) and text not in known]):
        return column
    words = [text for text in column.others if text.casefold() not in MISSING]
    is_numbered = all(map(numbers.is_number, words)) and not is_exact
    if not (is_numbered or (all(word.casefold() in TRUTHS for word in words) and words)):
        doubtful = [mark for mark in marks if not _are_bare_among_quoted(column, mark)]
        if doubtful and not is_exact:
            remedies = "If it is missing, empty the cell. If it is a label, give exact_labels=True."
            raise column.error(doubtful[0], f"which may be a label or a missing value. {remedies}")
        marks = [mark for mark in marks if mark not in doubtful]
    codes, texts = pd.factorize(np.array(["" if text in marks else text for text in column.texts], object))
    return replace(column, codes=codes[column.codes], texts=texts, plain=numbers.plain_values(texts))


def _likeness(label: str) -> str:
    """One form for labels that differ only in case, width, spaces, a final full stop, or as 7 and 7.0 do."""
    return _POINT_ZERO.sub(r"\1", folded(label)).replace(" ", "").removesuffix(".")


def _require_distinct(column: Column, labels: list[str], known: list[str]) -> None:
    first_like, levels = {_likeness(label): label for label in known}, set(known)
    for text, label in zip(column.texts, labels, strict=True):
        if label and label not in levels and (other := first_like.setdefault(_likeness(label), label)) != label:
            owner = "the fit" if other in levels else column.place(column.texts[labels.index(other)])
            how = "letter case" if label.casefold() == other.casefold() else "how they are typed"
            raise column.error(
                text,
                f"but {owner} has {other!r}, and they differ only in {how}. "
                "Write them alike, or give exact_labels=True if they are different.",
            )


def _respelled(texts: list[str], known: list[str]) -> list[str]:
    """Gives one spelling to labels that no one means to be different, which is the `known` one if there is any."""
    # Programs that hold ids as decimals write 7 as 7.0.
    of_fit = {_POINT_ZERO.sub(r"\1", as_text(label)): label for label in known} | {label: label for label in known}
    # Keyboards and word processors choose a letter's width, a dash or an apostrophe on their own.
    by_form = {in_ascii_forms(label): label for label in (*texts, *filter(str.isascii, texts), *known)}
    labels = (by_form[in_ascii_forms(text)] if text not in of_fit else text for text in texts)
    return [of_fit.get(label) or of_fit.get(_POINT_ZERO.sub(r"\1", label), label) for label in labels]


def _in_order(labels: set[str]) -> list[str]:
    """By size if all are numbers with one decimal mark, and otherwise as text. The first is a model's reference."""
    for mark in ".,":
        values = {label: value for label in labels if (value := numbers.parse(label, mark)) is not None}
        if len(values) == len(labels):
            return sorted(labels, key=lambda label: (values[label], label))
    return sorted(labels)


def as_labels(column: Column, known: Iterable[str], is_exact: bool) -> "pd.Categorical[str]":
    """Labels stay text. `known` holds those of a fit, which new data should spell in the same way."""
    for text in filter(numbers.SPREADSHEET_ERROR.fullmatch, column.others):
        raise column.error(text, " ".join(numbers.why_not(text)))
    known = list(known)
    column = _without_missing_marks(column, known, is_exact)
    labels = column.texts.tolist()
    if not is_exact:
        labels = _respelled(labels, known)
        _require_distinct(column, labels, known)
    levels = _in_order(set(labels) - {""})
    return pd.Categorical.from_codes(pd.Index(levels).get_indexer(pd.Index(labels))[column.codes], pd.Index(levels))
