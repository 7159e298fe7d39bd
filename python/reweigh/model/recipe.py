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

# A level's effects have a dense covariance matrix. At this width it already has 210 parameters.
_WIDEST_FACTOR = 20
# Nesting and products let a short formula ask for very many factors, each of which holds a code for every row.
_MOST_FACTORS = 50
# A message offers this many of a response's labels as the success, so that it stays readable.
_MOST_EXAMPLES = 3


@dataclass(frozen=True)
class FactorRecipe:
    """How to read one grouping factor. All the formula's group terms for it make one `Term` of the model."""

    grouping: Grouping
    group_terms: list[GroupTerm]
    designs: list[Design]
    """One for each group term."""

    def matrix(self, table: Table) -> Floats:
        """The columns that the factor's effects multiply, as columns x rows."""
        return np.concatenate([design.matrix(table) for design in self.designs])

    def term_without_rows(self) -> Term:
        """The term's names, and which of its effects are correlated."""
        name = self.grouping.name
        columns: list[str] = []
        correlated = []
        for group_term, design in zip(self.group_terms, self.designs, strict=True):
            first = len(columns)
            columns += design.names
            if group_term.is_correlated and design.names:
                correlated.append(slice(first, len(columns)))
            else:
                correlated += [slice(at, at + 1) for at in range(first, len(columns))]
        if len(set(columns)) < len(columns):
            raise InputError(f"{name!r} has the same effect twice. To leave out an intercept, write (0 + x | {name}).")
        if not 0 < len(columns) <= _WIDEST_FACTOR:
            raise InputError(f"{name!r} has {len(columns)} effects a level, but the limit is 1 to {_WIDEST_FACTOR}.")
        no_codes = np.zeros(0, np.uint32)
        no_design = np.zeros((len(columns), 0))
        return Term(name, self.grouping.n_levels, no_codes, columns, no_design, correlated)

    def term(self, table: Table, codes: Codes) -> Term:
        """The term in the fitted rows, whose levels are `codes`."""
        term = replace(self.term_without_rows(), codes=codes, design=self.matrix(table))
        _refuse_tiny(term.columns, term.design)
        return term


@dataclass(frozen=True)
class Recipe:
    """All that it takes to turn a table into a model's numbers."""

    formula: Formula
    family: Family
    trials: str | int | None
    """A column, or the same number for all rows."""
    rows: Table | Outline
    """The fitted rows, with the columns that the formula uses. A fit that was saved without them has their outline."""
    n_dropped: int
    """How many rows were left out for their missing values."""
    design: Design
    """The columns of the fixed terms."""
    factors: list[FactorRecipe]
    learned: Learned
    """What the formula's transforms took from the fitted rows, such as a spline's knots."""
    made_up_rows: dict[str, list[Label]] | None = None
    """In a loaded fit, the rows on which its coding was checked."""

    @property
    def has_rows(self) -> bool:
        return isinstance(self.rows, Table)

    def require_rows(self, work: str, alternative: str = "") -> Table:
        """The fitted rows, or an error that says that `work` needs them and offers the `alternative`.

        Whatever reads those rows, as a table or as a model's numbers, must ask for them here first.
        """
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
        """The expressions that add up to a row's trials. There are none if the trials are one number, or not given."""
        return [Expression.column(self.trials)] if isinstance(self.trials, str) else self.formula.trials_addends()

    def trials_columns(self) -> list[str]:
        """The columns that the trials are read from."""
        return [self.trials] if isinstance(self.trials, str) else columns_of(self.trials_addends())

    def offset(self, table: Table) -> Floats:
        """The sum of the formula's offsets in each row."""
        offsets = (each.numbers(table, self.learned) for each in self.formula.offsets)
        return sum(offsets, np.zeros(len(table)))

    def read_trials(self, table: Table) -> Floats | None:
        """Each row's trials, or None if the model was given none."""
        if addends := self.trials_addends():
            counts = (read_counts(each.text, each.evaluate(table, self.learned), table) for each in addends)
            return sum(counts, np.zeros(len(table)))
        return None if self.trials is None else np.full(len(table), float(self.trials))

    def observations(self) -> Observations:
        """The checked response and trials of the fitted rows."""
        table = self.table
        name = self.formula.response.text
        values = self.formula.response.evaluate(table, self.learned)
        trials = self.read_trials(table)
        response = read_response(name, values, trials, self.family, table, partial(_name_the_success, name))
        if trials is None:
            trials = np.ones(len(table))
        elif not trials.any():
            raise InputError("Every row has 0 trials, so there is nothing to fit.")
        return Observations(response, trials)

    def data(self, codes: list[Codes]) -> Data:
        """The fitted rows as numbers. `codes` holds their levels in each factor."""
        terms = [factor.term(self.table, levels) for factor, levels in zip(self.factors, codes, strict=True)]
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
        observations = Observations(nothing, nothing)
        terms = [factor.term_without_rows() for factor in self.factors]
        names = self.design.names
        main = LinearPredictor(names, design=np.zeros((len(names), 0)), offset=nothing)
        data = Data(self.family, observations, [main], terms)
        _check_parameters(self.formula.text, data)
        return data


