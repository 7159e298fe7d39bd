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
    """What theory says of a quantity's tail, stated as limits on what its draws may show."""

    enough_carriers: float
    """About draws / kurtosis of the draws carry the variance. If this many do, the tail's shape is not estimated."""
    most_k_for_sd: float
    """The sd is withheld if the estimated shape is above this."""
    most_k_for_mean: float
    """So is the mean, above this."""


# The quantity is bounded, like a probability or a correlation, so nothing is ever withheld.
BOUNDED = Tail(enough_carriers=1, most_k_for_sd=math.inf, most_k_for_mean=math.inf)
# All moments exist. They are withheld only where the tail ends so far out that the draws do not get there.
FINITE = Tail(enough_carriers=5, most_k_for_sd=0.8, most_k_for_mean=0.8)
# Theory says nothing, so the draws decide. With 40 carriers, an sd has a Monte Carlo error of 8%.
UNKNOWN = Tail(enough_carriers=40, most_k_for_sd=0.5, most_k_for_mean=0.6)
# Strictly there is no mean. The bulk still has one, which is shown while the draws give no sign of the far tail.
ENDLESS = Tail(enough_carriers=math.inf, most_k_for_sd=0.35, most_k_for_mean=0.5)


@dataclass(frozen=True)
class Withheld:
    """Whether each quantity's sd, and its mean, cannot be trusted."""

    sd: Mask
    mean: Mask

    def __and__(self, other: "Withheld") -> "Withheld":
        return Withheld(self.sd & other.sd, self.mean & other.mean)


def withheld(draws: Floats, tails: Tail | Sequence[Tail]) -> Withheld:
    """Decides which moments of quantities x draws to withhold. `tails` is one tail for all, or one for each."""
    n_quantities, n_draws = draws.shape
    if isinstance(tails, Tail):
        tails = [tails]
    # The core skips a quantity whose kurtosis is at most this, and gives it a shape of 0.
    light_kurtosis = np.empty(n_quantities)
    light_kurtosis[:] = [max(n_draws / tail.enough_carriers, _ORDINARY_KURTOSIS) for tail in tails]
    k = _core.tail_shapes(np.ascontiguousarray(draws), light_kurtosis)
    return Withheld(sd=k > [tail.most_k_for_sd for tail in tails], mean=k > [tail.most_k_for_mean for tail in tails])


def _tail_of(parameter: Parameter, is_stated: bool) -> Tail:
    if parameter.transform is Transform.ATANH:
        return BOUNDED
    # The likelihood levels off as a negative binomial's shape grows, so the posterior ends in this prior's own tail.
    if isinstance(parameter.prior, InverseRootExponential):
        return ENDLESS
    return UNKNOWN if is_stated and isinstance(parameter.prior, Flat | StudentT) else FINITE


def parameter_tails(model: Model) -> list[Tail]:
    """Each parameter's tail. A parameter has at least the moments of its prior."""
    defaults = set(model.parameters.defaults)
    return [_tail_of(each, each.name not in defaults) for each in model.parameters.all]


def linear_tail(model: Model) -> Tail:
    """The tail of an effect, or of any sum of coefficients and effects."""
    return UNKNOWN if UNKNOWN in parameter_tails(model) else FINITE
