"""What both routes to a curve's posterior take and give."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from reweigh.arrays import Floats, Mask
from reweigh.caching import cached_property

# The probability that a sign of the slope must reach to count as an effect.
SURE = 0.975
# The number of draws that are kept by default.
USUAL_DRAWS = 1000
_ARRAYS = ("position", "steepness", "mortality", "ceiling", "row_sd", "block_sd")


def is_undecided(rising: Floats | float) -> Mask:
    """Whether neither sign is sure, given the probability of a positive slope."""
    undecided: Mask = np.maximum(rising, 1 - rising) < SURE
    return undecided


@dataclass(frozen=True)
class Settings:
    link: str
    has_tanks: bool
    """Whether rows surely have their own effects. Otherwise the models with and without them are averaged."""
    n_draws: int
    """How many draws are kept, which is also the least effective sample size."""

    @property
    def n_sampled(self) -> int:
        """The engine's draws have an effective sample size of a quarter of their number."""
        return 4 * self.n_draws

    def times(self, multiple: int) -> "Settings":
        return replace(self, n_draws=multiple * self.n_draws)


@dataclass(frozen=True)
class Draws:
    """Equally weighted draws of one curve."""

    position: Floats
    steepness: Floats
    mortality: Floats
    ceiling: Floats
    """1 in the draws from the model without a ceiling."""
    row_sd: Floats
    """0 in the draws from the model without row effects."""
    block_sd: Floats
    ess: float
    log_evidence: float | None = None
    """The log marginal likelihood, where the route gave one."""

    @cached_property
    def has_ceiling(self) -> bool:
        """Whether any draw has one."""
        return bool(self.ceiling.min() < 1)

    @cached_property
    def rising(self) -> float:
        """The probability that the slope is positive."""
        return int(np.count_nonzero(self.steepness > 0)) / len(self.steepness)


class Sampled(NamedTuple):
    """One model's draws, and the way to more of them."""

    draws: Draws
    more: Callable[[int], Draws]
    """It gives a multiple of the first number of draws, or raises ArithmeticError."""


def shares_of(log_weights: list[float]) -> Floats:
    shares: Floats = np.exp(log_weights - np.logaddexp.reduce(log_weights))
    return shares


def averaged(parts: list[Draws], log_weights: list[float], size: int, rng: np.random.Generator) -> Draws:
    """`size` draws from several models, in proportion to their weights.

    The picks depend on the sizes, the weights and `rng` alone, so curves that were sampled together stay together.
    """
    shares = shares_of(log_weights)
    counts = np.diff(np.rint(size * shares.cumsum()).astype(np.int64), prepend=0).tolist()
    picks = [np.arange(count) * len(part.position) // max(count, 1) for part, count in zip(parts, counts, strict=True)]
    order = rng.permutation(size)
    arrays: Mapping[str, Floats] = {
        name: np.concatenate([getattr(part, name)[own] for part, own in zip(parts, picks, strict=True)])[order]
        for name in _ARRAYS
    }
    ess = 1 / sum(share**2 / part.ess for share, part in zip(shares.tolist(), parts, strict=True))
    return Draws(**arrays, ess=min(ess, size), log_evidence=None)
