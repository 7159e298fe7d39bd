"""fit.loo() against fitting again without each row. Set REWEIGH_THOROUGH=1 to refit every row."""

import os
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from cases import EXACT, case, small_counts
from scipy import special, stats

import reweigh as rw

IS_THOROUGH = bool(os.environ.get("REWEIGH_THOROUGH"))


class Score(NamedTuple):
    """A row's log predictive density and its Monte Carlo error."""

    elpd: float
    mcse: float


def refitted(arguments, row, draws):
    """A row's score from a fit without it, through the public interface and SciPy alone."""
    data = arguments["data"]
    fit = rw.fit(**arguments | {"data": data.drop(index=row)}, draws=draws, seed=row)
    mean = fit.predict(data.loc[[row]]).draws[:, 0]
    held = data.loc[row]
    y = held[fit.formula.split("~")[0].strip()]
    likelihood = {
        "binomial": lambda: stats.binom.pmf(y, held[fit.trials] if fit.trials else 1, mean),
        "poisson": lambda: stats.poisson.pmf(y, mean),
        "negative_binomial": lambda: stats.nbinom.pmf(y, fit.draws["shape"], 1 / (1 + mean / fit.draws["shape"])),
        "gaussian": lambda: stats.norm.pdf(y, mean, fit.draws["sigma"]),
    }[fit.family]()
    return Score(np.log(likelihood.mean()), likelihood.std() / likelihood.mean() / np.sqrt(fit.diagnostics.ess))


def reference_score(arguments, row, draws=4000):
    score = refitted(arguments, row, draws)
    # For an outlier, the plain average over a refit's draws needs many more of them.
    return refitted(arguments, row, 25 * draws) if score.mcse > 0.1 else score


def assert_agrees(arguments, loo, rows):
    exact, exact_errors = np.array([reference_score(arguments, row) for row in rows]).T
    gaps = loo.pointwise[rows] - exact
    errors = np.hypot(exact_errors, loo.pointwise_mcse[rows])
    total_error = np.hypot(np.linalg.norm(errors), loo.mcse * len(rows) / len(loo.pointwise))
    print(f"\nloo {loo.pointwise[rows].sum():.2f}, refits {exact.sum():.2f}, Monte Carlo error {total_error:.2f}")
    print(f"pointwise: largest gap {np.abs(gaps).max():.3f}, root mean square z {np.std(gaps / errors):.2f}")
    assert (np.abs(gaps) < 5 * errors + 0.01).all()
    assert abs(gaps.sum()) < 4 * total_error


@pytest.mark.parametrize("name", ["cbpp", "epilepsy", "sleepstudy", "salamander", "owls"])
def test_agrees_with_refitting(name):
    arguments = case(name)
    loo = rw.fit(**arguments, seed=1).loo()
    rows = np.arange(len(loo.pointwise))
    assert loo.ok
    assert_agrees(arguments, loo, rows if IS_THOROUGH else np.argsort(loo.pointwise)[[2, 5, 10, 40]])


@pytest.mark.parametrize("method", ["auto", "nuts"])
def test_rows_alone_in_their_group_match_exact_values(method):
    loo = rw.fit(**case("seeds"), method=method, draws=20_000, seed=1).loo()
    assert (np.abs(loo.pointwise - EXACT["seeds"]["elpd_pointwise"]) < 5 * loo.pointwise_mcse + 0.005).all()
    assert (loo.summary()["method"] == "integrated").sum() > 10


def test_effective_number_of_parameters_counts_the_effects():
    arguments = case("seeds")
    data = arguments["data"]
    fit = rw.fit(**arguments, seed=1)
    log_lik = stats.binom.logpmf(data["y"], data["n"], fit.predict().draws)
    loo = fit.loo()
    assert loo.p_loo == pytest.approx((special.logsumexp(log_lik, axis=0) - np.log(4000)).sum() - loo.elpd_loo)


def test_monte_carlo_error_matches_the_spread_between_seeds():
    arguments = case("cbpp")
    loos = [rw.fit(**arguments, draws=2000, seed=seed).loo() for seed in range(60)]
    assert 1 / 1.6 < np.std([loo.elpd_loo for loo in loos], ddof=1) / np.mean([loo.mcse for loo in loos]) < 1.6


