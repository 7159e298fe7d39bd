"""The checks of NUTS's chains, on made-up chains whose faults are known."""

import numpy as np
import pytest
from scipy import signal

from reweigh.inference.nuts.chains import Chains
from reweigh.inference.nuts.convergence import Mixing

LENGTH = 250


def stationary(rng, n_parameters, correlation):
    """Parameters x chains x draws, from autoregressions with a standard normal margin."""
    noise = rng.normal(0, np.sqrt(1 - correlation**2), (n_parameters, Chains.COUNT, LENGTH + 100))
    return signal.lfilter([1], [1, -correlation], noise)[..., 100:]


def mixing_of(chains):
    return Mixing.of(chains.reshape(len(chains), -1))


@pytest.mark.parametrize("seed", range(5))
def test_a_drift_that_all_chains_share_is_seen(seed):
    chains = stationary(np.random.default_rng(seed), 5, 0.3)
    chains[2] += np.linspace(0, 0.7, LENGTH)
    mixing = mixing_of(chains)
    assert mixing.is_drifting
    assert mixing.rhat > 1.01


def test_a_spread_that_grows_in_all_chains_is_seen():
    chains = stationary(np.random.default_rng(1), 5, 0.3)
    chains[0] *= np.linspace(0.7, 1.3, LENGTH)
    assert mixing_of(chains).is_drifting


@pytest.mark.parametrize(("n_parameters", "correlation"), [(1, 0.5), (10, 0.3)])
def test_stationary_chains_fail_in_under_one_fit_of_a_hundred(n_parameters, correlation):
    rng = np.random.default_rng(1)
    mixings = [mixing_of(stationary(rng, n_parameters, correlation)) for _ in range(1500)]
    assert np.mean([each.is_drifting or each.rhat > 1.01 for each in mixings]) < 0.01
