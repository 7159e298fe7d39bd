"""Standard coordinates for a target, in which one simple proposal can cover skewed scales and funnels."""

import math

import numpy as np

from reweigh.arrays import Floats
from reweigh.inference.importance.funnel import Funnel
from reweigh.inference.posterior import Gaussian

# The Box-Cox powers to choose from, between an inverse root and the parameter itself. The logarithm is given as a tiny
# power, because a skew of 0 marks a coordinate that is never bent.
_POWERS = np.array([-0.5, -0.25, 1e-6, 0.2, 0.35, 0.5, 0.65, 0.8, 1.0])
# The power is chosen to leave this much skewness to the right, which keeps zero within the proposal's reach.
_AIMED_SKEWNESS = 0.1
# A bend's range ends 1 / skew from the mode. The centre moves by at most a third of that, to stay well inside.
_ROOM_FOR_SHIFT = 3
# A logarithm with no more variance than this is known to about 10%, and is too narrow to have a long tail.
_CERTAIN_VARIANCE = 0.01


class Chart:
    """Coordinates in which a target is about standard normal: its Laplace approximation, bent where it has a skew.

    A coordinate x with skew s gives way to its Box-Cox transform, (exp(s (x - mode)) - 1) / s. Funnels become straight.
    """

    def __init__(self, laplace: Gaussian, skews: Floats, funnel: Funnel | None) -> None:
        self._given = laplace
        self._skews = skews
        self._funnel = funnel if funnel and len(funnel.shares) else None
        self._normal = self._funnel.in_cylinder(laplace) if self._funnel else laplace
        self._bends = [(int(index), float(skews[index])) for index in skews.nonzero()[0]]
        self._log_volume = float(np.linalg.slogdet(self._normal.root)[1])
        covariance = self._normal.covariance
        # Bending moves the mode, by the Jacobian's slope times the covariance.
        self._shift = -covariance @ skews
        self._shift /= max(1.0, _ROOM_FOR_SHIFT * float(np.abs(self._shift * skews).max(initial=0)))
        self.uncertain_directions = self._normal.root[(skews != 0) & (covariance.diagonal() > _CERTAIN_VARIANCE)]
        """The rows that turn standard coordinates into those bent ones that the data leave in doubt."""

    def place(self, standard: Floats) -> tuple[Floats, Floats]:
        """The points at some standard coordinates, and the log Jacobian. That is -inf beyond a bend's range."""
        # The points are stored by coordinate until the end, because NumPy is slow along short rows.
        points = (self._normal.root @ standard.T).T
        points += self._shift
        log_jacobian = np.full(len(standard), self._log_volume)
        for index, skew in self._bends:
            scaled = skew * points[:, index]
            is_outside = scaled <= -1
            scaled[is_outside] = 0
            logarithm = np.log1p(scaled)
            points[:, index] = logarithm / skew
            log_jacobian -= logarithm
            log_jacobian[is_outside] = -math.inf
        points += self._normal.mean
        if self._funnel:
            log_jacobian += self._funnel.stretch(points, 1)
        return np.ascontiguousarray(points), log_jacobian

    def standardise(self, points: Floats) -> Floats:
        """The inverse of `place`."""
        bent = points.copy(order="F")
        if self._funnel:
            self._funnel.stretch(bent, -1)
        bent -= self._normal.mean
        for index, skew in self._bends:
            bent[:, index] = np.expm1(skew * bent[:, index]) / skew
        return (bent - self._shift) @ np.linalg.inv(self._normal.root).T

    def straightened(self, points: Floats, weights: Floats) -> "Chart":
        """The chart with each bend set to what makes these weighted points most nearly symmetric."""
        skews = self._skews.copy()
        powers = _POWERS[:, None]
        for index, _ in self._bends:
            bent = np.exp(powers * (points[:, index] - self._normal.mean[index])) / powers
            bent -= (bent @ weights)[:, None]
            squares = bent * bent
            skewness = (squares * bent) @ weights / (squares @ weights) ** 1.5
            # A power that overflows gives NaN, which counts as the worst miss.
            misses = np.fmin(np.abs(skewness - _AIMED_SKEWNESS), math.inf)
            skews[index] = _POWERS[misses.argmin()]
        return Chart(self._given, skews, self._funnel)
