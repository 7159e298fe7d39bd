"""One column of a sheet, which knows where each of its values stood."""

from collections.abc import Callable
from dataclasses import dataclass, replace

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


@dataclass(frozen=True)
class Column:
    """Each distinct text is kept once, and those that are plainly numbers are not looked at again."""

    sheet: Sheet
    position: int
    name: str
    rows: Ints
    """Where each value stands among the sheet's rows."""
    codes: Ints
    texts: Objects
    """In order of first appearance."""
    plain: Floats
    """The value of each text that is a number beyond doubt, and NaN for the others."""

    @classmethod
    def of(cls, sheet: Sheet, position: int, name: str, rows: Ints, cells: Objects) -> "Column":
        distinct = _of_workbook if sheet.separator is None else _of_text
        return cls(sheet, position, name, rows, *distinct(cells))

    @cached_property
    def others(self) -> list[str]:
        """The texts that are not plain numbers."""
        return list(self.texts[np.isnan(self.plain)])

    @cached_property
    def is_filled(self) -> Mask:
        return ~self.where(lambda text: not text)

    @property
    def has_plain_numbers(self) -> bool:
        return len(self.others) < len(self.texts)

    def where(self, test: Callable[[str], object]) -> Mask:
        """The rows whose text is not a plain number, and passes `test`."""
        passes = np.zeros(len(self.texts), dtype=bool)
        passes[np.isnan(self.plain)] = [bool(test(text)) for text in self.others]
        return passes[self.codes]

    def text_at(self, index: int) -> str:
        return str(self.texts[self.codes[index]])

    def _first_row(self, text: str) -> int:
        return int(self.rows[(self.codes == self.texts.tolist().index(text)).argmax()])

    def place(self, text: str) -> str:
        return self.sheet.place(self._first_row(text), self.position)

    def error(self, text: str, problem: str) -> InputError:
        shown = repr(text[:60]) if text else "empty"
        return self.sheet.error(self._first_row(text), self.position, f"{self.name!r} is {shown}, {problem}")

    def take(self, kept: Mask) -> "Column":
        codes, used = pd.factorize(self.codes[kept])
        return replace(self, rows=self.rows[kept], codes=codes, texts=self.texts[used], plain=self.plain[used])


def _of_text(cells: Objects) -> tuple[Ints, Objects, Floats]:
    codes, texts = pd.factorize(cells)
    plain = plain_values(texts)
    is_other = np.isnan(plain)
    tidied = list(map(as_text, texts[is_other]))
    if tidied == texts[is_other].tolist():
        return codes, texts, plain
    texts[is_other] = tidied
    merged, texts = pd.factorize(texts)
    return merged[codes], texts, plain_values(texts)


def _of_workbook(cells: Objects) -> tuple[Ints, Objects, Floats]:
    """A workbook says which cells are numbers. All become text first, because True and 1 are equal in Python."""
    codes, texts = pd.factorize(np.array(list(map(as_text, cells)), dtype=object))
    is_number = np.array([type(cell) in (int, float) for cell in cells], dtype=bool)
    plain = np.full(len(texts), np.nan)
    plain[codes[is_number]] = cells[is_number]
    plain[codes[~is_number]] = np.nan
    return codes, texts, plain
