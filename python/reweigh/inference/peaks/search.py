"""Finding all of a posterior's peaks, which no check of the draws can see, and dividing the space between them."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from reweigh.arrays import Floats, Ints
from reweigh.inference.latent import Latent
from reweigh.inference.peaks import conflicts
from reweigh.inference.peaks.scan import Scan
from reweigh.inference.posterior import Gaussian, Posterior
from reweigh.model.model import Model

# Two searches have found the same peak if they end within this many sds of each other. Two equal normals that are
# closer than that make a single peak.
_LEAST_DISTANCE = 2.0
# Draws whose median scale lies this many sds from the mode may have found another peak. A lower bar would send
# more fits whose posterior is only skewed on a search.
_STRAYED = 3.0
# The median of about this many draws is precise enough to tell, and costs far less than that of all.
_DRAWS_FOR_MEDIAN = 20
# Each peak costs a scan, and later a run of the sampler. The search ends when it has this many.
_MOST_PEAKS = 8


@dataclass(frozen=True)
class Peak:
    """A mode of the posterior."""

    normal: Gaussian
    log_mass: float
    """By Laplace's method, up to a constant."""

    @classmethod
    def of(cls, at_peak: Latent) -> "Peak":
        scales = at_peak.scales
        log_height = at_peak.log_density(scales.mean[None]).item()
        return cls(at_peak.normal(), log_height + float(np.linalg.slogdet(scales.root).logabsdet))

    def distance(self, point: Floats) -> float:
        """How far a point lies from this peak, in its own sds."""
        return float(np.linalg.norm(np.linalg.solve(self.normal.root, point - self.normal.mean)))

    def is_apart_from(self, other: "Peak") -> bool:
        """Whether either lies beyond the other's bulk."""
        return max(self.distance(other.normal.mean), other.distance(self.normal.mean)) > _LEAST_DISTANCE


def find_peaks(latent: Latent, posterior: Posterior, scan: Scan) -> list[Peak]:
    """The peak that the draws started from, and then the others. If nothing hints at another, it searches for none."""
    model = latent.model
    leads = [*scan.leads, *conflicts.leads(model, posterior)]
    if model.parameters.scales:
        leads += _strayed_median(model, posterior) + _heaviest_of_failed_route(posterior)
    if not leads:
        return []
    leads.insert(0, posterior.laplace.mean)
    found: list[Peak] = []
    while leads and len(found) < _MOST_PEAKS:
        # A lead from which no mode can be found is dropped.
        with suppress(ArithmeticError, np.linalg.LinAlgError):
            at_peak = Latent.of(model, leads.pop(0)).at_peak()
            peak = Peak.of(at_peak)
            if np.isfinite(peak.log_mass) and all(peak.is_apart_from(other) for other in found):
                # The first peak has been scanned. Even a slight one of the others may lead on to a heavy one that
                # differs from the first in two scales.
                if found:
                    leads += Scan(at_peak, peak.normal).leads
                found.append(peak)
    return found


def _strayed_median(model: Model, posterior: Posterior) -> list[Floats]:
    """The draws' median as a lead, if one of its scales is far from the mode."""
    run = model.parameters.scale_run
    normal = posterior.laplace
    few = posterior.points[:: len(posterior.points) // _DRAWS_FOR_MEDIAN]
    median = np.sort(few, axis=0)[len(few) // 2]
    distances = np.abs(median - normal.mean)[run] / np.linalg.norm(normal.root[run], axis=1)
    return [median] if distances.max() > _STRAYED else []


def _heaviest_of_failed_route(posterior: Posterior) -> list[Floats]:
    """The point with the most weight as a lead, if the draws were weighted and failed their checks."""
    if posterior.diagnostics.ok or posterior.sources is None:
        return []
    n_copies = np.bincount(posterior.sources)[posterior.sources]
    return [posterior.points[n_copies.argmax()]]


@dataclass(frozen=True)
class Regions:
    """A division of the space between some peaks. A plane parts each pair, where both are equally many sds away."""

    normals: list[Gaussian]
    """Each peak's normal approximation to the coordinates that decide, which run to the end of a point."""

    @classmethod
    def of(cls, peaks: list[Peak], first_coordinate: int) -> "Regions":
        run = slice(first_coordinate, None)
        return cls([Gaussian(peak.normal.mean[run], peak.normal.root[run]) for peak in peaks])

    def owners(self, points: Floats) -> Ints:
        """For each point, the index of the peak whose region it lies in.

        Only the deciding coordinates are read, from the end. So the points may lack the others, or have effects too.
        """
        n_deciding = len(self.normals[0].mean)
        points = points[:, -n_deciding:]
        # For each peak, how far each point lies on its side of the nearest of its borders.
        margins = np.full((len(self.normals), len(points)), np.inf)
        for first, second in combinations(range(len(self.normals)), 2):
            beyond = _beyond_border(self.normals[first], self.normals[second], points)
            margins[first] = np.minimum(margins[first], -beyond)
            margins[second] = np.minimum(margins[second], beyond)
        owners: Ints = margins.argmax(axis=0)
        return owners


def _beyond_border(first: Gaussian, second: Gaussian, points: Floats) -> Floats:
    """How far each point lies on the second's side of the plane between two normals, in the sum of their sds."""
    # Fisher's discriminant is the direction that separates them best.
    across = np.linalg.solve(first.covariance + second.covariance, second.mean - first.mean)
    first_sd = np.linalg.norm(across @ first.root)
    second_sd = np.linalg.norm(across @ second.root)
    border = across @ (first.mean * second_sd + second.mean * first_sd) / (first_sd + second_sd)
    beyond: Floats = (points @ across - border) / (first_sd + second_sd)
    return beyond
