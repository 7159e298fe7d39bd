"""Counts with mean mu and variance mu + mu^2 / shape."""

import numpy as np

from reweigh.arrays import Floats
from reweigh.model.families.base import Auxiliary, Default
from reweigh.model.families.poisson import Poisson
from reweigh.model.priors import InverseRootExponential

_SHAPE = Auxiliary(
    "shape",
    skew=-1 / 6,
    # The means' coefficient of variation is 1 / sqrt(shape).
    sd_power=-0.5,
    # The likelihood levels off at the Poisson's as the shape grows.
    needs_proper_prior=True,
)


class NegativeBinomial(Poisson):
    name = "negative_binomial"
    auxiliary = (_SHAPE,)

    def defaults(self, unit: float) -> list[Default]:
        return [Default(InverseRootExponential(1), start=0.5)]

    def simulate(self, rng: np.random.Generator, mean: Floats, trials: Floats, auxiliary: Floats) -> Floats:
        (shape,) = auxiliary
        return super().simulate(rng, rng.gamma(shape, mean / shape), trials, auxiliary)


FAMILY = NegativeBinomial
