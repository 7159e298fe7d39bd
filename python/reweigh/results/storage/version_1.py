"""Turns a record of format version 1 into one of version 2. All knowledge of version 1 is here.

Version 1 stored the formula and the rows, but not what was learned from them. That is learned once more here, under
the rules of its time:

- A boolean was the number 0 or 1 in every term.
- `a %in% b` was `b / a`, and bound no tighter than `*` and `/`.
- Comparisons took values as they were stored, so float32's 0.1 was not 0.1, and "1" in a column was not 1 in another.
- Any column of text was categorical, and a spline's knots were used as they were written.
"""

import ast
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from reweigh.arrays import Floats
from reweigh.data.table import Table
from reweigh.formula.algebra import GroupTerm, Product
from reweigh.formula.design import Design
from reweigh.formula.expression import Expression
from reweigh.formula.functions import function_name
from reweigh.formula.grouping import Grouping
from reweigh.formula.interpreter import Interpreter, key_of
from reweigh.formula.learned import Learned
from reweigh.formula.parsing import Formula, parse, sides_of
from reweigh.formula.tokens import tokens_of
from reweigh.formula.transforms import OPTIONS
from reweigh.formula.variables import Categories, Variable, numbers_or_categories
from reweigh.model.families import family_named
from reweigh.model.recipe import FactorRecipe, Recipe, terms_by_factor
from reweigh.model.response import checked_trials
from reweigh.results.storage.checks import Record, changed_coding, floats, require
from reweigh.results.storage.recipe import of_recipe
from reweigh.results.storage.table import to_table

_ENDS_PRODUCT = ("+", "-", "|", "||", ")")
# These end the right side of `%in%`, which bound no tighter than they do.
_ENDS_NESTING = (*_ENDS_PRODUCT, "*", "/", "%in%")
# The stored bases lose up to 11 digits where columns are nearly collinear.
_TOLERANCE = 1e-3


def _without_in(tokens: Iterator[str]) -> str:
    """The terms up to the next closing bracket, with each `a %in% b` written as `(b) / (a)`."""
    finished = ""
    product = ""
    # The `a` of an `a %in% b` whose `b` is being read into `product`.
    nested = None
    for token in tokens:
        if nested is not None and token in _ENDS_NESTING:
            product = f"({product}) / ({nested})"
            nested = None
        if token == ")":
            break
        if token in _ENDS_PRODUCT:
            finished += f"{product} {token} "
            product = ""
        elif token == "%in%":
            nested = product
            product = ""
        elif token in ("(", "(|"):
            product += f"({_without_in(tokens)})"
        else:
            product += token
    return finished + product


def _formula(text: str) -> Formula:
    """Parses a formula as version 1 read it. It keeps its own text."""
    left, right = sides_of(text)
    tokens = tokens_of(right)
    if "%in%" not in tokens:
        return parse(text)
    rewritten = _without_in(iter([*tokens, ")"]))
    return replace(parse(f"{left} ~ {rewritten}"), text=text)


def _learn_and_evaluate(expression: Expression, table: Table, learned: Learned) -> Any:
    """The expression's values. Its transforms are learned from the inside out, without the checks of a new fit."""
    interpreter = Interpreter(table, learned, is_fitting=False)
    for node in reversed(list(ast.walk(expression.tree))):
        if isinstance(node, ast.Call) and node.args and function_name(node.func) in OPTIONS:
            transform = interpreter.transform(node)
            transform.require_room()
            transform.learn_unchecked(learned.transforms.setdefault(key_of(node), {}))
    return expression.evaluate(table, learned)


def _design(products: list[Product], table: Table, learned: Learned) -> Design:
    def variable_of(expression: Expression) -> Variable:
        return numbers_or_categories(expression, _learn_and_evaluate(expression, table, learned))

    # A transform such as a spline always gives numbers, so only the other expressions can be categorical.
    others = {each.text: each for product in products for each in product if each.function not in OPTIONS}
    categorical = {text for text, each in others.items() if isinstance(variable_of(each), Categories)}
    return Design.coded(products, categorical, variable_of, learned, len(table))


def _factor(group_terms: list[GroupTerm], table: Table, learned: Learned) -> FactorRecipe:
    by = group_terms[0].by
    for expression in by:
        _learn_and_evaluate(expression, table, learned)
    grouping, _ = Grouping.learn(by, table, learned)
    return FactorRecipe(grouping, group_terms, [_design(each.terms, table, learned) for each in group_terms])


def _recipe(record: Record) -> Recipe:
    formula = _formula(record["formula"])
    trials = checked_trials(record["trials"])
    table = Table.read(to_table(record["data"]), formula.columns(trials))
    learned = Learned({}, compares_as_stored=True)
    for expression in [*formula.responses, *formula.offsets]:
        _learn_and_evaluate(expression, table, learned)
    design = _design(formula.fixed, table, learned)
    factors = [_factor(group_terms, table, learned) for group_terms in terms_by_factor(formula)]
    return Recipe(
        formula=formula,
        family=family_named(record["family"], record["link"]),
        trials=trials,
        rows=table,
        n_dropped=0,
        design=design,
        factors=factors,
        learned=learned,
    )


def _sizes(basis: Any, columns: Floats, weights: Floats) -> Floats:
    """The root mean square of each of the basis's combinations of the columns."""
    combined = floats(basis, (len(columns), len(columns)), "the priors").T @ columns
    return np.sqrt(combined**2 @ weights)


def _check_coding(recipe: Recipe, record: Record) -> None:
    """Refuses a file whose design has changed. Version 1 stored no design values, but scaled its priors to them."""
    data = recipe.data([factor.grouping.find(recipe.table).astype(np.uint32) for factor in recipe.factors])
    require(data.parameter_names == record["names"], "the parameters' names")
    prior = record["prior"]
    weights = data.observations.trials / data.observations.trials.sum()
    # The coefficients' basis gave each column that is not aliased a size of 1.
    sizes = np.delete(_sizes(prior["basis"], data.main.design, weights), prior["aliased"])
    if not np.allclose(sizes, 1, atol=_TOLERANCE):
        raise changed_coding("its fixed terms")
    for term, blocks in zip(data.terms, prior["blocks"], strict=True):
        for columns, block in zip(term.correlated, blocks, strict=True):
            # An sd started at a third of the response's unit over its column's size.
            expected = prior["unit"] / (3 * np.exp(np.array(block["start"], np.float64)))
            ratios = _sizes(block["basis"], term.design[columns], weights) / expected
            is_aliased = ratios < _TOLERANCE
            is_as_expected = np.abs(ratios - 1) < _TOLERANCE
            if not (is_aliased | is_as_expected).all():
                raise changed_coding(f"the effects of {term.name}")


def upgraded(record: Record) -> Record:
    """The record with the `coding` that version 2 adds."""
    recipe = _recipe(record)
    _check_coding(recipe, record)
    return record | of_recipe(recipe)
