"""Finding all of a posterior's peaks, which no check of the draws can see."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from reweigh.arrays import Floats, Ints
from reweigh.inference.latent import Latent
from reweigh.inference.peaks import conflicts
from reweigh.inference.peaks.scan import Scan
from reweigh.inference.posterior import Gaussian, Posterior
from reweigh.model.model import Model

# Two searches have found the same peak if they end within this many sds of each other.
_LEAST_DISTANCE = 2.0
# Draws whose median scale lies this many sds from the mode may have found another peak.
_STRAYED = 3.0
_MOST_PEAKS = 8


@dataclass(frozen=True)
class Peak:
    normal: Gaussian
    log_mass: float
    """By Laplace's method, up to a constant."""

    def distance(self, point: Floats) -> float:
        """In its own sds."""
        return float(np.linalg.norm(np.linalg.solve(self.normal.root, point - self.normal.mean)))


def _climbed(latent: Latent) -> Peak:
    scales = latent.scales
    log_mass = latent.log_density(scales.mean[None])[0] + np.linalg.slogdet(scales.root)[1]
    return Peak(latent.normal(), float(log_mass))


def _strays(model: Model, posterior: Posterior) -> list[Floats]:
    """The draws' median, if it is far from the mode. After a failed route, that is where its heaviest points lie."""
    size, normal = model.parameters.n_coefficients, posterior.laplace
    if size == len(model.names):
        return []
    few = posterior.points[:: len(posterior.points) // 20]
    middle = np.sort(few, axis=0)[len(few) // 2]
    gaps = np.abs(middle - normal.mean)[size:] / np.linalg.norm(normal.root[size:], axis=1)
    return [middle] if gaps.max() > _STRAYED else []


def _heaviest(posterior: Posterior) -> list[Floats]:
    """The point that carried the most weight in a route that failed."""
    if posterior.diagnostics.ok or posterior.sources is None:
        return []
    return [posterior.points[np.bincount(posterior.sources)[posterior.sources].argmax()]]


def find_peaks(latent: Latent, posterior: Posterior, scan: Scan) -> list[Peak]:
    """The peak that the draws started from, and then the others. The list is empty if nothing hints at another."""
    model, centre = latent.model, posterior.laplace.mean
    leads = [*scan.leads, *conflicts.leads(model, posterior)]
    if len(model.names) > model.parameters.n_coefficients:
        leads += [*_strays(model, posterior), *_heaviest(posterior)]
    if not leads:
        return []
    found: list[Peak] = []
    leads.insert(0, centre)
    while leads and len(found) < _MOST_PEAKS:
        with suppress(ArithmeticError, np.linalg.LinAlgError):
            climber = Latent.of(model, leads.pop(0)).at_peak()
            peak = _climbed(climber)
            gaps = (max(peak.distance(each.normal.mean), each.distance(peak.normal.mean)) for each in found)
            if np.isfinite(peak.log_mass) and all(gap > _LEAST_DISTANCE for gap in gaps):
                # Even a slight peak may lead on to a heavy one that differs from the first in two scales.
                leads += Scan(climber, peak.normal).leads if found else []
                found.append(peak)
    return found


@dataclass(frozen=True)
class Regions:
    """A division of the space between some peaks. A plane parts each pair, where both are equally many sds away."""

    normals: list[Gaussian]
    """Of a point's last coordinates, which alone decide."""

    @classmethod
    def of(cls, peaks: list[Peak], first_coordinate: int) -> "Regions":
        return cls(
            [Gaussian(each.normal.mean[first_coordinate:], each.normal.root[first_coordinate:]) for each in peaks]
        )

    def owners(self, points: Floats) -> Ints:
        points = points[:, -len(self.normals[0].mean) :]
        margins = np.full((len(self.normals), len(points)), np.inf)
        for late, second in enumerate(self.normals):
            for early, first in enumerate(self.normals[:late]):
                across = np.linalg.solve(first.covariance + second.covariance, second.mean - first.mean)
                first_sd, second_sd = (np.linalg.norm(across @ each.root) for each in (first, second))
                border = across @ (first.mean * second_sd + second.mean * first_sd) / (first_sd + second_sd)
                beyond = (points @ across - border) / (first_sd + second_sd)
                margins[late] = np.minimum(margins[late], beyond)
                margins[early] = np.minimum(margins[early], -beyond)
        owners: Ints = margins.argmax(axis=0)
        return owners
