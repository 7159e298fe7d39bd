"""Design matrices, with formulaic's column names and its coding of categories.

A design learns its levels and transforms once, so a new row's columns never depend on the other new rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from reweigh.arrays import Floats, require_room
from reweigh.errors import InputError
from reweigh.model.coding import Product, overlapping_splines, products
from reweigh.model.expression import Expression
from reweigh.model.interpreter import LEARNED
from reweigh.model.table import Table, finite_column
from reweigh.model.terms import Term
from reweigh.model.variables import Categories, Numbers, learn_variable

MOST_COLUMNS = 2_000
_TOO_WIDE = "If a predictor has many levels, use it as a grouping factor: (1 | name)."


@dataclass(frozen=True)
class Design:
    names: list[str]
    terms: list[str]
    """The term that each column belongs to."""
    _centred_splines: set[str]
    """Those that state no constraints, and were centred because other columns give their sum."""
    _variables: dict[str, Numbers | Categories]
    _products: list[Product]
    _learned: dict[str, Any]

    @classmethod
    def learn(cls, terms: list[Term], table: Table) -> "Design":
        design = cls([], [], set(), {}, [], {})
        design._centre_splines(terms, table)
        spanned: set[frozenset[str]] = set()
        for term in terms:
            texts, categorical = [each.text for each in term], design._categorical(term, table)
            for added in products(texts, categorical, spanned):
                design._append(":".join(texts) or "Intercept", added, len(table))
        return design

    def _categorical(self, expressions: Sequence[Expression], table: Table) -> list[str]:
        """Learns those of `expressions` that are new, and returns the categorical ones."""
        for each in expressions:
            if each.text not in self._variables:
                used = each.with_option("constraints", "center") if each.text in self._centred_splines else each
                self._variables[each.text] = learn_variable(used, used.evaluate(table, self._learned))
        return [each.text for each in expressions if isinstance(self._variables[each.text], Categories)]

    def _centre_splines(self, terms: list[Term], table: Table) -> None:
        expressions = [each for term in terms for each in term]
        if splines := {each.text for each in expressions if each.is_unconstrained_spline}:
            # Transforms give numbers, so they can wait until the limits have been checked.
            others = [each for each in expressions if each.function not in LEARNED]
            texts = [[each.text for each in term] for term in terms]
            self._centred_splines.update(overlapping_splines(texts, splines, self._categorical(others, table)))

    def _append(self, term: str, added: Product, n_rows: int) -> None:
        width = len(self.names) + math.prod(self._variables[text].width(is_reduced) for text, is_reduced in added)
        if width > MOST_COLUMNS:
            raise InputError(f"With {term}, the model has over the limit of {MOST_COLUMNS:,} coefficients. {_TOO_WIDE}")
        require_room(n_rows, width, "The design matrix", _TOO_WIDE)
        if width > len(self.names):
            parts = [self._variables[text].names(is_reduced) for text, is_reduced in added]
            # The first variable varies fastest.
            self.names.extend(":".join(reversed(choice)) or "Intercept" for choice in product(*reversed(parts)))
            self.terms.extend([term] * (width - len(self.terms)))
            self._products.append(added)

    def single_levels(self) -> list[str]:
        """The categorical variables that never vary."""
        return [text for text, each in self._variables.items() if each.width(is_reduced=True) == 0]

    def matrix(self, table: Table) -> Floats:
        """Columns x rows."""
        require_room(len(table), len(self.names), "The design matrix", _TOO_WIDE)
        values = {text: each.expression.evaluate(table, self._learned) for text, each in self._variables.items()}
        for text in self.single_levels():
            # They may give no column, but another level in new data must still be refused.
            self._variables[text].columns(values[text], table, is_reduced=False)
        matrix, filled = np.empty((len(self.names), len(table))), 0
        for each in self._products:
            parts = [self._variables[text].columns(values[text], table, is_reduced) for text, is_reduced in each]
            for choice in product(*reversed(parts)):
                matrix[filled] = choice[0] if choice else 1
                for column in choice[1:]:
                    matrix[filled] *= column
                    finite_column(self.names[filled], matrix[filled], table)
                filled += 1
        return matrix
