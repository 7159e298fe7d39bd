"""The marginal likelihood after NUTS, by bridge sampling (Meng and Wong 1996).

Its error follows Fruhwirth-Schnatter (2004).
"""

import math
from collections.abc import Sequence

import numpy as np

from reweigh import _core, progress, seeds
from reweigh.arrays import Floats, blocks, require_room
from reweigh.inference.importance.normal import standard_normal_log_density
from reweigh.inference.latent import Latent, Region
from reweigh.inference.nuts.chains import Chains
from reweigh.inference.posterior import N_CHAINS, Estimate, Posterior
from reweigh.inference.tunings import TUNINGS, Tuning
from reweigh.model.model import Model

# Chains are free to leave a peak's region. With a smaller share of their draws inside, they no longer describe it.
LEAST_INSIDE = 0.8
# The bridge's chains get no checks but that of divergences, so they skip the first tuning, whose warm-up is very short.
_TUNINGS = TUNINGS[1:]
# A fit with very few draws still gets this many on each side of the bridge.
_FEWEST_DRAWS = 1000
# The constant is sought from this far below the posterior's median log ratio to this far above its largest. A normal
# that covers the posterior badly puts it far below, and nothing puts it far above.
_REACH_BELOW = 1e4
_REACH_ABOVE = 50
# This many halvings narrow that range to rounding error.
_N_BISECTIONS = 60


def _logistic(x: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(x / 2)


def _solve(from_posterior: Floats, from_normal: Floats) -> Estimate:
    """The log normalising constant, from each sample's log ratios of the posterior's density to the normal's.

    It is the constant at which the two samples overlap each other equally.
    """
    low = float(np.median(from_posterior)) - _REACH_BELOW
    high = float(from_posterior.max()) + _REACH_ABOVE
    for _ in range(_N_BISECTIONS):
        middle = (low + high) / 2
        posterior_overlap = _logistic(middle - from_posterior)
        normal_overlap = _logistic(from_normal - middle)
        if normal_overlap.mean() > posterior_overlap.mean():
            low = middle
        else:
            high = middle
    if not (normal_overlap.mean() > 0 and posterior_overlap.mean() > 0):
        # The samples do not overlap at all, and the constant lies somewhere between them.
        return Estimate(float(from_posterior.mean() + np.median(from_normal)) / 2, math.inf)
    ess, _ = _core.chain_diagnostics(posterior_overlap[None], N_CHAINS)[0]
    normal_variance = normal_overlap.var() / normal_overlap.mean() ** 2 / len(from_normal)
    posterior_variance = posterior_overlap.var() / posterior_overlap.mean() ** 2 / ess
    return Estimate(middle, math.sqrt(normal_variance + posterior_variance))


def _chains(whitened: _core.Whitened, length: int, seed: int, tunings: Sequence[Tuning]) -> Chains:
    """Chains of whitened positions, from the first tuning that does not diverge, or else from the last."""
    require_room(length * Chains.COUNT, whitened.dimension, "The bridge's draws", "Compare models with loo().")
    with progress.bar("Bridge sampling", None, "iterations") as advance:
        for tuning in tunings:
            chains = Chains(whitened, tuning, seed, advance, keeps_positions=True)
            chains.lengthen(length)
            if not chains.is_divergent:
                break
    return chains


def log_marginal_likelihood(
    model: Model,
    n_draws: int,
    seed: int,
    start: Floats | None = None,
    is_inside: Region | None = None,
    *,
    tunings: Sequence[Tuning] = _TUNINGS,
) -> Estimate:
    """Estimates the log marginal likelihood from new chains, because a fit keeps no whitened positions.

    `start` chooses between the posterior's peaks. With `is_inside`, only the mass in that peak's region counts.
    The error is infinite if the estimate cannot be trusted.
    """
    whitened = Latent.of(model, start).at_peak().whitened(seeds.key(seed, "whitening"))
    half = math.ceil(max(n_draws, _FEWEST_DRAWS) / Chains.COUNT)
    chains = _chains(whitened, 2 * half, seeds.key(seed, "bridge"), tunings)

    # The normal is fitted to the first half of each chain, and compared with the second.
    by_chain = np.arange(chains.n_draws).reshape(chains.COUNT, chains.length)
    compared = by_chain[:, half:].ravel()
    coordinates = np.arange(whitened.dimension)
    training = chains.take(coordinates, by_chain[:, :half].ravel())
    mean = training.mean(axis=1)
    sd = training.std(axis=1)

    def log_density(positions: Floats) -> Floats:
        values, _ = whitened.log_density(positions)
        return np.fmax(values, -math.inf)

    def log_ratios(standard: Floats) -> Floats:
        # Averaging the density with its mirror image removes its skew (Meng and Schilling 2002).
        mirrored = np.logaddexp(log_density(mean + sd * standard), log_density(mean - sd * standard)) - math.log(2)
        ratios: Floats = mirrored + np.log(sd).sum() - standard_normal_log_density(standard)
        return ratios

    rng = seeds.generator(seed, "bridge")
    from_posterior = []
    from_normal = []
    n_inside = 0
    for chunk in blocks(len(compared), whitened.dimension):
        positions = np.ascontiguousarray(chains.take(coordinates, compared[chunk]).T)
        n_inside += int(is_inside(whitened.parameters(positions)).sum()) if is_inside else len(positions)
        from_posterior.append(log_ratios((positions - mean) / sd))
        from_normal.append(log_ratios(rng.standard_normal(positions.shape)))
    estimate = _solve(np.concatenate(from_posterior), np.concatenate(from_normal))

    share = n_inside / len(compared)
    if chains.is_divergent or share < LEAST_INSIDE:
        return Estimate(estimate.value, math.inf)
    # What the chains weigh includes whatever they reach beyond the region.
    return Estimate(estimate.value + math.log(share), math.hypot(estimate.mcse, (1 - share) / 2))


def marginal_likelihood_of(model: Model, posterior: Posterior) -> Estimate:
    """The estimate that came with a posterior, or else one by bridge sampling."""
    if posterior.log_marginal_likelihood is not None:
        return posterior.log_marginal_likelihood
    return log_marginal_likelihood(model, len(posterior.points), posterior.seed, np.median(posterior.points, axis=0))
