"""Grouping factors: which level each row belongs to, in the fitted data and in new data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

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
    """Numbers the combinations of labels that occur, in sorted order.

    Returns each row's number, and for each number one row that has it. The columns must have no missing labels and no
    unused levels.
    """
    codes = columns[0].codes
    for column in columns[1:]:
        # Numbering afresh after each column keeps the codes below the number of rows, so they cannot overflow.
        codes, _ = pd.factorize(codes * len(column.levels) + column.codes, sort=True)
    example_rows = np.empty(codes.max() + 1, dtype=np.int64)
    example_rows[codes] = np.arange(len(codes))
    return codes, example_rows


@dataclass(frozen=True)
class Placement:
    """The levels of a factor that occur in some rows, including any that the fit has not seen."""

    codes: Ints
    """Each row's level, as a position in `fitted` and `labels`."""
    fitted: Ints
    """Each level's position among the fitted levels, or -1 if it is unseen."""
    labels: list[tuple[Label, ...]]
    """Each level's label in each of the factor's variables, in a form that does not depend on the column's type."""

    def stream_keys(self, levels: Ints) -> NDArray[np.uint64]:
        """The keys of the random streams from which `levels` draw fresh effects.

        They depend on the labels alone, so a level's fresh effect is the same in any table.
        """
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
        """The factor whose levels are those that occur in the fitted rows, and the level of each of those rows."""
        columns = [_as_labels(each.text, each.learn(table, learned), table) for each in by]
        codes, example_rows = combine(columns)
        values = [column.levels for column in columns]
        combinations = np.array([column.codes[example_rows] for column in columns])
        return cls(by, learned, values, combinations), codes.astype(np.uint32)

    @property
    def name(self) -> str:
        return ":".join(expression.text for expression in self.by)

    @property
    def n_levels(self) -> int:
        return int(self.combinations.shape[1])

    @cached_property
    def labels(self) -> list[Label]:
        """Each level's label: the value of the one variable, or those of several, joined by colons."""
        if len(self.by) == 1:
            return self.values[0]
        pairs = zip(self.combinations, self.values, strict=True)
        by_variable = [Labels(codes, values).values() for codes, values in pairs]
        by_level = list(zip(*by_variable, strict=True))
        return list(joined(by_level, ":"))

    @cached_property
    def _lookups(self) -> list[Lookup]:
        return [Lookup(each.text, levels) for each, levels in zip(self.by, self.values, strict=True)]

    @cached_property
    def _level_of(self) -> dict[tuple[int, ...], int]:
        """The level that each of the `combinations` is."""
        return {tuple(combination): level for level, combination in enumerate(self.combinations.T.tolist())}

    def _columns(self, table: Table) -> list[Labels]:
        return [_as_labels(each.text, each.evaluate(table, self.learned), table) for each in self.by]

    def find(self, table: Table) -> Ints:
        """Each row's position among the fitted levels, or -1."""
        pairs = zip(self._lookups, self._columns(table), strict=True)
        # Variables x rows: positions in `values`.
        positions = np.array([lookup.find_all(column) for lookup, column in pairs])
        # Each distinct combination is looked up only once.
        codes, example_rows = combine([Labels.of(each) for each in positions])
        combinations = positions[:, example_rows].T.tolist()
        levels = [self._level_of.get(tuple(combination), -1) for combination in combinations]
        return np.array(levels, dtype=np.int64)[codes]

    def place(self, table: Table) -> Placement:
        """The levels that occur in `table`. Unlike `find`, it tells the unseen ones apart."""
        columns = self._columns(table)
        codes, example_rows = combine(columns)
        # Both are variables x the levels that occur.
        positions: list[list[int]] = []
        labels: list[list[Label]] = []
        for lookup, column in zip(self._lookups, columns, strict=True):
            examples = column[example_rows]
            found = lookup.find_all(examples).tolist()
            # A value that the fit has seen is spelled as it was there.
            pairs = zip(found, examples.values(), strict=True)
            spellings = [lookup.levels[position] if position >= 0 else value for position, value in pairs]
            positions.append(found)
            labels.append([lookup.canonical(each) for each in spellings])
        fitted = [self._level_of.get(combination, -1) for combination in zip(*positions, strict=True)]
        return Placement(codes, np.array(fitted, dtype=np.int64), list(zip(*labels, strict=True)))


def _as_labels(text: str, value: Any, table: Table) -> Labels:
    """The value of one of a factor's variables, which must be a label in each row."""
    if isinstance(value, Categorical):
        value = value.labels
    is_column = isinstance(value, Labels) or (isinstance(value, np.ndarray) and value.shape == (len(table),))
    if not is_column:
        raise InputError(f"The grouping factor {text} must give one label in each row.")
    labels = Labels.of(value)
    table.require(text, labels, labels.codes >= 0, "but each row needs a group.")
    return labels
