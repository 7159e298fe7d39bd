"""The groups of rows that `by` names, each of which gets a fit of its own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from reweigh import seeds
from reweigh.arrays import Ints, Mask
from reweigh.caching import cached_property
from reweigh.data.labels import Label, Labels, Lookup, joined
from reweigh.data.table import Table, complete_rows
from reweigh.errors import InputError, suggestion
from reweigh.formula.grouping import combine


def by_columns(by: str | Sequence[str] | None, taken: Iterable[str]) -> list[str]:
    """The names in `by`, which must differ from those that the results have `taken`."""
    names = [] if by is None else list(by) if isinstance(by, list | tuple) else [by]
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"by must be the name of a column, or a list of names, not {by!r}.")
    if clashes := sorted(set(taken).intersection(map(str, names))):
        name = clashes[0]
        raise InputError(f"The results have a column {name!r} of their own. Rename that column of by.", column=name)
    return list(dict.fromkeys(map(str, names)))


@dataclass(frozen=True)
class Groups:
    """The combinations of labels that occur in some columns. Without columns there is one group."""

    columns: dict[str, Labels]
    """Each has one entry a group."""
    count: int

    @classmethod
    def of(cls, table: Table, names: list[str], *, sort: bool = True) -> tuple["Groups", Ints]:
        """Also returns each row's group, or -1 where a label is missing. Unless `sort`, they keep the rows' order."""
        if not names:
            return cls({}, 1), np.zeros(len(table), dtype=np.int64)
        labelled, codes = Table.read(table, names), np.full(len(table), -1)
        is_labelled = complete_rows(labelled, labelled.missing())
        columns = {name: Labels.of(column) for name, column in labelled.take(is_labelled).columns.items()}
        codes[is_labelled], examples = combine(list(columns.values()))
        if not sort:
            codes[is_labelled], order = pd.factorize(codes[is_labelled])
            examples = examples[order]
        return cls({name: column[examples] for name, column in columns.items()}, len(examples)), codes

    def take(self, groups: Ints) -> "Groups":
        return Groups({name: column[groups] for name, column in self.columns.items()}, len(groups))

    def frame(self, groups: Ints) -> pd.DataFrame:
        """The labels of `groups`, which may repeat."""
        labels = {name: pd.Index(column.levels).take(column.codes[groups]) for name, column in self.columns.items()}
        return pd.DataFrame(labels, index=pd.RangeIndex(len(groups)))

    def texts(self, group: int) -> list[str]:
        """10, 10.0 and "10" read alike, because a column's type can change with the other groups' rows."""
        labels = (column.levels[column.codes[group]] for column in self.columns.values())
        return [str(int(each) if isinstance(each, float) and each.is_integer() else each) for each in labels]

    @cached_property
    def _names(self) -> list[str]:
        return joined([self.texts(group) for group in range(self.count)], ", ")

    def name(self, group: int) -> str:
        return self._names[group]

    def seed(self, seed: int, group: int) -> int:
        return seeds.key(seed, "group", *self.texts(group))

    @cached_property
    def _lookups(self) -> dict[str, Lookup]:
        return {name: Lookup(name, column.levels) for name, column in self.columns.items()}

    def _have(self, name: str, label: Label) -> Mask:
        matches: Mask = self.columns[name].codes == self._lookups[name].find(label)
        return matches

    def find(self, option: str, label: Any) -> tuple[Mask, list[str]]:
        """The groups that have `label`, and the columns that it says nothing of.

        It is a label of one column, or a tuple with one for each column.
        """
        if not self.columns:
            raise InputError(f"{option} names a label of by, but no by was given.")
        parts = [each.item() if isinstance(each, np.generic) else each for each in np.array(label, object, ndmin=1)]
        if len(parts) not in (1, len(self.columns)) or not all(isinstance(each, Label) for each in parts):
            raise InputError(f"{option} must be one label, or a tuple with one for each column of by, not {label!r}.")
        if len(parts) == len(self.columns):
            found = {"": np.logical_and.reduce([*map(self._have, self.columns, parts)])}
        else:
            found = {name: self._have(name, parts[0]) for name in self.columns}
        found = {name: matches for name, matches in found.items() if matches.any()}
        if not found:
            known = (level for column in self.columns.values() for level in Labels.of(column).levels[:1000])
            raise InputError(f"{option}={label!r} is not among the labels of by. {suggestion(label, known)}")
        if len(found) > 1:
            raise InputError(f"{option}={label!r} is a label in {list(found)}. Give a tuple, with one label for each.")
        name, matches = found.popitem()
        return matches, [other for other in self.columns if name and other != name]

    def counterparts(self, option: str, label: Any) -> Ints:
        """For each group, the one with `label` that agrees with it in the other columns, or -1."""
        matches, others = self.find(option, label)
        strata = combine([Labels.of(self.columns[name]) for name in others])[0] if others else 0 * matches
        by_stratum = np.full(strata.max() + 1, -1)
        by_stratum[strata[matches]] = np.flatnonzero(matches)
        found: Ints = by_stratum[strata]
        # A lone group that agrees with no other, such as a solvent that has no strain, can only be meant for all.
        return np.full(self.count, found.max()) if (found >= 0).sum() == 1 else found
