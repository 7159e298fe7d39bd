"""Whole fits against reference posteriors and brute-force integration."""

import numpy as np
import pandas as pd
import pytest
from cases import CASES, EXACT, LEVELS, case, reference
from numpy.testing import assert_allclose
from scipy import stats

import reweigh as rw

WITH_NUTS = {"grouseticks", "salamander", "verbagg"}


def quantities(fit, data, expected):
    yield from ((name, fit.draws[name], each) for name, each in expected["parameters"].items())
    for name, levels in expected["effects"].items():
        effects = fit.effects(name).rename(columns=str)
        yield from ((f"{name}[{level}]", effects[level], each) for level, each in levels.items())
    row, factors = data.head(1), {name.split("|")[-1] for name in expected["effects"]}
    for key, each in expected["first_row"].items():
        yield (
            key,
            fit.predict(row, scale="link", groups="auto" if key == "observed" or not factors else "new").draws[:, 0],
            each,
        )


def assert_matches_reference(name, n_seeds, **options):
    arguments, shares, reference_ess = case(name), {}, {}
    for seed in range(n_seeds):
        fit = rw.fit(**arguments, seed=seed, **options)
        assert fit.diagnostics.ok
        assert fit.summary()["ess"].min() >= 1000
        for key, draws, expected in quantities(fit, arguments["data"], reference(name)):
            shares.setdefault(key, []).append((np.asarray(draws)[:, None] <= expected["quantiles"]).mean(axis=0))
            reference_ess[key] = expected["ess"]
    for key, each in shares.items():
        error = np.sqrt(LEVELS * (1 - LEVELS) * (1 / (1000 * n_seeds) + 1 / reference_ess[key]))
        assert (np.abs(np.mean(each, axis=0) - LEVELS) <= 4.5 * error).all(), key
    return fit


@pytest.mark.parametrize("name", CASES)
def test_auto_matches_a_long_mcmc_run(name):
    fit = assert_matches_reference(name, {"verbagg": 2, "grouseticks": 5, "toenail": 8}.get(name, 20))
    assert fit.diagnostics.method == ("nuts" if name in WITH_NUTS else "importance")


@pytest.mark.parametrize("name", ["bioassay", "finney", "seeds", "owls", "sleepstudy", "contraception"])
def test_nuts_matches_a_long_mcmc_run(name):
    assert_matches_reference(name, 2, method="nuts")


@pytest.mark.parametrize("name", ["bioassay", "budworm", "finney"])
def test_the_grid_matches_a_long_mcmc_run(name):
    assert_matches_reference(name, 3, method="grid")


@pytest.mark.parametrize("method", ["grid", "auto", "nuts"])
def test_bioassay_matches_brute_force(method):
    fit, exact = rw.fit(**case("bioassay"), method=method, draws=100_000, seed=1), EXACT["bioassay"]
    ld50 = (-fit.draws["Intercept"] / fit.draws["x"]).to_numpy()
    assert_allclose((ld50[:, None] <= exact["ld50_quantiles"]).mean(axis=0), LEVELS, atol=0.012)
    assert_allclose(fit.draws.mean(), exact["mean"], rtol=0.025)
    assert_allclose(fit.log_marginal_likelihood, exact["log_marginal_likelihood"], atol=0.02)


def test_the_bioassays_normal_approximation_is_the_books_and_is_flagged():
    fit = rw.fit(**case("bioassay"), method="normal", draws=100_000, seed=1)
    assert_allclose(fit.laplace.mode, [0.8466, 7.7488], atol=2e-3)
    assert_allclose((fit.draws["x"] < 0).mean(), stats.norm.cdf(-7.7488 / 4.8728), atol=0.004)
    assert not fit.diagnostics.ok


@pytest.mark.parametrize("method", ["auto", "nuts"])
def test_seeds_matches_brute_force(method):
    fit, exact = rw.fit(**case("seeds"), method=method, draws=100_000, seed=1), EXACT["seeds"]
    assert_allclose(fit.log_marginal_likelihood, exact["log_marginal_likelihood"], atol=0.02)
    pmf = fit.predict(pd.DataFrame({"x1": 0, "x2": [1, 0, 0], "plate": [7, 7, 50], "n": 74})).pmf().to_numpy()
    expected = [exact["pmf_74_trials"][key] for key in ("observed", "old_plate", "new_plate")]
    assert_allclose(pmf.cumsum(axis=1), np.cumsum(expected, axis=1), atol=0.012)


@pytest.mark.parametrize(
    ("name", "method"), [("bioassay", "auto"), ("bioassay", "grid"), ("seeds", "auto"), ("seeds", "nuts")]
)
def test_reported_errors_match_the_spread_between_seeds(name, method):
    arguments = case(name)
    tables = np.array([rw.fit(**arguments, method=method, seed=seed).summary()[["mean", "mcse"]] for seed in range(80)])
    ratios = tables[:, :, 0].std(axis=0, ddof=1) / np.sqrt(np.square(tables[:, :, 1]).mean(axis=0))
    assert (np.abs(np.log(ratios)) < np.log(1.5)).all()
