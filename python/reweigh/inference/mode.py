"""The mode and curvature of a log density that is cheap to evaluate at many points at once.

This is Newton's method on finite differences. Each step is taken in coordinates whitened by the last, so the
differences are always a fixed share of a standard deviation, whatever the units.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from reweigh.arrays import Floats, Ints
from reweigh.inference.findings import Problem, ProblemKind
from reweigh.inference.importance.target import LogDensity, RouteError
from reweigh.inference.posterior import Gaussian

# A search that has not settled by now returns where it is.
MOST_STEPS = 100
# A full Hessian needs d^2 / 2 points. Beyond this dimension the differences run along the axes alone.
WIDEST_HESSIAN = 40
# The stencil shrinks fourfold whenever it touches zero density. After this many times, the peak lies on that edge.
_MOST_EDGES = 12
# The multiples of Newton's step that are tried, all in one call of the density.
_STEP_LENGTHS = np.array([4, 2, 1, 0.5, 0.2, 0.05, 0.01, 0.001])
# Where the density is flat, this floor under its curvature widens the sds at most 4.5 times a step.
_LEAST_CURVATURE = 0.05
# The quadratic model is trusted only if it puts the mode within 2 sds, and if the last step's sds were roughly right.
# Where they were exactly right, every curvature is 1.
_NEAR_DECREMENT = 4
_LEAST_NEAR_CURVATURE = 0.2
_MOST_NEAR_CURVATURE = 20
# Newton's method promises a rise of half the decrement. A rise below this share of it shows that the rest is noise.
_LEAST_RISE = 0.1
# A logarithm soon overflows its exponential, so neither its step nor its sd may be longer than these.
_LONGEST_LOG_STEP = 2
_WIDEST_LOG_SD = 3
# Sds that have grown this many times over belong to a density that never falls.
_IMPROPER_GROWTH = 1e30


class _Precision(NamedTuple):
    spacing: float
    """Of the finite differences, in sds."""
    tolerance: float
    """The squared distance to the mode, in sds, at which one last step ends the search."""


# A proposal needs the mode only to a fraction of an sd, and wide differences ignore noise in the density.
_ROUGH = _Precision(spacing=0.2, tolerance=0.3)
# This is for a normal approximation that is itself the answer.
_PRECISE = _Precision(spacing=0.002, tolerance=1e-7)


class _Stencil(NamedTuple):
    offsets: Floats
    """The centre, a step up each axis, a step down each, and then a step up each pair of axes."""
    rows: Ints
    columns: Ints
    """With `rows`, each pair's place in the Hessian."""


@cache
def _stencil(dimension: int, spacing: float) -> _Stencil:
    axes = np.eye(dimension)
    rows, columns = np.tril_indices(dimension if dimension <= WIDEST_HESSIAN else 0, -1)
    offsets = np.vstack([np.zeros(dimension), axes, -axes, axes[rows] + axes[columns]])
    return _Stencil(offsets * spacing, rows, columns)


def _differences(values: Floats, dimension: int, spacing: float) -> tuple[Floats, Floats]:
    """The gradient, and the lower triangle of the negated Hessian, from the log density on a stencil."""
    _, rows, columns = _stencil(dimension, spacing)
    rises = values[1:] - values[0]
    up = rises[:dimension]
    down = rises[dimension : 2 * dimension]
    up_both = rises[2 * dimension :]
    curvature = np.diag(-(up + down))
    curvature[rows, columns] = up[rows] + up[columns] - up_both
    return (up - down) / (2 * spacing), curvature / spacing**2


