"""Design matrices, with formulaic's column names and its coding of categories.

A design learns its levels and transforms once, so a new row's columns never depend on the other new rows.
"""

import math
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np

from reweigh.arrays import Floats, require_room
from reweigh.errors import InputError, suggestion
from reweigh.model.expression import Categorical, Expression, finite_column
from reweigh.model.formula import Term
from reweigh.model.labels import Labels, Lookup
from reweigh.model.table import Table

MOST_COLUMNS = 2_000
_TOO_WIDE = "If a predictor has many levels, use it as a grouping factor: (1 | name)."

# The variables that multiply to give some columns, each with whether it leaves out its reference level.
_Product = list[tuple[str, bool]]


@dataclass(frozen=True)
class _Numbers:
    expression: Expression
    fields: list[Any] | None

    def names(self, is_reduced: bool) -> list[str]:
        text = self.expression.text
        return [text] if self.fields is None else [f"{text}[{field}]" for field in self.fields]

    def columns(self, value: Any, table: Table, is_reduced: bool) -> list[Floats]:
        parts = [value] if self.fields is None else value.values() if isinstance(value, dict) else value.T
        return [finite_column(self.expression.text, part, table) for part in parts]


@dataclass(frozen=True)
class _Categories:
    expression: Expression
    lookup: Lookup
    contrasts: Any

    def names(self, is_reduced: bool) -> list[str]:
        text, levels = self.expression.text, self.lookup.levels
        if not is_reduced:
            return [f"{text}[{level}]" for level in levels]
        if self.contrasts is None:
            return [f"{text}[T.{level}]" for level in levels[1:]]
        pattern = self.contrasts.get_factor_format(levels, reduced_rank=True)
        return [pattern.format(name=text, field=field) for field in self.coding().columns]

    def coding(self) -> Any:
        try:
            return self.contrasts.get_coding_matrix(self.lookup.levels, reduced_rank=True)
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"The contrasts in {self.expression.text} cannot be used: {error}") from error

    def columns(self, value: Any, table: Table, is_reduced: bool) -> list[Floats]:
        labels = Labels.of(value.labels if isinstance(value, Categorical) else value)
        codes = self.lookup.find_all(labels)
        if codes.min() < 0:
            hint = suggestion(labels.values()[codes.argmin()], self.lookup.levels)
            table.require(self.lookup.column, labels, codes >= 0, f"which is not one of the model's levels. {hint}")
        if is_reduced and self.contrasts is not None:
            return list(self.coding().to_numpy(np.float64).T[:, codes])
        return list(codes == np.arange(is_reduced, len(self.lookup.levels))[:, None])


def _learn_variable(expression: Expression, value: Any) -> _Numbers | _Categories:
    if isinstance(value, Labels):
        value = Categorical(Labels.of(value))
    if not isinstance(value, Categorical):
        fields = (
            list(value)
            if isinstance(value, dict)
            else list(range(1, value.shape[1] + 1))
            if np.ndim(value) == 2
            else None
        )
        return _Numbers(expression, fields)
    name, levels = next(iter(expression.columns()), expression.text), value.labels.levels
    if value.levels is not None:
        if not isinstance(value.levels, list):
            raise InputError(f"In {expression.text}, levels must be a list.")
        present = Lookup(name, levels)
        levels = [levels[index] for index in dict.fromkeys(map(present.find, value.levels)) if index >= 0]
    return _Categories(expression, Lookup(name, levels), value.contrasts)


def _products(term: list[str], categorical: set[str], spanned: set[frozenset[str]]) -> list[_Product]:
    """The columns that a term adds to those already `spanned`, which it updates.

    Each categorical variable is its reference level plus its contrasts, so a term falls into one piece for each subset
    of them. Pieces that earlier terms lack are new. Two that differ by one variable's contrasts join, with that
    variable coded in full.
    """
    optional = [name for name in term if name in categorical]
    subsets = (subset for size in range(len(optional) + 1) for subset in combinations(optional, size))
    pieces: list[dict[str, bool]] = []
    for subset in subsets:
        piece = {name: name in subset for name in term if name in subset or name not in categorical}
        if frozenset(piece) not in spanned:
            spanned.add(frozenset(piece))
            while pair := next(
                ((other, name) for other in pieces for name in piece if piece == other | {name: True} != other), None
            ):
                pieces.remove(pair[0])
                piece[pair[1]] = False
            pieces.append(piece)
    return [list(piece.items()) for piece in pieces]


@dataclass(frozen=True)
class Design:
    names: list[str]
    terms: list[str]
    """The term that each column belongs to."""
    _variables: dict[str, _Numbers | _Categories]
    _products: list[_Product]
    _learned: dict[str, Any]

    @classmethod
    def learn(cls, terms: list[Term], table: Table) -> "Design":
        learned: dict[str, Any] = {}
        expressions = {expression.text: expression for term in terms for expression in term}
        variables = {text: _learn_variable(each, each.evaluate(table, learned)) for text, each in expressions.items()}
        categorical = {text for text, variable in variables.items() if isinstance(variable, _Categories)}
        names, owners, products = [], [], []
        spanned: set[frozenset[str]] = set()
        for term in ([expression.text for expression in term] for term in terms):
            if len(categorical.intersection(term)) > 8:
                raise InputError(f"The term {':'.join(term)} crosses more than the limit of 8 categorical predictors.")
            for each in _products(term, categorical, spanned):
                parts = [variables[text].names(is_reduced) for text, is_reduced in each]
                if len(names) + math.prod(map(len, parts)) > MOST_COLUMNS:
                    raise InputError(
                        f"With {':'.join(term)}, the model has over {MOST_COLUMNS:,} coefficients, which is the limit. {_TOO_WIDE}"
                    )
                added = [":".join(reversed(choice)) or "Intercept" for choice in product(*reversed(parts))]
                names += added
                owners += [":".join(term) or "Intercept"] * len(added)
                products.append(each)
        return cls(names, owners, variables, products, learned)

    def matrix(self, table: Table) -> Floats:
        """Columns x rows."""
        require_room(len(table), len(self.names), "The design matrix", _TOO_WIDE)
        values = {text: each.expression.evaluate(table, self._learned) for text, each in self._variables.items()}
        matrix, filled = np.ones((len(self.names), len(table))), 0
        for each in self._products:
            parts = [self._variables[text].columns(values[text], table, is_reduced) for text, is_reduced in each]
            for choice in product(*reversed(parts)):
                for column in choice:
                    matrix[filled] *= column
                if len(choice) > 1:
                    finite_column(self.names[filled], matrix[filled], table)
                filled += 1
        return matrix