def test_nested_factors_with_offsets():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"site": np.repeat(range(8), 6), "plate": np.tile([0, 0, 0, 1, 1, 2], 8)})
    data["t"] = rng.uniform(1, 5, 48)
    eta = 2 + rng.normal(0, 0.5, 8)[data["site"]] + rng.normal(0, 0.6, 24)[3 * data["site"] + data["plate"]]
    data["y"] = rng.poisson(data["t"] * np.exp(eta))
    arguments = {"formula": "y ~ offset(log(t)) + (1 | site/plate)", "data": data, "family": "poisson"}
    arguments["priors"] = rw.Priors(intercept=rw.Normal(0, 5), sd=rw.Exponential(1))
    loo = rw.fit(**arguments, seed=1).loo()
    assert loo.summary()["method"][5] != "reweighted"
    assert_agrees(arguments, loo, np.array([3, 5, 11]))


@pytest.fixture(scope="module")
def with_outliers():
    """Rows 1 and 2 lie far out in x, so each decides its own coefficient. Row 0 is missing."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({name: rng.normal(size=30) for name in ("y", "a", "b")})
    data.loc[0, "y"] = np.nan
    data.loc[1, "a"] = 200
    data.loc[2, "b"] = 200
    priors = rw.Priors(intercept=rw.Normal(0, 5), coefficients=rw.Normal(0, 5), sigma=rw.Exponential(1))
    arguments = {"formula": "y ~ a + b", "data": data, "family": "gaussian", "priors": priors}
    with pytest.warns(rw.DataWarning):
        return arguments | {"data": data.dropna()}, rw.fit(**arguments, draws=40_000, seed=1)


def test_rows_with_high_k_are_named_by_their_position_in_the_data(with_outliers):
    _, fit = with_outliers
    loo = fit.loo(refits=0)
    assert loo.unreliable.tolist() == [1, 2]
    assert loo.mcse is None
    assert "NOT RELIABLE: Pareto k is above 0.7 in rows 1, 2." in str(loo)


def test_no_refit_is_spent_where_too_few_are_allowed(with_outliers):
    _, fit = with_outliers
    loo = fit.loo(refits=1)
    assert "refitted" not in set(loo.summary()["method"])
    assert "loo(refits=2)" in str(loo)


def test_refits_repair_rows_with_high_k(with_outliers):
    arguments, fit = with_outliers
    loo = fit.loo()
    assert loo.ok
    exact, error = refitted(arguments, 1, 40_000)
    assert loo.summary().loc[1, "method"] == "refitted"
    assert abs(loo.pointwise[0] - exact) < 5 * np.hypot(error, loo.pointwise_mcse[0])


def test_a_refit_that_fails_leaves_its_row_flagged():
    data = small_counts().assign(only=[1] + [0] * 11, y=lambda frame: frame["y"] * 20)
    priors = rw.Priors(intercept=rw.Flat(), coefficients=rw.Flat())
    fit = rw.fit("y ~ x + only", data, family="poisson", priors=priors, draws=40_000, seed=1)
    loo = fit.loo(refits=12)
    assert 0 in loo.unreliable
    assert "cannot be fitted without row 0" in str(loo)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_saturated_probabilities_and_empty_rows_stay_finite(link):
    data = {"x": [-300, -2, -1, 0, 1, 2, 300], "y": [0, 0, 1, 0, 4, 5, 5], "n": [5, 5, 5, 0, 5, 5, 5]}
    loo = rw.fit("y ~ x", data, family="binomial", link=link, trials="n", seed=1).loo()
    assert np.isfinite([*loo.pointwise, loo.p_loo, loo.se]).all()
    assert loo.pointwise[3] == pytest.approx(0, abs=1e-12)
    assert not np.isnan(loo.pareto_k).any()


@pytest.mark.filterwarnings("ignore::reweigh.DataWarning")
def test_a_fit_that_failed_its_checks_says_so():
    loo = rw.fit(**case("bioassay"), method="normal", seed=1).loo()
    assert not loo.ok
    assert "NOT RELIABLE: the fit itself failed its checks" in str(loo)
