"""The choice of route, its repairs, and agreement between routes."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from cases import case
from numpy.testing import assert_allclose
from scipy import special, stats

import reweigh as rw
from reweigh.inference import routes, tunings
from reweigh.inference.findings import ProblemKind, Route, StepKind
from reweigh.inference.importance.adaptive import adapted
from reweigh.inference.importance.target import Target
from reweigh.inference.latent import Latent
from reweigh.inference.nuts import bridge, chains, runs
from reweigh.inference.options import Options
from reweigh.inference.quadrature import nodes, rules
from reweigh.model.default_priors import complete
from reweigh.model.families import family_named
from reweigh.model.model import Model
from reweigh.model.recipe import bind

NORMAL_PRIORS = rw.Priors(
    intercept=rw.Normal(1, 2), coefficients=rw.Normal(0, 3), sd=rw.Exponential(1), sigma=rw.Exponential(1)
)
# Its steps are so long that most trajectories diverge.
CARELESS = tunings.Tuning(warmup=100, target_accept=0.05, turn=np.pi, most_divergent=0.001, budget=200)
# Its trajectories are so short that it runs out of gradients at once.
FEEBLE = replace(tunings.TUNINGS[0], target_accept=0.999, turn=0.1, budget=1)
ZEROS_AND_A_NINE = {"formula": "y ~ x", "data": {"y": [0, 0, 0, 9], "x": [0, 0, 0, 1]}, "family": "poisson"}


def recipe_and_model(formula, data, family, link=None, trials=None, priors=None):
    recipe, numbers = bind(formula, data, family_named(family, link), trials)
    return recipe, Model(numbers, complete(priors or rw.Priors(), numbers, recipe))


def model_of(problem):
    _, model = recipe_and_model(**problem)
    return model


def kinds(findings):
    return [each.kind for each in findings]


def layout(n_rows, n_a, n_b, seed):
    """Rows in two crossed factors, a predictor with effects of both, and the generator to draw a response with."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"x": rng.standard_normal(n_rows), "a": np.arange(n_rows) % n_a, "b": rng.permutation(n_rows) % n_b}
    )
    eta = 0.5 * data.x + rng.normal(0, 1, n_a)[data.a] + rng.normal(0, 0.7, n_b)[data.b]
    return data, eta, rng


def assert_agree(first, second):
    a = first.summary(effects=True)
    b = second.summary(effects=True)
    assert (np.abs(a["mean"] - b["mean"]) < 4.8 * np.hypot(a["mcse"], b["mcse"])).all()
    assert_allclose(a["sd"], b["sd"], rtol=0.2)
    error = np.hypot(first.log_marginal_likelihood_mcse, second.log_marginal_likelihood_mcse)
    assert abs(first.log_marginal_likelihood - second.log_marginal_likelihood) < 4.5 * error < 0.4


def test_reweighting_corrects_a_skewed_posterior():
    # A flat prior on the log rate gives rate ~ Gamma(4, 3). The mode is off by 0.13.
    fit = rw.fit("y ~ 1", {"y": [0, 1, 3]}, family="poisson", priors=rw.Priors(intercept=rw.Flat()), seed=7)
    row = fit.summary().loc["Intercept"]
    assert abs(row["mean"] - (special.digamma(4) - np.log(3))) < 4 * row["mcse"] < 0.07


