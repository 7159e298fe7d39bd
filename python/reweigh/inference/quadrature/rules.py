"""A model's density with one term's effects integrated out, and how many Gauss-Hermite nodes that takes.

Pareto k cannot see quadrature error, so a rule is always checked against a finer one. Throughout, `n_nodes` counts the
nodes along each effect, and `width` is the number of effects a level, so a rule has n_nodes ** width nodes in all.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from reweigh import progress
from reweigh.arrays import Floats
from reweigh.errors import InputError
from reweigh.model.data import Data
from reweigh.model.model import Model

# The counts of nodes that are tried. Each is about a third more than the last, so few are wasted by overshooting.
LADDER = (3, 4, 5, 7, 9, 12, 16, 21, 28, 37, 49, 65, 86, 114, 151)
# The most nodes to sample with, by width. For one effect that leaves two rungs to check against. For more it limits the
# cost, to 1,369 and 1,728 nodes in all.
MOST_NODES = {1: 86, 2: 37, 3: 12}
# The search for a level's mode stops at these tolerances. A rule a little off centre is still accurate, but finite
# differences would magnify the jumps between points that took different numbers of steps.
_ROUGH_CENTRING = 0.01
_SMOOTH_CENTRING = 1e-9
# With three effects, a rule two rungs up has over five times the nodes. From this count on, one rung has to do.
_FEWEST_COSTLY_NODES = 5
# Quadrature is costly if a small rule, of this many nodes along each effect, does more work at one point than this
# many passes over the rows. The two numbers set where NUTS starts to be tried first, and affect only the speed.
_SMALL_RULE = 4
_MOST_CHEAP_PASSES = 8
# Work of more than this many rows x nodes x points is cut into chunks, to show its progress.
_LONG_WORK = 100_000_000
# A chunk holds a multiple of this many points, so that it fills the lanes of many threads.
_CHUNK_UNIT = 128


def width_of(data: Data) -> int:
    """The number of effects a level, for data with at most one term."""
    return sum(term.width for term in data.terms)


def is_integrable(data: Data) -> bool:
    return len(data.terms) <= 1 and all(term.is_on_main for term in data.terms) and width_of(data) <= max(MOST_NODES)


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
    if is_exact(model.data):
        return False
    work = _SMALL_RULE ** width_of(model.data) * model.kernel.n_cells
    return bool(work > _MOST_CHEAP_PASSES * model.data.n_rows)


class Rule(NamedTuple):
    """A product of Gauss-Hermite rules for a standard normal, as the core takes it."""

    nodes: Floats
    """Nodes x width."""
    log_weights: Floats
    """Each is ln(weight) + |node|^2 / 2, which takes the normal density back out of the weight."""
    tolerance: float
    """The search for the mode that a level's rule is centred on ends with a step of this squared length."""


