"""Which means and sds can be trusted, from what theory says of a quantity's tail and what its draws show.

A tail with Pareto shape k has a variance for k < 1/2 and a mean for k < 1. From k = 0.7, no practical number of draws
finds that mean (Vehtari et al. 2024). The estimate of k leans low by about a tenth, and the limits here allow for that.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reweigh import _core
from reweigh.arrays import Floats, Mask
from reweigh.model.blocks import Parameter, Transform
from reweigh.model.model import Model
from reweigh.model.priors import Flat, InverseRootExponential, StudentT

# An exponential distribution's kurtosis is 9, and no tail that light needs a closer look.
_ORDINARY_KURTOSIS = 10.0


@dataclass(frozen=True)
class Tail:
    """What is known of a quantity's tail beforehand, as the evidence that it takes to withhold its sd or its mean."""

    enough_carriers: float
    """Draws / kurtosis is how many draws carry the variance. With this many, the tail's shape is not asked for."""
    most_k_for_sd: float
    most_k_for_mean: float


# A probability or a correlation.
BOUNDED = Tail(1, math.inf, math.inf)
# All moments exist. They are withheld only where the tail ends so far out that the draws do not get there.
FINITE = Tail(5, 0.8, 0.8)
# With 40 carriers, an sd has a Monte Carlo error of 8%.
UNKNOWN = Tail(40, 0.5, 0.6)
# Strictly there is no mean. The bulk still has one, which is shown while the draws give no sign of the far tail.
ENDLESS = Tail(math.inf, 0.35, 0.5)


@dataclass(frozen=True)
class Withheld:
    """Whether each quantity's sd, and its mean, cannot be trusted."""

    sd: Mask
    mean: Mask

    def __and__(self, other: "Withheld") -> "Withheld":
        return Withheld(self.sd & other.sd, self.mean & other.mean)


def withheld(draws: Floats, tails: Tail | Sequence[Tail]) -> Withheld:
    """For quantities x draws, with one tail for all or one for each."""
    each = [tails] if isinstance(tails, Tail) else tails
    light = np.empty(len(draws))
    light[:] = [max(draws.shape[1] / tail.enough_carriers, _ORDINARY_KURTOSIS) for tail in each]
    k = _core.tail_shapes(np.ascontiguousarray(draws), light)
    return Withheld(k > [tail.most_k_for_sd for tail in each], k > [tail.most_k_for_mean for tail in each])


def _tail_of(parameter: Parameter, is_stated: bool) -> Tail:
    if parameter.transform is Transform.ATANH:
        return BOUNDED
    # The likelihood levels off as a negative binomial's shape grows, so the posterior ends in this prior's own tail.
    if isinstance(parameter.prior, InverseRootExponential):
        return ENDLESS
    return UNKNOWN if is_stated and isinstance(parameter.prior, Flat | StudentT) else FINITE


def parameter_tails(model: Model) -> list[Tail]:
    """A parameter has at least the moments of its prior."""
    defaults = set(model.parameters.defaults)
    return [_tail_of(each, each.name not in defaults) for each in model.parameters.all]


def linear_tail(model: Model) -> Tail:
    """Of an effect, or of any sum of coefficients and effects."""
    return UNKNOWN if UNKNOWN in parameter_tails(model) else FINITE
