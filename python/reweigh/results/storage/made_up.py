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
from reweigh.formula.variables import Categories
from reweigh.model.recipe import Recipe
from reweigh.results.storage.checks import Record, changed_coding, floats, require

N_ROWS = 16
# Another machine's linear algebra and logarithms differ in the last digits. A change of coding is far larger.
_RELATIVE_ERROR = 1e-8
_ABSOLUTE_ERROR = 1e-12


class _MadeUpTable(Table):
    """A made-up row may be impossible, as for log(x - z). The columns that it spoils are NaN, and are not compared."""

    def require(self, name: str, values: Column, valid: Mask, problem: str) -> None:
        pass


@dataclass(frozen=True)
class _Coded:
    names: list[str]
    values: Floats
    """Names x rows."""


def _coded(recipe: Recipe, rows: dict[str, list[Label]]) -> _Coded:
    """All that a prediction takes from these rows."""
    columns = Table.read(rows, rows).columns if rows else {}
    table = _MadeUpTable(columns, np.arange(N_ROWS))
    names = [*recipe.design.names, "the offset"]
    with collected_warnings(), np.errstate(all="ignore"):
        values = [recipe.design.matrix(table), recipe.offset(table)]
        for factor in recipe.factors:
            names += [*(name for design in factor.designs for name in design.names), factor.grouping.name]
            values += [factor.matrix(table), factor.grouping.find(table).astype(np.float64)]
    return _Coded(names, np.vstack(values))


def _column_within(expression: Expression) -> str | None:
    """The column whose own values are the levels: `f` in `f` and `C(f)`, but none in `C(x > 5)`."""
    tree = expression.tree
    if isinstance(tree, ast.Call) and expression.function in ("C", "I"):
        tree = tree.args[0]
    return tree.id if isinstance(tree, ast.Name) else None


def levels_by_column(recipe: Recipe) -> dict[str | None, list[Label]]:
    levels: dict[str | None, list[Label]] = {}
    for design in [recipe.design, *(design for factor in recipe.factors for design in factor.designs)]:
        for variable in design.variables.values():
            if isinstance(variable, Categories):
                levels[_column_within(variable.expression)] = list(variable.lookup.levels)
    for factor in recipe.factors:
        levels.update(zip(map(_column_within, factor.grouping.by), factor.grouping.values, strict=True))
    return levels


def compared_with(recipe: Recipe) -> dict[str, list[Label]]:
    """The constants that each column is compared with. Other values would never make `x == 3` true."""
    formula = recipe.formula
    terms = [*formula.fixed, formula.offsets, *(term for group in formula.groups for term in [*group.terms, group.by])]
    found: dict[str, list[Label]] = {}
    for expression in dict.fromkeys(expression for term in terms for expression in term):
        for comparison in (node for node in ast.walk(expression.tree) if isinstance(node, ast.Compare)):
            nodes = list(ast.walk(comparison))
            constants = [node.value for node in nodes if isinstance(node, ast.Constant)]
            for name in (node.id for node in nodes if isinstance(node, ast.Name)):
                found.setdefault(name, []).extend(each for each in constants if isinstance(each, Label))
    return found


def _values(column: Column, constants: list[Label], rng: np.random.Generator) -> list[Label]:
    """Values for a column whose own are not stored as levels."""
    if not isinstance(column, Labels) and column.dtype == bool:
        return [False, True]
    numbers = column.numbers() if isinstance(column, Labels) else column.astype(np.float64)
    if np.isnan(numbers).any():
        return [*map(str, constants), "made up"]
    finite = np.nan_to_num(numbers, posinf=0, neginf=0)
    # Half lie below the mean, where a skewed column has most of its knots.
    shares = (np.arange(N_ROWS) + rng.uniform(0.1, 0.9, N_ROWS)) / N_ROWS
    spread = np.interp(shares, [0, 0.5, 1], [finite.min(), finite.mean(), finite.max()])
    if (finite == np.rint(finite)).all():
        spread = np.rint(spread)
    ties = [each for each in constants if isinstance(each, int | float) and finite.min() <= each <= finite.max()]
    return [*spread.tolist(), *map(float, ties[: N_ROWS // 2])]


def _rows(recipe: Recipe) -> dict[str, list[Label]]:
    rng = np.random.default_rng(0)
    levels = levels_by_column(recipe)
    constants = compared_with(recipe)
    rows = {}
    for name in dict.fromkeys(recipe.formula.predictor_columns()):
        values = levels.get(name) or _values(recipe.table.columns[name], constants.get(name, []), rng)
        # The last values are kept, which include the constants. Shuffling crosses them with the other columns'.
        rows[name] = [values[-1 - at % len(values)] for at in rng.permutation(N_ROWS)]
    return rows


def of_made_up_rows(recipe: Recipe) -> Record:
    with np.errstate(all="ignore"):
        rows = _rows(recipe) if recipe.made_up_rows is None else recipe.made_up_rows
    columns = [{"name": name, "values": values} for name, values in rows.items()]
    return {"columns": columns, "coded": _coded(recipe, rows).values}


def checked_rows(recipe: Recipe, record: Record) -> dict[str, list[Label]]:
    """The record's rows, which `recipe` must code as the record says."""
    rows = {each["name"]: each["values"] for each in record["columns"]}
    require(rows.keys() == set(recipe.formula.predictor_columns()), "the made-up rows")
    for values in rows.values():
        require(len(values) == N_ROWS and all(isinstance(each, Label) for each in values), "the made-up rows")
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
