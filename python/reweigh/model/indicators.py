"""The default prior of a design that has steps: between the levels of a category, or from 0 to 1.

A prior that is stated for one sd of a column is absurdly wide for a rare level, whose column has almost no sd. So each
level departs from the common line by a few units, whatever its count. That holds for its intercept, and for its slopes
for one sd of a number. The prior is stated for functions of the predictors, so it does not depend on their coding.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import TypeAlias

import numpy as np

from reweigh.arrays import Floats, Ints, Mask, blocks
from reweigh.data.labels import Labels
from reweigh.formula.coding import MOST_CROSSED
from reweigh.formula.grouping import combine
from reweigh.formula.interpreter import Categorical
from reweigh.formula.variables import Categories
from reweigh.model.basis import Basis, triangular_root
from reweigh.model.recipe import Recipe

# By link: the prior sd of one level's departure. On the logit scale, 3 takes a chance of 50% to 95%.
_LEVEL_SPREADS = {"logit": 3.0, "log": 3.0, "probit": 1.8, "cloglog": 2.1}
# A number that has one value in this share of the rows is a step away from that value, like a rare indicator.
_USUAL_SHARE = 0.9
# So many evenly spaced rows are enough to tell an ordinary number, without a pass over the data.
_SAMPLED = (np.arange(33) + 0.5) / 33
# An interaction implies its margins of up to this many steps. All its margins would be too many for a long one.
_WIDEST_MARGIN = 2
# This keeps the prior's covariance invertible where rounding has lost a direction.
_LEAST_SPREAD = 1e-8

# A variable's labels, or its columns of numbers.
Values: TypeAlias = Labels | list[Floats]


@dataclass(frozen=True)
class Step:
    """A variable that takes rows from one level to another."""

    levels: Labels
    sizes: Floats | None = None
    """For a number that mostly has one value: how far each row is from that value, in typical steps."""


def _as_step(values: Values, weights: Floats) -> Step | None:
    """Numbers count as a step if they have two values, or mostly one. Weights sum to 1."""
    if isinstance(values, Labels):
        return Step(values)
    if len(values) > 1:
        return None
    column = values[0]
    sample = np.sort(column[weights.cumsum().searchsorted(_SAMPLED)])
    usual = sample[len(sample) // 2]
    if np.count_nonzero(np.diff(sample)) > 1 and np.mean(sample == usual) < 0.5:
        return None
    is_other = column != usual
    share = float(weights @ is_other)
    if share == 0:
        return None
    others = column[is_other]
    if (others == others[0]).all():
        return Step(Labels(is_other.astype(np.int64), [False, True]))
    if share > 1 - _USUAL_SHARE:
        return None
    # The difference between two levels has twice the variance of one level's departure.
    sizes = (column - usual) * math.sqrt(2 * share / (np.square(column - usual) @ weights))
    return Step(Labels(np.zeros(len(column), np.int64), [True]), sizes)


@dataclass(frozen=True)
class _Lines:
    """Functions with independent coefficients: for each cell of rows, some columns that are zero outside it."""

    cells: Ints
    n_cells: int
    columns: Floats

    def __len__(self) -> int:
        return self.n_cells * len(self.columns)

    def at(self, rows: slice) -> Floats:
        """Functions x rows."""
        is_inside = self.cells[rows] == np.arange(self.n_cells)[:, None]
        values: Floats = is_inside[:, None] * self.columns[:, rows]
        return values.reshape(len(self), -1)


def _numbers_by_steps(recipe: Recipe, steps: Mapping[str, Step]) -> dict[frozenset[str], list[list[str]]]:
    """For each set of steps, the products of numbers that vary with it. The empty set has all products."""
    found: dict[frozenset[str], dict[frozenset[str], list[str]]] = {}
    for block in recipe.design.blocks:
        term = [text for text, _ in block.product]
        stepping = [name for name in term if name in steps][:MOST_CROSSED]
        numbers = [name for name in term if name not in stepping]
        margins = (margin for size in range(_WIDEST_MARGIN + 1) for margin in combinations(stepping, size))
        for margin in (*margins, stepping):
            found.setdefault(frozenset(margin), {}).setdefault(frozenset(numbers), numbers)
    return {margin: list(numbers.values()) for margin, numbers in found.items()}


def _as_columns(values: Values) -> Sequence[Floats]:
    if isinstance(values, Labels):
        return list((values.codes == np.arange(len(values.levels))[:, None]).astype(np.float64))
    return values


def _orthonormal(products: list[list[str]], variables: Mapping[str, Values], weights: Floats) -> Floats:
    """Columns with a root mean square of 1 that span some products of variables."""
    ones = np.ones(len(weights))
    if products == [[]]:
        return ones[None]
    choices = (choice for names in products for choice in product(*(_as_columns(variables[name]) for name in names)))
    columns = np.array([math.prod(choice, start=ones) for choice in choices])
    basis = Basis.of(columns, weights, list(range(len(columns))))
    orthonormal: Floats = np.delete(basis.to_coefficients, basis.aliased, axis=1).T @ columns
    return orthonormal


def _lines(steps: list[Step], columns: Floats) -> _Lines:
    cells = combine([step.levels for step in steps])[0] if steps else np.zeros(columns.shape[1], np.int64)
    for sizes in (step.sizes for step in steps if step.sizes is not None):
        columns = columns * sizes
    return _Lines(cells, int(cells.max()) + 1, columns)


def _values(recipe: Recipe) -> dict[str, Values]:
    found: dict[str, Values] = {}
    for text, variable in recipe.design.variables.items():
        value = variable.expression.evaluate(recipe.table, recipe.design.learned)
        if isinstance(variable, Categories):
            found[text] = Labels.of(value.labels if isinstance(value, Categorical) else value)
        else:
            found[text] = variable.columns(value, recipe.table, is_reduced=True)
    return found


def _steps(variables: Mapping[str, Values], weights: Floats) -> dict[str, Step]:
    return {name: step for name, values in variables.items() if (step := _as_step(values, weights))}


def common_line(recipe: Recipe, weights: Floats) -> Floats:
    """Orthonormal columns that span what all levels share: the intercept, and the slopes of the numbers."""
    variables = _values(recipe)
    return _orthonormal(_numbers_by_steps(recipe, _steps(variables, weights))[frozenset()], variables, weights)


def cells_with_own_slopes(recipe: Recipe, weights: Floats) -> list[Ints]:
    """For each set of steps whose levels differ in the slope of some number: each row's combination of levels."""
    if all(len(block.product) < 2 for block in recipe.design.blocks):
        return []
    steps = _steps(_values(recipe), weights)
    margins = (margin for margin, numbers in _numbers_by_steps(recipe, steps).items() if margin and any(numbers))
    return [combine([steps[name].levels for name in sorted(margin)])[0] for margin in margins]


