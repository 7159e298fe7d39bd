"""A fit in ArviZ's layout, and what ArviZ makes of it."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pytest
from cases import case, small_counts
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import reweigh as rw

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)
    import arviz as az


def readable(tree):
    """Before version 1, ArviZ has its own container."""
    return az.from_datatree(tree) if az.__version__.startswith("0.") else tree


def test_groups_hold_the_fit(sleepstudy):
    tree = sleepstudy.to_arviz()
    data = sleepstudy.data
    order = tree["sample_stats"]["row_in_draws"].values.ravel()
    assert_array_equal(np.sort(order), np.arange(4000))
    assert_array_equal(tree["posterior"]["sigma"].values.ravel(), sleepstudy.draws["sigma"][order])
    slopes = tree["posterior"]["Days|Subject"].sel(Subject_level=309)
    assert_array_equal(slopes.values.ravel(), sleepstudy.effects("Days|Subject")[309][order])
    expected = stats.norm.logpdf(data["Reaction"], sleepstudy.predict().draws, sleepstudy.draws[["sigma"]])
    assert_allclose(tree["log_likelihood"]["Reaction"].values.reshape(4000, -1), expected[order])
    outcomes = tree["posterior_predictive"]["Reaction"].values.reshape(4000, -1)
    assert_array_equal(outcomes, sleepstudy.predict(scale="outcome").draws[order])
    assert_array_equal(tree["observed_data"]["Reaction"], data["Reaction"])


def test_arviz_summarises_and_plots(salamander):
    tree = readable(salamander.to_arviz())
    summary = az.summary(tree, var_names=salamander.names, round_to=8)
    assert_allclose(summary["mean"], salamander.summary()["mean"], atol=1e-7)
    assert summary["r_hat"].max() < 1.05
    az.plot_forest(tree, var_names=["Male"])
    assert plt.get_fignums()
    plt.close("all")


def test_arviz_cross_validates():
    fit = rw.fit("switch ~ arsenic", case("wells")["data"][::10], family="binomial", seed=1)
    theirs = az.loo(readable(fit.to_arviz()), pointwise=True)
    assert_allclose(theirs.loo_i if az.__version__.startswith("0.") else theirs.elpd_i, fit.loo().pointwise, atol=1e-3)


def test_awkward_names_and_odd_draws():
    data = small_counts().rename(columns={"x": "mg/L", "g": "chain", "y": "row"})
    fit = rw.fit("row ~ `mg/L` + chain + (1 | chain)", data, family="poisson", draws=401, seed=1)
    tree = fit.to_arviz()
    posterior = tree["posterior"]
    order = tree["sample_stats"]["row_in_draws"].values[0]
    assert posterior.sizes == {"chain": 1, "draw": 401, "chain_level": 4}
    assert_array_equal([posterior[name][0] for name in list(posterior.data_vars)[:4]], fit.draws.iloc[order].T)
    assert np.shape(posterior["chain__"]) == (1, 401, 4)


def test_parts_can_be_left_out(seeds, monkeypatch):
    monkeypatch.setattr("reweigh.arrays.MOST_MATRIX_CELLS", 50_000)
    with pytest.raises(rw.InputError, match="rows=False"):
        seeds.to_arviz()
    tree = seeds.to_arviz(rows=False, effects=False)
    assert set(tree.children) == {"posterior", "sample_stats", "observed_data"}
    assert list(tree["posterior"].data_vars) == seeds.names


@pytest.mark.parametrize(("name", "method"), [("seeds", "auto"), ("bioassay", "grid"), ("seeds", "nuts")])
def test_arviz_finds_our_effective_sample_size(name, method):
    fit = rw.fit(**case(name), method=method, seed=1)
    posterior = fit.to_arviz(rows=False)["posterior"]
    for parameter, ours in fit.summary()["ess"].items():
        assert 0.7 < float(az.ess(posterior[parameter].values, method="mean")) / ours < 1.4
        assert float(az.rhat(posterior[parameter].values)) < 1.02
    assert (posterior.attrs["ok"], posterior.attrs["ess"]) == (1, fit.diagnostics.ess)


@pytest.mark.filterwarnings("ignore::reweigh.DataWarning")
def test_failed_checks_are_exported():
    fit = rw.fit(**case("bioassay"), method="normal", seed=1)
    with pytest.warns(rw.DataWarning, match="failed its checks"):
        attributes = fit.to_arviz()["posterior"].attrs
    assert attributes["ok"] == 0
    assert fit.diagnostics.problems[0] in attributes["problems"]
