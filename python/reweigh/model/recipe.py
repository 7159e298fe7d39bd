"""A formula bound to the data that it was fitted to, so that it can read new data in the same way."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from reweigh.arrays import Codes, Floats
from reweigh.data.labels import Label, Labels
from reweigh.data.outline import Outline
from reweigh.data.table import LARGEST_NUMBER, Table, rows_to_fit
from reweigh.errors import InputError, warn
from reweigh.formula.algebra import GroupTerm
from reweigh.formula.design import Design
from reweigh.formula.expression import Expression
from reweigh.formula.grouping import Grouping
from reweigh.formula.learned import Learned
from reweigh.formula.parsing import Formula, columns_of, parse
from reweigh.model.data import Data, LinearPredictor, Observations
from reweigh.model.families.base import Family
from reweigh.model.response import checked_trials, read_counts, read_response
from reweigh.model.terms import Term

WIDEST_FACTOR = 20
MOST_FACTORS = 50


@dataclass(frozen=True)
class FactorRecipe:
    grouping: Grouping
    terms: list[GroupTerm]
    designs: list[Design]
    """One for each term."""

    def matrix(self, table: Table) -> Floats:
        return np.concatenate([design.matrix(table) for design in self.designs])

    def term_without_rows(self) -> Term:
        name = self.grouping.name
        columns: list[str] = []
        blocks = []
        for term, design in zip(self.terms, self.designs, strict=True):
            first = len(columns)
            columns += design.names
            if term.is_correlated and design.names:
                blocks.append(slice(first, len(columns)))
            else:
                blocks += [slice(at, at + 1) for at in range(first, len(columns))]
        if len(set(columns)) < len(columns):
            raise InputError(f"{name!r} has the same effect twice. To leave out an intercept, write (0 + x | {name}).")
        if not 0 < len(columns) <= WIDEST_FACTOR:
            raise InputError(f"{name!r} has {len(columns)} effects a level, but the limit is 1 to {WIDEST_FACTOR}.")
        codes = np.zeros(0, np.uint32)
        return Term(name, self.grouping.n_levels, codes, columns, np.zeros((len(columns), 0)), blocks)

    def term(self, table: Table, codes: Codes) -> Term:
        """The term in the fitted rows, whose levels are `codes`."""
        term = replace(self.term_without_rows(), codes=codes, design=self.matrix(table))
        _refuse_tiny(term.columns, term.design)
        return term


@dataclass(frozen=True)
class Recipe:
    formula: Formula
    family: Family
    trials: str | int | None
    """A column, or the same number for all rows."""
    rows: Table | Outline
    """The fitted rows, with the columns that the formula uses. A fit that was saved without them has their outline."""
    n_dropped: int
    design: Design
    factors: list[FactorRecipe]
    learned: Learned
    made_up_rows: dict[str, list[Label]] | None = None
    """In a loaded fit, the rows on which its coding was checked."""

    @property
    def has_rows(self) -> bool:
        return isinstance(self.rows, Table)

    def require_rows(self, work: str, alternative: str = "") -> Table:
        """The fitted rows. All `work` that reads them, as a table or as a model's numbers, asks for them here."""
        if isinstance(self.rows, Table):
            return self.rows
        remedy = f"{alternative}, or use" if alternative else "Use"
        raise InputError(
            f"{work} needs the fitted rows, but this fit was saved without them. "
            f"{remedy} the original fit or a file that was saved with its data."
        )

    @property
    def table(self) -> Table:
        return self.require_rows("This")

    @property
    def outline(self) -> Outline:
        return Outline.of(self.rows) if isinstance(self.rows, Table) else self.rows

    def trials_addends(self) -> list[Expression]:
        return [Expression.column(self.trials)] if isinstance(self.trials, str) else self.formula.trials_addends()

    def trials_columns(self) -> list[str]:
        return [self.trials] if isinstance(self.trials, str) else columns_of(self.trials_addends())

    def offset(self, table: Table) -> Floats:
        return sum((each.numbers(table, self.learned) for each in self.formula.offsets), np.zeros(len(table)))

    def read_trials(self, table: Table) -> Floats | None:
        if addends := self.trials_addends():
            counts = (read_counts(each.text, each.evaluate(table, self.learned), table) for each in addends)
            return sum(counts, np.zeros(len(table)))
        return None if self.trials is None else np.full(len(table), float(self.trials))

    def observations(self) -> Observations:
        table, name = self.table, self.formula.response.text
        values, trials = self.formula.response.evaluate(table, self.learned), self.read_trials(table)
        response = read_response(name, values, trials, self.family, table, partial(_name_the_success, name))
        if trials is not None and not trials.any():
            raise InputError("Every row has 0 trials, so there is nothing to fit.")
        strata = np.zeros(len(table), np.uint32)
        return Observations(response, np.ones(len(table)) if trials is None else trials, strata)

    def data(self, codes: list[Codes]) -> Data:
        """The fitted rows as numbers. `codes` holds their levels in each factor."""
        terms = [each.term(self.table, levels) for each, levels in zip(self.factors, codes, strict=True)]
        observations = self.observations()
        offset = self.offset(self.table)
        matrix = self.design.matrix(self.table)
        _refuse_tiny(self.design.names, matrix)
        _refuse_tiny([self.formula.response.text], observations.response[None])
        data = Data(self.family, observations, [LinearPredictor(self.design.names, matrix, offset)], terms)
        _check_parameters(self.formula.text, data)
        return data

    def data_without_rows(self) -> Data:
        """The names and shapes alone, which give a model's parameters and priors their meaning."""
        nothing = np.zeros(0)
        observations = Observations(nothing, nothing, np.zeros(0, np.uint32))
        terms = [each.term_without_rows() for each in self.factors]
        names = self.design.names
        data = Data(self.family, observations, [LinearPredictor(names, np.zeros((len(names), 0)), nothing)], terms)
        _check_parameters(self.formula.text, data)
        return data