@pytest.mark.parametrize("method", ["importance", "nuts"])
def test_crossed_gaussian_effects_against_brute_force(method):
    data, eta, rng = layout(40, 8, 5, seed=1)
    data["y"] = eta + rng.normal(0, 0.6, 40)
    fit = rw.fit(
        "y ~ x + (1 | a) + (1 | b)", data, family="gaussian", priors=NORMAL_PRIORS, method=method, draws=20_000, seed=1
    )
    assert fit.diagnostics.ok

    # By brute force: y is normal given the three sds.
    axes = [np.linspace(0, 2.2, 31)[1:] ** 2, np.linspace(0, 2.2, 31)[1:] ** 2, np.linspace(0.25, 1.2, 20)]
    sds = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 3)
    parts = np.array(
        [np.equal.outer(data.a.values, data.a.values), np.equal.outer(data.b.values, data.b.values), np.eye(40)]
    )
    covariance = np.tensordot(sds**2, parts, 1) + 4 + 9 * np.outer(data.x, data.x)
    residual = data.y.to_numpy() - 1
    quadratic = np.linalg.solve(covariance, residual[:, None])[..., 0] @ residual
    mass = np.exp(-0.5 * (quadratic + np.linalg.slogdet(2 * np.pi * covariance)[1]) - sds.sum(axis=1))
    mass *= 4 * np.sqrt(sds[:, 0] * sds[:, 1]) * (2.2 / 30) ** 2 * 0.05
    summary = fit.summary().loc[["sd(a)", "sd(b)", "sigma"]]
    assert (np.abs(summary["mean"] - mass @ sds / mass.sum()) < 4.5 * summary["mcse"]).all()
    assert abs(fit.log_marginal_likelihood - np.log(mass.sum())) < 4.5 * fit.log_marginal_likelihood_mcse < 0.06


@pytest.mark.parametrize(
    ("family", "terms"),
    [
        ("gaussian", "(1 | a) + (1 | b)"),
        ("gaussian", "(1 + x + I(x**2) + I(x**3) | a)"),
        ("gaussian", "(1 + x + I(x**2) | a)"),
        ("poisson", "(1 + x || a)"),
        ("negative_binomial", "(0 + x | a)"),
        ("binomial", "(1 + x | a)"),
    ],
)
def test_importance_sampling_and_nuts_agree(family, terms):
    data, eta, rng = layout(120, 10, 6, seed=2)
    responses = {"gaussian": eta + rng.standard_normal(120), "binomial": rng.random(120) < special.expit(eta)}
    options = {
        "formula": f"y ~ x + {terms}",
        "data": data.assign(y=responses.get(family, rng.poisson(np.exp(eta)))),
        "family": family,
    }
    fit = rw.fit(**options, method="importance", draws=8000, seed=1)
    assert fit.diagnostics.ok
    assert_agree(fit, rw.fit(**options, method="nuts", draws=8000, seed=2))


def test_large_crossed_factors_match_the_exact_conditional():
    # Too much fill for an exact Cholesky root. Tight priors pin the sds, so the rest is normal in closed form.
    data, eta, rng = layout(3000, 400, 300, seed=3)
    data["y"] = eta + rng.standard_normal(3000)
    priors = rw.Priors(intercept=rw.Flat(), coefficients=rw.Flat(), sd=rw.Normal(1, 1e-3), sigma=rw.Normal(1, 1e-3))
    fit = rw.fit("y ~ x + (1 | a) + (1 | b)", data, family="gaussian", priors=priors, draws=2000, seed=1)
    assert fit.diagnostics.method == "nuts"
    design = np.column_stack([np.ones(3000), data.x, np.eye(400)[data.a], np.eye(300)[data.b]])
    covariance = np.linalg.inv(design.T @ design + np.diag([0, 0] + [1] * 700))
    summary = fit.summary(effects=True).drop(["sd(a)", "sd(b)", "sigma"])
    assert (np.abs(summary["mean"] - covariance @ design.T @ data.y) < 5.5 * summary["mcse"]).all()
    assert_allclose(summary["sd"], np.sqrt(covariance.diagonal()), rtol=0.2)


def test_conditional_effects_are_exact_where_they_are_far_from_normal():
    # With a large sd, a group of successes has a wall on one side and the prior's tail on the other.
    priors = rw.Priors(intercept=rw.Normal(0, 1e-4), sd=rw.Normal(6, 1e-4))
    fit = rw.fit(
        "y ~ (1 | g)", {"y": [1, 1, 0, 1], "g": [0, 0, 1, 1]}, family="binomial", priors=priors, draws=100_000, seed=1
    )
    u = np.linspace(-20, 40, 6001)
    mass = stats.norm.pdf(u, 0, 6) * special.expit(u) ** 2
    cdf = (mass.cumsum() - mass / 2) / mass.sum()
    assert stats.kstest(fit.effects("g")[0], lambda at: np.interp(at, u, cdf)).statistic < 2.2 / np.sqrt(100_000)
    assert_allclose(fit.effect_means("g")[0], mass @ u / mass.sum(), rtol=2e-3)


