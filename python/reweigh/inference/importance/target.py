"""A density to approximate, and what happens where it cannot be computed."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from reweigh.arrays import Floats
from reweigh.inference.findings import Problem, ProblemKind
from reweigh.inference.importance.funnel import Funnel

LogDensity = Callable[[Floats], Floats]

# A density that cannot be computed counts as zero at up to this share of the points. So few lie where a proposal's
# tail has taken a scale beyond what rounding allows.
_MOST_UNKNOWN = 0.001


class RouteError(ArithmeticError):
    """A route cannot go on. Its argument says why, for the diagnostics' steps: a `Problem`, or else a clause."""


@dataclass(frozen=True)
class Target:
    log_density: LogDensity
    """It takes points x coordinates."""
    parameters: Callable[[Floats], Floats]
    """It turns points x coordinates into named parameters x points."""
    skews: Floats
    """For each coordinate, a first guess at the power of its exponential that is symmetric. 0 leaves it alone."""
    funnel: Funnel | None = None
    has_fallback: bool = False
    """Whether NUTS takes over if importance sampling gives up."""
    has_walls: bool = False
    """Whether some rows bound it on one side only. The other side then reaches further than the curvature says."""


def checked(log_density: Floats) -> Floats:
    """The log densities, with -inf for those that could not be computed. More than a very few of them end the route."""
    if log_density.max() < math.inf:
        return log_density
    is_known = log_density < math.inf
    known_share = float(is_known.mean())
    if known_share < 1 - _MOST_UNKNOWN:
        raise RouteError(Problem.of(ProblemKind.UNKNOWN_DENSITY, share=1 - known_share))
    return np.where(is_known, log_density, -math.inf)
