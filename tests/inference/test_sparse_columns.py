"""A factor with many levels is held as sparse columns, in other coordinates. Nothing that users see may change."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import reweigh as rw
from reweigh.inference.latent import Latent
from reweigh.inference.quadrature import rules
from reweigh.model import basis
from reweigh.model.default_priors import complete
from reweigh.model.families import family_named
from reweigh.model.kernel import rotated_design
from reweigh.model.model import Model
from reweigh.model.recipe import bind

RNG, N_ROWS = np.random.default_rng(1), 900
DATA = {"f": (np.arange(N_ROWS) % 30).astype(str), "x": RNG.normal(50, 3, N_ROWS), "y": RNG.poisson(3, N_ROWS)}
DATA |= {"a": RNG.integers(40, size=N_ROWS), "b": RNG.integers(9, size=N_ROWS), "z": RNG.standard_normal(N_ROWS)}


def sparse_and_dense(formula, priors, monkeypatch):
    data = bind(formula, DATA, family_named("poisson", None), None)[1]
    sparse = Model(data, complete(priors, data))
    monkeypatch.setattr(basis, "_LEAST_SPARSE", 10**6)
    dense = Model(data, complete(priors, data))
    assert np.count_nonzero(rotated_design(sparse.data.main.design, sparse.parameters.main)[-1]) <= N_ROWS / 30
    return sparse, dense


@pytest.mark.parametrize("priors", [rw.Priors(), rw.Priors(named={"f[T.7]": rw.StudentT(3, 1, 0.5)})])
@pytest.mark.parametrize("terms", ["x + f", "f * z + (1 + z | a)"])
def test_the_posterior_density_is_that_of_dense_columns(terms, priors, monkeypatch):
    sparse, dense = sparse_and_dense(f"y ~ {terms}", priors, monkeypatch)
    size, densities = dense.parameters.n_coefficients, []
    points = Latent.of(dense).at_peak().point + np.random.default_rng(2).normal(0, 0.02, (5, len(dense.names)))
    for model in (sparse, dense):
        own = points.copy()
        own[:, :size] = np.linalg.solve(model.parameters.main.basis, dense.named_values(points)[:size]).T
        densities.append(rules.log_likelihood(model, 7, own, smooth=True) + model.log_prior(own))
    assert_allclose(*densities, rtol=1e-10)


@pytest.mark.parametrize("terms", ["0 + f", "x + f:z + f + (1 | a)", "x + f + (1 + z | a) + (1 | b)"])
def test_laplaces_approximation_and_the_whitened_density_are_those_of_dense_columns(terms, monkeypatch):
    found = []
    for model in sparse_and_dense(f"y ~ {terms}", rw.Priors(), monkeypatch):
        latent, size = Latent.of(model), model.parameters.n_coefficients
        guess, change = latent.normal(), model.parameters.main.basis
        sds = np.sqrt((change @ guess.covariance[:size, :size] @ change.T).diagonal())
        found.append([*(change @ guess.mean[:size]), *sds, *latent.log_density(guess.mean[None, size:])])
        whitened = latent.at_peak().whitened(1)
        position, direction = np.random.default_rng(3).standard_normal((2, whitened.dimension))
        values, gradients = whitened.log_density(position + np.outer([-1e-5, 0, 1e-5], direction))
        assert_allclose(gradients[1] @ direction, (values[2] - values[0]) / 2e-5, rtol=1e-4)
    assert_allclose(*found, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("method", ["auto", "nuts"])
def test_each_levels_rate_is_gamma_under_flat_priors(method):
    fit = rw.fit("y ~ 0 + f", DATA, family="poisson", priors=rw.Priors(coefficients=rw.Flat()), method=method, seed=1)
    totals = np.array([DATA["y"][DATA["f"] == name[2:-1]].sum() for name in fit.draws])
    summary = fit.summary()
    assert (np.abs(summary["mean"] - special.digamma(totals) + np.log(30)) < 4.5 * summary["mcse"]).all()
    assert_allclose(summary["sd"], stats.loggamma(totals).std(), rtol=0.12)
