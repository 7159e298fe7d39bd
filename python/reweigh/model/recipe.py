"""A formula bound to the data that it was fitted to, so that it can read new data in the same way."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from reweigh.arrays import Floats
from reweigh.errors import InputError, warn, whole_number
from reweigh.model.data import Data, Factor, Observations
from reweigh.model.design import Design
from reweigh.model.expression import Expression, finite_column
from reweigh.model.families import LARGEST_COUNT, Family, check_counts
from reweigh.model.formula import Formula, GroupTerm, columns_of, parse
from reweigh.model.grouping import Grouping
from reweigh.model.labels import Labels
from reweigh.model.table import Table

WIDEST_FACTOR = 20
_TRUTH = {"yes": 1.0, "true": 1.0, "1": 1.0, "no": 0.0, "false": 0.0, "0": 0.0}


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

    def predictor_columns(self, *, slopes: bool = True, groups: bool = True) -> list[str]:
        return _predictor_columns(self.formula, slopes, groups)

    def trials_columns(self) -> list[str]:
        if self.formula.failures is not None:
            return columns_of([self.formula.response, self.formula.failures])
        return [self.trials] if isinstance(self.trials, str) else []

    def offset(self, table: Table) -> Floats:
        return sum((each.numbers(table, self._learned) for each in self.formula.offsets), np.zeros(len(table)))

    def read_trials(self, table: Table) -> Floats | None:
        if self.formula.failures is not None:
            return self._counts(self.formula.response, table) + self._counts(self.formula.failures, table)
        if isinstance(self.trials, str):
            return self._counts(Expression.column(self.trials), table)
        return None if self.trials is None else np.full(len(table), float(self.trials))

    def _counts(self, expression: Expression, table: Table) -> Floats:
        counts = expression.numbers(table, self._learned)
        check_counts(counts, lambda valid, problem: table.require(expression.text, counts, valid, problem))
        return counts

    def observations(self) -> Observations:
        table, name = self.table, self.formula.response.text
        values, trials = self.formula.response.evaluate(table, self._learned), self.read_trials(table)
        if isinstance(values, Labels) and self.family.has_trials and trials is None:
            truths = np.array([_TRUTH.get(str(level).strip().casefold(), np.nan) for level in values.levels])[
                values.codes
            ]
            remedy = (
                f'say which value is a success, as in I({name} == "{values.values()[np.isnan(truths).argmax()]}") ~ ...'
            )
            table.require(
                name,
                values,
                ~np.isnan(truths),
                f"but a binary response is 0/1, True/False or yes/no. Otherwise {remedy}",
            )
            values = truths
        response = np.array(finite_column(name, values, table))
        self.family.check(response, trials, lambda valid, problem: table.require(name, response, valid, problem))
        if trials is not None and not trials.any():
            raise InputError("Every row has 0 trials, so there is nothing to fit.")
        return Observations(
            response, np.ones(len(table)) if trials is None else np.array(trials), np.zeros(len(table), np.uint32)
        )


def _predictor_columns(formula: Formula, slopes: bool, groups: bool) -> list[str]:
    terms = [term for group in formula.groups for term in (group.terms * slopes + [group.by] * groups)]
    return columns_of(*formula.fixed, formula.offsets, *terms)


def _complete_rows(table: Table) -> Table:
    missing = table.missing()
    if not missing:
        return table
    kept, names = table.take(~np.logical_or.reduce(list(missing.values()))), ", ".join(map(repr, missing))
    if len(kept) == 0:
        raise InputError(f"Every row has a missing value in {names}.", column=next(iter(missing)))
    warn(f"{len(table) - len(kept):,} of {len(table):,} rows were left out, because of missing values in {names}.")
    return kept


def _factor(terms: list[GroupTerm], table: Table) -> tuple[FactorRecipe, Factor]:
    grouping, codes = Grouping.learn(terms[0].by, table)
    recipe, name = FactorRecipe(grouping, [Design.learn(term.terms, table) for term in terms]), grouping.name
    if grouping.n_levels < 2:
        raise InputError(f"The grouping factor {name!r} has one level, so it cannot vary. Drop its term.", column=name)
    columns: list[str] = []
    blocks = []
    for term, design in zip(terms, recipe.designs, strict=True):
        step = len(design.names) if term.is_correlated else 1
        blocks += [slice(at, at + step) for at in range(len(columns), len(columns) + len(design.names), step or 1)]
        columns += design.names
    if len(set(columns)) < len(columns):
        raise InputError(
            f"The factor {name!r} has the same effect twice. To leave out an intercept, write (0 + x | {name})."
        )
    if not 0 < len(columns) <= WIDEST_FACTOR:
        raise InputError(
            f"The factor {name!r} has {len(columns)} effects a level, but it may have 1 to {WIDEST_FACTOR}."
        )
    return recipe, Factor(name, grouping.n_levels, codes, columns, recipe.matrix(table), blocks)


def bind(text: str, data: Any, family: Family, trials: str | int | None) -> tuple[Recipe, Data]:
    """Reads the data through the formula. `data` may be a `Table` that was read before."""
    formula = parse(text)
    if (trials is not None or formula.failures is not None) and not family.has_trials:
        raise InputError(f"The {family.name} family has no trials. For an exposure, add offset(log(exposure)).")
    if trials is not None and formula.failures is not None:
        raise InputError("Give the trials once: with trials= or with cbind(successes, failures).")
    if not (trials is None or isinstance(trials, str)):
        trials = whole_number("trials, if it is not the name of a column,", trials, 1, int(LARGEST_COUNT))
    responses = [formula.response] + ([formula.failures] if formula.failures else [])
    names = columns_of(responses) + [trials] * isinstance(trials, str) + _predictor_columns(formula, True, True)
    whole = data if isinstance(data, Table) else Table.read(data, map(str, names))
    table = _complete_rows(whole)
    by_factor: dict[frozenset[str], list[GroupTerm]] = {}
    for term in formula.groups:
        by_factor.setdefault(frozenset(expression.text for expression in term.by), []).append(term)
    factors = [_factor(terms, table) for terms in by_factor.values()]
    design = Design.learn(formula.fixed, table)
    recipe = Recipe(formula, family, trials, table, len(whole) - len(table), design, [each for each, _ in factors], {})
    numbers = Data(
        family,
        recipe.observations(),
        recipe.offset(table),
        design.names,
        design.matrix(table),
        [each for _, each in factors],
    )
    parameters = numbers.parameter_names
    if not parameters:
        raise InputError(f"The model {text!r} has no parameters to fit.")
    if len(set(parameters)) < len(parameters):
        twice = next(name for name in parameters if parameters.count(name) > 1)
        raise InputError(f"Two parameters would be named {twice!r}. Rename that column.", column=twice)
    return recipe, numbers
