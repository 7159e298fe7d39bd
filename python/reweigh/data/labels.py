"""Columns of labels, and how labels in new data are matched to those that a fit has seen."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reweigh.arrays import Floats, Ints
from reweigh.errors import InputError

Label: TypeAlias = str | int | float | bool

TRUTHS = {"false": False, "true": True}


@dataclass(frozen=True)
class Labels:
    """Each row's position in `levels`, or -1 where it is missing. Indexing selects rows."""

    codes: Ints
    levels: list[Label]
    is_declared: bool = False
    """Whether the user's table gives the column a categorical type."""

    @classmethod
    def of(cls, column: "Labels | NDArray[Any]") -> "Labels":
        """The labels that occur in a column: in a categorical's own order, and otherwise sorted."""
        if isinstance(column, Labels):
            codes, used = _renumbered(column.codes, len(column.levels))
            return cls(codes, column.levels if len(used) == len(column.levels) else [column.levels[at] for at in used])
        if isinstance(column, np.ma.MaskedArray):
            present, codes = cls.of(column.compressed()), np.full(len(column), -1)
            codes[~np.ma.getmaskarray(column)] = present.codes
            return cls(codes, present.levels)
        # Ids usually lie in a narrow range, where counting them is faster than hashing and sorting.
        is_whole = column.dtype == np.int64 and len(column) > 0
        if is_whole and (span := int(column.max()) - (least := int(column.min()))) < 4 * len(column):
            codes, used = _renumbered(column - least, span + 1)
            return cls(codes, (used + least).tolist())
        codes, levels = pd.factorize(column, sort=True)
        return cls(codes.astype(np.int64, copy=False), levels.tolist())

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Labels":
        return Labels(self.codes[rows], self.levels, self.is_declared)

    @property
    def has_text(self) -> bool:
        return any(isinstance(level, str) for level in self.levels)

    def values(self) -> NDArray[np.object_]:
        return np.array([*self.levels, None], dtype=object)[self.codes]

    def numbers(self) -> Floats:
        """The number that each row's label spells, or NaN."""
        return np.array([*map(_as_float, self.levels), math.nan])[self.codes]


def joined(combinations: Sequence[Sequence[Label]], separator: str) -> list[str]:
    """A name for each combination of labels. Where two would read alike, their text is put in quotes."""
    names = [separator.join(map(str, labels)) for labels in combinations]
    while len(counts := Counter(names)) < len(names):
        quoted = [
            separator.join(map(repr, labels)) if counts[name] > 1 else name
            for name, labels in zip(names, combinations, strict=True)
        ]
        if quoted == names:
            break
        names = quoted
    return names


def _renumbered(codes: Ints, n_levels: int) -> tuple[Ints, Ints]:
    """Codes that skip the unused levels, and which levels those codes stand for. Missing stays -1."""
    used = np.flatnonzero(np.bincount(codes + 1, minlength=1)[1:])
    if len(used) == n_levels:
        return codes, used
    numbers = np.full(n_levels + 1, -1)
    numbers[used] = np.arange(len(used))
    return numbers[codes], used


def _as_float(label: Label) -> float:
    try:
        return math.nan if isinstance(_as_number(label), str) else float(label)
    except OverflowError:
        return math.inf


def _as_number(label: Label) -> Label:
    """The number that a label spells, as an int if it is whole; or else the label."""
    if isinstance(label, str) and "_" not in label:
        for kind in (int, float):
            try:
                return _as_number(kind(label))
            except ValueError:
                continue
    return int(label) if isinstance(label, float) and label.is_integer() else label


def _in_other_precision(number: float) -> float:
    """A float32 column holds 0.1 as 0.10000000149011612. This turns either into the other, and leaves the rest."""
    with np.errstate(over="ignore"):
        single = np.float32(number)
    stored, written = float(single), float(str(single))
    return written if number == stored else stored if number == written else number


class Lookup:
    """Finds labels among known levels. Text matches text exactly; where one side is numeric, they match as numbers."""

    def __init__(self, column: str, levels: Sequence[Label]) -> None:
        self.column, self.levels = column, levels
        self._positions = {level: position for position, level in enumerate(levels)}
        self._is_numeric = not any(isinstance(level, str) for level in levels)
        self._spelled: dict[Label, list[int]] | None = None

    def canonical(self, label: Label) -> Label:
        """One form for all the ways to write a label that would match each other."""
        return _as_number(label) if self._is_numeric or not isinstance(label, str) else label

    def find(self, label: Label) -> int:
        """The label's position, or -1."""
        position = self._positions.get(canonical := self.canonical(label), -1)
        if position < 0 and self._is_numeric and isinstance(canonical, float):
            return self._positions.get(_in_other_precision(canonical), -1)
        if position >= 0 or self._is_numeric or isinstance(label, str):
            return position
        if self._spelled is None:
            self._spelled = {}
            for index, level in enumerate(self.levels):
                self._spelled.setdefault(_as_number(level), []).append(index)
            # A file's TRUE is a table's True, which equals 1.
            for index, level in enumerate(self.levels):
                if (truth := TRUTHS.get(str(level).casefold())) is not None:
                    self._spelled.setdefault(truth, [index])
        matches = self._spelled.get(label, [-1])
        if len(matches) > 1:
            spellings = " or ".join(repr(self.levels[index]) for index in matches)
            raise InputError(
                f"{self.column!r} is the number {label}, which could be the level {spellings}. Give it as text.",
                column=self.column,
            )
        return matches[0]

    def find_all(self, labels: Labels) -> Ints:
        """Each row's position, or -1 if it is unknown or missing."""
        return np.array([*map(self.find, labels.levels), -1], dtype=np.int64)[labels.codes]
