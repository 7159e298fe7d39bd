"""A density to approximate, and standard coordinates for it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from reweigh.arrays import Floats
from reweigh.inference.posterior import Gaussian

LogDensity = Callable[[Floats], Floats]


class RouteError(ArithmeticError):
    """A route cannot go on. The message says why, for the diagnostics' steps."""


@dataclass(frozen=True)
class Target:
    log_density: LogDensity
    """Of points x coordinates."""
    parameters: Callable[[Floats], Floats]
    """From those to named parameters x points."""
    skews: Floats


class Chart:
    """Coordinates in which a target is about standard normal: its Laplace approximation, bent where it has a skew.

    A coordinate x with skew s is replaced by its Box-Cox transform, (exp(s (x - mode)) - 1) / s.
    """

    def __init__(self, target: Target, laplace: Gaussian) -> None:
        self.target, self.laplace = target, laplace
        self._bent = [(int(index), float(target.skews[index])) for index in target.skews.nonzero()[0]]
        # Bending moves the mode, by the Jacobian's slope times the covariance.
        self._shift = -laplace.covariance @ target.skews
        self._shift /= max(1.0, 2 * float(np.abs(self._shift * target.skews).max(initial=0)))
        self._log_volume = float(np.linalg.slogdet(laplace.root)[1])

    def place(self, standard: Floats) -> tuple[Floats, Floats]:
        """The points, and the log Jacobian. That is -inf beyond a bend's range, where no point lies."""
        points, log_jacobian = standard @ self.laplace.root.T + self._shift, np.full(len(standard), self._log_volume)
        for index, skew in self._bent:
            scaled = skew * points[:, index]
            outside = scaled <= -1
            scaled[outside] = 0
            logarithm = np.log1p(scaled)
            points[:, index] = logarithm / skew
            log_jacobian -= logarithm
            log_jacobian[outside] = -math.inf
        points += self.laplace.mean
        return points, log_jacobian


def checked(log_density: Floats) -> Floats:
    """A NaN must never pass as a weight of zero."""
    if not log_density.max() < math.inf:
        raise RouteError("the density could not be computed at some points")
    return log_density
