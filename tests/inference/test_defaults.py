"""Default priors neither overrule clear data nor invent an effect. The truths are sums over grids, and closed forms."""

import numpy as np
import pandas as pd
import pytest
from cases import case
from scipy import optimize, special, stats
from truths import likelihood, two_ways

import reweigh as rw
from reweigh.inference.findings import StepKind

DOSES = [0.002, 0.004, 0.006, 0.008, 0.01]
DEAD = [2, 9, 21, 32, 38]


def assert_follows(draws, values, log_likelihood):
    """The draws have about the median and the sd that the likelihood alone gives on a grid."""
    mass = special.softmax(log_likelihood)
    mass = mass.sum(axis=tuple(range(1, mass.ndim)))
    assert max(mass[0], mass[-1]) < 1e-4
    sd = np.sqrt(mass @ np.square(values - mass @ values))
    assert abs(np.median(draws) - np.interp(0.5, mass.cumsum() - mass / 2, values)) < 0.3 * sd
    assert np.std(draws) == pytest.approx(sd, rel=0.15)


def logistic_grid(x, y, n, slopes, intercepts):
    eta = intercepts[:, None] + slopes[:, None, None] * np.asarray(x)
    return (y * special.log_expit(eta) + (n - np.asarray(y)) * special.log_expit(-eta)).sum(axis=-1)


def with_a_far_value(far, slope=1.5, count=200):
    rng = np.random.default_rng(1)
    x = np.append(rng.normal(size=count), far)
    return pd.DataFrame({"x": x, "y": np.append(rng.random(count) < special.expit(slope * x[:-1]), far > 0)})


def test_a_range_finding_dose_leaves_the_slope_and_invents_no_difference():
    data = {"strain": list("AAAAAABBBBB"), "conc": [*DOSES, 5, *DOSES], "dead": [*DEAD, 40, *DEAD]}
    fit = rw.fit("dead ~ conc * strain", data, family="binomial", trials=40, seed=1)
    slopes = np.linspace(250, 1300, 200)
    assert_follows(fit.draws["conc"], slopes, logistic_grid(DOSES, DEAD, 40, slopes, np.linspace(-9, -1, 200)))
    difference = fit.draws["conc:strain[T.B]"]
    assert abs(difference.median()) < 0.2 * difference.std()
    assert StepKind.WIDENED_COEFFICIENTS in [step.kind for step in fit.diagnostics.steps]


@pytest.mark.parametrize("far", [30, -999, 9999, 1e7])
@pytest.mark.parametrize("slope", [0, 1.5])
def test_a_far_value_leaves_the_slope(far, slope):
    data = with_a_far_value(far, slope)
    slopes = np.linspace(-1, 4, 1001)
    fit = rw.fit("y ~ x", data, family="binomial", seed=1)
    grid = logistic_grid(data.x, data.y.to_numpy(), 1, slopes, np.linspace(-1.2, 1.2, 31))
    assert_follows(fit.draws["x"], slopes, grid)


NEAR = [1, 2, 3, 4, 5]
AFFECTED = [3, 8, 15, 22, 27]


@pytest.mark.parametrize("far", 10 ** np.arange(1.5, 6, 0.25))
@pytest.mark.parametrize(("link", "likeliest", "error"), [("probit", 0.636, 0.093), ("cloglog", 0.708, 0.106)])
def test_a_far_dose_at_any_distance_leaves_the_slope_that_glm_gives_in_r(far, link, likeliest, error):
    fit = rw.fit("y ~ x", {"x": [*NEAR, far], "y": [*AFFECTED, 30]}, family="binomial", link=link, trials=30, seed=1)
    assert abs(fit.draws["x"].median() - likeliest) < 0.3 * error


@pytest.mark.parametrize("far", [20, 100, 5000])
def test_a_strain_without_deaths_at_a_far_dose_does_not_flatten_the_others(far):
    data = {"x": [*NEAR, far] * 2, "y": [*AFFECTED, 30] + [0] * 6, "f": np.repeat(["a", "immune"], 6)}
    fit = rw.fit("y ~ x * f", data, family="binomial", trials=30, seed=1)
    slopes = np.linspace(0.1, 2.3, 200)
    assert_follows(fit.draws["x"], slopes, logistic_grid(NEAR, AFFECTED, 30, slopes, np.linspace(-7, 0, 200)))


def test_a_narrow_niche_keeps_its_curvature():
    x = np.linspace(0, 2, 100)
    y = np.random.default_rng(1).poisson(8 * np.exp(-50 * (x - 0.5) ** 2))
    fit = rw.fit("y ~ x + I(x**2)", {"x": x, "y": y}, family="poisson", seed=1)
    # Under a flat prior on the intercept, the counts are multinomial given their total.
    squares = np.linspace(-110, -15, 200)
    slopes = np.linspace(-8, 8, 100)
    eta = squares[:, None, None] * (x - 0.5) ** 2 + slopes[:, None] * (x - 0.5)
    assert_follows(fit.draws["I(x ** 2)"], squares, special.log_softmax(eta, axis=-1) @ y)


