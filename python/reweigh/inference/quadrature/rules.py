"""A model's density with one factor's effects integrated out, and how many Gauss-Hermite nodes that takes.

Pareto k cannot see quadrature error, so a rule is always checked against a finer one.
"""

import math
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from reweigh import progress
from reweigh.arrays import Floats
from reweigh.errors import InputError
from reweigh.model.data import Data
from reweigh.model.model import Model

LADDER = (3, 4, 5, 7, 9, 12, 16, 21, 28, 37, 49, 65, 86, 114, 151)
# Along each effect, by the number of effects a level.
MOST_NODES = {1: 86, 2: 37, 3: 12}
# Work of more than this many rows x points is cut up, to show its progress.
_LONG_WORK = 100_000_000


def width_of(data: Data) -> int:
    return sum(len(factor.columns) for factor in data.terms)


def is_integrable(data: Data) -> bool:
    return len(data.terms) <= 1 and width_of(data) <= max(MOST_NODES)


def require_for_grid(data: Data) -> None:
    if not is_integrable(data):
        raise InputError(
            f"A grid needs a model with at most one grouping factor, with up to {max(MOST_NODES)} effects a level. "
            "Fit this one with method='auto'."
        )


def is_exact(data: Data) -> bool:
    """Whether one node is enough."""
    return not data.terms or data.family.is_quadratic


def is_costly(model: Model) -> bool:
    """Whether an easy run of NUTS would be faster. That takes slopes on columns that vary from row to row."""
    return not is_exact(model.data) and bool(4 ** width_of(model.data) * model.kernel.n_cells > 8 * model.data.n_rows)


@cache
def rule(n_nodes: int, width: int, smooth: bool = False) -> tuple[Floats, Floats, float]:
    """The product rule for a standard normal: its nodes, ln(weight) + |node|^2 / 2, and how closely to centre it.

    If `smooth`, the result is fit for finite differences, at the price of about two more Newton steps in each group.
    """
    nodes, weights = np.polynomial.hermite_e.hermegauss(n_nodes)
    picks = np.array(list(product(range(n_nodes), repeat=width)), dtype=np.int64)
    return nodes[picks], (np.log(weights / weights.sum()) + nodes**2 / 2)[picks].sum(axis=1), 1e-9 if smooth else 0.01


def finer(n_nodes: int, width: int) -> int:
    """The finest rule to check one against: two rungs up, where that is affordable."""
    return LADDER[min(LADDER.index(n_nodes) + (2 if width < 3 or n_nodes < 5 else 1), len(LADDER) - 1)]


def log_likelihood(model: Model, n_nodes: int, points: Floats, smooth: bool = False) -> Floats:
    step = 128 * max(_LONG_WORK // max(model.data.n_rows, 1) // n_nodes // 128, 1)
    if len(points) <= step:
        return model.kernel.log_likelihood(np.ascontiguousarray(points), rule(n_nodes, width_of(model.data), smooth))
    values = np.empty(len(points))
    with progress.bar("Weighing", len(points), "points") as advance:
        for first in range(0, len(points), step):
            values[first : first + step] = log_likelihood(model, n_nodes, points[first : first + step], smooth)
            advance(len(values[first : first + step]))
    return values


def log_posterior(model: Model, n_nodes: int, points: Floats, smooth: bool = False) -> Floats:
    points = np.ascontiguousarray(points)
    log_prior, log_jacobian, _ = model.kernel.prior_table(points)
    return log_likelihood(model, n_nodes, points, smooth) + log_prior + log_jacobian


@dataclass(frozen=True)
class Choice:
    """A number of nodes, and how a finer rule's log likelihood differs from its own over some points."""

    n_nodes: int
    spread: float
    """The difference's sd, which bends the posterior."""
    shift: float
    """Its mean, which only moves the marginal likelihood."""


class Probes:
    """A few points at which to compare rules."""

    def __init__(self, model: Model, points: Floats) -> None:
        self._n_levels = model.data.terms[0].n_levels
        self._width, self._at = width_of(model.data), cache(lambda n_nodes: log_likelihood(model, n_nodes, points))

    def difference(self, n_nodes: int, more_nodes: int) -> Choice:
        errors = self._at(more_nodes) - self._at(n_nodes)
        shift = float(errors.sum()) / len(errors)
        return Choice(n_nodes, math.sqrt((errors - shift) @ (errors - shift) / len(errors)), shift)

    def fewest_nodes(self, tolerance: float, least: int = LADDER[0]) -> Choice:
        """The first rule from `least` up whose spread is within `tolerance`, or else the last."""
        for n_nodes in (count for count in LADDER if least <= count <= MOST_NODES[self._width]):
            choice = self.difference(n_nodes, finer(n_nodes, self._width))
            # Errors oscillate with the count, so any one finer rule could agree by chance.
            both = (choice, self.difference(n_nodes, LADDER[LADDER.index(n_nodes) + 1]))
            # The finer rule corrects the shift, but can be trusted to only where each group's share of it is small.
            if all(max(each.spread, abs(each.shift) / math.sqrt(self._n_levels)) <= tolerance for each in both):
                break
        return choice
