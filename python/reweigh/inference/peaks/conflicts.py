"""Looking for the other peaks that a stated prior can make.

Where a stated prior conflicts with the data, one peak may follow the data, and another the prior, with a large sd to
explain the misfit. So the search for a mode starts again from both sides.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from reweigh.arrays import Floats
from reweigh.inference.latent import Latent
from reweigh.inference.posterior import Posterior
from reweigh.model.model import Model
from reweigh.model.priors import Exponential, Normal, Prior, StudentT

# In widths of its prior: how far from the centre a coefficient, and a scale, is in the tail.
_COEFFICIENT_TAIL, _SCALE_TAIL = 2.0, 5.0
# A coefficient whose posterior is at least this wide, in the same widths, may be held there by its prior.
_HELD_WIDTH = 0.5
_MOST_HELD_ALONE = 4


@dataclass(frozen=True)
class _Suspect:
    """A parameter whose stated prior may make a second peak."""

    name: str
    held: Prior
    """A prior that pins it where the stated one has its bulk."""
    freed: Prior
    """One that leaves it to the data."""
    strain: float
    """How far the draws lie from that bulk. The tail begins at 1."""


def _suspects(model: Model, posterior: Posterior) -> Iterator[_Suspect]:
    size, priors = model.parameters.n_coefficients, {each.position: each.prior for each in model.parameters.stated}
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
                yield _Suspect(model.names[index], held, freed, distance / _COEFFICIENT_TAIL)
            continue
        usual, typical = math.exp(model.parameters.all[index].start), math.hypot(max(centre, 0), width)
        if max(distance, abs(usual - centre) / width) > _SCALE_TAIL and 1e-100 < typical < 1e100:
            yield _Suspect(
                model.names[index], Normal(typical, typical / 20), Exponential(1 / (3 * usual)), distance / _SCALE_TAIL
            )


def leads(model: Model, posterior: Posterior) -> Iterator[Floats]:
    """The mode from the data's side; and from that of the strained priors, all together and one at a time."""
    if not (suspects := list(_suspects(model, posterior))):
        return
    start = np.median(posterior.points, axis=0)
    strained = sorted((each for each in suspects if each.strain > 1), key=lambda each: -each.strain)
    sides = [[], *([each] for each in strained[:_MOST_HELD_ALONE]), *([strained] if len(strained) > 1 else [])]
    for held in sides:
        priors = {each.name: each.freed for each in suspects} | {each.name: each.held for each in held}
        with suppress(ArithmeticError, np.linalg.LinAlgError):
            yield Latent.of(model.with_priors(priors), start).at_peak().point
