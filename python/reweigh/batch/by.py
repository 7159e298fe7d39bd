"""The groups of rows that `by` names, each of which gets a fit of its own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from reweigh import seeds
from reweigh.arrays import Ints, Mask
from reweigh.caching import cached_property
from reweigh.data.labels import Label, Labels, Lookup, joined
from reweigh.data.table import Table, complete_rows
from reweigh.errors import InputError, suggestion
from reweigh.formula.grouping import combine

# A suggestion compares a mistyped label with at most this many labels of each column. More would take longer.
_MOST_LABELS_COMPARED = 1000


def by_columns(by: str | Sequence[str] | None, taken: Iterable[str]) -> list[str]:
    """The distinct column names in `by`. Refuses any that is `taken` by a column of the results."""
    if by is None:
        return []
    names = list(by) if isinstance(by, list | tuple) else [by]
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"by must be the name of a column, or a list of names, not {by!r}.")
    if clashes := sorted(set(taken).intersection(map(str, names))):
        name = clashes[0]
        raise InputError(f"The results have a column {name!r} of their own. Rename that column of by.", column=name)
    return list(dict.fromkeys(map(str, names)))


class Found(NamedTuple):
    """The groups that a label picks out."""

    matches: Mask
    """For each group, whether it has the label."""
    other_columns: list[str]
    """The columns of `by` that the label says nothing about."""


@dataclass(frozen=True)
class Groups:
    """The combinations of labels that occur in the columns of `by`. Without columns, all rows are one group."""

    columns: dict[str, Labels]
    """For each column, the label of each group."""
    count: int

    @classmethod
    def of(cls, table: Table, names: list[str], *, sort: bool = True) -> tuple["Groups", Ints]:
        """The groups that the columns `names` form, and each row's group, which is -1 where a label is missing.

        With `sort`, groups come in the order of their labels, and otherwise in that of their first rows.
        """
        if not names:
            return cls({}, 1), np.zeros(len(table), dtype=np.int64)
        by_table = Table.read(table, names)
        is_labelled = complete_rows(by_table, by_table.missing())
        columns = {name: Labels.of(column) for name, column in by_table.take(is_labelled).columns.items()}
        codes, example_rows = combine(list(columns.values()))
        if not sort:
            codes, order = pd.factorize(codes)
            example_rows = example_rows[order]
        group_of_row = np.full(len(table), -1)
        group_of_row[is_labelled] = codes
        groups = cls({name: column[example_rows] for name, column in columns.items()}, len(example_rows))
        return groups, group_of_row

    def take(self, groups: Ints) -> "Groups":
        return Groups({name: column[groups] for name, column in self.columns.items()}, len(groups))

    def frame(self, groups: Ints) -> pd.DataFrame:
        """A table of labels, with a row for each entry of `groups`. A group may be listed more than once."""
        labels = {name: pd.Index(column.levels).take(column.codes[groups]) for name, column in self.columns.items()}
        return pd.DataFrame(labels, index=pd.RangeIndex(len(groups)))

    def texts(self, group: int) -> list[str]:
        """A group's labels as text.

        10, 10.0 and "10" all give "10". A column's type depends on the other groups' rows, and a group's seed must not.
        """
        labels = (column.levels[column.codes[group]] for column in self.columns.values())
        return [str(int(each) if isinstance(each, float) and each.is_integer() else each) for each in labels]

    @cached_property
    def _names(self) -> list[str]:
        return joined([self.texts(group) for group in range(self.count)], ", ")

    def name(self, group: int) -> str:
        """What messages and plots call a group."""
        return self._names[group]

    def seed(self, seed: int, group: int) -> int:
        """A group's own seed, which depends only on the user's `seed` and the group's labels."""
        return seeds.key(seed, "group", *self.texts(group))

    @cached_property
    def _lookups(self) -> dict[str, Lookup]:
        return {name: Lookup(name, column.levels) for name, column in self.columns.items()}

    def _have_label(self, name: str, label: Label) -> Mask:
        """For each group, whether its label in the column `name` is `label`."""
        matches: Mask = self.columns[name].codes == self._lookups[name].find(label)
        return matches

    def find(self, option: str, label: Any) -> Found:
        """The groups that have `label`, which the user gave as the argument named `option`.

        `label` is either a label that occurs in just one of the columns, or a tuple with a label for each column.
        """
        if not self.columns:
            raise InputError(f"{option} names a label of by, but no by was given.")
        parts = [each.item() if isinstance(each, np.generic) else each for each in np.array(label, object, ndmin=1)]
        if len(parts) not in (1, len(self.columns)) or not all(isinstance(each, Label) for each in parts):
            raise InputError(f"{option} must be one label, or a tuple with one for each column of by, not {label!r}.")

        if len(parts) == len(self.columns):
            by_column = [self._have_label(name, part) for name, part in zip(self.columns, parts, strict=True)]
            matches = np.logical_and.reduce(by_column)
            if not matches.any():
                raise self._unknown_label(option, label)
            return Found(matches, [])

        holders = [name for name in self.columns if self._have_label(name, parts[0]).any()]
        if not holders:
            raise self._unknown_label(option, label)
        if len(holders) > 1:
            raise InputError(f"{option}={label!r} is a label in {holders}. Give a tuple, with one label for each.")
        other_columns = [name for name in self.columns if name != holders[0]]
        return Found(self._have_label(holders[0], parts[0]), other_columns)

    def _unknown_label(self, option: str, label: Any) -> InputError:
        known: list[Label] = []
        for column in self.columns.values():
            known += Labels.of(column).levels[:_MOST_LABELS_COMPARED]
        return InputError(f"{option}={label!r} is not among the labels of by. {suggestion(label, known)}")

    def counterparts(self, option: str, label: Any) -> Ints:
        """For each group, the group that has `label` and agrees with it in the other columns, or -1 if none does.

        With by=["compound", "strain"] and the label "solvent", each group gets the solvent group of its own strain.
        """
        matches, other_columns = self.find(option, label)
        # Groups that agree in the other columns form a stratum.
        if other_columns:
            strata, _ = combine([Labels.of(self.columns[name]) for name in other_columns])
        else:
            strata = np.zeros(self.count, dtype=np.int64)
        match_in_stratum = np.full(strata.max() + 1, -1)
        match_in_stratum[strata[matches]] = np.flatnonzero(matches)
        counterparts: Ints = match_in_stratum[strata]
        # A lone group that agrees with no other, such as a solvent that has no strain, can only be meant for all.
        if np.count_nonzero(counterparts >= 0) == 1:
            return np.full(self.count, counterparts.max())
        return counterparts
