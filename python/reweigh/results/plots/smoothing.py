"""Densities to draw: from draws, by binning and a Gaussian kernel, or exactly."""

from dataclasses import dataclass

import numpy as np

from reweigh.arrays import Floats
from reweigh.inference.posterior import GridMass

# A long tail is cut off this many interquartile ranges from the quartiles, or it would squeeze the bulk out of sight.
_REACH = 6
# A range narrower than this share of its ends, or than this width, is lost in rounding when it is cut into bins.
_LEAST_RELATIVE_WIDTH = 1e-11
_LEAST_WIDTH = 1e-290
# The bins of a curve, and of each side of a surface. More give smoother lines, and take longer.
_CURVE_BINS = 300
_SURFACE_BINS = 180
# A surface reaches this share of the draws' range beyond them on each side, so that its contours can close.
_SURFACE_PADDING = 0.25
# A surface is sheared only where the trend explains more than this share of the variance. A weaker one has no ridge.
_LEAST_EXPLAINED = 0.1
# The shares of the mass that contours enclose, from the outside in.
_EXACT_SHARES = (0.99, 0.95, 0.8, 0.5, 0.2)
# Too few draws lie near a 99% contour to place it.
_SMOOTHED_SHARES = _EXACT_SHARES[1:]
_IQR_OF_STANDARD_NORMAL = 1.349


def visible_range(draws: Floats) -> tuple[float, float]:
    """The range to show: that of the draws, without a long tail, and widened if they are all but constant."""
    least, lower, upper, most = np.quantile(draws, [0, 0.25, 0.75, 1]).tolist()
    reach = _REACH * (upper - lower) if upper > lower else most - least
    low = max(least, lower - reach)
    high = min(most, upper + reach)
    if high - low > _LEAST_RELATIVE_WIDTH * abs(high) + _LEAST_WIDTH:
        return low, high
    margin = 0.05 * abs(high) + 1e-3
    return low - margin, high + margin


def _padded_range(draws: Floats, padding: float) -> tuple[float, float]:
    low, high = visible_range(draws)
    margin = padding * (high - low)
    return low - margin, high + margin


def _bandwidths(columns: list[Floats]) -> Floats:
    """Each column's bandwidth by Scott's rule, in which copies of one draw count once."""
    lower, upper = np.quantile(columns, [0.25, 0.75], axis=1)
    spreads = (upper - lower) / _IQR_OF_STANDARD_NORMAL
    _, copies = np.unique(columns[0], return_counts=True)
    n_effective = copies.sum() ** 2 / (copies @ copies)
    bandwidths: Floats = 1.1 * spreads * n_effective ** (-1 / (4 + len(columns)))
    return bandwidths


def _smoothed(columns: list[Floats], n_bins: int, padding: float) -> tuple[list[Floats], Floats]:
    """The bins' centres, and the density. Mass is reflected at the ends, which suits a parameter that has a bound."""
    from scipy.ndimage import gaussian_filter

    ranges = [_padded_range(column, padding) for column in columns]
    counts, edges = np.histogramdd(columns, n_bins, ranges)
    widths = np.array([(high - low) / n_bins for low, high in ranges])
    bandwidths_in_bins = np.maximum(_bandwidths(columns) / widths, 1)
    density = gaussian_filter(counts, bandwidths_in_bins) / (len(columns[0]) * widths.prod())
    return [(each[1:] + each[:-1]) / 2 for each in edges], density


def density_curve(draws: Floats) -> tuple[Floats, Floats]:
    """Evenly spaced values, and the draws' smoothed density there."""
    (centres,), density = _smoothed([draws], _CURVE_BINS, padding=0)
    return centres, density


@dataclass(frozen=True)
class Surface:
    """A density on a mesh. All four arrays have the mesh's shape."""

    x: Floats
    y: Floats
    height: Floats
    mass: Floats
    """Proportional to each cell's share."""
    shares: tuple[float, ...] = _EXACT_SHARES
    """The shares of the mass for its contours to enclose."""

    def contour_heights(self) -> Floats:
        """For each of the `shares`, the height above which that much of the mass lies."""
        highest_first = np.argsort(self.height, axis=None)[::-1]
        enclosed = self.mass.ravel()[highest_first].cumsum()
        last_cells = highest_first[np.searchsorted(enclosed, np.multiply(self.shares, enclosed[-1]))]
        heights: Floats = self.height.ravel()[last_cells]
        return heights

    @property
    def rises(self) -> bool:
        """Whether y tends to grow with x."""
        return bool(np.cov(self.x.ravel(), self.y.ravel(), aweights=self.mass.ravel())[0, 1] > 0)


def density_surface(x: Floats, y: Floats) -> Surface:
    """The smoothed density of pairs of draws.

    The mesh is sheared along y's trend, so that smoothing does not widen a narrow ridge.
    """
    (x_variance, covariance), (_, y_variance) = np.cov(x, y)
    has_ridge = covariance**2 > _LEAST_EXPLAINED * x_variance * y_variance
    slope = covariance / x_variance if has_ridge else 0.0
    centres, density = _smoothed([x, y - slope * x], _SURFACE_BINS, _SURFACE_PADDING)
    mesh_x, residuals = np.meshgrid(*centres, indexing="ij")
    return Surface(mesh_x, residuals + slope * mesh_x, height=density, mass=density, shares=_SMOOTHED_SHARES)


def normal_surface(mean: Floats, covariance: Floats) -> Surface:
    """A bivariate normal's density, on a mesh that follows its shape."""
    sds = np.linspace(-5, 5, 201)
    standard = np.array(np.meshgrid(sds, sds, indexing="ij"))
    x, y = mean[:, None, None] + np.tensordot(np.linalg.cholesky(covariance), standard, 1)
    height = np.exp(-0.5 * np.square(standard).sum(axis=0))
    return Surface(x, y, height, mass=height)


def grid_surface(grid: GridMass, first: int, second: int) -> Surface:
    """The margin of two of the grid's axes."""
    widths = [np.gradient(axis) for axis in grid.axes]
    mass = grid.density
    for width in np.meshgrid(*widths, indexing="ij", sparse=True):
        mass = mass * width
    mass = np.moveaxis(mass, (first, second), (0, 1)).sum(axis=tuple(range(2, mass.ndim)))
    x, y = np.meshgrid(grid.axes[first], grid.axes[second], indexing="ij")
    return Surface(x, y, mass / np.outer(widths[first], widths[second]), mass)
