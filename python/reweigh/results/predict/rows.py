"""The rows of a prediction: reading them, placing them in levels, and finding their trials."""

from dataclasses import replace
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd

from reweigh.arrays import Floats
from reweigh.caching import cached_property
from reweigh.data.columns import as_frame, require_columns
from reweigh.data.labels import Labels
from reweigh.data.table import Table
from reweigh.errors import InputError, suggestion
from reweigh.formula.grouping import Placement
from reweigh.formula.parsing import columns_of
from reweigh.model.recipe import Recipe

GROUPS = ("auto", "new", "typical", "average")


def needed_columns(recipe: Recipe, groups: str) -> list[str]:
    """The columns that a prediction cannot do without, for one choice of `groups`."""
    return recipe.formula.predictor_columns(slopes=groups != "typical", groups=groups == "auto")


def _columns_to_read(recipe: Recipe, frame: pd.DataFrame, groups: str) -> list[str]:
    """The needed columns, and any that tell new groups apart. Refuses a frame that lacks a needed one."""
    names = needed_columns(recipe, groups)
    taken = recipe.rows.columns
    for name in columns_of(*(factor.grouping.by for factor in recipe.factors)):
        if groups == "auto" and name not in frame:
            raise InputError(
                f"The data has no column {name!r} to place its rows in groups. Add it, or choose groups='new', "
                f"'typical' or 'average'. {suggestion(name, frame.columns, taken=taken)}",
                column=name,
            )
        if groups == "new" and name in frame:
            names.append(name)
    require_columns(frame.columns, names, taken)
    return names


def _read_without_gaps(frame: pd.DataFrame, names: list[str]) -> Table:
    table = Table.read(frame, names)
    complaint = "but a prediction needs it. Fill it in, or drop that row."
    for name, is_missing in table.missing().items():
        table.require(name, table.columns[name], ~is_missing, complaint)
    return table


class PredictedRows:
    """The rows of the table `new`, or the fitted rows if that is None. Later changes to `new` do not reach them."""

    def __init__(self, recipe: Recipe, new: Any, groups: str) -> None:
        self.recipe = recipe
        self.groups = groups
        self.are_fitted = new is None
        # New rows' trials are read only when they are needed, so that other predictions can do without them.
        self._trials_frame: pd.DataFrame | None = None
        if new is None:
            self.table = recipe.require_rows("A prediction without new rows", "Give the rows to predict")
            self.index = pd.Index(self.table.positions)
        else:
            frame = as_frame(new)
            self.table = _read_without_gaps(frame, _columns_to_read(recipe, frame, groups))
            self.index = frame.index
            self._trials_frame = frame.loc[:, frame.columns.isin(recipe.trials_columns())].copy()

    def __len__(self) -> int:
        return len(self.table)

    def placement(self, term: int, table: Table | None = None) -> Placement:
        """The levels of these rows, or of another table's. Without a factor's columns, all are in one new group."""
        table = self.table if table is None else table
        grouping = self.recipe.factors[term].grouping
        if not set(columns_of(grouping.by)) <= table.columns.keys():
            return Placement(codes=np.zeros(len(table), np.int64), fitted=np.array([-1]), labels=[()])
        placement = grouping.place(table)
        if self.groups == "new":
            return replace(placement, fitted=np.full_like(placement.fitted, -1))
        return placement

    def _absent_trials_columns(self) -> list[str]:
        if self._trials_frame is None:
            return []
        return [name for name in self.recipe.trials_columns() if name not in self._trials_frame]

    @property
    def has_trials(self) -> bool:
        """Whether the table has the columns that give each row's trials."""
        return not self._absent_trials_columns()

    @cached_property
    def trials(self) -> Floats:
        """Each row's number of trials. It is 1 for families without trials."""
        if absent := self._absent_trials_columns():
            total = " + ".join(each.text for each in self.recipe.trials_addends())
            raise InputError(
                f"Counts need each new row's trials, which are {total}, but the data has no column {absent[0]!r}.",
                column=absent[0],
            )
        table = self.table
        names = self.recipe.trials_columns()
        if self._trials_frame is not None and names:
            table = _read_without_gaps(self._trials_frame, names)
        trials = self.recipe.read_trials(table)
        return np.ones(len(self)) if trials is None else trials

    def digest(self) -> str:
        """A hash of the index and of the predictors' values."""
        digest = blake2b(pd.util.hash_pandas_object(self.index).to_numpy().tobytes())
        for name in sorted(self.table.columns.keys() & set(self.recipe.formula.predictor_columns())):
            column = self.table.columns[name]
            values = pd.util.hash_array(column.values()) if isinstance(column, Labels) else column.astype(np.float64)
            digest.update(values.tobytes())
        return digest.hexdigest()