def covariance_factor(
    recipe: Recipe, design: Floats, basis: Basis, weights: Floats, spread: float, near: Floats
) -> Floats | None:
    """A matrix F for which F'F is the prior covariance of the orthonormal coordinates; or None, without steps.

    It is in units of `spread`, which is the prior sd of the common line for one sd of each orthonormal column.
    The levels' departures are stated for the numbers' means and sds under the weights `near`.
    """
    variables = _values(recipe)
    if not (steps := _steps(variables, weights)):
        return None
    level_spread = _LEVEL_SPREADS[recipe.family.link] / spread
    parts = []
    by_steps = _numbers_by_steps(recipe, steps)
    common = _orthonormal(by_steps[frozenset()], variables, weights)
    for margin, numbers in by_steps.items():
        is_common = not margin or (near is weights and numbers == by_steps[frozenset()])
        columns = common if is_common else _orthonormal(numbers, variables, near)
        parts.append(_lines([steps[name] for name in sorted(margin)], columns * (level_spread if margin else 1.0)))
    products = np.zeros((sum(map(len, parts)), len(design)))
    for rows in blocks(len(weights), len(products)):
        products += np.concatenate([part.at(rows) for part in parts]) @ (design[:, rows] * weights[rows]).T
    projections = products @ basis.to_coefficients
    # The data cannot see an aliased coordinate, so it keeps the spread of the common line.
    projections[:, basis.aliased] = 0
    own = np.full(len(design), _LEAST_SPREAD)
    own[basis.aliased] = 1
    return np.concatenate([projections, np.diag(own)])


def standardiser(factor: Floats, is_default: Mask, is_intercept: Mask) -> Floats:
    """Rows that turn the coordinates into independent ones with an sd of 1, given those that have stated priors.

    Each row uses only the coordinates before it. A stated intercept goes last, since it says nothing of the steps.
    """
    order = np.argsort(np.where(is_default, 1, 2 * is_intercept), kind="stable")
    back = np.argsort(order)
    upper = triangular_root([factor[:, order]])
    return np.asarray(np.linalg.inv(upper.T * np.sign(upper.diagonal())), np.float64)[back][:, back]