def beyond_quadrature():
    """Under a huge sd, a group of all or no events has a wall on one side and a long tail on the other."""
    groups = np.arange(120) // 3
    priors = rw.Priors(intercept=rw.Normal(0, 10), sd=rw.Normal(20, 2))
    return {"formula": "y ~ (1 | g)", "data": {"y": groups % 2, "g": groups}, "family": "binomial", "priors": priors}


def test_too_few_nodes_trip_the_quadrature_check():
    with pytest.warns(rw.DataWarning):
        diagnostics = rw.fit(**beyond_quadrature(), method="importance", seed=1).diagnostics
    assert kinds(diagnostics.problems) == [ProblemKind.QUADRATURE_ERROR]


def test_auto_changes_route_where_quadrature_cannot_cope():
    diagnostics = rw.fit(**beyond_quadrature(), draws=400, seed=1).diagnostics
    assert (diagnostics.ok, diagnostics.method) == (True, "nuts")
    assert diagnostics.steps[0].route is Route.QUADRATURE
    assert kinds(diagnostics.steps[0].problems) == [ProblemKind.TOO_FEW_NODES]


def test_nodes_are_added_when_the_draws_need_them():
    model = model_of(case("toenail"))
    laplace = routes.infer(model, Options(seed=1)).laplace
    counts = []
    steps = []

    def sample(n_nodes):
        counts.append(n_nodes)
        target = Target(partial(rules.log_posterior, model, n_nodes), model.named_values, model.parameters.skews())
        return adapted(target, laplace, 4000, np.random.default_rng(1), []).posterior

    def check(posterior, n_nodes):
        return rules.Probes(model, posterior.points[: nodes.N_CHECKS]).fewest_nodes(0.016, n_nodes)

    posterior = nodes.with_enough_nodes(sample, check, 7, 1, steps).judged(0.016)
    assert kinds(steps) == [StepKind.ADDED_NODES]
    assert counts == [7, posterior.n_nodes]
    assert posterior.diagnostics.ok
    assert posterior.diagnostics.quadrature_error < 0.016


def test_a_climb_is_not_fooled_by_one_rule_that_agrees_by_chance():
    evaluated = []

    def evaluate(n_nodes):
        evaluated.append(n_nodes)
        return np.array([{3: 1.0, 4: 2.0, 5: 1.0}.get(n_nodes, 0.0)])

    assert rules.climb(rules.rungs(1), evaluate, np.array_equal).n_nodes == 3
    evaluated.clear()
    top = rules.climb(rules.rungs(1, checks_twice=True), evaluate, np.array_equal)
    assert (top.n_nodes, top.is_settled) == (7, True)
    assert sorted(evaluated) == [3, 4, 5, 7, 9, 12]


def test_coefficients_may_have_a_skew():
    # A flat prior on the log rate gives rate ~ Gamma(4, 3), whose cube root is nearly normal.
    priors = rw.Priors(intercept=rw.Flat())
    model = model_of({"formula": "y ~ 1", "data": {"y": [0, 1, 3]}, "family": "poisson", "priors": priors})
    latent = Latent.of(model)
    laplace = latent.normal()
    target = Target(
        partial(rules.log_posterior, model, 1), model.named_values, np.full(1, 1 / 3), latent.funnel(laplace)
    )
    posterior = adapted(target, laplace, 40_000, np.random.default_rng(1), []).posterior
    assert stats.kstest(np.exp(posterior.parameters[0]), stats.gamma(4, scale=1 / 3).cdf).statistic < 2.2 / 100


def test_the_search_for_the_scales_peak_leaves_its_start_alone():
    start = Latent.of(model_of(case("cbpp")))
    point = start.point
    peak = start.at_peak()
    assert_allclose(start.point, point, rtol=0)
    assert peak.log_density(peak.scales.mean[None]) > start.log_density(start.scales.mean[None])
    assert start.at_peak() is peak
    assert peak.at_peak() is peak


