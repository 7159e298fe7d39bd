"""Grouping factors: which level each row belongs to, in the fitted data and in new data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from reweigh import seeds
from reweigh.arrays import Codes, Ints
from reweigh.caching import cached_property
from reweigh.data.labels import Label, Labels, Lookup, joined
from reweigh.data.table import Table
from reweigh.errors import InputError
from reweigh.formula.algebra import Product
from reweigh.formula.interpreter import Categorical
from reweigh.formula.learned import Learned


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

    by: Product
    learned: Learned
    values: list[list[Label]]
    """Each variable's distinct values."""
    combinations: Ints
    """Variables x levels: positions in `values`."""

    @classmethod
    def learn(cls, by: Product, table: Table, learned: Learned) -> tuple["Grouping", Codes]:
        """Also returns each row's level."""
        columns = [_as_labels(each.text, each.learn(table, learned), table) for each in by]
        codes, rows = combine(columns)
        combinations = np.array([column.codes[rows] for column in columns])
        return cls(by, learned, [column.levels for column in columns], combinations), codes.astype(np.uint32)

    @property
    def name(self) -> str:
        return ":".join(expression.text for expression in self.by)

    @property
    def n_levels(self) -> int:
        return int(self.combinations.shape[1])

    @cached_property
    def labels(self) -> list[Label]:
        """The ids themselves, or for several variables, their values joined by colons."""
        if len(self.by) == 1:
            return self.values[0]
        parts = [Labels(codes, values).values() for codes, values in zip(self.combinations, self.values, strict=True)]
        return [*joined(list(zip(*parts, strict=True)), ":")]

    @cached_property
    def _lookups(self) -> list[Lookup]:
        return [Lookup(each.text, levels) for each, levels in zip(self.by, self.values, strict=True)]

    @cached_property
    def _positions(self) -> dict[tuple[int, ...], int]:
        return {tuple(combination): level for level, combination in enumerate(self.combinations.T.tolist())}

    def _columns(self, table: Table) -> list[Labels]:
        return [_as_labels(each.text, each.evaluate(table, self.learned), table) for each in self.by]

    def find(self, table: Table) -> Ints:
        """Each row's position among the fitted levels, or -1."""
        pairs = zip(self._lookups, self._columns(table), strict=True)
        found = np.array([lookup.find_all(column) for lookup, column in pairs])
        codes, rows = combine([Labels.of(positions) for positions in found])
        levels = [self._positions.get(tuple(combination), -1) for combination in found[:, rows].T.tolist()]
        return np.array(levels, dtype=np.int64)[codes]

    def place(self, table: Table) -> Placement:
        columns = self._columns(table)
        codes, rows = combine(columns)
        found, labels = [], []
        for lookup, column in zip(self._lookups, columns, strict=True):
            positions, values = lookup.find_all(column[rows]).tolist(), column[rows].values()
            spelled = (lookup.levels[at] if at >= 0 else value for at, value in zip(positions, values, strict=True))
            found.append(positions)
            labels.append(list(map(lookup.canonical, spelled)))
        fitted = np.array([self._positions.get(each, -1) for each in zip(*found, strict=True)], dtype=np.int64)
        return Placement(codes, fitted, list(zip(*labels, strict=True)))


def _as_labels(text: str, value: Any, table: Table) -> Labels:
    value = value.labels if isinstance(value, Categorical) else value
    if not (isinstance(value, Labels) or (isinstance(value, np.ndarray) and value.shape == (len(table),))):
        raise InputError(f"The grouping factor {text} must give one label in each row.")
    labels = Labels.of(value)
    table.require(text, labels, labels.codes >= 0, "but each row needs a group.")
    return labels
