"""Made-up rows, whose design values show whether a loaded fit codes its predictors as the saved one did.

They are built from the levels, the formula's constants, and each numeric column's bounds and mean.
"""

import ast
from dataclasses import dataclass

import numpy as np

from reweigh.arrays import Floats, Mask
from reweigh.data.columns import Column
from reweigh.data.labels import Label, Labels
from reweigh.data.table import Table
from reweigh.errors import InputError, collected_warnings
from reweigh.formula.expression import Expression
from reweigh.formula.parsing import Formula
from reweigh.formula.variables import Categories
from reweigh.model.recipe import Recipe
from reweigh.results.storage.checks import Record, changed_coding, floats, require

# This is part of the file format. More rows would try more levels and knots, and make each save and load slower.
_N_ROWS = 16
# Another machine's linear algebra and logarithms differ in the last digits. A change of coding is far larger.
_RELATIVE_ERROR = 1e-8
_ABSOLUTE_ERROR = 1e-12


class _MadeUpTable(Table):
    """A table that refuses no value.

    A made-up row may be impossible, as for log(x - z). The columns that it spoils are NaN, and are not compared.
    """

    def require(self, name: str, values: Column, valid: Mask, problem: str) -> None:
        pass


@dataclass(frozen=True)
class _Coded:
    """All that a prediction takes from some rows: the design, the offset, and each factor's design and level."""

    names: list[str]
    values: Floats
    """Names x rows."""


def _coded(recipe: Recipe, rows: dict[str, list[Label]]) -> _Coded:
    columns = Table.read(rows, rows).columns if rows else {}
    table = _MadeUpTable(columns, np.arange(_N_ROWS))
    names = [*recipe.design.names, "the offset"]
    with collected_warnings(), np.errstate(all="ignore"):
        values = [recipe.design.matrix(table), recipe.offset(table)]
        for factor in recipe.factors:
            names += [name for design in factor.designs for name in design.names]
            values.append(factor.matrix(table))
            names.append(factor.grouping.name)
            values.append(factor.grouping.find(table).astype(np.float64))
    return _Coded(names, np.vstack(values))


def _column_within(expression: Expression) -> str | None:
    """The column whose own values are the levels: `f` in `f` and `C(f)`, but none in `C(x > 5)`."""
    tree = expression.tree
    if isinstance(tree, ast.Call) and expression.function in ("C", "I"):
        tree = tree.args[0]
    return tree.id if isinstance(tree, ast.Name) else None


def levels_by_column(recipe: Recipe) -> dict[str | None, list[Label]]:
    """The levels that the recipe holds, by the column that they are values of. Computed ones go under None."""
    levels: dict[str | None, list[Label]] = {}
    group_designs = [design for factor in recipe.factors for design in factor.designs]
    for design in [recipe.design, *group_designs]:
        for variable in design.variables.values():
            if isinstance(variable, Categories):
                levels[_column_within(variable.expression)] = list(variable.lookup.levels)
    for factor in recipe.factors:
        for expression, values in zip(factor.grouping.by, factor.grouping.values, strict=True):
            levels[_column_within(expression)] = values
    return levels


def _right_side_expressions(formula: Formula) -> list[Expression]:
    """Each expression on the right of the formula, once."""
    products = [*formula.fixed, formula.offsets]
    for group in formula.groups:
        products += [*group.terms, group.by]
    return list(dict.fromkeys(expression for product in products for expression in product))


def compared_with(recipe: Recipe) -> dict[str, list[Label]]:
    """The constants that each column is compared with. Other values would never make `x == 3` true."""
    found: dict[str, list[Label]] = {}
    for expression in _right_side_expressions(recipe.formula):
        comparisons = [node for node in ast.walk(expression.tree) if isinstance(node, ast.Compare)]
        for comparison in comparisons:
            nodes = list(ast.walk(comparison))
            constants = [node.value for node in nodes if isinstance(node, ast.Constant)]
            names = [node.id for node in nodes if isinstance(node, ast.Name)]
            for name in names:
                found.setdefault(name, []).extend(each for each in constants if isinstance(each, Label))
    return found


def _made_up_values(column: Column, constants: list[Label], rng: np.random.Generator) -> list[Label]:
    """Values for a column whose own are not stored as levels. `constants` are those that it is compared with."""
    if not isinstance(column, Labels) and column.dtype == bool:
        return [False, True]
    numbers = column.numbers() if isinstance(column, Labels) else column.astype(np.float64)
    is_text = np.isnan(numbers).any()
    if is_text:
        return [*map(str, constants), "made up"]
    finite = np.nan_to_num(numbers, posinf=0, neginf=0)
    least = finite.min()
    greatest = finite.max()
    # One value falls inside each of equal slices. Half lie below the mean, where a skewed column has most of its knots.
    shares = (np.arange(_N_ROWS) + rng.uniform(0.1, 0.9, _N_ROWS)) / _N_ROWS
    values = np.interp(shares, [0, 0.5, 1], [least, finite.mean(), greatest])
    is_whole = (finite == np.rint(finite)).all()
    if is_whole:
        values = np.rint(values)
    in_range = [float(each) for each in constants if isinstance(each, int | float) and least <= each <= greatest]
    return [*values.tolist(), *in_range[: _N_ROWS // 2]]


def _made_up_rows(recipe: Recipe) -> dict[str, list[Label]]:
    # The seed is fixed, so that saving a fit twice gives the same rows.
    rng = np.random.default_rng(0)
    levels = levels_by_column(recipe)
    constants = compared_with(recipe)
    rows = {}
    for name in dict.fromkeys(recipe.formula.predictor_columns()):
        values = levels.get(name)
        if not values:
            values = _made_up_values(recipe.table.columns[name], constants.get(name, []), rng)
        # Values are taken from the end, where the constants are. Shuffling crosses them with the other columns'.
        from_end = values[::-1]
        rows[name] = [from_end[at % len(values)] for at in rng.permutation(_N_ROWS)]
    return rows


def of_made_up_rows(recipe: Recipe) -> Record:
    """The made-up rows and their coded values. A fit that was loaded keeps the rows of its file."""
    with np.errstate(all="ignore"):
        rows = _made_up_rows(recipe) if recipe.made_up_rows is None else recipe.made_up_rows
    columns = [{"name": name, "values": values} for name, values in rows.items()]
    return {"columns": columns, "coded": _coded(recipe, rows).values}


def checked_rows(recipe: Recipe, record: Record) -> dict[str, list[Label]]:
    """The record's rows, which `recipe` must code as the record says."""
    rows = {each["name"]: each["values"] for each in record["columns"]}
    require(rows.keys() == set(recipe.formula.predictor_columns()), "the made-up rows")
    for values in rows.values():
        require(len(values) == _N_ROWS and all(isinstance(each, Label) for each in values), "the made-up rows")
    try:
        coded = _coded(recipe, rows)
    except InputError as error:
        raise changed_coding(f"its formula ({error})") from error
    saved = floats(record["coded"], coded.values.shape, "the made-up rows", finite=False)
    is_possible = np.isfinite(saved)
    sizes = np.abs(saved).max(axis=1, where=is_possible, initial=0, keepdims=True)
    agrees = np.abs(coded.values - saved) <= _RELATIVE_ERROR * sizes + _ABSOLUTE_ERROR
    differs = (is_possible & ~agrees).any(axis=1)
    if differs.any():
        raise changed_coding(coded.names[differs.argmax()])
    return rows