def test_long_steps_trip_the_divergence_check_and_are_repaired():
    model = model_of(ZEROS_AND_A_NINE)
    repaired = routes.infer(model, Options("nuts", seed=1, tunings=(CARELESS, *tunings.TUNINGS[1:]))).diagnostics
    assert repaired.ok
    assert repaired.steps[0].kind is StepKind.LEFT_TUNING
    assert ProblemKind.DIVERGENCES in kinds(repaired.steps[0].problems)
    unrepaired = routes.infer(model, Options("nuts", seed=1, tunings=(CARELESS,))).diagnostics
    assert ProblemKind.DIVERGENCES in kinds(unrepaired.problems)


def check_with_chains_moved(problem, is_moved, count):
    """The diagnostics of sound chains, the last `count` of which are moved by 2 in some coordinates."""

    class Moved(chains.Chains):
        def take(self, coordinates, picks=None):
            if picks is None:
                picks = np.arange(self.n_draws)
            is_last = picks >= (self.COUNT - count) * self.length
            return super().take(coordinates, picks) + 2 * np.outer(is_moved(coordinates), is_last)

    latent = Latent.of(model_of(problem)).at_peak()
    tuning = replace(tunings.TUNINGS[1], budget=tunings.TUNINGS[0].budget)
    moved = Moved(latent.whitened(1), tuning, 1, report=lambda _: None)
    return runs.sample(latent, moved, 4000).diagnostics


def test_one_chain_in_another_mode_trips_rhat():
    diagnostics = check_with_chains_moved(case("salamander"), lambda coordinates: coordinates >= 0, 1)
    assert ProblemKind.HIGH_RHAT in kinds(diagnostics.problems)
    assert diagnostics.rhat > 1.01


def test_chains_that_fail_with_every_tuning_end_in_an_error():
    with pytest.raises(rw.FitError, match="Drop slopes or factors") as caught:
        routes.infer(model_of(case("salamander")), Options(seed=1, tunings=(FEEBLE, FEEBLE)))
    diagnostics = caught.value.diagnostics
    assert [step.route for step in diagnostics.steps] == [Route.SHORT_NUTS, Route.NUTS]
    assert ProblemKind.HIGH_RHAT in kinds(diagnostics.problems)
    assert diagnostics.rhat > 1.01


def test_the_joint_normal_approximation_is_flagged():
    assert not rw.fit(**case("grouseticks"), method="normal", seed=1).diagnostics.ok
    assert not rw.fit(**case("grouseticks"), method="importance", seed=1).diagnostics.ok


def test_a_grid_on_given_axes_includes_the_jacobian_of_a_scale():
    # Under flat priors, sigma^2 is inverse gamma with shape (n - 2) / 2.
    y = np.array([0.3, -1.2, 0.8, 2.0, 1.1, -0.4, 0.9, 0.2, 1.6, -0.7])
    axes = {"sigma": np.linspace(0, 7, 300), "Intercept": np.linspace(-5, 6, 200)}
    priors = rw.Priors(intercept=rw.Flat(), sigma=rw.Flat())
    fit = rw.fit("y ~ 1", {"y": y}, family="gaussian", priors=priors, method="grid", axes=axes, draws=40_000, seed=1)
    assert fit.diagnostics.ok
    assert stats.kstest(fit.draws["sigma"] ** 2, stats.invgamma(4, scale=5 * y.var()).cdf).statistic < 2.2 / 200


@pytest.mark.parametrize("terms", ["(1 | a) + (1 | b)", "(1 + x + I(x**2) + I(x**3) | a)"])
def test_a_grid_refuses_effects_that_it_cannot_integrate(terms):
    data, eta, _ = layout(40, 8, 5, seed=1)
    with pytest.raises(rw.InputError, match="one grouping factor, with up to 3 effects"):
        rw.fit(f"y ~ {terms}", data.assign(y=eta), family="gaussian", method="grid")


def test_one_effect_on_which_the_chains_disagree_trips_rhat():
    diagnostics = check_with_chains_moved(case("cbpp"), lambda coordinates: coordinates == 0, 4)
    assert diagnostics.rhat <= 1.01
    assert ProblemKind.HIGH_RHAT in kinds(diagnostics.problems)


