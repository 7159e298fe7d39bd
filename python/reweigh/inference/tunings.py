"""The settings with which NUTS is tried, from the quickest to the most careful."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """The settings of one run of NUTS."""

    warmup: int
    """The number of iterations that each chain discards."""
    target_accept: float
    turn: float
    """The angle by which a trajectory bends before it ends."""
    most_divergent: float
    """The share of iterations that may diverge."""
    budget: int
    """The gradients allowed for each effective draw. Chains stop as soon as they are on course to need more."""


# The first is enough where the whitening fits well, and gives up early where it does not. Each of the others takes
# smaller steps after a longer warm-up. The last two allow more divergences: those that survive such small steps occur
# where the density drops to zero, so no mass is missed behind them.
TUNINGS = (
    Tuning(warmup=32, target_accept=0.75, turn=0.75 * math.pi, most_divergent=0.001, budget=300),
    Tuning(warmup=200, target_accept=0.95, turn=math.pi, most_divergent=0.002, budget=6000),
    Tuning(warmup=500, target_accept=0.99, turn=math.pi, most_divergent=0.02, budget=15_000),
    Tuning(warmup=1000, target_accept=0.998, turn=math.pi, most_divergent=0.02, budget=15_000),
)
