"""Looking for the other peaks that a stated prior can make.

Where a stated prior conflicts with the data, one peak may follow the data, and another the prior, with a large sd to
explain the misfit. So the search for a mode starts again from both sides. Distances here are in widths of the prior,
from the centre of its bulk.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from reweigh.arrays import Floats
from reweigh.inference.latent import Latent
from reweigh.inference.posterior import Posterior
from reweigh.model.blocks import Parameter, Transform
from reweigh.model.default_priors import PRIOR_MEAN_OVER_START
from reweigh.model.model import Model
from reweigh.model.priors import Exponential, Normal, Prior, StudentT

# A coefficient this far from its prior's centre is in the tail, which holds 5% of a normal.
_COEFFICIENT_TAIL = 2.0
# The tail of a scale's prior starts further out, since such priors are skewed.
_SCALE_TAIL = 5.0
# A coefficient whose posterior is at least this wide may be held where it is by its prior, and not by the data.
_HELD_WIDTH = 0.5
# A prior this many times as narrow as the stated one pins a coefficient, whatever the data say.
_COEFFICIENT_NARROWING = 100
# One this many times as wide leaves it to the data, and is still proper.
_COEFFICIENT_WIDENING = 1000
# A scale is pinned with an sd of one part in this many, which is close beside the distance between two peaks.
_SCALE_NARROWING = 20
# Each side costs a search for the mode, so only this many priors, the most strained, get a side of their own.
_MOST_HELD_ALONE = 4
# A prior's parameters must lie between this and its inverse.
_LARGEST_WIDTH = 1e150
# A scale's prior is left alone if its bulk lies beyond this or its inverse, where a pinning one could overflow.
_LARGEST_SCALE = 1e100


@dataclass(frozen=True)
class _Suspect:
    """A parameter whose stated prior may make a second peak."""

    name: str
    held: Prior
    """A prior that pins it where the stated one has its bulk."""
    freed: Prior
    """A prior that leaves it to the data."""
    strain: float
    """How far the draws lie from that bulk. The tail begins at 1."""


def leads(model: Model, posterior: Posterior) -> Iterator[Floats]:
    """Points that may lie under other peaks: the modes when each suspect is either held or freed."""
    suspects = _suspects(model, posterior)
    if not suspects:
        return
    start = np.median(posterior.points, axis=0)
    all_freed = {suspect.name: suspect.freed for suspect in suspects}
    for held in _sides(suspects):
        priors = all_freed | {suspect.name: suspect.held for suspect in held}
        with suppress(ArithmeticError, np.linalg.LinAlgError):
            yield Latent.of(model.with_priors(priors), start).at_peak().point


def _sides(suspects: list[_Suspect]) -> Iterator[list[_Suspect]]:
    """The suspects to hold in each search: none for the data's side, then the strained ones singly and together."""
    strained = sorted((suspect for suspect in suspects if suspect.strain > 1), key=lambda suspect: -suspect.strain)
    yield []
    for suspect in strained[:_MOST_HELD_ALONE]:
        yield [suspect]
    if len(strained) > 1:
        yield strained


def _suspects(model: Model, posterior: Posterior) -> list[_Suspect]:
    stated = model.parameters.stated
    has_heavy_tails = any(isinstance(parameter.prior, StudentT) for parameter in stated)
    if not model.parameters.scales and not has_heavy_tails:
        # The log density is concave, so it has one peak.
        return []
    suspects = []
    for parameter in stated:
        bulk = parameter.prior.bulk()
        if bulk is None:
            continue
        centre, width = bulk
        judge = _suspect_coefficient if parameter.transform is Transform.LINEAR else _suspect_scale
        if suspect := judge(parameter, posterior.parameters[parameter.position], centre, width):
            suspects.append(suspect)
    return suspects


def _suspect_coefficient(coefficient: Parameter, draws: Floats, centre: float, width: float) -> _Suspect | None:
    """A coefficient is suspect if its draws lie in the prior's tail, or if the prior may be what decides them."""
    distance = abs(float(draws.mean()) - centre) / width
    if distance > _COEFFICIENT_TAIL or draws.std() > _HELD_WIDTH * width:
        held = Normal(centre, max(width / _COEFFICIENT_NARROWING, 1 / _LARGEST_WIDTH))
        freed = Normal(centre, min(width * _COEFFICIENT_WIDENING, _LARGEST_WIDTH))
        return _Suspect(coefficient.name, held, freed, strain=distance / _COEFFICIENT_TAIL)
    return None


def _suspect_scale(scale: Parameter, draws: Floats, centre: float, width: float) -> _Suspect | None:
    """A positive scale is suspect if its draws, or the first guess that the data suggest, lie in the prior's tail."""
    first_guess = math.exp(scale.start)
    distance = abs(float(draws.mean()) - centre) / width
    is_in_tail = max(distance, abs(first_guess - centre) / width) > _SCALE_TAIL
    # The prior's centre may be zero or below, where the scale cannot be pinned.
    typical = math.hypot(max(centre, 0), width)
    if is_in_tail and 1 / _LARGEST_SCALE < typical < _LARGEST_SCALE:
        held = Normal(typical, typical / _SCALE_NARROWING)
        like_a_default = Exponential(1 / (PRIOR_MEAN_OVER_START * first_guess))
        return _Suspect(scale.name, held, freed=like_a_default, strain=distance / _SCALE_TAIL)
    return None
