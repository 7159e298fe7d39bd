"""fit.sensitivity() against powers of the prior and the likelihood that are taken on a grid."""

import numpy as np
import pytest
from cases import case
from numpy.testing import assert_allclose
from scipy import stats

import reweigh as rw


def log_rate(y, prior, **options):
    return rw.fit("y ~ 1", {"y": y}, family="poisson", priors=rw.Priors(intercept=prior), seed=1, **options)


def distance(first, second):
    """The cumulative Jensen-Shannon distance between two masses on an even grid."""

    def one_way(p, q):
        return (p * np.log2(2 * p / (p + q))).sum() + (q - p).sum() / (2 * np.log(2))

    sides = [(first[::step].cumsum(), second[::step].cumsum()) for step in (1, -1)]
    return max(np.sqrt((one_way(p, q) + one_way(q, p)) / (p + q).sum()) for p, q in sides)


@pytest.mark.parametrize("method", ["auto", "nuts"])
def test_matches_finite_powers_on_a_grid(method):
    y = np.array([4, 9, 6])
    fit = log_rate(y, rw.Normal(1, 0.3), draws=100_000, method=method)
    # Both integrals run over the range of the draws.
    grid = np.linspace(*fit.draws["Intercept"].agg(["min", "max"]), 4001)
    logs = {"prior": stats.norm.logpdf(grid, 1, 0.3), "likelihood": y.sum() * grid - len(y) * np.exp(grid)}
    row = fit.sensitivity().loc["Intercept"]

    def mass(extra):
        values = np.exp(sum(logs.values()) + extra)
        return values / values.sum()

    base = mass(0)
    sd = np.sqrt(base @ (grid - base @ grid) ** 2)
    for name, values in logs.items():
        moved = mass(0.001 * values)
        assert row[name] == pytest.approx(distance(base, moved) / np.log2(1.001), rel=0.06)
        assert row[f"{name}_shift"] == pytest.approx((moved - base) @ grid / sd / np.log2(1.001), rel=0.06)


@pytest.mark.parametrize(
    ("y", "prior", "diagnosis"),
    [
        ([20] * 10, rw.Normal(0, 10), ""),
        ([20] * 10, rw.Flat(), ""),
        ([20] * 10, rw.Normal(0, 0.2), "prior-data conflict"),
        ([1], rw.Normal(0, 0.1), "strong prior, weak likelihood"),
    ],
)
def test_diagnoses(y, prior, diagnosis):
    assert log_rate(y, prior).sensitivity().loc["Intercept", "diagnosis"] == diagnosis


def test_routes_agree_on_a_mixed_model():
    first, second = (
        rw.fit(**case("seeds"), method=each, draws=40_000, seed=1).sensitivity() for each in ("auto", "nuts")
    )
    assert_allclose(first.iloc[:, :4], second.iloc[:, :4], atol=0.08)
    assert first.loc["sd(plate)", "prior_shift"] < -0.2


def test_crossed_factors(salamander):
    table = salamander.sensitivity()
    assert (table["prior"][:4] < 0.05).all()
    assert (table.loc[["sd(Male)", "sd(Female)"], "prior_shift"] < 0).all()
