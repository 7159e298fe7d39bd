"""One column of a sheet, which knows where each of its values stood."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reweigh.arrays import Floats, Ints, Mask
from reweigh.caching import cached_property
from reweigh.errors import InputError
from reweigh.reading.numbers import plain_values
from reweigh.reading.sheets import Sheet
from reweigh.reading.text import as_text

Objects = NDArray[np.object_]

# A message quotes at most this many characters of a cell, which may hold a whole paragraph.
LONGEST_QUOTE = 60


@dataclass(frozen=True)
class Column:
    """A column's cells, as codes that point into its distinct texts.

    A text that can be only one number is called plain, and is converted at once. All the slower checks then look only
    at the other texts, and at each of them once, however long the column is.
    """

    sheet: Sheet
    position: int
    """Where the column stands in the sheet, counted from 0."""
    name: str
    rows: Ints
    """Where each value stands among the sheet's rows."""
    codes: Ints
    """Where each value stands among `texts`."""
    texts: Objects
    """The distinct texts, in order of first appearance."""
    plain: Floats
    """The value of each plain text, and NaN for the others."""

    @classmethod
    def of(cls, sheet: Sheet, position: int, name: str, rows: Ints, cells: Objects) -> "Column":
        distinct = _distinct_in_workbook(cells) if sheet.is_workbook else _distinct_in_text(cells)
        return cls(sheet, position, name, rows, distinct.codes, distinct.texts, distinct.plain)

    @cached_property
    def other_texts(self) -> list[str]:
        """The texts that are not plain numbers."""
        return list(self.texts[np.isnan(self.plain)])

    @cached_property
    def is_filled(self) -> Mask:
        return ~self.where(lambda text: not text)

    @property
    def has_plain_numbers(self) -> bool:
        return len(self.other_texts) < len(self.texts)

    def where(self, test: Callable[[str], object]) -> Mask:
        """The rows whose text is not a plain number, and passes `test`."""
        passes = np.zeros(len(self.texts), dtype=bool)
        passes[np.isnan(self.plain)] = [bool(test(text)) for text in self.other_texts]
        return passes[self.codes]

    def text_at(self, index: int) -> str:
        return str(self.texts[self.codes[index]])

    def _first_row(self, text: str) -> int:
        code = self.texts.tolist().index(text)
        return int(self.rows[(self.codes == code).argmax()])

    def place(self, text: str) -> str:
        """Names the first cell that holds `text`."""
        return self.sheet.place(self._first_row(text), self.position)

    def error(self, text: str, problem: str) -> InputError:
        """An error about the first cell that holds `text`. `problem` ends a sentence like "'dose' is 'x', "."""
        shown = repr(text[:LONGEST_QUOTE]) if text else "empty"
        return self.sheet.error(self._first_row(text), self.position, f"{self.name!r} is {shown}, {problem}")

    def take(self, kept: Mask) -> "Column":
        codes, used = pd.factorize(self.codes[kept])
        return replace(self, rows=self.rows[kept], codes=codes, texts=self.texts[used], plain=self.plain[used])


class _Distinct(NamedTuple):
    """The fields of a `Column` that come from its cells."""

    codes: Ints
    texts: Objects
    plain: Floats


def _distinct_in_text(cells: Objects) -> _Distinct:
    codes, texts = pd.factorize(cells)
    plain = plain_values(texts)
    is_other = np.isnan(plain)
    tidied = list(map(as_text, texts[is_other]))
    if tidied == texts[is_other].tolist():
        return _Distinct(codes, texts, plain)
    # Tidying may have made two texts equal, or made one plain.
    texts[is_other] = tidied
    new_codes, texts = pd.factorize(texts)
    return _Distinct(new_codes[codes], texts, plain_values(texts))


def _distinct_in_workbook(cells: Objects) -> _Distinct:
    """A workbook says which cells are numbers, so a text is plain if only such cells show it."""
    # The cells are compared as texts, because True and 1 are equal in Python.
    codes, texts = pd.factorize(np.array(list(map(as_text, cells)), dtype=object))
    is_number = np.array([type(cell) in (int, float) for cell in cells], dtype=bool)
    plain = np.full(len(texts), np.nan)
    plain[codes[is_number]] = cells[is_number]
    plain[codes[~is_number]] = np.nan
    return _Distinct(codes, texts, plain)
