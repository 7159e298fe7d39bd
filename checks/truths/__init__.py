"""Random models whose right answers come from outside reweigh's samplers.

Each module has `run(rng)`, which makes a case, fits it and returns a `Verdict`.
"""

from dataclasses import dataclass

import numpy as np

SHARES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
# A fit of 4,000 draws promises this many effective ones.
PROMISED_ESS = 1000
# Chance takes one of 3,000 normal errors past this in one run of 600.
MOST_STANDARD_ERRORS = 5.0


@dataclass(frozen=True)
class Verdict:
    case: str
    error: float | None
    """As a share of what is allowed. None if the case has no truth to compare with, or the result disowns itself."""
    detail: str = ""


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def share_error(draws, quantiles, n_samples=1):
    """How far the shares of draws below the true quantiles are from `SHARES`, as a share of what chance allows."""
    below = (np.asarray(draws)[:, None] < quantiles).mean(axis=0)
    standard_errors = np.sqrt(SHARES * (1 - SHARES) * n_samples / PROMISED_ESS)
    return float((np.abs(below - SHARES) / standard_errors).max() / MOST_STANDARD_ERRORS)
