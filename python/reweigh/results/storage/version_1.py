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
from reweigh.formula.algebra import GroupTerm, Product, tokens_of
from reweigh.formula.design import Design
from reweigh.formula.expression import Expression
from reweigh.formula.functions import function_name
from reweigh.formula.grouping import Grouping
from reweigh.formula.interpreter import Interpreter, key_of
from reweigh.formula.learned import Learned
from reweigh.formula.parsing import Formula, parse, sides_of
from reweigh.formula.transforms import OPTIONS
from reweigh.formula.variables import Categories, Variable, numbers_or_categories
from reweigh.model.families import family_named
from reweigh.model.recipe import FactorRecipe, Recipe, terms_by_factor
from reweigh.model.response import checked_trials
from reweigh.results.storage.checks import Record, changed_coding, floats, require
from reweigh.results.storage.recipe import of_recipe
from reweigh.results.storage.table import to_table

_ENDS_PRODUCT = ("+", "-", "|", "||", ")")
# The stored bases lose up to 11 digits where columns are nearly collinear.
_TOLERANCE = 1e-3


def _without_in(tokens: Iterator[str]) -> str:
    """The terms up to the next closing bracket, with each `a %in% b` written as `(b) / (a)`."""
    done = ""
    product = ""
    inner = None
    for token in tokens:
        if inner is not None and token in (*_ENDS_PRODUCT, "*", "/", "%in%"):
            product = f"({product}) / ({inner})"
            inner = None
        if token == ")":
            break
        if token in _ENDS_PRODUCT:
            done += f"{product} {token} "
            product = ""
        elif token == "%in%":
            inner = product
            product = ""
        else:
            product += f"({_without_in(tokens)})" if token in ("(", "(|") else token
    return done + product


def _formula(text: str) -> Formula:
    left, right = sides_of(text)
    tokens = tokens_of(right)
    if "%in%" not in tokens:
        return parse(text)
    return replace(parse(f"{left} ~ {_without_in(iter([*tokens, ')']))}"), text=text)


def _value(expression: Expression, table: Table, learned: Learned) -> Any:
    """Learns the expression's transforms, from the inside out, without the checks that a new fit would get."""
    interpreter = Interpreter(table, learned, is_fitting=False)
    for node in reversed(list(ast.walk(expression.tree))):
        if isinstance(node, ast.Call) and node.args and function_name(node.func) in OPTIONS:
            transform = interpreter.transform(node)
            transform.require_room()
            transform.learn_unchecked(learned.transforms.setdefault(key_of(node), {}))
    return expression.evaluate(table, learned)


def _design(terms: list[Product], table: Table, learned: Learned) -> Design:
    def variable_of(expression: Expression) -> Variable:
        return numbers_or_categories(expression, _value(expression, table, learned))

    others = {each.text: each for term in terms for each in term if each.function not in OPTIONS}
    categorical = {text for text, each in others.items() if isinstance(variable_of(each), Categories)}
    return Design.coded(terms, categorical, variable_of, learned, len(table))


def _factor(terms: list[GroupTerm], table: Table, learned: Learned) -> FactorRecipe:
    for expression in terms[0].by:
        _value(expression, table, learned)
    grouping, _ = Grouping.learn(terms[0].by, table, learned)
    return FactorRecipe(grouping, terms, [_design(term.terms, table, learned) for term in terms])


def _recipe(record: Record) -> Recipe:
    formula = _formula(record["formula"])
    trials = checked_trials(record["trials"])
    table = Table.read(to_table(record["data"]), formula.columns(trials))
    learned = Learned({}, compares_as_stored=True)
    for expression in [*formula.responses, *formula.offsets]:
        _value(expression, table, learned)
    design = _design(formula.fixed, table, learned)
    factors = [_factor(terms, table, learned) for terms in terms_by_factor(formula)]
    return Recipe(formula, family_named(record["family"], record["link"]), trials, table, 0, design, factors, learned)


def _sizes(basis: Any, columns: Floats, weights: Floats) -> Floats:
    """The root mean square of each of the basis's combinations of the columns."""
    combined = floats(basis, (len(columns), len(columns)), "the priors").T @ columns
    return np.sqrt(combined**2 @ weights)


def _check_coding(recipe: Recipe, record: Record) -> None:
    """Version 1 stored no design values, but its priors were scaled to the design, and so tell if that has changed."""
    data = recipe.data([factor.grouping.find(recipe.table).astype(np.uint32) for factor in recipe.factors])
    require(data.parameter_names == record["names"], "the parameters' names")
    prior = record["prior"]
    weights = data.observations.trials / data.observations.trials.sum()
    sizes = np.delete(_sizes(prior["basis"], data.main.design, weights), prior["aliased"])
    if not np.allclose(sizes, 1, atol=_TOLERANCE):
        raise changed_coding("its fixed terms")
    for factor, blocks in zip(data.terms, prior["blocks"], strict=True):
        for columns, block in zip(factor.correlated, blocks, strict=True):
            # An sd started at a third of the response's unit over its column's size. An aliased column has no size.
            expected = prior["unit"] / (3 * np.exp(np.array(block["start"], np.float64)))
            ratios = _sizes(block["basis"], factor.design[columns], weights) / expected
            if not (np.minimum(ratios, np.abs(ratios - 1)) < _TOLERANCE).all():
                raise changed_coding(f"the effects of {factor.name}")


def upgraded(record: Record) -> Record:
    recipe = _recipe(record)
    _check_coding(recipe, record)
    return record | of_recipe(recipe)
