"""Intervals for the outcomes of new groups, on simulated data. Set REWEIGH_THOROUGH=1 for more data sets."""

import os

import numpy as np
import pandas as pd
import pytest

import reweigh as rw

N_DATA_SETS = 400 if os.environ.get("REWEIGH_THOROUGH") else 30
N_GROUPS = 30
N_NEW = 200
OUTCOMES = {
    "binomial": lambda rng, eta: rng.binomial(12, 1 / (1 + np.exp(-eta))),
    "poisson": lambda rng, eta: rng.poisson(np.exp(1 + eta)),
    "negative_binomial": lambda rng, eta: rng.negative_binomial(3, 3 / (3 + np.exp(1 + eta))),
    "gaussian": lambda rng, eta: rng.normal(eta, 0.5),
}


def simulated(rng, family, groups):
    x = rng.normal(size=len(groups))
    eta = 0.3 + 0.5 * x + rng.normal(0, 0.7, groups.max() + 1)[groups]
    return pd.DataFrame({"x": x, "g": groups, "y": OUTCOMES[family](rng, eta)})


@pytest.mark.parametrize("family", OUTCOMES)
def test_ninety_percent_intervals_cover_new_groups(family):
    rng = np.random.default_rng(0)
    covered = []
    for seed in range(N_DATA_SETS):
        data = simulated(rng, family, np.repeat(np.arange(N_GROUPS), 5))
        new = simulated(rng, family, N_GROUPS + np.arange(N_NEW))
        trials = 12 if family == "binomial" else None
        fit = rw.fit("y ~ x + (1 | g)", data, family=family, trials=trials, draws=400, seed=seed)
        draws = fit.predict(new, scale="outcome").draws
        y = new["y"].to_numpy()
        # Ties between counts are broken at random, so that the ranks are uniform.
        ranks = ((draws < y).sum(0) + rng.random(N_NEW) * ((draws == y).sum(0) + 1)) / (len(draws) + 1)
        covered.append(np.mean((ranks > 0.05) & (ranks < 0.95)))
    error = np.std(covered) / np.sqrt(N_DATA_SETS)
    print(f"\n{family}: {np.mean(covered):.1%} (standard error {error:.1%})")
    assert abs(np.mean(covered) - 0.9) < max(0.02, 4 * error)
