"""How the coefficients' posterior widens as the scales grow.

With few levels, an intercept is only as certain as the levels' sd allows, and that sd may range over orders of
magnitude. Given the scales, the variance along each direction is about a + sum of b sd^2, so dividing by its root turns
that funnel into a cylinder. This module measures the funnel, and the core does the stretching.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reweigh import _core
from reweigh.arrays import Floats
from reweigh.caching import cached_property
from reweigh.inference.posterior import Gaussian

# A scale whose logarithm has a smaller sd than this cannot make a funnel.
_LEAST_SPREAD = 0.2
# A direction stretches if at least this share of its variance goes with the scales. Each direction that is kept costs
# time at every point, and one below this is nearly straight already.
_LEAST_SHARE = 0.05
# The step in a scale's coordinate over which the variance's growth is measured. A shorter one would describe only the
# centre, and a longer one would rely more on the growth being in proportion to the scale's square.
_STEP = 0.3
# A direction's shares add up to at least this much less than 1, so that its variance stays above zero.
_LEAST_FIXED_SHARE = 1e-9


class _Directions(NamedTuple):
    """The directions that stretch. Both arrays are directions x coefficients."""

    vectors: Floats
    measures: Floats
    """A row's product with a deviation of the coefficients is the multiple of that row's vector in the deviation."""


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
        """Finds the funnel from the coefficients' covariance at `centre`, and one step up each uncertain scale.

        `covariance_at` takes the scales' coordinates, and `spreads` holds their posterior sds.
        """
        n_scales = len(spreads)
        n_coefficients = len(centre) - n_scales
        identity = np.eye(n_coefficients)
        uncertain = np.flatnonzero(spreads > _LEAST_SPREAD)
        if n_coefficients == 0 or len(uncertain) == 0:
            return cls(centre, identity, identity, np.zeros((0, n_scales)))

        # For each scale, find the part of the standardised covariance that goes with its square.
        scale_centre = centre[n_coefficients:]
        root = np.linalg.cholesky(covariance_at(scale_centre)).astype(np.float64)
        inverse = np.linalg.inv(root)
        growths = np.zeros((n_scales, n_coefficients, n_coefficients))
        for index in uncertain:
            stepped = scale_centre.copy()
            stepped[index] += _STEP
            growths[index] = (inverse @ covariance_at(stepped) @ inverse.T - identity) / np.expm1(2 * _STEP)

        # Eigenvalues come in ascending order, so negating them puts the directions that stretch most first.
        negated_totals, rotation = np.linalg.eigh(-growths.sum(axis=0))
        stretching = rotation[:, -negated_totals > _LEAST_SHARE]
        shares = np.maximum(np.einsum("ak,jab,bk->kj", stretching, growths, stretching), 0)
        excess = np.maximum(shares.sum(axis=1, keepdims=True) + _LEAST_FIXED_SHARE, 1)
        return cls(centre, root, rotation, shares / excess)

    @cached_property
    def _directions(self) -> _Directions:
        count = len(self.shares)
        columns = self.root @ self.rotation
        return _Directions(
            vectors=np.ascontiguousarray(columns.T[:count]),
            measures=np.ascontiguousarray(np.linalg.inv(columns)[:count], dtype=np.float64),
        )

    def stretch(self, points: Floats, power: int) -> Floats:
        """Moves points x coordinates in place, and returns the log Jacobian at each.

        A power of 1 takes them from the cylinder to the funnel, and -1 takes them back. Points in Fortran order are
        not copied.
        """
        by_coordinate = np.ascontiguousarray(points.T)
        vectors, measures = self._directions
        shares = np.ascontiguousarray(self.shares)
        log_jacobian = _core.stretch_funnel(by_coordinate, self.centre, vectors, measures, shares, inverse=power < 0)
        if not points.flags.f_contiguous:
            points[:] = by_coordinate.T
        return log_jacobian

    def in_cylinder(self, laplace: Gaussian) -> Gaussian:
        """Carries a normal approximation over to the cylinder, where the Jacobian moves the mode to the wide end."""
        n_coefficients = len(self.root)
        log_jacobian_slopes = self.shares.sum(axis=0)
        shift = laplace.covariance[:, n_coefficients:] @ log_jacobian_slopes
        # Those slopes hold only near the centre, so no scale's coordinate moves by more than 1.
        shift /= max(1.0, np.abs(shift[n_coefficients:]).max())
        return Gaussian(laplace.mean + shift, laplace.root)
