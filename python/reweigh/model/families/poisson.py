"""Counts whose variance equals their mean."""

import math

import numpy as np

from reweigh.arrays import Floats
from reweigh.model.families.base import Anchor, Check, Family, check_counts

# NumPy refuses larger means. There the noise is below a part in 10^9, so the mean stands for the count.
_LARGEST_MEAN = 1e18


class Poisson(Family):
    name = "poisson"
    links = ("log",)

    def average(self, eta: Floats, sd: Floats, auxiliary: Floats) -> Floats:
        return self.mean(eta + 0.5 * sd**2, auxiliary)

    def check(self, response: Floats, trials: Floats | None, require: Check) -> None:
        check_counts(response, require)

    def anchor(self, response: Floats, offset: Floats, weights: Floats, has_constant: bool) -> Anchor:
        log_exposure = offset.max() + math.log(np.exp(offset - offset.max()).sum())
        # Half a count keeps the rate above zero.
        return Anchor(math.log(response.sum() + 0.5) - log_exposure, unit=1.0)

    def escape(self, response: Floats, trials: Floats) -> Floats:
        return np.where(response == 0, -1.0, 0.0)

    def simulate(self, rng: np.random.Generator, mean: Floats, trials: Floats, auxiliary: Floats) -> Floats:
        return np.where(mean < _LARGEST_MEAN, rng.poisson(np.minimum(mean, _LARGEST_MEAN)), mean)


FAMILY = Poisson
