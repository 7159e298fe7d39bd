"""Each prior's normalised density, as the model applies it to the named parameters."""

import numpy as np
import pytest
from scipy import special, stats

import reweigh as rw

FLAT = {"intercept": rw.Flat(), "coefficients": rw.Flat()}
REAL = [
    (rw.Normal(-1, 2.5), stats.norm(-1, 2.5)),
    (rw.StudentT(3, 0.5, 2), stats.t(3, 0.5, 2)),
    (rw.StudentT(1, 0, 0.1), stats.cauchy(0, 0.1)),
    (rw.StudentT(1e15, 1, 2), stats.norm(1, 2)),
]
POSITIVE = [
    (rw.HalfNormal(2), stats.halfnorm(scale=2)),
    (rw.Exponential(3), stats.expon(scale=1 / 3)),
    (rw.PC(2, 0.05), stats.expon(scale=2 / stats.expon.isf(0.05))),
    (rw.Gamma(2.5, 4), stats.gamma(2.5, scale=1 / 4)),
    (rw.Gamma(0.01, 0.01), stats.gamma(0.01, scale=100)),
]


def at_random_points(model, count=9):
    """Points, and their named parameters."""
    points = np.random.default_rng(1).normal(0, 0.7, (count, len(model.names)))
    return points, model.named_values(points)


def log_jacobian(function, point, step=1e-5):
    steps = step * np.eye(len(point))
    return np.linalg.slogdet((function(point + steps) - function(point - steps)) / (2 * step))[1]


def lkj_log_density(correlations, size, eta):
    """The normaliser is Theorem 5 of Lewandowski, Kurowicka and Joe (2009), in its multivariate gamma form."""
    lower = np.zeros((size, size))
    lower[np.tril_indices(size, -1)] = correlations
    half = eta + (size - 1) / 2
    log_normaliser = size * special.gammaln(half) - special.multigammaln(half, size)
    return (eta - 1) * np.linalg.slogdet(lower + lower.T + np.eye(size))[1] + log_normaliser


@pytest.fixture
def slopes(frame):
    return frame.assign(x=frame.x + 4, z=np.cos(frame.x) * 3 + 1, w=np.sqrt(frame.x % 5))


@pytest.mark.parametrize(("prior", "distribution"), REAL)
def test_coefficient_priors_apply_without_centring(prior, distribution, frame, build):
    model = build("y ~ x + f", frame, priors=rw.Priors(intercept=prior, coefficients=prior, named={"x": rw.Flat()}))
    points, named = at_random_points(model)
    expected = distribution.logpdf(np.delete(named, 1, axis=0)).sum(0)
    np.testing.assert_allclose(model.log_prior(points), expected, atol=1e-9)


@pytest.mark.parametrize(("prior", "distribution"), POSITIVE + REAL)
@pytest.mark.parametrize(
    ("kind", "formula", "family"),
    [("sd", "y ~ (0 + x | g)", "poisson"), ("sigma", "y ~ x", "gaussian"), ("shape", "y ~ 1", "negative_binomial")],
)
def test_scale_priors_are_normalised_above_zero(prior, distribution, kind, formula, family, frame, build):
    model = build(formula, frame, family, priors=rw.Priors(**FLAT, **{kind: prior}))
    points, named = at_random_points(model)
    expected = distribution.logpdf(named[-1]) - distribution.logsf(0)
    np.testing.assert_allclose(model.log_prior(points), expected, atol=1e-9)


def test_flat_has_density_one(frame, build):
    model = build("y ~ x + (1 | g)", frame, "gaussian", priors=rw.Priors(**FLAT, sd=rw.Flat(), sigma=rw.Flat()))
    np.testing.assert_allclose(model.log_prior(at_random_points(model)[0]), 0, atol=1e-12)


def test_the_default_for_shape_is_exponential_in_its_inverse_root(frame, build):
    model = build("y ~ 1", frame, "negative_binomial", priors=rw.Priors(**FLAT))
    points, named = at_random_points(model)
    np.testing.assert_allclose(model.log_prior(points), stats.invweibull(0.5).logpdf(named[-1]))


@pytest.mark.parametrize("eta", [0.6, 1, 3.5])
@pytest.mark.parametrize(("effects", "size"), [("x", 2), ("x + z", 3), ("x + z + w", 4)])
def test_lkj_is_normalised(eta, effects, size, slopes, build):
    model = build(f"y ~ ({effects} | g)", slopes, priors=rw.Priors(**FLAT, sd=rw.Flat(), correlation=rw.LKJ(eta)))
    points, named = at_random_points(model)
    expected = [lkj_log_density(correlations, size, eta) for correlations in named[1 + size :].T]
    np.testing.assert_allclose(model.log_prior(points), expected, atol=1e-9)


def test_the_reference_lkj_is_uniform_on_its_known_volumes():
    assert lkj_log_density([0.3], 2, 1) == pytest.approx(-np.log(2))
    assert lkj_log_density([0.3, 0, 0.1], 3, 1) == pytest.approx(-np.log(np.pi**2 / 2))


def orthonormal_root(columns):
    """R for which columns = Q R, where Q's columns are orthogonal and have a root mean square of 1."""
    return np.linalg.cholesky(columns @ columns.T / columns.shape[1]).T


