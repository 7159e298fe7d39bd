"""Densities to draw: from draws, by binning and a Gaussian kernel, or exactly."""

from dataclasses import dataclass

import numpy as np

from reweigh.arrays import Floats
from reweigh.inference.posterior import GridMass

# A long tail is cut off this many interquartile ranges from the quartiles, or it would squeeze the bulk out of sight.
_REACH = 6


def visible_range(draws: Floats) -> tuple[float, float]:
    least, lower, upper, most = np.quantile(draws, [0, 0.25, 0.75, 1]).tolist()
    reach = _REACH * (upper - lower) or most - least
    low, high = max(least, lower - reach), min(most, upper + reach)
    margin = 0.0 if high - low > 1e-11 * abs(high) + 1e-290 else 0.05 * abs(high) + 1e-3
    return low - margin, high + margin


def _smoothed(columns: list[Floats], n_bins: int, padding: float) -> tuple[list[Floats], Floats]:
    """The bins' centres, and the density. Mass is reflected at the ends, which suits a parameter that has a bound."""
    from scipy.ndimage import gaussian_filter

    ranges = [
        (low - padding * (high - low), high + padding * (high - low)) for low, high in map(visible_range, columns)
    ]
    counts, edges = np.histogramdd(columns, n_bins, ranges)
    widths = np.array([(high - low) / n_bins for low, high in ranges])
    spreads = np.array([np.subtract(*np.quantile(each, [0.75, 0.25])) / 1.349 for each in columns])
    # Scott's rule, in which copies of one draw count once.
    copies = np.unique(columns[0], return_counts=True)[1]
    bandwidths = 1.1 * spreads * (copies.sum() ** 2 / (copies @ copies)) ** (-1 / (4 + len(columns)))
    density = gaussian_filter(counts, np.maximum(bandwidths / widths, 1)) / (len(columns[0]) * widths.prod())
    return [(each[1:] + each[:-1]) / 2 for each in edges], density


def density_curve(draws: Floats) -> tuple[Floats, Floats]:
    (centres,), density = _smoothed([draws], 300, 0)
    return centres, density


@dataclass(frozen=True)
class Surface:
    """A density on a mesh. `mass` is proportional to each cell's share."""

    x: Floats
    y: Floats
    height: Floats
    mass: Floats
    shares: tuple[float, ...] = (0.99, 0.95, 0.8, 0.5, 0.2)
    """Of the mass, for its contours to enclose."""

    def contour_heights(self) -> Floats:
        order = np.argsort(self.height, axis=None)[::-1]
        enclosed = self.mass.ravel()[order].cumsum()
        heights: Floats = self.height.ravel()[order[np.searchsorted(enclosed, np.multiply(self.shares, enclosed[-1]))]]
        return heights

    @property
    def rises(self) -> bool:
        return bool(np.cov(self.x.ravel(), self.y.ravel(), aweights=self.mass.ravel())[0, 1] > 0)


def density_surface(x: Floats, y: Floats) -> Surface:
    """The mesh is sheared along y's trend, so that smoothing does not widen a narrow ridge."""
    (x_variance, covariance), (_, y_variance) = np.cov(x, y)
    trend = covariance / x_variance if covariance**2 > 0.1 * x_variance * y_variance else 0.0
    centres, density = _smoothed([x, y - trend * x], 180, 0.25)
    across, rest = np.meshgrid(*centres, indexing="ij")
    # Too few draws lie near a 99% contour to place it.
    return Surface(across, rest + trend * across, density, density, Surface.shares[1:])


def normal_surface(mean: Floats, covariance: Floats) -> Surface:
    standard = np.array(np.meshgrid(*[np.linspace(-5, 5, 201)] * 2, indexing="ij"))
    x, y = mean[:, None, None] + np.tensordot(np.linalg.cholesky(covariance), standard, 1)
    height = np.exp(-0.5 * np.square(standard).sum(axis=0))
    return Surface(x, y, height, height)


def grid_surface(grid: GridMass, first: int, second: int) -> Surface:
    """The margin of two of the grid's axes."""
    widths, mass = [np.gradient(axis) for axis in grid.axes], grid.density
    for width in np.meshgrid(*widths, indexing="ij", sparse=True):
        mass = mass * width
    mass = np.moveaxis(mass, (first, second), (0, 1)).sum(axis=tuple(range(2, mass.ndim)))
    x, y = np.meshgrid(grid.axes[first], grid.axes[second], indexing="ij")
    return Surface(x, y, mass / np.outer(widths[first], widths[second]), mass)
