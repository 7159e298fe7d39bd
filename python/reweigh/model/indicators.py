"""The default prior of a design with indicators: categories, booleans, and numbers that act like them.

A prior that is stated for one sd of a column is absurdly wide for a rare level, whose column has almost no sd. So the
predictor is a *common line*, made of the intercept and the slopes of the ordinary numbers, plus a *departure* for each
level. A departure is a few units in size, whatever the level's count. It covers the level's intercept, and in an
interaction also its slope for one sd of the number.

A *margin* is a set of indicators whose combinations of levels each have a departure. `y ~ x * f + f:g` has the margins
{f}, {g} and {f, g}. The prior is stated for functions of the variables, so it does not depend on how they are coded.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import TypeAlias

import numpy as np

from reweigh.arrays import Floats, Ints, blocks
from reweigh.data.labels import Labels
from reweigh.formula.coding import MOST_CROSSED
from reweigh.formula.grouping import combine
from reweigh.formula.interpreter import Categorical
from reweigh.formula.variables import Categories
from reweigh.model.basis import Basis
from reweigh.model.recipe import Recipe

# By link: the prior sd of one level's departure. On the logit scale, 3 takes a chance of 50% to 95%.
_DEPARTURE_SDS = {"logit": 3.0, "log": 3.0, "probit": 1.8, "cloglog": 2.1}
# A number that has one value in this share of the rows has almost no sd, just like a rare level's column.
_USUAL_SHARE = 0.9
# This many evenly spaced rows are enough to recognise most ordinary numbers, which saves comparing all rows.
_N_SAMPLED = 33
_SAMPLED_QUANTILES = (np.arange(_N_SAMPLED) + 0.5) / _N_SAMPLED
# An interaction implies its margins of up to this many indicators. All its margins would be too many for a long one.
_WIDEST_MARGIN = 2
# Every coordinate gets this much sd of its own, so the covariance stays invertible where rounding loses a direction.
_LEAST_SPREAD = 1e-8

# A variable's labels, or its columns of numbers.
_Values: TypeAlias = Labels | list[Floats]
# The names of some indicators.
_Margin: TypeAlias = frozenset[str]
# The names of variables that are multiplied together. With none, it is a column of ones.
_Product: TypeAlias = list[str]

# The common line belongs to the margin without indicators, whose one cell holds all rows.
_COMMON: _Margin = frozenset()


@dataclass(frozen=True)
class _Indicator:
    """A variable that sorts the rows into levels."""

    levels: Labels
    sizes: Floats | None = None
    """A number that mostly has one value has a single level. These multiply its departure, and are 0 at that value."""


@dataclass(frozen=True)
class _Lines:
    """One margin's functions: for each cell of rows, some columns that are zero outside it.

    Under the prior, these functions have independent coefficients with the same sd.
    """

    cells: Ints
    """Each row's combination of the margin's levels."""
    n_cells: int
    columns: Floats

    @property
    def n_functions(self) -> int:
        return self.n_cells * len(self.columns)

    def at(self, rows: slice) -> Floats:
        """The functions' values, as functions x rows."""
        is_inside = self.cells[rows] == np.arange(self.n_cells)[:, None]
        values: Floats = is_inside[:, None] * self.columns[:, rows]
        return values.reshape(self.n_functions, -1)


def covariance_root(
    recipe: Recipe, design: Floats, basis: Basis, spread: float, weights: Floats, near: Floats | None
) -> Floats | None:
    """A matrix R for which R'R is the prior covariance of the coordinates in `basis`; or None, without indicators.

    It is in multiples of `spread`, the prior sd of the common line for one sd of each orthonormal column. The levels'
    own slopes are stated for the numbers' means and sds under the weights `near`, if those are given.
    """
    variables = _variables(recipe)
    indicators = _indicators(variables, weights)
    if not indicators:
        return None
    products_by_margin = _products_by_margin(recipe, indicators)
    common_products = products_by_margin.pop(_COMMON)
    common = _orthonormal(common_products, variables, weights)
    departure_sd = _DEPARTURE_SDS[recipe.family.link] / spread

    lines = [_Lines(np.zeros(len(weights), np.int64), 1, common)]
    for margin, products in products_by_margin.items():
        if near is None and products == common_products:
            columns = common
        else:
            columns = _orthonormal(products, variables, weights if near is None else near)
        lines.append(_departures([indicators[name] for name in sorted(margin)], columns * departure_sd))

    projections = _cross_products(lines, design, weights) @ basis.to_coefficients
    own_spreads = np.full(len(design), _LEAST_SPREAD)
    # The data cannot see an aliased coordinate, so it is independent of the others, with the common line's spread.
    projections[:, basis.aliased] = 0
    own_spreads[basis.aliased] = 1
    return np.concatenate([projections, np.diag(own_spreads)])


def common_line(recipe: Recipe, weights: Floats) -> Floats:
    """Orthonormal columns that span what all levels share: the intercept, and the slopes of the numbers."""
    variables = _variables(recipe)
    products_by_margin = _products_by_margin(recipe, _indicators(variables, weights))
    return _orthonormal(products_by_margin[_COMMON], variables, weights)


