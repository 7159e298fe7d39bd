"""What every family tells the rest of the library."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from reweigh.arrays import Floats, Mask
from reweigh.model.families.links import INVERSE_LINKS
from reweigh.model.priors import Prior

# It is told which rows are valid, and what to say of one that is not.
Check = Callable[[Mask, str], None]
# Beyond this, rounding error in a count's log likelihood passes 0.004.
LARGEST_COUNT = 1e12
# The trapezoid rule for a normal average reaches this many sds each way, which leaves out 3e-12 of the mass.
_AVERAGE_REACH = 7
# Its nodes lie half a unit of the predictor apart, but never closer than this many sds, which bounds the work.
_LEAST_SPACING = 0.01


@dataclass(frozen=True)
class Auxiliary:
    """A positive parameter of the family itself, such as sigma. Its coordinate is its logarithm."""

    name: str
    skew: float = 0.0
    """The Box-Cox power that makes its posterior about symmetric, where the data say little."""
    sd_power: float = 1.0
    """The power of it that acts like an sd. It is negative if the variance falls as the parameter grows."""
    is_residual_sd: bool = False
    needs_proper_prior: bool = False


class Default(NamedTuple):
    """What an auxiliary parameter gets before the data or the user have a say."""

    prior: Prior
    start: float
    """A first guess at its logarithm."""


class Anchor(NamedTuple):
    """What the default priors take from the response."""

    centre: float
    """A typical value of the linear predictor, less its offset."""
    unit: float
    """A sizeable change in the linear predictor."""


@dataclass(frozen=True)
class Family(ABC):
    """A response distribution with one of its links.

    Where a method takes `auxiliary`, that is auxiliary parameters x draws, and its other arrays are rows x draws.
    """

    link: str
    name: ClassVar[str]
    links: ClassVar[tuple[str, ...]]
    """The usual one comes first."""
    auxiliary: ClassVar[tuple[Auxiliary, ...]] = ()
    has_trials: ClassVar[bool] = False
    is_count: ClassVar[bool] = True
    is_quadratic: ClassVar[bool] = False
    """Whether the log likelihood is quadratic in the predictor, which makes Laplace's method exact."""
    is_condensable: ClassVar[bool] = False
    """Whether the likelihood depends on the residuals through their sum of squares alone."""

    @property
    def kernel(self) -> str:
        """Its name in the Rust core."""
        return f"{self.name}/{self.link}"

    @property
    def has_identity_link(self) -> bool:
        return self.link == "identity"

    def defaults(self, unit: float) -> list[Default]:
        """One for each auxiliary parameter. `unit` is that of the `anchor`."""
        return []

    def mean(self, eta: Floats, auxiliary: Floats) -> Floats:
        """The mean response, per trial."""
        return INVERSE_LINKS[self.link](eta)

    def average(self, eta: Floats, sd: Floats, auxiliary: Floats) -> Floats:
        """The mean response when normal noise is added to `eta`, by the trapezoid rule."""
        spacing = max(0.5 / max(float(sd.max()), 1), _LEAST_SPACING)
        nodes = np.arange(-_AVERAGE_REACH, _AVERAGE_REACH, spacing)
        weights = np.exp(-0.5 * nodes**2)
        total = np.zeros_like(eta)
        for node, weight in zip(nodes, weights / weights.sum(), strict=True):
            total += weight * self.mean(node * sd + eta, auxiliary)
        return total

    def density_error(self, auxiliary: Floats) -> float | None:
        """How far the density's sum over all whole numbers may be from 1. None if the family gives probabilities."""
        return None

    @abstractmethod
    def check(self, response: Floats, trials: Floats | None, require: Check) -> None:
        """Refuses impossible responses."""

    @abstractmethod
    def anchor(self, response: Floats, offset: Floats, weights: Floats, has_constant: bool) -> Anchor:
        """`weights` sum to 1. `has_constant` tells whether the coefficients can move all rows alike."""

    @abstractmethod
    def escape(self, response: Floats, trials: Floats) -> Floats:
        """The direction, 1 or -1, in which a row's predictor can run off without loss of likelihood; or 0."""

    @abstractmethod
    def simulate(self, rng: np.random.Generator, mean: Floats, trials: Floats, auxiliary: Floats) -> Floats:
        """Draws one response for each mean."""


def check_counts(counts: Floats, require: Check) -> None:
    require(counts >= 0, "but counts cannot be negative. If that value marks missing data, drop those rows.")
    require(counts == np.rint(counts), "but counts are whole numbers. Give counts, not rates or proportions.")
    require(counts <= LARGEST_COUNT, f"which is above the limit of {LARGEST_COUNT:g} for a count.")
