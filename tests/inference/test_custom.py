"""The methods on densities whose answers are known in closed form, and the checks that must trip."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import reweigh as rw
from reweigh.inference.findings import ProblemKind, StepKind


def log_gamma(points):
    """The logarithm of a Gamma(2) variable, which is skewed."""
    return 2 * points[:, 0] - np.exp(points[:, 0])


def banana(points):
    return stats.norm.logpdf(points[:, 0]) + stats.norm.logpdf(points[:, 1], points[:, 0] ** 2, 0.6)


def assert_follows(draws, distribution):
    assert stats.kstest(draws, distribution.cdf).statistic < 2.2 / np.sqrt(len(draws) / 4)


@pytest.mark.parametrize("method", ["auto", "importance", "grid"])
def test_a_skewed_density(method):
    result = rw.approximate(log_gamma, [3.0], method, draws=40_000, seed=1)
    assert result.diagnostics.ok
    assert_follows(result.draws["x0"], stats.loggamma(2))
    assert abs(result.log_marginal_likelihood) < 1e-4 + 4.5 * result.log_marginal_likelihood_mcse < 0.03


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.floats(-1e3, 1e3), st.floats(-4, 4), st.floats(-0.99, 0.99))
def test_the_normal_approximation_is_exact_for_a_normal(mean, log_sd, cor):
    sd = 10**log_sd
    covariance = np.array([[1, cor * sd], [cor * sd, sd * sd]])
    density = stats.multivariate_normal([mean, 0], stats.Covariance.from_cholesky(np.linalg.cholesky(covariance)))
    result = rw.approximate(density.logpdf, {"a": 0, "b": 1}, "normal", seed=1)
    assert result.diagnostics.ok
    assert_allclose((result.laplace.mode - [mean, 0]) / [1, sd], 0, atol=1e-4)
    assert_allclose(result.laplace.covariance / np.outer([1, sd], [1, sd]), [[1, cor], [cor, 1]], atol=1e-4)


def test_a_curved_density_is_repaired():
    result = rw.approximate(banana, [0.3, 0.3], draws=20_000, seed=1)
    assert result.diagnostics.steps[0].kind is StepKind.LEFT_PROPOSAL
    assert_follows(result.draws["x0"], stats.norm())
    assert_follows(result.draws["x1"] - result.draws["x0"] ** 2, stats.norm(0, 0.6))


@pytest.mark.parametrize("method", ["auto", "grid"])
@pytest.mark.parametrize("distribution", [stats.beta(3, 1.5), stats.expon(), stats.halfnorm(), stats.t(4)])
def test_bounded_and_heavy_tailed_densities(distribution, method):
    result = rw.approximate(lambda points: distribution.logpdf(points[:, 0]), [0.5], method, seed=1)
    assert result.diagnostics.ok
    assert_follows(result.draws["x0"], distribution)


def test_a_proposal_with_light_tails_trips_pareto_k():
    def wide(points):
        return stats.t.logpdf(points, 1).sum(axis=1)

    diagnostics = rw.approximate(wide, np.zeros(5), "importance", proposal="normal", seed=1).diagnostics
    assert not diagnostics.ok
    assert any(problem.kind is ProblemKind.HIGH_PARETO_K for problem in diagnostics.problems)


def test_uneven_weights_trip_the_ess():
    def flat_topped(points):
        return -(points**2 / 200 + points**4).sum(axis=1)

    diagnostics = rw.approximate(flat_topped, [0.1], "importance", proposal="normal", seed=1).diagnostics
    (problem,) = diagnostics.problems
    assert (problem.kind, problem.data["goal"]) == (ProblemKind.LOW_ESS, 1000)


def test_the_grid_notices_mass_cut_off_and_coarse_cells():
    def grid(axis):
        return rw.approximate(lambda points: stats.norm.logpdf(points[:, 0]), [0], "grid", axes={"x0": axis}, seed=1)

    assert grid(np.linspace(-5, 5, 60)).diagnostics.ok
    (problem,) = grid(np.linspace(-5, 2, 100)).diagnostics.problems
    assert (problem.kind, problem.data["side"], problem.data["axis"]) == (ProblemKind.MASS_CUT_OFF, "upper", "x0")
    (problem,) = grid(np.linspace(-5, 5, 8)).diagnostics.problems
    assert (problem.kind, problem.data["axis"]) == (ProblemKind.COARSE_GRID, "x0")


def test_grid_draws_are_jittered_within_uneven_cells():
    axis = np.sinh(np.linspace(-2.5, 2.5, 120))
    result = rw.approximate(
        lambda points: stats.norm.logpdf(points[:, 0]), [0], "grid", axes={"x0": axis}, draws=50_000, seed=1
    )
    assert result.draws["x0"].is_unique
    assert_follows(result.draws["x0"], stats.norm())
    assert abs(result.log_marginal_likelihood) < 1e-3


@pytest.mark.parametrize(
    "improper",
    [lambda p: 0 * p[:, 0], lambda p: p[:, 0], lambda p: -np.logaddexp(0, p[:, 0]), lambda p: -(p[:, 0] ** 2)],
)
def test_an_improper_density_ends_in_an_error(improper):
    with pytest.raises(rw.FitError, match="proper") as caught:
        rw.approximate(improper, [0.5, 0.5], seed=1)
    assert not caught.value.diagnostics.ok


@pytest.mark.parametrize(
    ("density", "options", "message"),
    [
        (lambda p: np.hstack([p, p]), {}, "one value for each row"),
        (3.0, {}, "must be a function"),
        (lambda p: np.log(p[:, 0]) - p[:, 0], {}, "return -inf"),
        (lambda p: np.full(len(p), -np.inf), {}, "at the start"),
        (log_gamma, {"method": "nuts"}, "NUTS"),
        (log_gamma, {"method": "grid", "axes": {"y": [1, 2, 3]}}, "no such parameter"),
        (log_gamma, {"method": "grid", "axes": {"x0": [1, 3, 2]}}, "increasing"),
        (log_gamma, {"draws": 10**9}, "draws must be"),
    ],
)
def test_bad_input(density, options, message):
    with pytest.raises(rw.InputError, match=message):
        rw.approximate(density, [1.0], seed=1, **options)


def test_an_error_in_the_density_itself_reaches_the_user():
    def fails_on_many_points(points):
        if len(points) > 100:
            raise ZeroDivisionError
        return log_gamma(points)

    with pytest.raises(ZeroDivisionError):
        rw.approximate(fails_on_many_points, [1.0], seed=1)


def test_a_density_of_one_parameter_may_return_a_column():
    column = rw.approximate(lambda p: -(p**2), 0.0, seed=1)
    vector = rw.approximate(lambda p: -(p[:, 0] ** 2), 0.0, seed=1)
    assert column.draws.equals(vector.draws)
