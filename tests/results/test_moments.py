"""Means and sds are shown where they can be trusted, and only there."""

import numpy as np
import pytest
from cases import case
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import reweigh as rw
from reweigh.results.moments import UNKNOWN, withheld

MOMENTS = ["mean", "sd", "mcse"]


def samples(distribution, n_draws=4000):
    return distribution.rvs((200, n_draws), random_state=np.random.default_rng(0)).astype(np.float64)


@pytest.mark.parametrize("n_draws", [400, 4000])
@pytest.mark.parametrize(
    "distribution", [stats.norm(), stats.expon(), stats.t(4), stats.gamma(0.5), stats.lognorm(0.7), stats.poisson(0.02)]
)
def test_light_tails_keep_their_moments(distribution, n_draws):
    assert withheld(samples(distribution, n_draws), UNKNOWN).sd.mean() <= 0.02


@pytest.mark.parametrize("distribution", [stats.cauchy(), stats.invgamma(1), stats.levy_l(), stats.lognorm(4)])
def test_tails_without_a_usable_mean_lose_it(distribution):
    assert withheld(samples(distribution), UNKNOWN).mean.mean() >= 0.98


@settings(derandomize=True, deadline=None)
@given(st.sampled_from([-1e100, -1.0, 1e-100, 3.0]), st.floats(-100, 100), st.sampled_from([1, 2, 5]))
def test_the_verdict_is_free_of_units_origin_and_sign(unit, origin, df):
    draws = np.random.default_rng(0).standard_t(df, (5, 1000))
    before = withheld(draws, UNKNOWN)
    after = withheld(unit * (draws + origin), UNKNOWN)
    assert (before.mean == after.mean).all()
    assert (before.sd == after.sd).all()


def grouped_counts(rates, seed):
    data = {"g": np.repeat(range(len(rates)), 40), "y": np.random.default_rng(0).poisson(np.repeat(rates, 40))}
    return rw.fit("y ~ 1 + (1 | g)", data, family="poisson", seed=seed)


@pytest.mark.parametrize("seed", range(3))
def test_few_groups_leave_a_population_no_mean_but_their_sd_one(seed):
    fit = grouped_counts([3, 12, 40], seed)
    assert fit.summary(effects=True).notna().all(axis=None)
    for scale, groups in [("response", "average"), ("response", "new"), ("outcome", "new")]:
        prediction = fit.predict({"x": [0]}, scale, groups)
        row = prediction.summary().iloc[0]
        assert row[MOMENTS].isna().all()
        assert row["50%"] == pytest.approx(np.median(prediction.draws))
        assert "heavy a tail" in str(prediction)
        assert "nan" not in str(prediction)


def test_many_groups_keep_their_mean():
    rates = np.random.default_rng(1).lognormal(2, 0.4, 60)
    row = grouped_counts(rates, 1).predict({"x": [0]}, groups="average").summary().iloc[0]
    assert abs(row["mean"] - rates.mean()) < row["sd"]


def test_a_shape_has_a_mean_only_far_from_the_poisson_limit():
    rng = np.random.default_rng(0)
    counts = {"near": rng.poisson(8, 50), "far": rng.negative_binomial(1, 0.1, 200)}
    data = {"kind": np.repeat(list(counts), [50, 200]), "y": np.concatenate(list(counts.values()))}
    table = rw.fit_each("y ~ 1", data, "kind", family="negative_binomial", seed=1).set_index(["kind", "parameter"])
    assert table.loc[("near", "shape"), MOMENTS].isna().all()
    assert table.drop(("near", "shape"))[MOMENTS].notna().all(axis=None)


@pytest.mark.parametrize(("baseline", "has_mean"), [(0.1, False), (10, True)])
def test_a_ratio_has_no_mean_where_its_denominator_may_be_zero(baseline, has_mean):
    x = np.tile([0, 1], 20)
    fit = rw.fit("y ~ x", {"x": x, "y": baseline + x + np.sin(np.arange(40))}, family="gaussian", seed=1)
    assert np.isfinite(fit.contrast({"x": 1}, {"x": 0}, "ratio").summary()["mean"].iloc[0]) == has_mean


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("scale", ["response", "outcome"])
def test_rare_events_keep_their_mean(family, scale):
    fit = rw.fit("y ~ x", {"x": np.repeat([0, 1], 50), "y": np.arange(100) > 90}, family=family, seed=1)
    assert fit.predict({"x": [0]}, scale).summary().notna().all(axis=None)


@pytest.mark.filterwarnings("ignore::reweigh.DataWarning")
def test_a_fit_that_failed_its_checks_claims_no_precision():
    fit = rw.fit(**case("bioassay"), method="normal", seed=1)
    for result in (fit, fit.predict(), fit.contrast({"x": 1}, {"x": 0})):
        assert result.summary()[["mcse", "ess"]].isna().all(axis=None)
        assert "failed its checks" in str(result)
