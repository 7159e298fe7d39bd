"""Default priors depend on no column's units, nor on its origin where the likelihood does not."""

import numpy as np
import pandas as pd
import pytest

import reweigh as rw

rng = np.random.default_rng(1)
# So few rows that the prior matters.
DATA = pd.DataFrame(
    {
        "x": rng.integers(1, 7, 18).astype(float),
        "z": rng.normal(size=18),
        "f": ["a", "b"] * 9,
        "g": np.repeat([1, 2, 3], 6),
        "y": rng.poisson(2, 18),
    }
)
ANY_ORIGIN = [
    "y ~ x",
    "y ~ x * z",
    "y ~ x * f",
    "y ~ 0 + x + f",
    "y ~ I(x**2) + x",
    "y ~ x + I(x**2) + I(x**3)",
    "y ~ poly(x, 2) + bs(z, df=3)",
    "y ~ x + (1 + x | g)",
    "y ~ x * z + (1 + x * z | g)",
    "y ~ x + I(x**2) + (1 + x + I(x**2) | g)",
    "y ~ x + f + (0 + f + x | g)",
    "y ~ x + f + (0 + x + f | g)",
]
OWN_ORIGIN = ["y ~ 0 + x", "y ~ x:z", "y ~ x + (1 + x || g)", "y ~ (0 + x | g)", "y ~ (0 + x + z | g)"]


def implied_by_prior(model):
    """The linear predictor's prior mean and covariance, from the coefficients' normal priors and exponential sds.

    The covariance of correlated effects is split into the parts that have independent scales.
    """
    prior = model.parameters.main
    data = model.data
    moves = data.main.design.T @ prior.basis @ np.linalg.inv(prior.combinations)
    means, sds = np.array([(each.mean, each.sd) for each in prior.priors]).T
    parts = [moves @ means, moves * sds**2 @ moves.T]
    for block in model.parameters.covariances:
        columns = block.basis.T @ data.terms[block.term].design[block.columns]
        for column, sd in zip(columns, block.sd_priors, strict=True):
            parts.append(np.outer(column, column) / sd.rate**2)
    return np.concatenate([part.ravel() for part in parts])


@pytest.mark.parametrize("formula", ANY_ORIGIN + OWN_ORIGIN)
@pytest.mark.parametrize("multiplier", [1e-9, -3, 1e9])
def test_the_prior_ignores_a_predictors_units(formula, multiplier, build):
    rescaled = DATA.assign(x=DATA.x * multiplier, z=DATA.z * 77)
    np.testing.assert_allclose(*(implied_by_prior(build(formula, data)) for data in (DATA, rescaled)), atol=1e-8)


@pytest.mark.parametrize("formula", ANY_ORIGIN)
@pytest.mark.parametrize("family", ["poisson", "gaussian"])
def test_the_prior_ignores_a_predictors_origin(formula, family, build):
    moved = DATA.assign(x=DATA.x + 2000, z=DATA.z - 40)
    np.testing.assert_allclose(*(implied_by_prior(build(formula, data, family)) for data in (DATA, moved)), atol=1e-3)


def assert_same_predictions(first, second, rescale=lambda values: values):
    """Compares the shares of draws below the quartiles, whose errors are known for any distribution."""
    quartiles = np.quantile(rescale(first.predict(scale="link").draws), [0.25, 0.75], axis=0)
    shares = (second.predict(scale="link").draws[:, None] < quartiles).mean(axis=0)
    error = np.sqrt(0.25 * 0.75 * (1 / first.diagnostics.ess + 1 / second.diagnostics.ess))
    assert np.abs(shares - [[0.25], [0.75]]).max() < 5 * error


@pytest.mark.parametrize("formula", ["y ~ x * z", "y ~ x + I(x**2) + I(x**3)", "y ~ x + (1 + x | g)"])
def test_predictions_ignore_a_predictors_units_and_origin(formula, fit):
    moved = DATA.assign(x=(DATA.x + 2000) * 1e6, z=DATA.z * 1e-6)
    assert_same_predictions(fit(formula, DATA, draws=4000), fit(formula, moved, draws=4000, seed=2))


@pytest.mark.parametrize("formula", ["y ~ x * z", "y ~ 0 + f", "y ~ x + (1 + x | g)", "y ~ (1 | g) + (1 | f)"])
@pytest.mark.parametrize(("multiplier", "shift"), [(1e-12, 0), (1e12, 3e17)])
def test_predictions_follow_a_normal_responses_units(formula, multiplier, shift, fit):
    rescaled = fit(formula, DATA.assign(y=DATA.y * multiplier + shift), "gaussian", draws=4000, seed=2)
    assert_same_predictions(fit(formula, DATA, "gaussian", draws=4000), rescaled, lambda eta: eta * multiplier + shift)


def test_the_prior_of_a_rate_follows_the_exposures_units(build):
    hours, seconds = (
        build("y ~ z + offset(log(x))", DATA.assign(x=DATA.x * multiplier)).parameters.main for multiplier in (1, 3600)
    )
    np.testing.assert_allclose(hours.centre - seconds.centre, [np.log(3600), 0], atol=1e-12)


def test_counts_and_their_single_trials_get_one_prior(build):
    counts = DATA.assign(n=DATA.y + DATA.g)
    singles = counts.loc[counts.index.repeat(counts.n)].assign(y=0)
    formula = "y ~ x + offset(z) + (x | g)"
    first = build(formula, counts, "binomial", trials="n")
    second = build(formula, singles, "binomial")
    points = rng.normal(size=(5, 5))
    np.testing.assert_allclose(first.named_values(points), second.named_values(points))
    np.testing.assert_allclose(first.log_prior(points), second.log_prior(points))


@pytest.mark.parametrize("multiplier", [1, 1e6, 1e-6])
def test_years_give_the_same_growth_in_any_units(multiplier, fit):
    data = {"year": np.arange(2001, 2007) * multiplier, "y": [100, 122, 149, 182, 223, 272]}
    slope = fit("y ~ year", data, draws=4000).draws["year"] * multiplier
    assert slope.mean() == pytest.approx(0.2, abs=0.005)
    assert slope.std() == pytest.approx(0.019, abs=0.003)


def test_the_defaults_are_those_left_unstated(build):
    priors = rw.Priors(intercept=rw.Flat(), named={"sd(g)": rw.Flat(), "cor(x,z|g)": rw.LKJ(1)})
    model = build("y ~ x + (x + z | g)", DATA, "gaussian", priors=priors)
    assert set(model.parameters.defaults) == {"x", "sd(x|g)", "sd(z|g)", "sigma"}
