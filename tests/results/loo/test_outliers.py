"""fit.loo() on rows that reweighting cannot leave out, against integrals done by brute force."""

import numpy as np
import pytest
from scipy import special, stats

import reweigh as rw

INTERCEPT_SD = 20
RATE = 0.2
PRIORS = rw.Priors(
    intercept=rw.Normal(0, INTERCEPT_SD),
    coefficients=rw.Normal(0, INTERCEPT_SD),
    sigma=rw.Exponential(RATE),
    sd=rw.Exponential(RATE),
)


def normal_log_marginal(y, design, groups=None):
    """Coefficients and effects are integrated out in closed form, and the scales on a grid, up to a constant."""
    log_sigma = np.linspace(-4, 5, 200)
    log_sds = np.linspace(-8, 5, 110) if groups is not None else [0]
    together = 0 if groups is None else groups[:, None] == groups
    log_joints = []
    for log_sd in log_sds:
        values, vectors = np.linalg.eigh(INTERCEPT_SD**2 * design @ design.T + np.exp(2 * log_sd) * together)
        rows = stats.norm.logpdf(y @ vectors, 0, np.sqrt(values + np.exp(2 * log_sigma[:, None])))
        log_joints.append(rows.sum(axis=1) + log_sigma + log_sd - RATE * (np.exp(log_sigma) + np.exp(log_sd)))
    return special.logsumexp(log_joints)


def normal_elpd(row, *arrays):
    return normal_log_marginal(*arrays) - normal_log_marginal(*(np.delete(each, row, axis=0) for each in arrays))


def assert_exact(loo, row, exact):
    assert loo.ok
    assert loo.summary().loc[row, "method"] == "refitted"
    assert abs(loo.pointwise[row] - exact) < 4 * loo.pointwise_mcse[row] < 0.4


@pytest.mark.parametrize("method", ["auto", "nuts", "grid"])
@pytest.mark.parametrize("outlier", [8, 100])
def test_a_normal_outlier(method, outlier):
    y = np.r_[outlier, np.random.default_rng(0).normal(size=19)]
    loo = rw.fit("y ~ 1", {"y": y}, family="gaussian", priors=PRIORS, method=method, seed=1).loo()
    assert_exact(loo, 0, normal_elpd(0, y, np.ones((20, 1))))


def test_a_poisson_outlier():
    y = np.r_[70, np.random.default_rng(0).poisson(3, 29)]
    log_rate = np.linspace(-1, 4, 2000)
    rows = stats.poisson.logpmf(y[:, None], np.exp(log_rate))
    joint = rows.sum(axis=0) + stats.norm.logpdf(log_rate, 0, INTERCEPT_SD)
    loo = rw.fit("y ~ 1", {"y": y}, family="poisson", priors=PRIORS, seed=1).loo()
    assert_exact(loo, 0, special.logsumexp(joint) - special.logsumexp(joint - rows[0]))


@pytest.mark.parametrize("method", ["auto", "nuts"])
@pytest.mark.parametrize("is_alone", [False, True])
def test_an_outlier_among_groups(method, is_alone):
    rng = np.random.default_rng(0)
    outliers_group = 6 if is_alone else 0
    groups = np.r_[outliers_group, np.repeat(range(6), 4)]
    y = rng.normal(size=7)[groups] + np.r_[25, rng.normal(size=24)]
    loo = rw.fit(
        "y ~ 1 + (1 | g)", {"y": y, "g": groups}, family="gaussian", priors=PRIORS, method=method, seed=1
    ).loo()
    assert_exact(loo, 0, normal_elpd(0, y, np.ones((25, 1)), groups))


def test_a_row_that_decides_a_coefficient_is_found_whatever_the_seed():
    y = np.random.default_rng(0).normal(size=40)
    alone = np.eye(40)[0]
    exact = normal_elpd(0, y, np.column_stack([np.ones(40), alone]))
    for seed in range(40):
        assert_exact(rw.fit("y ~ x", {"y": y, "x": alone}, family="gaussian", priors=PRIORS, seed=seed).loo(), 0, exact)


def test_the_error_of_refitted_rows_matches_their_spread_between_seeds():
    data = {"y": np.random.default_rng(0).normal(size=40), "f": np.minimum(np.arange(40), 4)}
    loos = [rw.fit("y ~ C(f)", data, family="gaussian", priors=PRIORS, seed=seed).loo() for seed in range(40)]
    assert 1 / 1.6 < np.std([loo.elpd_loo for loo in loos], ddof=1) / np.mean([loo.mcse for loo in loos]) < 1.6
