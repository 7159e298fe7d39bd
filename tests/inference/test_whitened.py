"""The density that NUTS samples: its value against SciPy, and its gradient against differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import reweigh as rw
from reweigh import _core
from reweigh.inference.latent import Latent
from reweigh.model.default_priors import complete
from reweigh.model.families import family_named
from reweigh.model.model import Model
from reweigh.model.recipe import bind

FAMILIES = [family_named("binomial", link) for link in ("logit", "probit", "cloglog")]
FAMILIES += [family_named(name, None) for name in ("poisson", "negative_binomial", "gaussian")]
RNG = np.random.default_rng(1)
DATA = {"y": RNG.integers(0, 6, 61), "x": RNG.standard_normal(61), "z": RNG.standard_normal(61)}
DATA |= {"a": np.arange(61) % 7, "b": np.arange(61) % 4}


def whitened(formula, family, priors):
    data = bind(formula, DATA, family, 5 if family.has_trials else None)[1]
    latent = Latent.of(Model(data, complete(priors, data)))
    return latent, latent.at_peak().whitened(1)


def jacobian(function, position):
    steps = 1e-5 * np.eye(len(position))
    return (function(position + steps) - function(position - steps)) / 2e-5


@pytest.fixture(params=_core.instruction_sets())
def every_level(request):
    _core.set_instruction_set(request.param)
    yield
    _core.set_instruction_set(_core.instruction_sets()[0])


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.kernel)
@pytest.mark.usefixtures("every_level")
def test_the_gradient(family):
    _, target = whitened("y ~ x + (1 + x + z | a) + (1 + x | b)", family, rw.Priors(coefficients=rw.StudentT(3, 0, 1)))
    position = np.random.default_rng(2).normal(0, 0.7, target.dimension)
    expected = jacobian(lambda positions: target.log_density(positions)[0], position)
    assert_allclose(target.log_density(position[None])[1][0], expected, rtol=1e-4, atol=1e-4)


def test_the_density_with_its_jacobian():
    priors = rw.Priors(
        intercept=rw.Normal(0, 2), coefficients=rw.Normal(0, 1), sd=rw.Exponential(2), correlation=rw.LKJ(3)
    )
    latent, target = whitened("y ~ x + (1 + x | a) + (1 | b)", FAMILIES[0], priors)

    def named(positions):
        rows = target.parameters(positions)
        effects = [each.reshape(-1, len(rows)) for each in latent.effects(lambda at: rows.T[at])]
        return np.vstack([latent.model.named_values(latent.points(rows)), *effects]).T

    position = np.random.default_rng(3).standard_normal(target.dimension)
    (intercept, slope, sd_1, sd_x, cor, sd_b), a, b = np.split(named(position[None])[0], [6, 20])
    a = a.reshape(7, 2)
    eta = intercept + a[DATA["a"], 0] + (slope + a[DATA["a"], 1]) * DATA["x"] + b[DATA["b"]]
    covariance = np.outer([sd_1, sd_x], [sd_1, sd_x]) * [[1, cor], [cor, 1]]
    expected = stats.binom.logpmf(DATA["y"], 5, special.expit(eta)).sum() + stats.norm.logpdf(b, 0, sd_b).sum()
    expected += stats.multivariate_normal.logpdf(a, cov=covariance).sum() + stats.beta.logpdf(cor, 3, 3, -1, 2)
    expected += (
        stats.norm.logpdf([intercept, slope], 0, [2, 1]).sum() + stats.expon.logpdf([sd_1, sd_x, sd_b], 0, 0.5).sum()
    )
    assert_allclose(
        target.log_density(position[None])[0], expected + np.linalg.slogdet(jacobian(named, position))[1], atol=1e-6
    )
