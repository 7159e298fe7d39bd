"""The mode and curvature of a log density that is cheap to evaluate at many points at once.

Newton's method on finite differences. Each step is taken in coordinates whitened by the last, so the differences are
always a fixed share of a standard deviation, whatever the units.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from reweigh.arrays import Floats
from reweigh.inference.importance.target import LogDensity, RouteError
from reweigh.inference.posterior import Gaussian

MOST_STEPS = 100
# A full Hessian needs d^2 / 2 points. Beyond this dimension the differences run along the axes alone.
WIDEST_HESSIAN = 40
_MOST_WALLS = 12
_STEP_LENGTHS = np.array([4, 2, 1, 0.5, 0.2, 0.05, 0.01, 0.001])


@cache
def _stencil(dimension: int) -> tuple[Floats, tuple[np.ndarray, np.ndarray]]:
    axes = np.eye(dimension)
    rows, columns = np.tril_indices(dimension if dimension <= WIDEST_HESSIAN else 0, -1)
    return np.vstack([np.zeros(dimension), axes, -axes, axes[rows] + axes[columns]]), (rows, columns)


def _differences(values: Floats, dimension: int, spacing: float) -> tuple[Floats, Floats]:
    """The gradient, and the lower triangle of the negated Hessian."""
    rises = values[1:] - values[0]
    up, down, (rows, columns) = rises[:dimension], rises[dimension : 2 * dimension], _stencil(dimension)[1]
    curvature = np.diag(-(up + down))
    curvature[rows, columns] = up[rows] + up[columns] - rises[2 * dimension :]
    return (up - down) / (2 * spacing), curvature / spacing**2


def find_mode(
    log_density: LogDensity,
    guess: Gaussian,
    *,
    n_logs: int = 0,
    precise: bool = False,
    on_arrival: Callable[[Floats], None] = lambda _: None,
) -> Gaussian:
    """The normal approximation at the mode. If the search does not settle, its last state: callers check their draws.

    The last `n_logs` coordinates are logarithms, in which no step may be long. Unless `precise`, the result is only
    as close as a proposal needs. `on_arrival` is told of each point that a step reaches.
    """
    point, root, dimension = guess.mean, guess.root, len(guess.mean)
    spacing, tolerance = (0.002, 1e-7) if precise else (0.2, 0.3)
    offsets, n_walls = _stencil(dimension)[0] * spacing, 0
    for _ in range(MOST_STEPS):
        values = log_density(point + offsets @ root.T)
        if not math.isfinite(values[0]):
            raise RouteError("the density is zero, or cannot be computed, at the starting point")
        if not np.isfinite(values).all():
            root, n_walls = root / 4, n_walls + 1
            if n_walls == _MOST_WALLS:
                return Gaussian(point, _reaching(log_density, point, root))
            continue
        gradient, curvature = _differences(values, dimension, spacing)
        curvatures, directions = np.linalg.eigh(curvature)
        # Where the density is flat or curves upwards, widen the scale, but not all at once.
        scaled = directions / np.sqrt(np.maximum(np.abs(curvatures), 0.05))
        standard, root = gradient @ scaled, root @ scaled
        step, decrement = root @ standard, float(standard @ standard)
        if n_logs:
            step /= max(1.0, np.abs(step[-n_logs:]).max() / 2)
            root = _narrowed(root, n_logs)
        is_near = decrement < 4 and curvatures[0] > 0.2 and curvatures[-1] < 20
        if is_near and decrement < tolerance:
            return Gaussian(point + step, root)
        if not np.abs(root).max() < 1e30 * np.abs(guess.root).max():
            raise RouteError("the density has no peak, so it is probably improper")
        reached = np.fmax(log_density(point + _STEP_LENGTHS[:, None] * step), -math.inf)
        if reached.max() > values[0]:
            point = point + _STEP_LENGTHS[reached.argmax()] * step
            on_arrival(point)
        if is_near and not reached.max() > values[0] + 0.1 * decrement:
            # The density does not rise as promised, so what is left is noise.
            break
    return Gaussian(point, root)


def _reaching(log_density: LogDensity, point: Floats, root: Floats) -> Floats:
    """For a peak at the edge of the support, where curvature says nothing: stretches each direction until the density
    has fallen by a factor of e on both sides."""
    lengths, least = 2.0 ** np.arange(64), log_density(point[None])[0] - 1
    sides = ([log_density(point + side * lengths[:, None] * column) for side in (1, -1)] for column in root.T)
    stretched: Floats = root * [lengths[(np.fmax(*both) > least).argmin()] for both in sides]
    return stretched


def _narrowed(root: Floats, n_logs: int) -> Floats:
    """Shrinks the directions in which a logarithm would spread over more than a factor of 20."""
    narrowed: Floats = root / np.maximum(np.abs(root[-n_logs:]).max(axis=0) / 3, 1)
    return narrowed