@pytest.mark.parametrize(("effects", "size"), [("x", 2), ("x + z", 3), ("0 + x + z + w", 3), ("x + z + w", 4)])
def test_the_default_for_correlated_effects_is_as_documented(effects, size, slopes, build):
    """Exponential sds and LKJ(2) for orthonormal columns, carried to the named parameters by a numerical Jacobian."""
    model = build(f"y ~ 0 + ({effects} | g)", slopes)
    root = orthonormal_root(model.data.terms[0].design)
    lower = np.tril_indices(size, -1)

    def for_orthonormal_columns(named):
        correlations = np.zeros((size, size))
        correlations[lower] = named[size:]
        correlations = correlations + correlations.T + np.eye(size)
        covariance = root @ (correlations * np.outer(named[:size], named[:size])) @ root.T
        sds = np.sqrt(covariance.diagonal())
        return np.concatenate([sds, (covariance / np.outer(sds, sds))[lower]])

    points, named = at_random_points(model)
    for found, values in zip(model.log_prior(points), named.T, strict=True):
        inner = for_orthonormal_columns(values)
        expected = stats.expon.logpdf(inner[:size]).sum() + lkj_log_density(inner[size:], size, 2)
        expected += log_jacobian(lambda rows: np.array(list(map(for_orthonormal_columns, rows))), values, 1e-8)
        assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("family", "link", "centre", "unit"),
    [
        ("binomial", "logit", lambda y: 0, lambda y: 2),
        ("binomial", "probit", lambda y: 0, lambda y: 1.25),
        ("poisson", None, lambda y: np.log((y.sum() + 0.5) / len(y)), lambda y: 1),
        ("gaussian", None, np.mean, np.std),
    ],
)
def test_the_default_for_coefficients_is_as_documented(family, link, centre, unit, frame, build):
    formula = "y ~ x * f" if family == "gaussian" else "y ~ x + I(x**2) + log(x) + sin(x) + cos(x)"
    model = build(formula, frame, family, link=link, trials=20 if link else None)
    points, named = at_random_points(model)
    design = model.data.main.design
    covariance = (5 * unit(frame.y)) ** 2 * np.linalg.inv(design @ design.T / 12)
    expected = stats.multivariate_normal(np.eye(6)[0] * centre(frame.y), covariance).logpdf(named[:6].T)
    expected += stats.expon(scale=unit(frame.y)).logpdf(named[6:]).sum(0)
    np.testing.assert_allclose(model.log_prior(points), expected)


@pytest.mark.parametrize(("link", "unit", "spread"), [("logit", 2, 3), ("probit", 1.25, 1.8), ("cloglog", 1.25, 2.1)])
def test_the_default_for_indicators_is_as_documented(link, unit, spread, frame, build):
    model = build("y ~ x * f", frame, "binomial", link=link, trials=20)
    points, named = at_random_points(model)
    line = np.array([np.ones(12), stats.zscore(frame.x)])
    own_lines = np.vstack([line * (frame.f == level).to_numpy() for level in ("lo", "mid", "hi")])
    as_coefficients = np.linalg.lstsq(model.data.main.design.T, np.vstack([5 * unit * line, spread * own_lines]).T)[0]
    expected = stats.multivariate_normal(np.zeros(6), as_coefficients @ as_coefficients.T).logpdf(named.T)
    np.testing.assert_allclose(model.log_prior(points), expected)


@pytest.mark.parametrize(
    "priors",
    [
        rw.Priors(),
        rw.Priors(intercept=rw.StudentT(3, 0, 2), sd=rw.Gamma(2, 1)),
        rw.Priors(named={"x": rw.Normal(0, 1), "cor(x,z|g)": rw.LKJ(0.7), "sd(f)": rw.HalfNormal(1)}),
    ],
)
def test_the_density_that_is_sampled_is_that_of_the_named_parameters(priors, slopes, build):
    model = build("y ~ x + z + (x + z | g) + (0 + w | g) + (w | f)", slopes, "negative_binomial", priors=priors)
    points = at_random_points(model)[0]
    jacobians = [log_jacobian(model.named_values, point) for point in points]
    table = model.prior_table(points)
    np.testing.assert_allclose(table.log_prior + table.log_jacobian, model.log_prior(points) + jacobians, atol=1e-5)


def test_a_class_that_the_model_lacks_is_ignored(frame, fit, assert_same):
    others = rw.Priors(sd=rw.Flat(), correlation=rw.LKJ(1), sigma=rw.Flat(), shape=rw.Flat())
    assert_same(fit("y ~ x", frame, priors=others), fit("y ~ x", frame))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rw.Normal(0, 0), "sd must be a positive, finite"),
        (lambda: rw.Normal(np.nan, 1), "mean must be a finite"),
        (lambda: rw.Normal(10**400, 1), "mean must be a finite"),
        (lambda: rw.Gamma("1", 1), "shape must be"),
        (lambda: rw.LKJ(True), "eta must be"),
        (lambda: rw.PC(1, 1), "below 1"),
        (lambda: rw.Priors(sd=rw.LKJ(1)), "prior for sd must be Exponential"),
        (lambda: rw.Priors(coefficients=rw.Gamma(1, 1)), "must be Flat, Normal or StudentT"),
        (lambda: rw.Priors(intercept=rw.Flat), "must be Flat, Normal or StudentT"),
        (lambda: rw.Priors(named=[rw.Flat()]), "must map"),
        (lambda: rw.Priors(named={"X": rw.Flat()}), "no such parameter. Did you mean 'x'"),
        (lambda: rw.Priors(named={"x": rw.PC(1, 0.1)}), "prior for x must be"),
        (lambda: rw.Priors(named={"cor(x,z|g)": rw.LKJ(1), "cor(Intercept,z|g)": rw.LKJ(2)}), "share one LKJ"),
    ],
)
def test_bad_priors_are_refused(make, message, slopes, build):
    with pytest.raises(rw.InputError, match=message):
        build("y ~ x + (x + z | g)", slopes, priors=make())


def test_priors_do_not_follow_later_changes_to_the_callers_dict():
    named = {"x": rw.Normal(np.float32(0), np.int64(1))}
    priors = rw.Priors(named=named)
    named.clear()
    assert priors.named == {"x": rw.Normal(0, 1)}
