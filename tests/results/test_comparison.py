"""What `compare` refuses to rank, and what it ranks with a warning."""

import numpy as np
import pytest
from scipy import stats

import reweigh as rw
from reweigh.model.families import family_named


def fits(y, other):
    return {family: rw.fit("y ~ 1", {"y": y}, family=family, draws=1000, seed=1) for family in ("gaussian", other)}


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_narrow_densities_are_not_ranked_against_probabilities(family):
    models = fits(np.random.default_rng(0).binomial(1, 0.08, 300), family)
    for given in (models, {name: fit.loo() for name, fit in models.items()}):
        with pytest.raises(rw.InputError, match="densities and the other probabilities"):
            rw.compare(given)
    assert len(rw.compare({"a": models["gaussian"], "b": models["gaussian"]})) == 2


def test_wide_densities_are_ranked_as_the_probabilities_that_they_are():
    rng = np.random.default_rng(0)
    assert rw.compare(fits(rng.poisson(1.5, 300), "poisson")).index[0] == "poisson"
    assert rw.compare(fits(rng.normal(500, 60, 300).round(), "poisson")).index[0] == "gaussian"


@pytest.mark.parametrize("sigma", [0.4, 0.6, 1.0])
def test_the_error_of_a_density_is_that_of_its_sum(sigma):
    excess = stats.norm.pdf(np.arange(-50, 50), 0, sigma).sum() - 1
    assert family_named("gaussian", None).density_error(np.array([[sigma]])) == pytest.approx(excess, rel=1e-3)


def test_a_model_with_unreliable_rows_is_named():
    noise = np.random.default_rng(0).normal(size=(1000, 3))
    with pytest.warns(rw.DataWarning, match="'wild' cannot be trusted, because 3 of its 3 rows"):
        rw.compare({"calm": rw.loo(0.1 * noise), "wild": rw.loo(8 * noise)})
