"""A density to approximate, and standard coordinates for it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from reweigh.arrays import Floats
from reweigh.inference.importance.funnel import Funnel
from reweigh.inference.posterior import Gaussian

LogDensity = Callable[[Floats], Floats]

# Box-Cox powers between an inverse root and the parameter's own scale.
_POWERS = np.array([-0.5, -0.25, 1e-6, 0.2, 0.35, 0.5, 0.65, 0.8, 1.0])
_MOST_UNKNOWN = 0.001


class RouteError(ArithmeticError):
    """A route cannot go on. The message says why, for the diagnostics' steps."""


@dataclass(frozen=True)
class Target:
    log_density: LogDensity
    """Of points x coordinates."""
    parameters: Callable[[Floats], Floats]
    """From those to named parameters x points."""
    skews: Floats
    """For each coordinate that is a logarithm, a first guess at the power that makes it symmetric. 0 for the rest."""
    funnel: Funnel | None = None
    has_fallback: bool = False
    """Whether NUTS takes over if importance sampling gives up."""
    has_walls: bool = False
    """Whether some rows bound it on one side only. The other side then reaches further than the curvature says."""


class Chart:
    """Coordinates in which a target is about standard normal: its Laplace approximation, bent where it has a skew.

    A coordinate x with skew s gives way to its Box-Cox transform, (exp(s (x - mode)) - 1) / s. Funnels become straight.
    """

    def __init__(self, laplace: Gaussian, skews: Floats, funnel: Funnel | None) -> None:
        self._given, self._skews, self._funnel = laplace, skews, funnel if funnel and len(funnel.shares) else None
        self.laplace = laplace = self._funnel.in_cylinder(laplace) if self._funnel else laplace
        self._bent = [(int(index), float(skews[index])) for index in skews.nonzero()[0]]
        # Bending moves the mode, by the Jacobian's slope times the covariance.
        self._shift = -laplace.covariance @ skews
        self._shift /= max(1.0, 3 * float(np.abs(self._shift * skews).max(initial=0)))
        # The rows that turn standard coordinates into those of the bent scales that the data leave in doubt.
        self.uncertain_scales = laplace.root[(skews != 0) & (laplace.covariance.diagonal() > 0.01)]
        self._log_volume = float(np.linalg.slogdet(laplace.root)[1])

    def place(self, standard: Floats) -> tuple[Floats, Floats]:
        """The points, and the log Jacobian. That is -inf beyond a bend's range, where no point lies."""
        # Stored by coordinate until the end, because NumPy is slow along short rows.
        points, log_jacobian = (self.laplace.root @ standard.T).T, np.full(len(standard), self._log_volume)
        points += self._shift
        for index, skew in self._bent:
            scaled = skew * points[:, index]
            outside = scaled <= -1
            scaled[outside] = 0
            logarithm = np.log1p(scaled)
            points[:, index] = logarithm / skew
            log_jacobian -= logarithm
            log_jacobian[outside] = -math.inf
        points += self.laplace.mean
        if self._funnel:
            log_jacobian += self._funnel.stretch(points, 1)
        return np.ascontiguousarray(points), log_jacobian

    def standardise(self, points: Floats) -> Floats:
        bent = points.copy(order="F")
        if self._funnel:
            self._funnel.stretch(bent, -1)
        bent -= self.laplace.mean
        for index, skew in self._bent:
            bent[:, index] = np.expm1(skew * bent[:, index]) / skew
        return (bent - self._shift) @ np.linalg.inv(self.laplace.root).T

    def straightened(self, points: Floats, weights: Floats) -> "Chart":
        """With each bend set to what makes these weighted points most nearly symmetric."""
        skews = self._skews.copy()
        for index, _ in self._bent:
            bent = np.exp(_POWERS[:, None] * (points[:, index] - self.laplace.mean[index])) / _POWERS[:, None]
            bent -= (bent @ weights)[:, None]
            squares = bent * bent
            # Erring towards a right skew keeps zero within the proposal's reach.
            skewness = (squares * bent) @ weights / (squares @ weights) ** 1.5 - 0.1
            skews[index] = _POWERS[np.fmin(np.abs(skewness), math.inf).argmin()]
        return Chart(self._given, skews, self._funnel)


def checked(log_density: Floats) -> Floats:
    """Refuses densities that could not be computed, unless at so few points that they cannot matter.

    Those few lie where a proposal's tail has taken a scale beyond what rounding allows.
    """
    if log_density.max() < math.inf:
        return log_density
    is_known = log_density < math.inf
    if is_known.mean() < 1 - _MOST_UNKNOWN:
        raise RouteError(f"the density could not be computed at {1 - is_known.mean():.1%} of the points")
    return np.where(is_known, log_density, -math.inf)
