import warnings

import numpy as np
import pytest
from cases import small_counts

import reweigh as rw
from reweigh.model.default_priors import complete
from reweigh.model.families import family_named
from reweigh.model.model import Model
from reweigh.model.recipe import bind


@pytest.fixture(autouse=True)
def _unexpected_warnings_fail():
    with warnings.catch_warnings(action="error", category=rw.DataWarning):
        yield


@pytest.fixture
def frame():
    return small_counts()


@pytest.fixture(scope="session")
def build():
    """Makes a model without fitting it."""

    def build(formula, data, family="poisson", *, link=None, trials=None, priors=None):
        recipe, numbers = bind(formula, data, family_named(family, link), trials)
        return Model(numbers, complete(priors or rw.Priors(), numbers, recipe))

    return build


@pytest.fixture(scope="session")
def fit():
    def fit(formula, data, family="poisson", **options):
        return rw.fit(formula, data, family=family, **{"seed": 1, "draws": 400} | options)

    return fit


@pytest.fixture(scope="session")
def assert_same():
    def assert_same(first, second):
        np.testing.assert_allclose(first.draws, second.draws, rtol=1e-9, atol=1e-9)

    return assert_same
