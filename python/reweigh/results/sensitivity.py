"""Power-scaling sensitivity (Kallioinen, Paananen, Burkner and Vehtari 2024).

Raising the prior or the likelihood, p, to the power 1 + e weights each draw by p^e. The paper takes finite differences
at e = 0.01. This takes their limit, in which the weights are 1 + e (log p - its mean), so no smoothing is needed.
"""

import math

import numpy as np
import pandas as pd

from reweigh.arrays import Floats, blocks
from reweigh.inference.quadrature import rules
from reweigh.model.model import PriorTable
from reweigh.results.effects import Effects
from reweigh.results.predict.linear import PredictorDraws
from reweigh.threads import single_threaded_blas

# A distance of this much counts as sensitive. It is the paper's threshold.
_SENSITIVE = 0.05
_CONFLICT = "prior-data conflict"
_WEAK_DATA = "strong prior, weak likelihood"
# The number of quadrature nodes is chosen at about this many draws. More would choose more surely, and take longer.
_N_PROBES = 20
# The error that quadrature may leave in the log likelihood. A smaller one would need more nodes at every draw.
_QUADRATURE_TOLERANCE = 0.05
# Divisors are kept above this, so that a parameter whose draws are all equal gets 0 and not NaN.
_TINY = 1e-300


def _log_likelihood(effects: Effects, prior: PriorTable) -> Floats:
    """Each draw's log likelihood. The effects are integrated out where quadrature can do so, on any route."""
    model = effects.model
    posterior = effects.posterior
    if not rules.is_integrable(model.data):
        return PredictorDraws.of_fitted_rows(effects).total_log_likelihood()
    if posterior.log_density is not None:
        return posterior.log_density - prior.log_prior - prior.log_jacobian
    n_nodes = 1
    if not rules.is_exact(model.data):
        probes = rules.Probes(model, posterior.points[:: effects.n_draws // _N_PROBES])
        n_nodes = probes.fewest_nodes(_QUADRATURE_TOLERANCE).n_nodes
    return rules.log_likelihood(model, n_nodes, posterior.points)


def _centred_logs(effects: Effects) -> Floats:
    """Two rows, with each draw's log prior and log likelihood, less their means over the draws."""
    prior = effects.model.prior_table(effects.posterior.points)
    logs = np.array([prior.log_prior, _log_likelihood(effects, prior)])
    centred: Floats = logs - logs.mean(axis=1, keepdims=True)
    return centred


def _distances(draws: Floats, centred_logs: Floats) -> Floats:
    """The cumulative Jensen-Shannon distance that a parameter moves for each doubling of a power, as logs x parameters.

    If a distribution function P moves by d, that distance is sqrt(integral(d^2 / P) / (8 ln 2 integral(P))) to first
    order. It is also found with 1 - P in place of P, and the larger of the two counts.
    """
    n_draws = draws.shape[1]
    order = np.argsort(draws, axis=1)
    # P is constant over each gap between sorted draws, so the integrals are sums over the gaps.
    gaps = np.diff(np.take_along_axis(draws, order, axis=1))
    share_below = np.arange(1, n_draws) / n_draws
    moves = centred_logs[:, order[:, :-1]].cumsum(axis=2) / n_draws
    squares = np.square(moves) * gaps
    ratios = [squares @ (1 / share) / np.maximum(gaps @ share, _TINY) for share in (share_below, 1 - share_below)]
    distances: Floats = np.sqrt(np.maximum(*ratios) * math.log(2) / 8)
    return distances


def _shifts(draws: Floats, centred_logs: Floats) -> Floats:
    """How many posterior sds a parameter's mean moves for each doubling of a power, as logs x parameters."""
    deviations = draws - draws.mean(axis=1, keepdims=True)
    sds = np.maximum(deviations.std(axis=1), _TINY)
    shifts: Floats = math.log(2) * (centred_logs @ deviations.T) / draws.shape[1] / sds
    return shifts


def sensitivity(effects: Effects) -> pd.DataFrame:
    """The table of `Fit.sensitivity`."""
    draws = effects.posterior.parameters
    with single_threaded_blas():
        centred_logs = _centred_logs(effects)
        # The distances take several arrays as large as a parameter's draws.
        chunks = blocks(len(draws), 4 * effects.n_draws)
        prior, likelihood = np.hstack([_distances(draws[chunk], centred_logs) for chunk in chunks])
        prior_shift, likelihood_shift = _shifts(draws, centred_logs)
    cause = np.where(likelihood < _SENSITIVE, _WEAK_DATA, _CONFLICT)
    columns = {
        "prior": prior,
        "likelihood": likelihood,
        "prior_shift": prior_shift,
        "likelihood_shift": likelihood_shift,
        "diagnosis": np.where(prior < _SENSITIVE, "", cause),
    }
    return pd.DataFrame(columns, effects.model.names)
