"""How the coefficients' posterior widens as the scales grow.

With few levels, an intercept is only as certain as the levels' sd allows, and that sd may range over orders of
magnitude. Given the scales, the variance along each direction is about a + sum of b sd^2, so dividing by its root turns
that funnel into a cylinder.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from reweigh.arrays import Floats
from reweigh.caching import cached_property
from reweigh.inference.posterior import Gaussian

# A scale whose logarithm has a smaller sd than this cannot make a funnel.
_LEAST_SPREAD = 0.2
_LEAST_SHARE = 0.05
_STEP = 0.3


@dataclass(frozen=True)
class Funnel:
    centre: Floats
    """The coefficients and then the scales' coordinates, where nothing is stretched."""
    root: Floats
    """The Cholesky root of the coefficients' covariance there."""
    rotation: Floats
    """Orthogonal. The columns of root @ rotation are the directions, with those that stretch first."""
    shares: Floats
    """Stretching directions x scales: the share of the variance at the centre that goes with the scale's square."""

    @classmethod
    def measure(cls, covariance_at: Callable[[Floats], Floats], centre: Floats, spreads: Floats) -> "Funnel":
        size, wide = len(centre) - len(spreads), (spreads > _LEAST_SPREAD).nonzero()[0]
        if not (size and len(wide)):
            return cls(centre, np.eye(size), np.eye(size), np.zeros((0, len(spreads))))
        root = np.linalg.cholesky(covariance_at(centre[size:])).astype(np.float64)
        inverse, growths = np.linalg.inv(root), np.zeros((len(spreads), size, size))
        for index in wide:
            grown = covariance_at(centre[size:] + _STEP * (np.arange(len(spreads)) == index))
            growths[index] = (inverse @ grown @ inverse.T - np.eye(size)) / np.expm1(2 * _STEP)
        totals, rotation = np.linalg.eigh(-growths.sum(axis=0))
        stretching = rotation[:, totals < -_LEAST_SHARE]
        shares = np.maximum(np.einsum("ak,jab,bk->kj", stretching, growths, stretching), 0)
        return cls(centre, root, rotation, shares / np.maximum(shares.sum(axis=1, keepdims=True) + 1e-9, 1))

    @cached_property
    def _directions(self) -> tuple[Floats, Floats]:
        """Those that stretch, as columns; and the rows that give a deviation's extent along them."""
        directions, count = self.root @ self.rotation, len(self.shares)
        return directions[:, :count], np.linalg.inv(directions)[:count].astype(np.float64)

    def stretch(self, points: Floats, power: int) -> Floats:
        """In place: a power of 1 takes points from the cylinder to the funnel, and -1 back. Gives the log Jacobian."""
        size, (directions, measures), deviations = len(self.root), self._directions, (points - self.centre).T
        variances = 1 + self.shares @ np.expm1(2 * np.minimum(deviations[size:], 100))
        stretches = np.sqrt(variances) ** power
        points[:, :size] += (directions @ ((stretches - 1) * (measures @ deviations[:size]))).T
        log_jacobian: Floats = np.log(stretches).sum(axis=0)
        return log_jacobian

    def in_cylinder(self, laplace: Gaussian) -> Gaussian:
        """The Jacobian favours the wide end, which moves the mode."""
        shift = laplace.covariance[:, len(self.root) :] @ self.shares.sum(axis=0)
        return Gaussian(laplace.mean + shift / max(1.0, np.abs(shift[len(self.root) :]).max()), laplace.root)
