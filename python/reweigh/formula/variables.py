"""A formula's variables, as numbers, booleans or categories, and the columns that each gives.

The three kinds have the same methods. `width` counts a variable's columns, `names` names them, and `columns` computes
them from the value of its expression. Each takes `is_reduced`, which says whether booleans or categories are coded by
contrasts, with one column fewer than they have levels. `coding` decides that for each term.
"""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from reweigh.arrays import Floats
from reweigh.data.labels import Label, Labels, Lookup
from reweigh.data.numbers_as_text import refuse_numbers_as_text
from reweigh.data.table import Table, finite_column
from reweigh.errors import InputError, suggestion
from reweigh.formula.expression import Expression
from reweigh.formula.interpreter import Categorical
from reweigh.formula.learned import Learned

# The most columns in a design. The cost of a fit grows with the cube of their number.
MOST_COLUMNS = 2_000
# The remedy for a design that is too large.
TOO_WIDE = "If a predictor has many levels, use it as a grouping factor: (1 | name)."


@dataclass(frozen=True)
class Numbers:
    """One numeric column, or the several columns of a polynomial or a spline."""

    expression: Expression
    fields: list[int] | None
    """The suffixes in the names of a basis's columns, or None for a single column."""

    def width(self, is_reduced: bool) -> int:
        return 1 if self.fields is None else len(self.fields)

    def names(self, is_reduced: bool) -> list[str]:
        text = self.expression.text
        return [text] if self.fields is None else [f"{text}[{field}]" for field in self.fields]

    def columns(self, value: Any, table: Table, is_reduced: bool) -> list[Floats]:
        parts = [value] if self.fields is None else [value[field] for field in self.fields]
        return [finite_column(self.expression.text, part, table) for part in parts]


@dataclass(frozen=True)
class Booleans:
    """A category with the levels False and True. Reduced, it is one column of 0 and 1, named as a number would be."""

    expression: Expression

    def width(self, is_reduced: bool) -> int:
        return 1 if is_reduced else 2

    def names(self, is_reduced: bool) -> list[str]:
        text = self.expression.text
        return [text] if is_reduced else [f"{text}[False]", f"{text}[True]"]

    def columns(self, value: Any, table: Table, is_reduced: bool) -> list[Floats]:
        text = self.expression.text
        # New rows may give a number from 0 to 1, which stands for the share that is true.
        shares = finite_column(text, value, table)
        table.require(text, shares, (shares >= 0) & (shares <= 1), "but it must be True or False, or from 0 to 1.")
        return [shares] if is_reduced else [1 - shares, shares]


@dataclass(frozen=True)
class Contrasts:
    """The reduced columns of a category for which the user has stated contrasts."""

    names: list[str]
    matrix: Floats
    """Columns x levels."""


@dataclass(frozen=True)
class Categories:
    """A category, whose levels are those of the fitted rows."""

    expression: Expression
    lookup: Lookup
    contrasts: Contrasts | None
    """Without stated contrasts, the reduced columns are an indicator for each level but the first."""

    def width(self, is_reduced: bool) -> int:
        n_levels = len(self.lookup.levels)
        return n_levels - 1 if is_reduced else n_levels

    def names(self, is_reduced: bool) -> list[str]:
        text = self.expression.text
        if not is_reduced:
            return [f"{text}[{level}]" for level in self.lookup.levels]
        if self.contrasts:
            return self.contrasts.names
        return [f"{text}[T.{level}]" for level in self.lookup.levels[1:]]

    def columns(self, value: Any, table: Table, is_reduced: bool) -> list[Floats]:
        labels = Labels.of(value.labels if isinstance(value, Categorical) else value)
        codes = self.lookup.find_all(labels)
        if is_reduced and self.contrasts:
            columns = self.contrasts.matrix[:, codes]
        else:
            first_level = 1 if is_reduced else 0
            columns = codes == np.arange(first_level, len(self.lookup.levels))[:, None]
        if codes.min() >= 0:
            return list(columns)
        unknown = labels.values()[codes.argmin()]
        hint = suggestion(unknown, self.lookup.levels)
        table.require(self.lookup.column, labels, codes >= 0, f"which is not one of the model's levels. {hint}")
        # This is reached only for the made-up rows that check a saved fit, whose table refuses nothing.
        return list(np.where(codes >= 0, columns, np.nan))


