"""Design matrices, with formulaic's column names and its coding of categories.

A design learns its levels and transforms once, so a new row's columns never depend on the other new rows.
"""

import itertools
import math
from collections.abc import Callable, Container, Sequence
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
    """A run of one term's columns: every way to multiply one column of each variable in `product`."""

    term: str
    product: coding.CodedProduct

    def width(self, variables: dict[str, Variable]) -> int:
        return math.prod(variables[text].width(is_reduced) for text, is_reduced in self.product)


def _product_name(parts: Sequence[str]) -> str:
    return ":".join(parts) or "Intercept"


def _texts_of(terms: list[Product]) -> list[list[str]]:
    """The terms in the form that `coding` takes."""
    return [[each.text for each in term] for term in terms]


@dataclass(frozen=True)
class Design:
    """How some terms turn any table into a matrix: either a model's fixed terms, or those before one bar."""

    variables: dict[str, Variable]
    """Each variable, by its text."""
    blocks: list[Block]
    centred_splines: set[str]
    """The natural splines that state no constraints, and were centred because other columns give their sum."""
    learned: Learned

    @classmethod
    def learn(
        cls,
        terms: list[Product],
        table: Table,
        learned: Learned | None = None,
        with_margins: list[Product] | None = None,
    ) -> "Design":
        """The design of `terms`, with the levels and transforms of the fitted rows in `table`.

        `with_margins` is the same terms together with the outer terms of each `%in%`. It takes their place if it gives
        the same model, because its coefficients are easier to read.
        """
        if learned is None:
            learned = Learned(table.precisions)
        expressions = {each.text: each for term in terms for each in term}
        # Transforms such as splines are left for `coded`, which decides whether to centre them. They always give
        # numbers, so nothing here depends on their values.
        known = {
            text: learn_variable(each, table, learned)
            for text, each in expressions.items()
            if each.function not in OPTIONS
        }
        categorical = {text for text, each in known.items() if isinstance(each, Categories)}
        booleans = {text for text, each in known.items() if isinstance(each, Booleans)}
        if with_margins and coding.span_alike(_texts_of(terms), _texts_of(with_margins), categorical, booleans):
            terms = with_margins

        splines = {text for text, each in expressions.items() if each.is_unconstrained_spline}
        as_categories = coding.booleans_as_categories(_texts_of(terms), booleans, splines, categorical)
        for text in booleans - as_categories:
            known[text] = Numbers(expressions[text], fields=None)

        def variable_of(expression: Expression) -> Variable:
            if expression.text in known:
                return known[expression.text]
            return learn_variable(expression, table, learned)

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
        """The design in which each term has the columns that the earlier terms lack.

        `categorical` holds the texts of the variables to code as categories. `variable_of` is called once for each
        variable, when it is first needed, so a design that is too large is refused before the rest are computed.
        """
        term_texts = _texts_of(terms)
        splines = {each.text for term in terms for each in term if each.is_unconstrained_spline}
        centred = coding.overlapping_splines(term_texts, splines, categorical)
        variables: dict[str, Variable] = {}
        blocks: list[Block] = []
        spanned: set[coding.Piece] = set()
        n_columns = 0
        for term, texts in zip(terms, term_texts, strict=True):
            for each in term:
                if each.text not in variables:
                    variables[each.text] = variable_of(each.centred() if each.text in centred else each)
            categories = [text for text in texts if text in categorical]
            for product in coding.new_products(texts, categories, spanned):
                block = Block(_product_name(texts), product)
                width = block.width(variables)
                n_columns += width
                require_few_columns(block.term, n_columns)
                require_within_limit(n_rows, n_columns, "The design matrix", TOO_WIDE)
                # A category with one level has no contrasts.
                if width > 0:
                    blocks.append(block)
        return cls(variables, blocks, centred, learned)

    @cached_property
    def names(self) -> list[str]:
        """The name of each column."""
        names: list[str] = []
        for block in self.blocks:
            parts = [self.variables[text].names(is_reduced) for text, is_reduced in block.product]
            # The first variable varies fastest, as in formulaic and R. In itertools.product, the last one does.
            names += [_product_name(choice[::-1]) for choice in itertools.product(*reversed(parts))]
        return names

    @cached_property
    def terms(self) -> list[str]:
        """The term that each column belongs to."""
        return [block.term for block in self.blocks for _ in range(block.width(self.variables))]

    def single_levels(self) -> list[str]:
        """The categories that had only one level in the fitted rows."""
        return [text for text, each in self.variables.items() if each.width(is_reduced=True) == 0]

    def matrix(self, table: Table) -> Floats:
        """The design's values for the rows of `table`, as columns x rows."""
        require_room(len(table), len(self.names), "The design matrix", TOO_WIDE)
        values = {text: each.expression.evaluate(table, self.learned) for text, each in self.variables.items()}
        for text in self.single_levels():
            # Such a category may give no column. Asking for its columns still refuses another level in new data.
            self.variables[text].columns(values[text], table, is_reduced=False)
        matrix = np.empty((len(self.names), len(table)))
        position = 0
        for block in self.blocks:
            parts = [self.variables[text].columns(values[text], table, reduced) for text, reduced in block.product]
            # The order is that of `names`.
            for choice in itertools.product(*reversed(parts)):
                matrix[position] = choice[0] if choice else 1
                for column in choice[1:]:
                    matrix[position] *= column
                    # Each column is within the limit on size, but their product may not be.
                    finite_column(self.names[position], matrix[position], table)
                position += 1
        return matrix
