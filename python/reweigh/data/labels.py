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
from reweigh.caching import cached_property
from reweigh.errors import InputError

Label: TypeAlias = str | int | float | bool

# How files spell booleans, in small letters.
TRUTHS = {"false": False, "true": True}

# Integer ids usually lie in a narrow range, where counting them is faster than hashing and sorting. Counting takes a
# counter for every integer in the range, so it is used only where that is under this many for each row.
_MOST_COUNTERS_A_ROW = 4


@dataclass(frozen=True)
class Labels:
    """A column of labels. Indexing it selects rows, and keeps all the levels."""

    codes: Ints
    """Each row's position in `levels`, or -1 where it is missing."""
    levels: list[Label]
    is_declared: bool = False
    """Whether the user's table gives the column a categorical type."""

    @classmethod
    def of(cls, column: "Labels | NDArray[Any]") -> "Labels":
        """Any column as labels, with only the levels that occur. An array's are sorted, and others keep their order."""
        if isinstance(column, Labels):
            codes, used = _renumbered(column.codes, len(column.levels))
            if len(used) == len(column.levels):
                return cls(codes, column.levels)
            return cls(codes, [column.levels[position] for position in used])
        if isinstance(column, np.ma.MaskedArray):
            present = cls.of(column.compressed())
            codes = np.full(len(column), -1)
            codes[~np.ma.getmaskarray(column)] = present.codes
            return cls(codes, present.levels)
        if column.dtype == np.int64 and len(column) > 0:
            least = int(column.min())
            span = int(column.max()) - least
            if span < _MOST_COUNTERS_A_ROW * len(column):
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
        """Each row's label, or None."""
        # Here and below, the code -1 picks the extra entry at the end.
        return np.array([*self.levels, None], dtype=object)[self.codes]

    def numbers(self) -> Floats:
        """The number that each row's label spells, or NaN."""
        return np.array([*map(_as_float, self.levels), math.nan])[self.codes]


def joined(combinations: Sequence[Sequence[Label]], separator: str) -> list[str]:
    """A name for each combination of labels. Where two would read alike, their text is put in quotes."""
    names = [separator.join(map(str, labels)) for labels in combinations]
    # A name with quotes added may in turn read like another, so repeat until the names differ or quotes cannot help.
    while True:
        counts = Counter(names)
        if len(counts) == len(names):
            return names
        quoted = [
            separator.join(map(repr, labels)) if counts[name] > 1 else name
            for name, labels in zip(names, combinations, strict=True)
        ]
        if quoted == names:
            return names
        names = quoted


def _renumbered(codes: Ints, n_levels: int) -> tuple[Ints, Ints]:
    """Codes that skip the unused levels, and the old code of each level that is left. Missing stays -1."""
    # bincount takes no negative numbers, so shift the codes up by one and drop the count of the missing.
    counts = np.bincount(codes + 1, minlength=1)[1:]
    used = np.flatnonzero(counts)
    if len(used) == n_levels:
        return codes, used
    new_codes = np.full(n_levels + 1, -1)
    new_codes[used] = np.arange(len(used))
    return new_codes[codes], used


def _as_float(label: Label) -> float:
    """The number that a label spells, or NaN. An integer that is too large for a float gives infinity."""
    if isinstance(_as_number(label), str):
        return math.nan
    try:
        return float(label)
    except OverflowError:
        return math.inf


def _as_number(label: Label) -> Label:
    """The number that a label spells, as an int if it is whole; or else the label."""
    # Python would read the id "1_0" as 10.
    if isinstance(label, str) and "_" not in label:
        # Trying int first keeps long ids exact.
        for number_type in (int, float):
            try:
                return _as_number(number_type(label))
            except ValueError:
                continue
    return int(label) if isinstance(label, float) and label.is_integer() else label


def _in_other_precision(number: float) -> float:
    """Turns a decimal into its float32 form, or that form into the decimal. Any other number stays as it is.

    A float32 column holds 0.1 as 0.10000000149011612, and either should find the other among the levels.
    """
    with np.errstate(over="ignore"):
        single = np.float32(number)
    stored = float(single)
    written = float(str(single))
    if number == stored:
        return written
    if number == written:
        return stored
    return number


class Lookup:
    """Finds labels among known levels. Text matches text exactly; where one side is numeric, they match as numbers."""

    def __init__(self, column: str, levels: Sequence[Label]) -> None:
        self.column = column
        self.levels = levels
        self._positions = {level: position for position, level in enumerate(levels)}
        self._has_text = any(isinstance(level, str) for level in levels)

    def canonical(self, label: Label) -> Label:
        """One form for all the ways to write a label that would match each other."""
        if self._has_text and isinstance(label, str):
            return label
        return _as_number(label)

    def find(self, label: Label) -> int:
        """The label's position among the levels, or -1."""
        canonical = self.canonical(label)
        position = self._positions.get(canonical, -1)
        if position >= 0:
            return position
        if not self._has_text and isinstance(canonical, float):
            return self._positions.get(_in_other_precision(canonical), -1)
        if self._has_text and not isinstance(label, str):
            return self._find_spelling_of(label)
        return -1

    def find_all(self, labels: Labels) -> Ints:
        """Each row's position among the levels, or -1 if its label is unknown or missing."""
        return np.array([*map(self.find, labels.levels), -1], dtype=np.int64)[labels.codes]

    def _find_spelling_of(self, number: Label) -> int:
        """The position of the level whose text spells `number`, or -1. Refuses a number that several levels spell."""
        positions = self._positions_by_number.get(number, [-1])
        if len(positions) > 1:
            spellings = " or ".join(repr(self.levels[position]) for position in positions)
            raise InputError(
                f"{self.column!r} is the number {number}, which could be the level {spellings}. Give it as text.",
                column=self.column,
            )
        return positions[0]

    @cached_property
    def _positions_by_number(self) -> dict[Label, list[int]]:
        """The levels that spell each number, as both "7" and "007" spell 7."""
        positions: dict[Label, list[int]] = {}
        for position, level in enumerate(self.levels):
            positions.setdefault(_as_number(level), []).append(position)
        # The text TRUE from a file matches the boolean True. As a key, True equals 1, so a level "1" comes first.
        for position, level in enumerate(self.levels):
            truth = TRUTHS.get(str(level).casefold())
            if truth is not None:
                positions.setdefault(truth, [position])
        return positions
