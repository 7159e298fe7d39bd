"""The effective sample size, of resampled draws and of chains."""

import arviz
import numpy as np
from cases import case
from numpy.testing import assert_allclose
from scipy import signal

import reweigh as rw
from reweigh import _core
from reweigh.inference.posterior import effective_size


def test_copies_of_one_proposal_count_once():
    rng = np.random.default_rng(1)
    sources = rng.permutation(np.repeat(np.arange(500, dtype=np.uint32), 8))
    assert_allclose(effective_size(rng.standard_normal((3, 500)).take(sources, axis=1), sources), 500)


def test_chains_match_the_theory_of_an_autoregression_and_arviz():
    chains = signal.lfilter([1], [1, -0.6], np.random.default_rng(2).standard_normal((4, 20_000)))
    ess, _ = _core.chain_diagnostics(chains.reshape(1, -1), 4)[0]
    assert_allclose(ess, chains.size * 0.4 / 1.6, rtol=0.1)
    assert_allclose(ess, arviz.ess(chains, method="mean"), rtol=0.02)
    chains[0] += 0.5
    assert_allclose(
        _core.chain_diagnostics(chains.reshape(1, -1), 4)[0, 1], arviz.rhat(chains, method="split"), rtol=1e-9
    )


def test_the_reported_error_of_resampled_draws_matches_the_spread_between_seeds():
    summaries = [rw.fit(**case("bioassay"), seed=seed).summary().iloc[0] for seed in range(200)]
    spread = np.std([each["mean"] for each in summaries], ddof=1)
    # The spread of 200 means is itself uncertain by 5%.
    assert_allclose(np.mean([each["mcse"] for each in summaries]), spread, rtol=0.23)
