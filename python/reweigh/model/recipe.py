"""A formula bound to the data that it was fitted to, so that it can read new data in the same way."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from reweigh.arrays import Floats
from reweigh.errors import InputError, warn
from reweigh.model.data import Data, Factor, Observations
from reweigh.model.design import Design
from reweigh.model.expression import Expression
from reweigh.model.families import Family
from reweigh.model.formula import Formula, columns_of, parse
from reweigh.model.grouping import Grouping
from reweigh.model.labels import Labels
from reweigh.model.response import checked_trials, read_counts, read_response
from reweigh.model.table import LARGEST_NUMBER, Table, rows_to_fit
from reweigh.model.terms import GroupTerm

WIDEST_FACTOR = 20
MOST_FACTORS = 50


@dataclass(frozen=True)
class FactorRecipe:
    grouping: Grouping
    designs: list[Design]

    def matrix(self, table: Table) -> Floats:
        return np.concatenate([design.matrix(table) for design in self.designs])


@dataclass(frozen=True)
class Recipe:
    formula: Formula
    family: Family
    trials: str | int | None
    """A column, or the same number for all rows."""
    table: Table
    """The fitted rows, with the columns that the formula uses."""
    n_dropped: int
    design: Design
    factors: list[FactorRecipe]
    _learned: dict[str, Any]

    def trials_addends(self) -> list[Expression]:
        return [Expression.column(self.trials)] if isinstance(self.trials, str) else self.formula.trials_addends()

    def trials_columns(self) -> list[str]:
        return [self.trials] if isinstance(self.trials, str) else columns_of(self.trials_addends())

    def offset(self, table: Table) -> Floats:
        return sum((each.numbers(table, self._learned) for each in self.formula.offsets), np.zeros(len(table)))

    def read_trials(self, table: Table) -> Floats | None:
        if addends := self.trials_addends():
            counts = (read_counts(each.text, each.evaluate(table, self._learned), table) for each in addends)
            return sum(counts, np.zeros(len(table)))
        return None if self.trials is None else np.full(len(table), float(self.trials))

    def observations(self) -> Observations:
        table, name = self.table, self.formula.response.text
        values, trials = self.formula.response.evaluate(table, self._learned), self.read_trials(table)
        response = read_response(name, values, trials, self.family, table, partial(_name_the_success, name))
        if trials is not None and not trials.any():
            raise InputError("Every row has 0 trials, so there is nothing to fit.")
        strata = np.zeros(len(table), np.uint32)
        return Observations(response, np.ones(len(table)) if trials is None else trials, strata)


def _name_the_success(name: str, labels: Labels) -> str:
    written = name if name.isidentifier() else f"`{name}`"
    examples = " or ".join(f'I({written} == "{level}") ~ 1' for level in labels.levels[:3])
    return f"Say which value is a success, as in {examples}."


def _refuse_tiny(names: list[str], columns: Floats) -> None:
    for index in np.flatnonzero(np.einsum("an,an->a", columns, columns) < LARGEST_NUMBER**-2):
        if columns[index].any():
            name = names[index]
            raise InputError(f"All of {name!r} is smaller than {1 / LARGEST_NUMBER:g}. Change its units.", column=name)


def _factor(terms: list[GroupTerm], table: Table) -> tuple[FactorRecipe, Factor]:
    grouping, codes = Grouping.learn(terms[0].by, table)
    name = grouping.name
    if grouping.n_levels < 2:
        raise InputError(f"The grouping factor {name!r} has one level, so it cannot vary. Drop its term.", column=name)
    recipe = FactorRecipe(grouping, [Design.learn(term.terms, table) for term in terms])
    columns: list[str] = []
    blocks = []
    for term, design in zip(terms, recipe.designs, strict=True):
        first, last = len(columns), len(columns) + len(design.names)
        if term.is_correlated and design.names:
            blocks.append(slice(first, last))
        else:
            blocks += [slice(at, at + 1) for at in range(first, last)]
        columns += design.names
    if len(set(columns)) < len(columns):
        raise InputError(f"{name!r} has the same effect twice. To leave out an intercept, write (0 + x | {name}).")
    if not 0 < len(columns) <= WIDEST_FACTOR:
        raise InputError(f"{name!r} has {len(columns)} effects a level, but the limit is 1 to {WIDEST_FACTOR}.")
    _refuse_tiny(columns, matrix := recipe.matrix(table))
    return recipe, Factor(name, grouping.n_levels, codes, columns, matrix, blocks)


def _terms_by_factor(formula: Formula) -> list[list[GroupTerm]]:
    """`a:b` and `b:a` are one factor."""
    found: dict[frozenset[str], list[GroupTerm]] = {}
    for term in formula.groups:
        found.setdefault(frozenset(expression.text for expression in term.by), []).append(term)
    if len(found) > MOST_FACTORS:
        raise InputError(f"The formula has {len(found):,} grouping factors, and the limit is {MOST_FACTORS}.")
    return list(found.values())


def _require_place_for(trials: object, formula: Formula, family: Family) -> None:
    if (trials is not None or formula.failures is not None) and not family.has_trials:
        raise InputError(f"The {family.name} family has no trials. For an exposure, add offset(log(exposure)).")
    if trials is not None and formula.failures is not None:
        raise InputError("Give the trials once: with trials= or with cbind(successes, failures).")


def _check_parameters(text: str, data: Data) -> None:
    if not (names := data.parameter_names):
        raise InputError(f"The model {text!r} has no parameters to fit.")
    if len(set(names)) < len(names):
        twice = Counter(names).most_common(1)[0][0]
        raise InputError(f"Two parameters would be named {twice!r}. Rename that column.", column=twice)


def bind(text: str, data: Any, family: Family, trials: str | int | None) -> tuple[Recipe, Data]:
    """Reads the data through the formula. `data` may be a `Table` that was read before."""
    formula = parse(text)
    _require_place_for(trials, formula, family)
    trials, group_terms = checked_trials(trials), _terms_by_factor(formula)
    table = whole = Table.read(data, formula.columns(trials))
    if missing := whole.missing():
        table = whole.take(rows_to_fit(whole, missing))

    design = Design.learn(formula.fixed, table)
    bound = [_factor(terms, table) for terms in group_terms]
    recipe = Recipe(formula, family, trials, table, len(whole) - len(table), design, [each for each, _ in bound], {})
    observations, offset, matrix = recipe.observations(), recipe.offset(table), design.matrix(table)
    _refuse_tiny(design.names, matrix)
    _refuse_tiny([formula.response.text], observations.response[None])
    numbers = Data(family, observations, offset, design.names, matrix, [factor for _, factor in bound])
    _check_parameters(text, numbers)
    for name in design.single_levels():
        warn(f"{name!r} has the same value in every row, so the data say nothing of its effect.")
    return recipe, numbers
