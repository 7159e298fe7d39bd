"""Whether chains of NUTS have forgotten their start and each other."""

import math
from dataclasses import dataclass

import numpy as np

from reweigh import _core
from reweigh.arrays import Floats, Ints
from reweigh.inference.nuts.chains import Chains
from reweigh.inference.posterior import N_CHAINS

# The probability in each of the two tails that are checked.
_TAIL = 0.1
# Draws are clipped by this probability at each end, because a parameter such as the shape may have no variance.
_CLIPPED = 0.01
# The share of the goal that the worst tail must reach. It is the minimum of many noisy estimates.
_TAIL_SHARE = 0.8
# The chance that chains which do not drift are said to, however many parameters there are.
_FALSE_ALARM = 0.005


def split_order(length: int) -> Ints:
    """An order for the draws of all chains, in which each pool's first halves come before its second.

    One short chain's R-hat is mostly noise, so chains are pooled in fours. In this order, splitting a pool in two sets
    early draws against late ones.
    """
    half = length // 2
    pools = np.arange(Chains.COUNT * length).reshape(N_CHAINS, -1, length)
    early = pools[..., :half].reshape(N_CHAINS, -1)
    late = pools[..., -half:].reshape(N_CHAINS, -1)
    return np.hstack([early, late]).ravel()


@dataclass(frozen=True)
class Mixing:
    """The worst that the checks of chains find in any parameter."""

    ess: float
    """The least of any parameter or tail, with the tails' scaled to the share of the goal that they must reach."""
    rhat: float
    is_drifting: bool

    @classmethod
    def of(cls, draws: Floats) -> "Mixing":
        """Checks parameters x draws, which lie chain after chain.

        NUTS can estimate a mean well while it explores the tails slowly, so each tail's share is checked too.
        """
        draws = draws.take(split_order(draws.shape[1] // Chains.COUNT), axis=1)
        probabilities = [_CLIPPED, _TAIL, 1 - _TAIL, 1 - _CLIPPED]
        _mean, _sd, least, low, high, most = _core.summarize(draws, probabilities).T[:, :, None]
        clipped = np.clip(draws, least, most)
        in_tails = np.vstack([draws < low, draws > high]).astype(np.float64)
        bulk_ess, bulk_rhat = _core.chain_diagnostics(clipped, N_CHAINS).T
        tail_ess, tail_rhat = _core.chain_diagnostics(in_tails, N_CHAINS).T
        in_either_tail = in_tails[: len(draws)] + in_tails[len(draws) :]
        return cls(
            ess=min(bulk_ess.min(), tail_ess.min() / _TAIL_SHARE),
            rhat=float(max(bulk_rhat.max(), tail_rhat.max())),
            is_drifting=_is_drifting(np.vstack([clipped, in_either_tail])),
        )


def _is_drifting(quantities: Floats) -> bool:
    """A paired t test of the chains' first halves against their second, for quantities x draws in `split_order`.

    The chains are independent, so it needs no estimate of their autocorrelation.
    """
    # The means are quantities x pools x halves x the chains of a pool.
    means = quantities.reshape(len(quantities), N_CHAINS, 2, Chains.COUNT // N_CHAINS, -1).mean(axis=-1)
    changes = (means[:, :, 1] - means[:, :, 0]).reshape(len(quantities), Chains.COUNT)
    squared_t = Chains.COUNT * np.square(changes.mean(axis=1)) / (changes.var(axis=1, ddof=1) + 1e-300)
    # Wallace's (1959) transform of Student's t to a standard normal.
    df = Chains.COUNT - 1
    normal = math.sqrt((df - 0.5) * math.log1p(float(squared_t.max()) / df))
    p_value = math.erfc(normal / math.sqrt(2))
    return p_value * len(quantities) < _FALSE_ALARM