class Search(NamedTuple):
    """The state of a search for a mode, between two steps."""

    point: Floats
    root: Floats
    """A root of the covariance that the curvature so far suggests."""
    n_logs: int
    """How many of the last coordinates are logarithms, in which no step may be long."""
    precision: _Precision
    widest: float
    """An entry of the root beyond this shows that the density has no peak."""
    n_steps: int = 0
    n_edges: int = 0
    """How often the stencil has touched a point of zero density."""
    is_settled: bool = False

    @classmethod
    def start(cls, guess: Gaussian, *, n_logs: int = 0, precise: bool = False) -> "Search":
        precision = _PRECISE if precise else _ROUGH
        return cls(guess.mean, guess.root, n_logs, precision, _IMPROPER_GROWTH * np.abs(guess.root).max())

    @property
    def is_over(self) -> bool:
        return self.is_settled or self.n_steps == MOST_STEPS

    def step(self, log_density: LogDensity) -> "Search":
        """The state after one Newton step."""
        point = self.point
        spacing, tolerance = self.precision
        values = log_density(point + _stencil(len(point), spacing).offsets @ self.root.T)
        if not math.isfinite(values[0]):
            raise RouteError(Problem.of(ProblemKind.ZERO_AT_START))
        if not np.isfinite(values).all():
            return self._backed_off(log_density)

        gradient, curvature = _differences(values, len(point), spacing)
        curvatures, directions = np.linalg.eigh(curvature)
        # Where the density curves upwards, the size of its curvature still gives a scale.
        rescaling = directions / np.sqrt(np.maximum(np.abs(curvatures), _LEAST_CURVATURE))
        standard_step = gradient @ rescaling
        decrement = float(standard_step @ standard_step)
        root = self.root @ rescaling
        step = root @ standard_step
        if self.n_logs:
            logs = slice(-self.n_logs, None)
            step /= max(1.0, np.abs(step[logs]).max() / _LONGEST_LOG_STEP)
            root = root / np.maximum(np.abs(root[logs]).max(axis=0) / _WIDEST_LOG_SD, 1)

        is_steady = curvatures[0] > _LEAST_NEAR_CURVATURE and curvatures[-1] < _MOST_NEAR_CURVATURE
        is_near = is_steady and decrement < _NEAR_DECREMENT
        if is_near and decrement < tolerance:
            return self._next(point + step, root, self.n_edges, is_settled=True)
        if not np.abs(root).max() < self.widest:
            raise RouteError(Problem.of(ProblemKind.NO_PEAK))

        reached = np.fmax(log_density(point + _STEP_LENGTHS[:, None] * step), -math.inf)
        highest = reached.max()
        if highest > values[0]:
            point = point + _STEP_LENGTHS[reached.argmax()] * step
        is_noise = is_near and not highest > values[0] + _LEAST_RISE * decrement
        return self._next(point, root, self.n_edges, is_settled=bool(is_noise))

    def _backed_off(self, log_density: LogDensity) -> "Search":
        """The state after a stencil has touched zero density."""
        root = self.root / 4
        n_edges = self.n_edges + 1
        if n_edges < _MOST_EDGES:
            return self._next(self.point, root, n_edges, is_settled=False)
        return self._next(self.point, _reaching(log_density, self.point, root), n_edges, is_settled=True)

    def _next(self, point: Floats, root: Floats, n_edges: int, *, is_settled: bool) -> "Search":
        return Search(point, root, self.n_logs, self.precision, self.widest, self.n_steps + 1, n_edges, is_settled)


def _reaching(log_density: LogDensity, point: Floats, root: Floats) -> Floats:
    """Stretches each column of `root` until the log density has fallen by 1 on both sides.

    This is for a peak at the edge of the support, where the curvature says nothing.
    """
    lengths = 2.0 ** np.arange(64)
    least = log_density(point[None])[0] - 1
    stretches = []
    for column in root.T:
        moves = lengths[:, None] * column
        higher_side = np.fmax(log_density(point + moves), log_density(point - moves))
        stretches.append(lengths[(higher_side > least).argmin()])
    stretched: Floats = root * stretches
    return stretched


def find_mode(log_density: LogDensity, guess: Gaussian, *, n_logs: int = 0, precise: bool = False) -> Gaussian:
    """The normal approximation at the mode. A search that does not settle gives its last state, so check the draws.

    The last `n_logs` coordinates are logarithms, in which no step may be long. Unless `precise`, the result is only
    as close as a proposal needs.
    """
    search = Search.start(guess, n_logs=n_logs, precise=precise)
    while not search.is_over:
        search = search.step(log_density)
    return Gaussian(search.point, search.root)
