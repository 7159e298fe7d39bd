"""Measurements: the linear predictor plus normal noise."""

import math

import numpy as np

from reweigh.arrays import Floats
from reweigh.model.families.base import Anchor, Auxiliary, Check, Default, Family
from reweigh.model.priors import Exponential

# The unit is the response's own sd. The first guess is that a model leaves this share of it unexplained.
_UNEXPLAINED = 0.6


class Gaussian(Family):
    name = "gaussian"
    links = ("identity",)
    auxiliary = (Auxiliary("sigma", is_residual_sd=True),)
    is_count = False
    is_quadratic = True
    is_condensable = True

    def defaults(self, unit: float) -> list[Default]:
        return [Default(Exponential(1 / unit), start=math.log(_UNEXPLAINED * unit))]

    def check(self, response: Floats, trials: Floats | None, require: Check) -> None:
        """Any finite number will do."""

    def average(self, eta: Floats, sd: Floats, auxiliary: Floats) -> Floats:
        return eta

    def density_error(self, auxiliary: Floats) -> float | None:
        (sigma,) = auxiliary
        # The leading term of Poisson's summation formula, averaged over the draws.
        return float(2 * np.exp(-2 * (math.pi * sigma) ** 2).mean())

    def anchor(self, response: Floats, offset: Floats, weights: Floats, has_constant: bool) -> Anchor:
        centre = float((response - offset).mean()) if has_constant else 0.0
        spread = math.sqrt(np.square(response - offset - centre).mean())
        # A constant response has no spread to serve as its unit.
        return Anchor(centre, spread or abs(centre) or 1.0)

    def escape(self, response: Floats, trials: Floats) -> Floats:
        return np.zeros_like(response)

    def simulate(self, rng: np.random.Generator, mean: Floats, trials: Floats, auxiliary: Floats) -> Floats:
        (sigma,) = auxiliary
        outcomes: Floats = mean + sigma * rng.standard_normal(mean.shape)
        return outcomes


FAMILY = Gaussian