def test_a_large_difference_between_levels_that_the_data_pin_down_is_kept():
    fit = rw.fit("y ~ f", {"f": ["a", "b"], "y": [5, 9995]}, family="binomial", trials=10_000, seed=1)
    # Under flat priors, each level's chance is a beta.
    exact = 2 * (special.digamma(9995) - special.digamma(5))
    sd = np.sqrt(2 * special.polygamma(1, 5))
    assert abs(fit.draws["f[T.b]"].mean() - exact) < 0.3 * sd


@pytest.mark.parametrize("rare", [["rare"], [True], [1.0], [250.0]], ids=str)
@pytest.mark.parametrize("n_common", [100, 10_000])
def test_one_row_without_an_event_shows_no_effect(rare, n_common):
    common = {str: "common", bool: False, float: 0.0}[type(rare[0])]
    data = {"f": [common] * n_common + rare, "y": np.append(np.arange(n_common) % 10 == 0, False)}
    fit = rw.fit("y ~ f", data, family="binomial", seed=1)
    gaps = np.linspace(-30, 30, 2001)
    exact = special.softmax(stats.norm.logpdf(gaps, 0, 3 * np.sqrt(2)) + special.log_expit(np.log(9) - gaps))
    draws = fit.contrast({"f": rare}, {"f": [common]}, scale="link").draws
    assert np.mean(draws > 0) == pytest.approx(exact[gaps > 0].sum(), abs=0.07)
    assert np.quantile(draws, 0.025) > -12