def _name_the_success(name: str, labels: Labels) -> str:
    written = name if name.isidentifier() else f"`{name}`"
    examples = " or ".join(f'I({written} == "{level}") ~ 1' for level in labels.levels[:3])
    return f"Say which value is a success, as in {examples}."


def _refuse_tiny(names: list[str], columns: Floats) -> None:
    for index in np.flatnonzero(np.einsum("an,an->a", columns, columns) < LARGEST_NUMBER**-2):
        if columns[index].any():
            name = names[index]
            raise InputError(f"All of {name!r} is smaller than {1 / LARGEST_NUMBER:g}. Change its units.", column=name)


def _learn_factor(terms: list[GroupTerm], table: Table, learned: Learned) -> tuple[FactorRecipe, Codes]:
    grouping, codes = Grouping.learn(terms[0].by, table, learned)
    name = grouping.name
    if grouping.n_levels < 2:
        raise InputError(f"The grouping factor {name!r} has one level, so it cannot vary. Drop its term.", column=name)
    designs = [Design.learn(term.terms, table, learned, term.with_margins) for term in terms]
    return FactorRecipe(grouping, terms, designs), codes


def terms_by_factor(formula: Formula) -> list[list[GroupTerm]]:
    """`a:b` and `b:a` are one factor."""
    found: dict[frozenset[str], list[GroupTerm]] = {}
    for term in formula.groups:
        found.setdefault(frozenset(expression.text for expression in term.by), []).append(term)
    if len(found) > MOST_FACTORS:
        raise InputError(f"The formula has {len(found):,} grouping factors, and the limit is {MOST_FACTORS}.")
    return list(found.values())


def require_place_for(trials: object, formula: Formula, family: Family) -> None:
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
    require_place_for(trials, formula, family)
    trials = checked_trials(trials)
    group_terms = terms_by_factor(formula)
    table = whole = Table.read(data, formula.columns(trials))
    if missing := whole.missing():
        table = whole.take(rows_to_fit(whole, missing))

    learned = Learned(table.precisions)
    design = Design.learn(formula.fixed, table, learned, formula.with_margins)
    bound = [_learn_factor(terms, table, learned) for terms in group_terms]
    for expression in [*formula.responses, *formula.offsets]:
        expression.learn(table, learned)
    factors = [factor for factor, _ in bound]
    recipe = Recipe(formula, family, trials, table, len(whole) - len(table), design, factors, learned)
    numbers = recipe.data([codes for _, codes in bound])
    for name in design.single_levels():
        warn(f"{name!r} has the same value in every row, so the data say nothing of its effect.")
    return recipe, numbers
