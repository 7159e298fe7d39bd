"""Design matrices, with formulaic's column names and its coding of categories.

A design learns its levels and transforms once, so a new row's columns never depend on the other new rows.
"""

import itertools
import math
from collections.abc import Callable, Container
from dataclasses import dataclass

import numpy as np

from reweigh.arrays import Floats, require_room, require_within_limit
from reweigh.caching import cached_property
from reweigh.data.table import Table, finite_column
from reweigh.formula import coding
from reweigh.formula.algebra import Product
from reweigh.formula.expression import Expression
from reweigh.formula.learned import Learned
from reweigh.formula.transforms import OPTIONS
from reweigh.formula.variables import (
    TOO_WIDE,
    Booleans,
    Categories,
    Numbers,
    Variable,
    learn_variable,
    require_few_columns,
)


@dataclass(frozen=True)
class Block:
    """Some of a term's columns: all products of one column of each variable."""

    term: str
    product: coding.Product

    def width(self, variables: dict[str, Variable]) -> int:
        return math.prod(variables[text].width(is_reduced) for text, is_reduced in self.product)


def texts_of(terms: list[Product]) -> list[list[str]]:
    return [[each.text for each in term] for term in terms]


@dataclass(frozen=True)
class Design:
    variables: dict[str, Variable]
    blocks: list[Block]
    centred_splines: set[str]
    """Those that state no constraints, and were centred because other columns give their sum."""
    learned: Learned

    @classmethod
    def learn(
        cls,
        terms: list[Product],
        table: Table,
        learned: Learned | None = None,
        with_margins: list[Product] | None = None,
    ) -> "Design":
        """`with_margins` is the same terms with the outer ones of `%in%`, which are used if the model is the same."""
        learned = learned or Learned(table.precisions)
        expressions = {each.text: each for term in terms for each in term}
        # Transforms give numbers, so they can wait until the limits have been checked.
        known = {
            text: learn_variable(each, table, learned)
            for text, each in expressions.items()
            if each.function not in OPTIONS
        }
        categorical = {text for text, each in known.items() if isinstance(each, Categories)}
        booleans = {text for text, each in known.items() if isinstance(each, Booleans)}
        if with_margins and coding.span_alike(texts_of(terms), texts_of(with_margins), categorical, booleans):
            terms = with_margins
        splines = {text for text, each in expressions.items() if each.is_unconstrained_spline}
        as_categories = coding.booleans_as_categories(texts_of(terms), booleans, splines, categorical)
        known |= {text: Numbers(expressions[text], None) for text in booleans - as_categories}

        def variable_of(expression: Expression) -> Variable:
            return known.get(expression.text) or learn_variable(expression, table, learned)

        return cls.coded(terms, categorical | as_categories, variable_of, learned, len(table))

    @classmethod
    def coded(
        cls,
        terms: list[Product],
        categorical: Container[str],
        variable_of: Callable[[Expression], Variable],
        learned: Learned,
        n_rows: int,
    ) -> "Design":
        """Gives each term the columns that the earlier terms lack."""
        splines = {each.text for term in terms for each in term if each.is_unconstrained_spline}
        centred = coding.overlapping_splines(texts_of(terms), splines, categorical)
        variables: dict[str, Variable] = {}
        blocks: list[Block] = []
        spanned: set[frozenset[str]] = set()
        width = 0
        for term, texts in zip(terms, texts_of(terms), strict=True):
            for each in term:
                if each.text not in variables:
                    variables[each.text] = variable_of(each.centred() if each.text in centred else each)
            for product in coding.products(texts, [text for text in texts if text in categorical], spanned):
                block = Block(":".join(texts) or "Intercept", product)
                width += block.width(variables)
                require_few_columns(block.term, width)
                require_within_limit(n_rows, width, "The design matrix", TOO_WIDE)
                if block.width(variables):
                    blocks.append(block)
        return cls(variables, blocks, centred, learned)

    @cached_property
    def names(self) -> list[str]:
        names: list[str] = []
        for block in self.blocks:
            parts = [self.variables[text].names(is_reduced) for text, is_reduced in block.product]
            # The first variable varies fastest.
            names += [":".join(reversed(choice)) or "Intercept" for choice in itertools.product(*reversed(parts))]
        return names

    @cached_property
    def terms(self) -> list[str]:
        """The term that each column belongs to."""
        return [block.term for block in self.blocks for _ in range(block.width(self.variables))]

    def single_levels(self) -> list[str]:
        """The categorical variables that never vary."""
        return [text for text, each in self.variables.items() if each.width(is_reduced=True) == 0]

    def matrix(self, table: Table) -> Floats:
        """Columns x rows."""
        require_room(len(table), len(self.names), "The design matrix", TOO_WIDE)
        values = {text: each.expression.evaluate(table, self.learned) for text, each in self.variables.items()}
        for text in self.single_levels():
            # They may give no column, but another level in new data must still be refused.
            self.variables[text].columns(values[text], table, is_reduced=False)
        matrix = np.empty((len(self.names), len(table)))
        filled = 0
        for block in self.blocks:
            parts = [self.variables[text].columns(values[text], table, reduced) for text, reduced in block.product]
            for choice in itertools.product(*reversed(parts)):
                matrix[filled] = choice[0] if choice else 1
                for column in choice[1:]:
                    matrix[filled] *= column
                    finite_column(self.names[filled], matrix[filled], table)
                filled += 1
        return matrix
