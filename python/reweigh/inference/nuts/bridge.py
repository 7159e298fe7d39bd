"""The marginal likelihood after NUTS, by bridge sampling (Meng and Wong 1996).

Its error follows Fruhwirth-Schnatter (2004).
"""

import math

import numpy as np

from reweigh import _core, progress, seeds
from reweigh.arrays import Floats, blocks, require_room
from reweigh.inference.importance.normal import standard_normal_log_density
from reweigh.inference.latent import Latent, Region
from reweigh.inference.nuts.chains import TUNINGS, Chains
from reweigh.inference.posterior import N_CHAINS, Estimate, Posterior
from reweigh.model.model import Model

# Chains are free to leave a peak's region. With a smaller share of their draws inside, they no longer describe it.
LEAST_INSIDE = 0.8


def _logistic(x: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(x / 2)


def _solve(from_posterior: Floats, from_normal: Floats) -> Estimate:
    """The constant at which the two samples' log ratios overlap equally."""
    low, high = float(np.median(from_posterior)) - 1e4, float(from_posterior.max()) + 50
    for _ in range(60):
        middle = (low + high) / 2
        posterior_terms, normal_terms = _logistic(middle - from_posterior), _logistic(from_normal - middle)
        low, high = (middle, high) if normal_terms.mean() > posterior_terms.mean() else (low, middle)
    if not normal_terms.mean() > 0 < posterior_terms.mean():
        return Estimate(float(from_posterior.mean() + np.median(from_normal)) / 2, math.inf)
    ess = _core.chain_diagnostics(posterior_terms[None], N_CHAINS)[0, 0]
    variance = (
        normal_terms.var() / normal_terms.mean() ** 2 / len(from_normal)
        + posterior_terms.var() / posterior_terms.mean() ** 2 / ess
    )
    return Estimate(middle, math.sqrt(variance))


def log_marginal_likelihood(
    model: Model, n_draws: int, seed: int, start: Floats | None = None, is_inside: Region | None = None
) -> Estimate:
    """Runs new chains, because a fit keeps no whitened positions.

    `start` chooses between the posterior's peaks. With `is_inside`, only the mass in that peak's region counts.
    """
    whitened = Latent.of(model, start).at_peak().whitened(seeds.key(seed, "whitening"))
    rng = seeds.generator(seed, "bridge")
    coordinates, length = np.arange(whitened.dimension), math.ceil(max(n_draws, 1000) / Chains.COUNT)
    require_room(2 * length * Chains.COUNT, whitened.dimension, "The bridge's draws", "Compare models with loo().")
    with progress.bar("Bridge sampling", None, "iterations") as advance:
        for tuning in TUNINGS[1:]:
            chains = Chains(whitened, tuning, seeds.key(seed, "bridge"), advance, keeps_positions=True)
            chains.lengthen(2 * length)
            if not chains.is_divergent:
                break
    # The normal is fitted to the first half of each chain, and compared with the second.
    fitted, compared = np.arange(chains.n_draws).reshape(chains.COUNT, 2, length).swapaxes(0, 1).reshape(2, -1)
    training = chains.take(coordinates, fitted)
    mean, sd = training.mean(axis=1), training.std(axis=1)

    def log_ratios(standard: Floats) -> Floats:
        # Averaging the density with its mirror image removes its skew (Meng and Schilling 2002).
        sides = [np.fmax(whitened.log_density(mean + side * sd * standard)[0], -math.inf) for side in (1, -1)]
        ratios: Floats = np.logaddexp(*sides) - math.log(2) + np.log(sd).sum() - standard_normal_log_density(standard)
        return ratios

    from_posterior, from_normal, n_inside = [], [], 0
    for run in blocks(len(compared), whitened.dimension):
        positions = np.ascontiguousarray(chains.take(coordinates, compared[run]).T)
        n_inside += int(is_inside(whitened.parameters(positions)).sum()) if is_inside else len(positions)
        standard = (positions - mean) / sd
        from_posterior.append(log_ratios(standard))
        from_normal.append(log_ratios(rng.standard_normal(standard.shape)))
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
