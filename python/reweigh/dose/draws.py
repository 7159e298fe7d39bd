"""What both routes to a curve's posterior take and give."""

from dataclasses import dataclass

import numpy as np

from reweigh.arrays import Floats, Mask

# The probability that a sign of the slope must reach to count as an effect.
SURE = 0.975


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


@dataclass(frozen=True)
class Draws:
    """Equally weighted draws of one curve, in the prior's coordinates."""

    position: Floats
    steepness: Floats
    mortality: Floats
    row_sd: Floats
    """0 in the draws from the model without row effects."""
    block_sd: Floats
    ess: float

    @property
    def rising(self) -> float:
        """The probability that the slope is positive."""
        return int(np.count_nonzero(self.steepness > 0)) / len(self.steepness)