@cache
def rule(n_nodes: int, width: int, smooth: bool = False) -> Rule:
    """The product rule. A `smooth` one suits finite differences, and costs about two more Newton steps a level."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(n_nodes)
    log_weights = np.log(weights / weights.sum()) + nodes**2 / 2
    picks = np.array(list(product(range(n_nodes), repeat=width)), dtype=np.int64)
    return Rule(nodes[picks], log_weights[picks].sum(axis=1), _SMOOTH_CENTRING if smooth else _ROUGH_CENTRING)


def log_likelihood(model: Model, n_nodes: int, points: Floats, smooth: bool = False) -> Floats:
    """The log likelihood at points x coordinates, with the effects integrated out."""
    nodes = rule(n_nodes, width_of(model.data), smooth)
    n_affordable = _LONG_WORK // max(model.data.n_rows, 1) // n_nodes
    length = _CHUNK_UNIT * max(n_affordable // _CHUNK_UNIT, 1)
    if len(points) <= length:
        return model.kernel.log_likelihood(np.ascontiguousarray(points), nodes)
    values = np.empty(len(points))
    with progress.bar("Weighing", len(points), "points") as advance:
        for first in range(0, len(points), length):
            chunk = np.ascontiguousarray(points[first : first + length])
            values[first : first + length] = model.kernel.log_likelihood(chunk, nodes)
            advance(len(chunk))
    return values


def log_posterior(model: Model, n_nodes: int, points: Floats, smooth: bool = False) -> Floats:
    """The log posterior density of the points themselves, up to the marginal likelihood."""
    points = np.ascontiguousarray(points)
    prior = model.prior_table(points)
    return log_likelihood(model, n_nodes, points, smooth) + prior.log_prior + prior.log_jacobian


def finer(n_nodes: int, width: int) -> int:
    """The finest rule to check one against: two rungs up, where that is affordable."""
    n_rungs = 2 if width < 3 or n_nodes < _FEWEST_COSTLY_NODES else 1
    return LADDER[min(LADDER.index(n_nodes) + n_rungs, len(LADDER) - 1)]


class Rung(NamedTuple):
    """A count of nodes to try."""

    n_nodes: int
    references: tuple[int, ...]
    """The larger counts that it must agree with, the finest first."""


def rungs(width: int, least: int = LADDER[0], *, checks_twice: bool = False) -> Iterator[Rung]:
    """The counts from `least` up that may be sampled with.

    Errors oscillate with the count, so any one finer rule could agree by chance. With `checks_twice`, the next rung
    must agree too.
    """
    for at, n_nodes in enumerate(LADDER):
        if least <= n_nodes <= MOST_NODES[width]:
            finest = finer(n_nodes, width)
            yield Rung(n_nodes, (finest, LADDER[at + 1]) if checks_twice else (finest,))


class Climb(NamedTuple):
    """Where a climb up the ladder stopped."""

    n_nodes: int
    values: Floats
    finer_values: Floats
    """The values under the finest of that rung's references."""
    is_settled: bool
    """False if the rungs ran out."""


def climb(ladder: Iterable[Rung], evaluate: Callable[[int], Floats], agree: Callable[[Floats, Floats], bool]) -> Climb:
    """Finds the first rung whose values agree with those of its references, or else the last rung.

    `evaluate` gives the values for a count of nodes, and is called once for each. `agree` takes a rung's values, and
    then a reference's.
    """
    known: dict[int, Floats] = {}

    def values_with(n_nodes: int) -> Floats:
        if n_nodes not in known:
            known[n_nodes] = evaluate(n_nodes)
        return known[n_nodes]

    for n_nodes, references in ladder:
        # The values may be a whole grid, so those that no later rung needs are let go.
        for passed in [count for count in known if count < n_nodes]:
            del known[passed]
        is_settled = all(agree(values_with(n_nodes), values_with(count)) for count in references)
        if is_settled:
            break
    return Climb(n_nodes, known[n_nodes], known[references[0]], is_settled)


@dataclass(frozen=True)
class Choice:
    """A number of nodes, and how a finer rule's log likelihood differs from its own over some points."""

    n_nodes: int
    spread: float
    """The difference's sd, which bends the posterior."""
    shift: float
    """Its mean, which only moves the marginal likelihood."""


def _spread_and_shift(errors: Floats) -> tuple[float, float]:
    """The sd and the mean. NumPy's own functions take several times as long on so few numbers."""
    shift = float(errors.sum()) / len(errors)
    centred = errors - shift
    return math.sqrt(centred @ centred / len(errors)), shift


class Probes:
    """A few points at which to compare rules."""

    def __init__(self, model: Model, points: Floats) -> None:
        self._model = model
        self._log_likelihood = cache(lambda n_nodes: log_likelihood(model, n_nodes, points))

    def difference(self, n_nodes: int, more_nodes: int) -> Choice:
        return Choice(n_nodes, *_spread_and_shift(self._log_likelihood(more_nodes) - self._log_likelihood(n_nodes)))

    def fewest_nodes(self, tolerance: float, least: int = LADDER[0]) -> Choice:
        """The first rule from `least` up whose spread is within `tolerance`, or else the last."""
        data = self._model.data
        (term,) = data.terms

        def agree(values: Floats, finer_values: Floats) -> bool:
            spread, shift = _spread_and_shift(finer_values - values)
            # The finer rule corrects the shift, but can be trusted to only where each level's share of it is small.
            return max(spread, abs(shift) / math.sqrt(term.n_levels)) <= tolerance

        top = climb(rungs(term.width, least, checks_twice=True), self._log_likelihood, agree)
        return Choice(top.n_nodes, *_spread_and_shift(top.finer_values - top.values))
