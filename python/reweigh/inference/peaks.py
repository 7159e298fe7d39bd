"""Finding the posterior's other peaks, which no check of the draws can see.

Where a stated prior conflicts with the data, one peak may follow the data, and another the prior, with a large sd to
explain the misfit. So the search for a mode starts again from both sides, and Laplace's method weighs what it finds.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from reweigh.arrays import Floats
from reweigh.inference.latent import Latent
from reweigh.inference.posterior import Gaussian, Posterior
from reweigh.model.model import Model
from reweigh.model.priors import Exponential, Normal, Prior, StudentT

# In widths of its prior: how far from the centre a coefficient, and a scale, is in the tail.
_COEFFICIENT_TAIL, _SCALE_TAIL = 2.0, 5.0
# A coefficient whose posterior is at least this wide, in the same widths, may be held there by its prior.
_HELD_WIDTH = 0.5
_MOST_HELD_ALONE = 4
# Peaks closer than this many sds are one.
_LEAST_DISTANCE = 3.0
# Draws can be expected to reach a peak only if it is due this many effective ones.
_LEAST_DUE = 5.0
_NEGLIGIBLE_SHARE = 0.005


@dataclass(frozen=True)
class _Suspect:
    """A parameter whose stated prior may make a second peak."""

    index: int
    held: Prior
    """A prior that pins it where the stated one has its bulk."""
    freed: Prior
    """One that leaves it to the data."""
    strain: float
    """How far the draws lie from that bulk. The tail begins at 1."""


@dataclass(frozen=True)
class Missed:
    """A peak that the draws have not reached."""

    point: Floats
    share: float
    """Of the mass in this peak and that of the draws."""
    problem: str


def _suspects(model: Model, posterior: Posterior) -> Iterator[_Suspect]:
    size, priors = model.n_coefficients, model.stated_priors()
    if size == len(model.names) and not any(isinstance(each, StudentT) for each in priors.values()):
        return  # The log density is concave.
    for index, prior in priors.items():
        if (bulk := prior.bulk()) is None:
            continue
        (centre, width), draws = bulk, posterior.parameters[index]
        distance = abs(float(draws.mean()) - centre) / width
        if index < size:
            if distance > _COEFFICIENT_TAIL or draws.std() > _HELD_WIDTH * width:
                held, freed = Normal(centre, max(width / 100, 1e-150)), Normal(centre, min(1000 * width, 1e150))
                yield _Suspect(index, held, freed, distance / _COEFFICIENT_TAIL)
            continue
        usual, typical = math.exp(model.scale_start()[index - size]), math.hypot(max(centre, 0), width)
        if max(distance, abs(usual - centre) / width) > _SCALE_TAIL and 1e-100 < typical < 1e100:
            yield _Suspect(index, Normal(typical, typical / 20), Exponential(1 / (3 * usual)), distance / _SCALE_TAIL)


def _climbed(model: Model, start: Floats) -> tuple[Gaussian, float]:
    """The peak above a point, and the logarithm of its mass up to a constant."""
    latent = Latent(model, start)
    scales = latent.scales
    return latent.approximation(), float(latent.log_density(scales.mean[None])[0] + np.linalg.slogdet(scales.root)[1])


def _peaks(model: Model, suspects: list[_Suspect], start: Floats) -> Iterator[tuple[Gaussian, float]]:
    """From the data's side; and from that of the strained priors, all together and one at a time."""
    strained = sorted((each for each in suspects if each.strain > 1), key=lambda each: -each.strain)
    sides = [[], *([each] for each in strained[:_MOST_HELD_ALONE]), *([strained] if len(strained) > 1 else [])]
    for held in sides:
        priors = {each.index: each.freed for each in suspects} | {each.index: each.held for each in held}
        with suppress(ArithmeticError, np.linalg.LinAlgError):
            yield _climbed(model, _climbed(model.with_priors(priors), start)[0].mean)


def _heaviest_missed(model: Model, posterior: Posterior, suspects: list[_Suspect]) -> Missed | None:
    points, middle = posterior.points, np.median(posterior.points, axis=0)
    low, high = points.min(axis=0), points.max(axis=0)
    beyond = [each for each in _peaks(model, suspects, middle) if (each[0].mean.clip(low, high) != each[0].mean).any()]
    if not beyond:
        return None
    try:
        own, own_log_mass = _climbed(model, middle)
    except (ArithmeticError, np.linalg.LinAlgError):
        return None
    least_share = min(max(_NEGLIGIBLE_SHARE, _LEAST_DUE / max(posterior.diagnostics.ess, 1)), 0.5)
    for peak, log_mass in sorted(beyond, key=lambda each: -each[1]):
        share = math.exp(log_mass - np.logaddexp(log_mass, own_log_mass))
        is_apart = np.linalg.norm(np.linalg.solve(own.root, peak.mean - own.mean)) > _LEAST_DISTANCE
        if is_apart and share > least_share:
            return Missed(peak.mean, share, _described(model, posterior, suspects, peak.mean, share))
    return None


def _described(model: Model, posterior: Posterior, suspects: list[_Suspect], peak: Floats, share: float) -> str:
    there, draws = model.parameters(peak[None])[:, 0], posterior.parameters
    gaps = np.abs(there - draws.mean(axis=1)) / draws.std(axis=1)
    at = max((each.index for each in suspects), key=lambda index: float(gaps[index]))
    return (
        f"the prior for {model.names[at]!r} conflicts with the data: the draws put it near {draws[at].mean():.3g}, "
        f"but a second peak near {there[at]:.3g} has about {share:.0%} of the mass"
    )


def missed_peak(model: Model, posterior: Posterior) -> Missed | None:
    """The heaviest peak that lies beyond all draws, if it has enough mass to matter."""
    with np.errstate(all="ignore"):
        suspects = list(_suspects(model, posterior))
        return _heaviest_missed(model, posterior, suspects) if suspects else None