def _name_the_success(name: str, labels: Labels) -> str:
    """The advice for a binary response whose labels do not say which of them is the success."""
    written = name if name.isidentifier() else f"`{name}`"
    examples = " or ".join(f'I({written} == "{level}") ~ 1' for level in labels.levels[:_MOST_EXAMPLES])
    return f"Say which value is a success, as in {examples}."


def _refuse_tiny(names: list[str], columns: Floats) -> None:
    """Refuses a column that is not zero, but so small that the square of its coefficient could overflow."""
    sums_of_squares = np.einsum("an,an->a", columns, columns)
    for index in np.flatnonzero(sums_of_squares < LARGEST_NUMBER**-2):
        if columns[index].any():
            name = names[index]
            raise InputError(f"All of {name!r} is smaller than {1 / LARGEST_NUMBER:g}. Change its units.", column=name)


def _learn_factor(group_terms: list[GroupTerm], table: Table, learned: Learned) -> tuple[FactorRecipe, Codes]:
    """One factor's recipe, and the level of each row in it."""
    grouping, codes = Grouping.learn(group_terms[0].by, table, learned)
    name = grouping.name
    if grouping.n_levels < 2:
        raise InputError(f"The grouping factor {name!r} has one level, so it cannot vary. Drop its term.", column=name)
    designs = [Design.learn(each.terms, table, learned, each.with_margins) for each in group_terms]
    return FactorRecipe(grouping, group_terms, designs), codes


def terms_by_factor(formula: Formula) -> list[list[GroupTerm]]:
    """The formula's group terms, gathered by their grouping factor. `a:b` and `b:a` are one factor."""
    found: dict[frozenset[str], list[GroupTerm]] = {}
    for group_term in formula.groups:
        factor = frozenset(expression.text for expression in group_term.by)
        found.setdefault(factor, []).append(group_term)
    if len(found) > _MOST_FACTORS:
        raise InputError(f"The formula has {len(found):,} grouping factors, and the limit is {_MOST_FACTORS}.")
    return list(found.values())


def require_place_for(trials: object, formula: Formula, family: Family) -> None:
    """Refuses trials for a family that has none, and trials that are given twice."""
    if (trials is not None or formula.failures is not None) and not family.has_trials:
        raise InputError(f"The {family.name} family has no trials. For an exposure, add offset(log(exposure)).")
    if trials is not None and formula.failures is not None:
        raise InputError("Give the trials once: with trials= or with cbind(successes, failures).")


def _check_parameters(text: str, data: Data) -> None:
    """Refuses a model without parameters, or with two of the same name."""
    names = data.parameter_names
    if not names:
        raise InputError(f"The model {text!r} has no parameters to fit.")
    if len(set(names)) < len(names):
        [(twice, _)] = Counter(names).most_common(1)
        raise InputError(f"Two parameters would be named {twice!r}. Rename that column.", column=twice)


def bind(text: str, data: Any, family: Family, trials: str | int | None) -> tuple[Recipe, Data]:
    """Reads the data through the formula, and returns the recipe and the fitted rows as numbers.

    `data` may be a `Table` that was read before.
    """
    formula = parse(text)
    require_place_for(trials, formula, family)
    trials = checked_trials(trials)
    by_factor = terms_by_factor(formula)
    whole = Table.read(data, formula.columns(trials))
    missing = whole.missing()
    table = whole.take(rows_to_fit(whole, missing)) if missing else whole
    n_dropped = len(whole) - len(table)

    learned = Learned(table.precisions)
    design = Design.learn(formula.fixed, table, learned, formula.with_margins)
    factors = []
    codes = []
    for group_terms in by_factor:
        factor, levels = _learn_factor(group_terms, table, learned)
        factors.append(factor)
        codes.append(levels)
    for expression in [*formula.responses, *formula.offsets]:
        expression.learn(table, learned)

    recipe = Recipe(formula, family, trials, table, n_dropped, design, factors, learned)
    numbers = recipe.data(codes)
    for name in design.single_levels():
        warn(f"{name!r} has the same value in every row, so the data say nothing of its effect.")
    return recipe, numbers
