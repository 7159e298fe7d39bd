"""A category with many levels is held as sparse columns, in other coordinates. Nothing that users see may change."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import reweigh as rw
from reweigh.inference.latent import Latent
from reweigh.inference.quadrature import rules
from reweigh.model.basis import Basis
from reweigh.model.default_priors import complete
from reweigh.model.families import family_named
from reweigh.model.kernel import rotated_design
from reweigh.model.model import Model
from reweigh.model.recipe import bind

RNG = np.random.default_rng(1)
N_ROWS = 900
DATA = {"f": (np.arange(N_ROWS) % 30).astype(str), "x": RNG.normal(50, 3, N_ROWS), "y": RNG.poisson(3, N_ROWS)}
DATA |= {"a": RNG.integers(40, size=N_ROWS), "b": RNG.integers(9, size=N_ROWS), "z": RNG.standard_normal(N_ROWS)}


def in_orthonormal_coordinates(model):
    """The same model with dense columns. Each default prior is about one coordinate, and a stated one comes last."""
    main = model.parameters.main
    is_default = np.isin(main.names, model.parameters.defaults)
    order = np.argsort(~is_default, kind="stable").tolist()
    basis = Basis.of(model.data.main.design, np.full(N_ROWS, 1 / N_ROWS), order).to_coefficients
    combinations = np.where(is_default[:, None], np.eye(len(basis)), basis)
    centre = np.linalg.solve(basis, main.basis @ main.centre)
    dense = replace(main, basis=basis, combinations=combinations, centre=centre)
    return Model(model.data, model.parameters.with_main(dense))


def sparse_and_dense(formula, priors):
    _, data = bind(formula, DATA, family_named("poisson", None), None)
    sparse = Model(data, complete(priors, data))
    assert np.count_nonzero(rotated_design(data.main.design, sparse.parameters.main)[-1]) <= N_ROWS / 30
    return sparse, in_orthonormal_coordinates(sparse)


@pytest.mark.parametrize("priors", [rw.Priors(), rw.Priors(named={"f[T.7]": rw.StudentT(3, 1, 0.5)})])
@pytest.mark.parametrize("terms", ["x + f", "f * z + (1 + z | a)"])
def test_the_posterior_density_is_that_of_dense_columns(terms, priors):
    sparse, dense = sparse_and_dense(f"y ~ {terms}", priors)
    run = dense.parameters.coefficient_run
    points = Latent.of(dense).at_peak().point + np.random.default_rng(2).normal(0, 0.02, (5, len(dense.names)))
    densities = []
    for model in (sparse, dense):
        own = points.copy()
        own[:, run] = np.linalg.solve(model.parameters.basis, dense.named_values(points)[run]).T
        densities.append(rules.log_likelihood(model, 7, own, smooth=True) + model.log_prior(own))
    assert_allclose(*densities, rtol=1e-10)


@pytest.mark.parametrize("terms", ["0 + f", "x + f:z + f + (1 | a)", "x + f + (1 + z | a) + (1 | b)"])
def test_laplaces_approximation_and_the_whitened_density_are_those_of_dense_columns(terms):
    found = []
    for model in sparse_and_dense(f"y ~ {terms}", rw.Priors()):
        latent = Latent.of(model)
        basis = model.parameters.basis
        means = basis @ latent.point[model.parameters.coefficient_run]
        sds = np.sqrt((basis @ latent.covariance @ basis.T).diagonal())
        found.append([*means, *sds, *latent.log_density(latent.scales.mean[None])])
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