Variable: TypeAlias = Numbers | Booleans | Categories


def require_few_columns(term: str, count: int) -> None:
    if count > MOST_COLUMNS:
        raise InputError(f"With {term}, the model has over the limit of {MOST_COLUMNS:,} coefficients. {TOO_WIDE}")


def _with_matched_base(stated: Any, lookup: Lookup) -> Any:
    """The `stated` contrasts of formulaic, with any reference level spelled as it is among the levels."""
    base = getattr(stated, "base", None)
    if not isinstance(base, Label):
        return stated
    position = lookup.find(base)
    if position < 0:
        hint = suggestion(base, lookup.levels)
        message = f"{lookup.column!r} is never {base!r}, so that cannot be its reference level. {hint}"
        raise InputError(message, column=lookup.column)
    return replace(stated, base=lookup.levels[position])


def _contrasts(text: str, stated: Any, lookup: Lookup) -> Contrasts:
    """The columns that the `stated` contrasts give for these levels, with formulaic's names."""
    require_few_columns(text, len(lookup.levels) - 1)
    matched = _with_matched_base(stated, lookup)
    try:
        with np.errstate(all="ignore"):
            coding = matched.get_coding_matrix(lookup.levels, reduced_rank=True).astype(np.float64)
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"The contrasts in {text} cannot be used: {error}") from error
    if not np.isfinite(coding.to_numpy()).all():
        raise InputError(f"The contrasts in {text} are not finite. Choose others.")
    pattern = matched.get_factor_format(lookup.levels, reduced_rank=True)
    names = [pattern.format(name=text, field=field) for field in coding.columns]
    return Contrasts(names, coding.to_numpy().T)


def _levels(text: str, name: str, value: Categorical) -> list[Label]:
    """The levels that occur, in the stated order if there is one. `text` is the variable, and `name` its column."""
    levels = value.labels.levels
    if value.levels is None:
        return levels
    if not isinstance(value.levels, list) or not all(isinstance(level, Label) for level in value.levels):
        raise InputError(f"In {text}, levels must be a list of values.")
    # A dict keeps the stated order and drops repeats. A stated level that never occurs has the position -1.
    positions = dict.fromkeys(map(Lookup(name, levels).find, value.levels))
    left_out = [level for position, level in enumerate(levels) if position not in positions]
    if left_out:
        raise InputError(f"{name!r} has the value {left_out[0]!r}, so list it in {text}.", column=name)
    return [levels[position] for position in positions if position >= 0]


def numbers_or_categories(expression: Expression, value: Any) -> Numbers | Categories:
    """The variable whose expression has `value` in the fitted rows. Booleans count as numbers here."""
    if isinstance(value, Labels):
        value = Categorical(Labels.of(value))
    if not isinstance(value, Categorical):
        fields = list(value) if isinstance(value, dict) else None
        return Numbers(expression, fields)
    # Messages about levels name the column: `f`, and not `C(f, contr.sum)`.
    columns = expression.columns()
    name = columns[0] if columns else expression.text
    lookup = Lookup(name, _levels(expression.text, name, value))
    if value.contrasts is None or len(lookup.levels) == 1:
        return Categories(expression, lookup, None)
    return Categories(expression, lookup, _contrasts(expression.text, value.contrasts, lookup))


def learn_variable(expression: Expression, table: Table, learned: Learned) -> Variable:
    """Computes an expression for the fitted rows, and returns the kind of variable that its value calls for."""
    value = expression.learn(table, learned)
    if isinstance(value, np.ndarray) and value.dtype == bool and value.ndim == 1:
        return Booleans(expression)
    if isinstance(value, Labels):
        refuse_numbers_as_text(expression.text, value, table)
    return numbers_or_categories(expression, value)