def test_one_event_in_nine_rows_gives_its_level_no_absurd_line():
    x = np.append(np.tile(np.linspace(-2, 2, 10), 50), [-2, -1.95, -1, -0.5, 0, 0.5, 1, 1.5, 2])
    y = np.append(np.arange(500) // 10 % 10 == 0, np.arange(9) == 1)
    f = np.where(np.arange(509) < 500, "a", "b")
    fit = rw.fit("y ~ x * f", {"x": x, "y": y, "f": f}, family="binomial", seed=1)
    # Under flat priors, both ends lie beyond -30.
    assert fit.draws[["f[T.b]", "x:f[T.b]"]].quantile(0.025).min() > -12


def test_a_level_with_no_events_in_many_rows_shows_its_effect():
    fit = rw.fit("y ~ f", {"f": ["a", "b"], "y": [15, 0]}, family="binomial", trials=30, seed=1)
    assert fit.draws["f[T.b]"].quantile(0.975) < -2


def test_one_model_gets_a_wide_prior_for_its_slope_and_a_narrow_one_for_a_rare_level():
    data = with_a_far_value(9999)
    rare = pd.DataFrame({"x": [0.0], "y": [False], "f": ["rare"]})
    fit = rw.fit("y ~ x + f", pd.concat([data.assign(f="common"), rare]), family="binomial", seed=1)
    slopes = np.linspace(0, 4, 200)
    grid = logistic_grid(data.x, data.y.to_numpy(), 1, slopes, np.linspace(-1.2, 1.2, 31))
    assert_follows(fit.draws["x"], slopes, grid)
    low, high = fit.draws["f[T.rare]"].quantile([0.025, 0.975])
    assert -12 < low < 0 < high


def separated_slope(*far):
    x = np.append(np.random.default_rng(1).normal(size=100), far)
    return rw.fit("y ~ x", {"x": x, "y": x > 0}, family="binomial", seed=1).draws["x"]


def test_separated_data_get_a_finite_slope_that_fits_them():
    slope = separated_slope()
    assert 2 < slope.quantile(0.025) < slope.median() < 100


@pytest.mark.parametrize("far", [30, 300, 9999, 999_999])
def test_a_far_value_leaves_a_separated_slopes_order_of_magnitude(far):
    assert 0.1 < separated_slope(far).median() / separated_slope().median() < 10


def test_the_reference_level_does_not_change_the_marginal_likelihood():
    data = with_a_far_value(9999).assign(f=["c"] * 2 + ["b"] * 40 + ["a"] * 159)
    terms = ["f", "C(f, Sum)", "C(f, Treatment('c'))", "0 + f"]
    fits = [rw.fit(f"y ~ {each} + x", data, family="binomial", seed=1) for each in terms]
    for fit in fits[1:]:
        error = np.hypot(fit.log_marginal_likelihood_mcse, fits[0].log_marginal_likelihood_mcse)
        assert abs(fit.log_marginal_likelihood - fits[0].log_marginal_likelihood) < 4.5 * error


def test_a_flat_intercept_leaves_the_prior_of_an_indicator():
    data = {"f": ["a", "b"], "y": [100, 0], "n": [1000, 1]}
    fit = rw.fit("y ~ f", data, family="binomial", trials="n", priors=rw.Priors(intercept=rw.Flat()), seed=1)
    low, high = fit.draws["f[T.b]"].quantile([0.025, 0.975])
    assert -12 < low < 0 < high


def test_a_large_sd_that_the_data_pin_down_is_kept():
    effects = 4.5 * stats.zscore(np.linspace(-1, 1, 12))
    data = {"y": np.exp(13 + effects).round(), "g": range(12)}
    fit = rw.fit("y ~ (1 | g)", data, family="poisson", priors=rw.Priors(intercept=rw.Flat()), seed=1)
    # Such counts give the effects exactly.
    sds = np.linspace(1, 30, 1000)
    assert_follows(fit.draws["sd(g)"], sds, -11 * np.log(sds) - effects @ effects / (2 * sds**2))


def test_a_small_shape_that_the_data_pin_down_is_kept():
    y = np.random.default_rng(1).negative_binomial(0.005, 0.005 / 500, 600)
    fit = rw.fit("y ~ 1", {"y": y}, family="negative_binomial", seed=1)

    def misfit(log_shape):
        return -stats.nbinom.logpmf(y, np.exp(log_shape), 1 / (1 + y.mean() / np.exp(log_shape))).sum()

    logs = np.log(fit.draws["shape"])
    assert abs(logs.median() - optimize.minimize_scalar(misfit, bounds=(-9, 0)).x) < 0.5 * logs.std()


@pytest.mark.parametrize("priors", [None, rw.Priors(coefficients=rw.Normal(0, 10))])
def test_late_zeros_do_not_hide_the_spread_of_the_groups_decay(priors):
    rates = -1.2 + 0.4 * stats.zscore(np.arange(8))
    x = np.array([0, 1, 2, 4, 8, 24, 168, 720])
    data = {"y": np.exp(9 + np.outer(rates, x)).round().ravel(), "x": np.tile(x, 8), "g": np.repeat(range(8), 8)}
    fit = rw.fit("y ~ x + (x || g)", data, family="poisson", priors=priors, seed=1)
    # Such counts give the slopes all but exactly.
    sds = np.linspace(0.1, 5, 1000)
    exact = special.softmax(-7 * np.log(sds) - 8 * 0.4**2 / (2 * sds**2))
    median = np.interp(0.5, exact.cumsum(), sds)
    sd = np.sqrt(np.cov(sds, aweights=exact, ddof=0))
    assert abs(fit.draws["sd(x|g)"].median() - median) < 0.5 * sd


@pytest.mark.parametrize("priors", [None, rw.Priors(intercept=rw.Flat(), coefficients=rw.Flat())])
def test_a_far_value_does_not_hide_the_spread_of_the_groups_slopes(priors):
    rng = np.random.default_rng(1)
    groups = np.repeat(range(30), 20)
    slopes = 2 + 0.7 * stats.zscore(rng.normal(size=30))
    x = rng.normal(size=600)
    data = pd.DataFrame({"x": x, "g": groups, "y": rng.binomial(50, special.expit(slopes[groups] * x))})
    data.loc[0, ["x", "y"]] = [9999, 50]
    fit = rw.fit("y ~ x + (1 + x | g)", data, family="binomial", trials=50, priors=priors, seed=1)
    assert fit.draws["sd(x|g)"].median() == pytest.approx(0.7, abs=0.12)


def test_the_printed_and_the_saved_prior_are_the_widened_one(tmp_path):
    fit = rw.fit("y ~ x", with_a_far_value(9999), family="binomial", seed=1)
    fit.save(tmp_path / "fit.rw")
    assert float(fit.priors["x"].split(", ")[1].split(")")[0]) > 1
    assert rw.load(tmp_path / "fit.rw").priors == fit.priors


def test_a_stated_prior_is_never_widened():
    priors = rw.Priors(coefficients=rw.Normal(0, 0.01))
    fit = rw.fit("y ~ x", with_a_far_value(9999), family="binomial", priors=priors, seed=1)
    assert fit.draws["x"].max() < 0.06


@pytest.mark.parametrize("name", ["seeds", "cbpp", "sleepstudy"])
def test_ordinary_fits_keep_their_defaults(name):
    steps = rw.fit(**case(name) | {"priors": None}, seed=1).diagnostics.steps
    assert not [step for step in steps if step.startswith("Widened")]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("truth", [likelihood, two_ways])
def test_random_awkward_designs_match_their_outside_truths(truth):
    verdicts = [truth.run(np.random.default_rng(number)) for number in range(10)]
    compared = [each for each in verdicts if each.error is not None]
    assert len(compared) >= 4
    assert [each for each in compared if each.error > 1] == []