def cells_with_own_slopes(recipe: Recipe, weights: Floats) -> list[Ints]:
    """For each margin whose levels differ in the slope of some number, each row's combination of those levels."""
    has_interactions = any(len(block.product) > 1 for block in recipe.design.blocks)
    if not has_interactions:
        return []
    indicators = _indicators(_variables(recipe), weights)
    return [
        _cells([indicators[name] for name in sorted(margin)])
        for margin, products in _products_by_margin(recipe, indicators).items()
        if margin != _COMMON and any(len(numbers) > 0 for numbers in products)
    ]


def _variables(recipe: Recipe) -> dict[str, _Values]:
    """The values of the fixed terms' variables in the fitted rows, by their text in the formula."""
    found: dict[str, _Values] = {}
    for text, variable in recipe.design.variables.items():
        value = variable.expression.evaluate(recipe.table, recipe.design.learned)
        if isinstance(variable, Categories):
            found[text] = Labels.of(value.labels if isinstance(value, Categorical) else value)
        else:
            found[text] = variable.columns(value, recipe.table, is_reduced=True)
    return found


def _indicators(variables: Mapping[str, _Values], weights: Floats) -> dict[str, _Indicator]:
    """The variables that count as indicators. One with several columns, such as a spline, never does."""
    found = {}
    for name, values in variables.items():
        if isinstance(values, Labels):
            found[name] = _Indicator(values)
        elif len(values) == 1 and (indicator := _number_as_indicator(values[0], weights)):
            found[name] = indicator
    return found


def _number_as_indicator(column: Floats, weights: Floats) -> _Indicator | None:
    """The indicator for a number that has two values, or mostly one; or None, for an ordinary number."""
    sample = np.sort(column[weights.cumsum().searchsorted(_SAMPLED_QUANTILES)])
    usual = sample[len(sample) // 2]
    n_sampled_values = np.count_nonzero(np.diff(sample)) + 1
    if n_sampled_values > 2 and np.count_nonzero(sample == usual) < len(sample) / 2:
        return None

    is_other = column != usual
    other_share = float(weights @ is_other)
    if other_share == 0:
        return None
    others = column[is_other]
    if (others == others[0]).all():
        return _Indicator(Labels(is_other.astype(np.int64), [False, True]))
    if other_share > 1 - _USUAL_SHARE:
        return None
    # A typical distance from the usual value counts like the difference between two levels, which has twice the
    # variance of one level's departure.
    distances = column - usual
    sizes = distances * math.sqrt(2 * other_share / (np.square(distances) @ weights))
    return _Indicator(Labels(np.zeros(len(column), np.int64), [True]), sizes)


def _products_by_margin(recipe: Recipe, indicators: Mapping[str, _Indicator]) -> dict[_Margin, list[_Product]]:
    """For each margin, the products of numbers whose slopes vary between its cells. The common line has them all."""
    # The inner keys make `x:z` and `z:x` one product.
    found: dict[_Margin, dict[frozenset[str], _Product]] = {}
    for block in recipe.design.blocks:
        names = [text for text, _ in block.product]
        # A formula limits how many categories it crosses, but not how many numbers with two values.
        crossed = [name for name in names if name in indicators][:MOST_CROSSED]
        numbers = [name for name in names if name not in crossed]
        implied = [margin for size in range(_WIDEST_MARGIN + 1) for margin in combinations(crossed, size)]
        for margin in (*implied, crossed):
            products = found.setdefault(frozenset(margin), {})
            products.setdefault(frozenset(numbers), numbers)
    return {margin: list(products.values()) for margin, products in found.items()}


def _orthonormal(products: list[_Product], variables: Mapping[str, _Values], weights: Floats) -> Floats:
    """Orthogonal columns with a root mean square of 1 that span some products of variables."""
    ones = np.ones(len(weights))
    is_intercept_alone = products == [[]]
    if is_intercept_alone:
        return ones[None]
    multiplied = []
    for names in products:
        for one_of_each in product(*(_as_columns(variables[name]) for name in names)):
            multiplied.append(math.prod(one_of_each, start=ones))
    columns = np.array(multiplied)
    orthonormal: Floats = Basis.of(columns, weights).unaliased.T @ columns
    return orthonormal


def _as_columns(values: _Values) -> Sequence[Floats]:
    if isinstance(values, Labels):
        is_in_level = values.codes == np.arange(len(values.levels))[:, None]
        return list(is_in_level.astype(np.float64))
    return values


def _cells(indicators: list[_Indicator]) -> Ints:
    """Numbers each row's combination of levels."""
    cells, _ = combine([indicator.levels for indicator in indicators])
    return cells


def _departures(indicators: list[_Indicator], columns: Floats) -> _Lines:
    """A copy of the columns for each combination of the indicators' levels."""
    for indicator in indicators:
        if indicator.sizes is not None:
            columns = columns * indicator.sizes
    cells = _cells(indicators)
    return _Lines(cells, int(cells.max()) + 1, columns)


def _cross_products(lines: list[_Lines], design: Floats, weights: Floats) -> Floats:
    """Functions x the design's columns. It works on chunks, since all functions at all rows may not fit in memory."""
    n_functions = sum(each.n_functions for each in lines)
    total = np.zeros((n_functions, len(design)))
    for rows in blocks(len(weights), n_functions):
        functions = np.concatenate([each.at(rows) for each in lines])
        total += functions @ (design[:, rows] * weights[rows]).T
    return total
