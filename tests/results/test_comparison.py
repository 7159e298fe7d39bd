"""What `compare` ranks, what it refuses to rank, and what it ranks with a warning."""

import numpy as np
import pytest
from cases import small_counts
from scipy import stats

import reweigh as rw
from reweigh.model.families import family_named


def poisson_fit(formula, data):
    return rw.fit(formula, data, family="poisson", draws=400, seed=1)


def test_compare_takes_fits():
    first = poisson_fit("y ~ 1", small_counts())
    second = poisson_fit("y ~ x", small_counts())
    table = rw.compare({"a": first, "b": second})
    assert table.loc["a", "elpd_diff"] == pytest.approx(first.loo().elpd_loo - second.loo().elpd_loo)


@pytest.mark.filterwarnings("ignore::reweigh.errors.DataWarning")
def test_compare_refuses_different_rows():
    data = small_counts().assign(y=lambda frame: frame["y"].sort_values().to_numpy())
    # Rows 1 and 2 have the same response, so only their positions tell them apart.
    gappy = data.assign(a=data["x"].mask(data.index == 1), b=data["x"].mask(data.index == 2))
    for other, reason in [
        (poisson_fit("y ~ x", data), "11 and 12 rows"),
        (poisson_fit("y ~ b", gappy), "left out different rows"),
        (poisson_fit("y ~ a", gappy.dropna(subset="a")[::-1]), "responses differ"),
    ]:
        with pytest.raises(rw.InputError, match=reason):
            rw.compare({"a": poisson_fit("y ~ a", gappy), "other": other})
    assert len(rw.compare({"a": poisson_fit("y ~ a", gappy), "b": poisson_fit("y ~ 1", gappy.dropna(subset="a"))})) == 2


@pytest.mark.parametrize("models", [{}, [], {"a": 1}])
def test_compare_needs_a_dict_of_fits(models):
    with pytest.raises(rw.InputError, match="dict of fits"):
        rw.compare(models)


def gaussian_and_other(y, other):
    return {family: rw.fit("y ~ 1", {"y": y}, family=family, draws=1000, seed=1) for family in ("gaussian", other)}


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_narrow_densities_are_not_ranked_against_probabilities(family):
    models = gaussian_and_other(np.random.default_rng(0).binomial(1, 0.08, 300), family)
    for given in (models, {name: fit.loo() for name, fit in models.items()}):
        with pytest.raises(rw.InputError, match="densities and the other probabilities"):
            rw.compare(given)
    assert len(rw.compare({"a": models["gaussian"], "b": models["gaussian"]})) == 2


def test_wide_densities_are_ranked_as_the_probabilities_that_they_are():
    rng = np.random.default_rng(0)
    assert rw.compare(gaussian_and_other(rng.poisson(1.5, 300), "poisson")).index[0] == "poisson"
    assert rw.compare(gaussian_and_other(rng.normal(500, 60, 300).round(), "poisson")).index[0] == "gaussian"


@pytest.mark.parametrize("sigma", [0.4, 0.6, 1.0])
def test_the_error_of_a_density_is_that_of_its_sum(sigma):
    excess = stats.norm.pdf(np.arange(-50, 50), 0, sigma).sum() - 1
    assert family_named("gaussian", None).density_error(np.array([[sigma]])) == pytest.approx(excess, rel=1e-3)


def test_a_model_with_unreliable_rows_is_named():
    noise = np.random.default_rng(0).normal(size=(1000, 3))
    with pytest.warns(rw.DataWarning, match="'wild' cannot be trusted, because 3 of its 3 rows"):
        rw.compare({"calm": rw.loo(0.1 * noise), "wild": rw.loo(8 * noise)})
