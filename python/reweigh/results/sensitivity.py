"""Power-scaling sensitivity (Kallioinen, Paananen, Burkner and Vehtari 2024).

Raising a factor p of the posterior to the power 1 + e weights each draw by p^e. The paper takes finite differences at
e = 0.01. This takes their limit, in which the weights are 1 + e (log p - its mean), so no smoothing is needed.
"""

import math

import numpy as np
import pandas as pd

from reweigh.arrays import Floats, blocks
from reweigh.inference.quadrature import rules
from reweigh.results.effects import Effects
from reweigh.results.predict.linear import PredictorDraws
from reweigh.threads import single_threaded_blas

SENSITIVE = 0.05
CONFLICT, WEAK_DATA = "prior-data conflict", "strong prior, weak likelihood"


def _log_factors(effects: Effects) -> Floats:
    """The log prior and log likelihood of each draw. A single factor's effects are integrated out, on any route."""
    model, posterior = effects.model, effects.posterior
    log_prior, log_jacobian, _ = model.kernel.prior_table(posterior.points)
    if not rules.is_integrable(model.data):
        log_likelihood = PredictorDraws.of_fitted_rows(effects).total_log_likelihood()
    elif posterior.log_density is not None:
        log_likelihood = posterior.log_density - log_prior - log_jacobian
    else:
        n_nodes = 1
        if not rules.is_exact(model.data):
            n_nodes = rules.Probes(model, posterior.points[:: effects.n_draws // 20]).fewest_nodes(0.05).n_nodes
        log_likelihood = rules.log_likelihood(model, n_nodes, posterior.points)
    return np.array([log_prior, log_likelihood])


def _distances(draws: Floats, centred: Floats) -> Floats:
    """Factors x parameters: the cumulative Jensen-Shannon distance for each doubling of the power.

    If a distribution function P moves by d, that distance is sqrt(integral(d^2 / P) / (8 ln 2 integral(P))) to first
    order. It is taken from both ends, and the larger counts.
    """
    order, n_draws = np.argsort(draws, axis=1), draws.shape[1]
    gaps, below = np.diff(np.take_along_axis(draws, order, axis=1)), np.arange(1, n_draws) / n_draws
    squares = np.square(centred[:, order[:, :-1]].cumsum(axis=2) / n_draws) * gaps
    sides = [squares @ (1 / side) / np.maximum(gaps @ side, 1e-300) for side in (below, 1 - below)]
    distances: Floats = np.sqrt(np.maximum(*sides) * math.log(2) / 8)
    return distances


def sensitivity(effects: Effects) -> pd.DataFrame:
    draws = effects.posterior.parameters
    with single_threaded_blas():
        logs = _log_factors(effects)
        centred = logs - logs.mean(axis=1, keepdims=True)
        prior, likelihood = np.hstack(
            [_distances(draws[run], centred) for run in blocks(len(draws), 4 * effects.n_draws)]
        )
        deviations = draws - draws.mean(axis=1, keepdims=True)
        shifts = math.log(2) * (centred @ deviations.T) / effects.n_draws / np.maximum(deviations.std(axis=1), 1e-300)
    diagnosis = np.where(prior < SENSITIVE, "", np.where(likelihood < SENSITIVE, WEAK_DATA, CONFLICT))
    columns = {"prior": prior, "likelihood": likelihood, "prior_shift": shifts[0], "likelihood_shift": shifts[1]}
    return pd.DataFrame(columns | {"diagnosis": diagnosis}, effects.model.names)
