"""Grouping factors: which level each row belongs to, in the fitted data and in new data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from reweigh import seeds
from reweigh.arrays import Codes, Ints
from reweigh.caching import cached_property
from reweigh.errors import InputError
from reweigh.model.interpreter import Categorical
from reweigh.model.labels import Label, Labels, Lookup
from reweigh.model.table import Table
from reweigh.model.terms import Term


def combine(columns: list[Labels]) -> tuple[Ints, Ints]:
    """Numbers the combinations of labels that occur, in sorted order. Also returns a row that has each."""
    codes = columns[0].codes
    for column in columns[1:]:
        codes = pd.factorize(codes * len(column.levels) + column.codes, sort=True)[0]
    rows = np.empty(codes.max() + 1, dtype=np.int64)
    rows[codes] = np.arange(len(codes))
    return codes, rows


@dataclass(frozen=True)
class Placement:
    """Where some rows fall in a factor. `codes` numbers the levels among them, and the rest describes those."""

    codes: Ints
    fitted: Ints
    """The level's position among the fitted ones, or -1 if it is unseen."""
    labels: list[tuple[Label, ...]]

    def stream_keys(self, levels: Ints) -> Any:
        """Keys that depend on the labels alone, so a level's fresh effect is the same in any table."""
        return np.array([seeds.key(repr(self.labels[level])) for level in levels], dtype=np.uint64)


@dataclass(frozen=True)
class Grouping:
    """A factor such as `site` or `site:plate`. A level is a combination of its variables' values."""

    by: Term
    _learned: dict[str, Any]
    _levels: list[list[Label]]
    _combinations: Ints
    """Variables x levels: positions in `_levels`."""

    @classmethod
    def learn(cls, by: Term, table: Table) -> tuple["Grouping", Codes]:
        learned: dict[str, Any] = {}
        columns = _evaluate(by, table, learned)
        codes, rows = combine(columns)
        combinations = np.array([column.codes[rows] for column in columns])
        return cls(by, learned, [column.levels for column in columns], combinations), codes.astype(np.uint32)

    @property
    def name(self) -> str:
        return ":".join(expression.text for expression in self.by)

    @property
    def n_levels(self) -> int:
        return int(self._combinations.shape[1])

    @cached_property
    def labels(self) -> list[Label]:
        """The ids themselves, or for several variables, their values joined by colons."""
        if len(self.by) == 1:
            return self._levels[0]
        return [
            ":".join(str(levels[at]) for levels, at in zip(self._levels, combination, strict=True))
            for combination in self._combinations.T.tolist()
        ]

    @cached_property
    def _lookups(self) -> list[Lookup]:
        return [Lookup(each.text, levels) for each, levels in zip(self.by, self._levels, strict=True)]

    @cached_property
    def _positions(self) -> dict[tuple[int, ...], int]:
        return {tuple(combination): level for level, combination in enumerate(self._combinations.T.tolist())}

    def place(self, table: Table) -> Placement:
        columns = _evaluate(self.by, table, self._learned)
        codes, rows = combine(columns)
        found, labels = [], []
        for lookup, column in zip(self._lookups, columns, strict=True):
            positions, values = lookup.find_all(column[rows]).tolist(), column[rows].values()
            spelled = (lookup.levels[at] if at >= 0 else value for at, value in zip(positions, values, strict=True))
            found.append(positions)
            labels.append(list(map(lookup.canonical, spelled)))
        fitted = np.array([self._positions.get(each, -1) for each in zip(*found, strict=True)], dtype=np.int64)
        return Placement(codes, fitted, list(zip(*labels, strict=True)))


def _evaluate(by: Term, table: Table, learned: dict[str, Any]) -> list[Labels]:
    columns = []
    for expression in by:
        value = expression.evaluate(table, learned)
        value = value.labels if isinstance(value, Categorical) else value
        if not (isinstance(value, Labels) or (isinstance(value, np.ndarray) and value.shape == (len(table),))):
            raise InputError(f"The grouping factor {expression.text} must give one label in each row.")
        columns.append(labels := Labels.of(value))
        table.require(expression.text, labels, labels.codes >= 0, "but each row needs a group.")
    return columns
