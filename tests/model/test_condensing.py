from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import reweigh as rw
from reweigh.model.condensing import condensed
from reweigh.model.families import family_named
from reweigh.model.recipe import bind

N_ROWS = 1200
TERMS = ["1", "(1 | a)", "(1 + x + first | a)", "(0 + z | a)", "(1 | a) + (1 | top)", "(1 + z | b) + (1 + x | top)"]


def table(seed):
    """Groups of all sizes from one row up, with a column that is constant within them and one that is mostly zero."""
    rng = np.random.default_rng(seed)
    a = rng.geometric(0.1, N_ROWS)
    columns = {"a": a, "top": a // 7, "b": rng.integers(5, size=N_ROWS), "first": (a == 1) * 1.0}
    columns |= dict(zip("xzo", rng.standard_normal((3, N_ROWS)), strict=True))
    return columns | {"y": 2 + columns["x"] + np.sin(a) + rng.standard_normal(N_ROWS)}


def gaussian_data(formula, columns):
    _, data = bind(formula, columns, family_named("gaussian", None), None)
    return data


def sum_of_squares(data, coefficients, effects):
    eta = data.main.offset + coefficients @ data.main.design
    for term, values in zip(data.terms, effects, strict=True):
        eta = eta + (values[term.codes].T * term.design).sum(axis=0)
    return np.square(data.observations.response - eta).sum()


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.sampled_from(TERMS), st.sampled_from(["0", "x", "x * z + first"]), st.integers(0, 1000))
def test_any_parameters_leave_the_same_sum_of_squares(terms, fixed, seed):
    data = gaussian_data(f"y ~ {fixed} + offset(o) + {terms}", table(seed))
    few = condensed(data)
    rng = np.random.default_rng(seed)
    assert few.n_rows < N_ROWS / 2
    assert_allclose(few.observations.trials.sum(), N_ROWS)
    coefficients = rng.standard_normal(len(data.main.design))
    effects = [rng.standard_normal((term.n_levels, term.width)) for term in data.terms]
    assert_allclose(sum_of_squares(few, coefficients, effects), sum_of_squares(data, coefficients, effects), rtol=1e-12)


def test_the_likelihood_with_its_constants_is_that_of_the_rows():
    columns = table(1)
    axes = {"Intercept": [2.1], "x": [0.9], "sd(a)": [0.6], "sigma": [1.2]}
    found = rw.log_likelihood_grid("y ~ x + (1 | a)", columns, axes=axes, family="gaussian")
    covariance = 0.6**2 * np.equal.outer(columns["a"], columns["a"]) + 1.2**2 * np.eye(N_ROWS)
    residuals = columns["y"] - 2.1 - 0.9 * columns["x"]
    quadratic = residuals @ np.linalg.solve(covariance, residuals)
    assert_allclose(found.item(), -0.5 * (quadratic + np.linalg.slogdet(2 * np.pi * covariance)[1]), rtol=1e-12)


@pytest.mark.parametrize("method", ["importance", "nuts"])
def test_a_regression_has_its_exact_posterior(method):
    # Under flat priors, the precision is gamma with shape (n - 3) / 2 and rate half the least sum of squares.
    columns = table(2)
    flat = rw.Flat()
    priors = rw.Priors(intercept=flat, coefficients=flat, sigma=flat)
    fit = rw.fit("y ~ x", columns, family="gaussian", priors=priors, method=method, seed=1)
    (slope, _), (least,), *_ = np.polyfit(columns["x"], columns["y"], 1, full=True)
    summary = fit.summary()
    assert abs(summary.loc["x", "mean"] - slope) < 4.5 * summary.loc["x", "mcse"]
    error = 2 * summary.loc["sigma", "mcse"] * summary.loc["sigma", "mean"]
    assert abs(np.square(fit.draws["sigma"]).mean() - least / (N_ROWS - 5)) < 4.5 * error


def test_rows_that_cannot_be_condensed_are_kept():
    crossed = gaussian_data("y ~ (1 + x + z | a) + (1 | b)", table(3))
    counts = replace(crossed, family=family_named("poisson", None), terms=[])
    assert condensed(counts) is counts
    many = replace(crossed, terms=[replace(crossed.terms[1], codes=np.arange(N_ROWS), n_levels=N_ROWS)])
    assert condensed(many) is many
    two_predictors = replace(crossed, predictors=[crossed.main, crossed.main], terms=[])
    assert condensed(two_predictors) is two_predictors