@pytest.mark.parametrize(("family", "terms"), [("gaussian", "(1 | a) + (1 | b)"), ("poisson", "(1 + x | a)")])
def test_a_short_run_of_nuts_comes_first_and_gives_way_to_integration(family, terms):
    data, eta, rng = layout(400, 20, 16, seed=3)
    data["y"] = rng.poisson(np.exp(eta / 2))
    first = rw.fit(f"y ~ x + {terms}", data, family=family, seed=1)
    opening = first.diagnostics.steps[0]
    assert opening.kind is StepKind.TUNING_PASSED or opening.route is Route.SHORT_NUTS
    recipe, model = recipe_and_model(f"y ~ x + {terms}", data, family)
    second = rw.Fit(recipe, model, routes.infer(model, Options(seed=1, tunings=(FEEBLE,))))
    assert second.diagnostics.steps[0].route is Route.SHORT_NUTS
    assert second.diagnostics.method == "importance"
    assert_agree(first, second)


def test_a_large_level_has_its_exact_conditional_in_every_run_of_draws():
    # With the intercept pinned and a huge sd, exp(effect) is gamma.
    y = np.random.default_rng(5).poisson(2, 2600)
    priors = rw.Priors(intercept=rw.Normal(0, 1e-6), sd=rw.Normal(100, 1e-4))
    fit = rw.fit("y ~ (1 | g)", {"y": y, "g": np.arange(2600) // 2500}, family="poisson", priors=priors, seed=1)
    rates = np.exp(fit.effects("g")[0].to_numpy())
    assert stats.kstest(rates, stats.gamma(y[:2500].sum(), scale=1 / 2500).cdf).statistic < 2.2 / np.sqrt(4000)
    assert abs(np.corrcoef(rates[512:], rates[:-512])[0, 1]) < 4.5 / np.sqrt(4000 - 512)


def test_chains_hold_no_more_than_the_limit_on_a_matrix(monkeypatch):
    held = []
    lengthen = chains.Chains.lengthen

    def noting_length(self, length):
        held.append(length)
        lengthen(self, length)

    monkeypatch.setattr(chains.Chains, "lengthen", noting_length)
    # Toenail has 294 effects and 4 coefficients, and mixes slowly.
    monkeypatch.setattr("reweigh.arrays.MOST_MATRIX_CELLS", 1600 * 298)
    assert rw.fit(**case("toenail"), method="nuts", draws=20, seed=1).diagnostics.ok
    assert 800 < max(held) * chains.Chains.COUNT <= 1600
    monkeypatch.setattr("reweigh.arrays.MOST_MATRIX_CELLS", 1599 * 298)
    with pytest.raises(rw.InputError, match=r"1,600 x 298.*fewer levels"):
        rw.fit(**case("toenail"), method="nuts", draws=20, seed=1)


def test_a_bridge_on_divergent_chains_states_no_error():
    assert bridge.log_marginal_likelihood(model_of(ZEROS_AND_A_NINE), 4000, 1, tunings=[CARELESS] * 2).mcse == np.inf


@pytest.mark.parametrize("method", ["auto", "importance"])
def test_more_columns_than_rows_match_the_closed_form_given_sigma(method):
    rng = np.random.default_rng(1)
    design = rng.normal(size=(40, 100))
    y = rng.normal(0, 12, 40)
    data = {f"x{at}": column for at, column in enumerate(design.T)} | {"y": y}
    formula = "y ~ 0 + " + " + ".join(list(data)[:-1])
    priors = rw.Priors(coefficients=rw.Normal(0, 1), sigma=rw.Exponential(0.2))
    with pytest.warns(rw.DataWarning):
        row = rw.fit(formula, data, family="gaussian", priors=priors, method=method, seed=1).summary().loc["sigma"]
    sigmas = np.arange(0.05, 40, 0.1)
    evidence = [stats.multivariate_normal(cov=design @ design.T + each**2 * np.eye(40)).logpdf(y) for each in sigmas]
    assert abs(row["mean"] - special.softmax(evidence - 0.2 * sigmas) @ sigmas) < 4.5 * row["mcse"]


def test_a_named_method_that_fails_warns_and_states_no_ess():
    data = {"y": [0, 1, 0]}
    with pytest.warns(rw.DataWarning, match="NOT RELIABLE.*method='auto'"):
        fit = rw.fit("y ~ 1", data, family="poisson", method="normal", seed=1)
    assert fit.summary()[["ess", "mcse"]].isna().all(axis=None)
