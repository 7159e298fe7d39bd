"""Differences and ratios between scenarios."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import reweigh as rw


def test_average_effect_over_the_data(seeds):
    draws = seeds.draws
    x1 = seeds.data["x1"].to_numpy()
    eta = draws[["Intercept"]].to_numpy() + draws[["x1"]].to_numpy() * x1
    shares = seeds.data["n"].to_numpy() / seeds.data["n"].sum()
    treated = expit(eta + draws[["x2"]].to_numpy()) @ shares
    control = expit(eta) @ shares
    expected = {
        "difference": treated - control,
        "ratio": treated / control,
        "odds_ratio": treated / (1 - treated) / (control / (1 - control)),
    }
    for kind, values in expected.items():
        contrast = seeds.contrast({"x2": 1}, {"x2": 0}, kind, average=True, groups="typical")
        assert_allclose(contrast.draws[:, 0], values)
        assert contrast.summary().loc["average", "mean"] == pytest.approx(values.mean())


@pytest.mark.parametrize("groups", ["auto", "new", "typical"])
def test_both_scenarios_share_each_groups_effect(seeds, groups):
    contrast = seeds.contrast({"x2": 1}, {"x2": 0}, "odds_ratio", groups=groups)
    assert_allclose(contrast.draws, np.tile(np.exp(seeds.draws[["x2"]]), 21))


def test_one_row_pairs_with_each_of_many(sleepstudy):
    contrast = sleepstudy.contrast({"Days": [1, 5], "Subject": 308}, {"Days": 0, "Subject": 308}, scale="link")
    assert_allclose(
        contrast.draws, np.outer(sleepstudy.draws["Days"] + sleepstudy.effects("Days|Subject")[308], [1, 5])
    )


def test_saturated_probabilities_give_numbers(seeds):
    for kind in ("ratio", "odds_ratio"):
        contrast = seeds.contrast({"x2": [1e4, -1e4], "x1": 0}, {"x2": [1e4, -1e4], "x1": 1}, kind, groups="typical")
        assert np.isfinite(contrast.draws).all()


def test_refusals(seeds, sleepstudy):
    with pytest.raises(rw.InputError, match=r"'X2', which is not one of the predictors. Did you mean 'x2'"):
        seeds.contrast({"X2": 1}, {"x2": 0})
    with pytest.raises(rw.InputError, match="2 and 3 rows"):
        seeds.contrast(seeds.data[:2], seeds.data[:3])
    with pytest.raises(rw.InputError, match="scale='response'"):
        seeds.contrast({"x2": 1}, {"x2": 0}, "ratio", scale="link")
    with pytest.raises(rw.InputError, match="Odds need probabilities"):
        sleepstudy.contrast({"Days": 1}, {"Days": 0}, "odds_ratio")


CELLS = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "n": [900, 60, 900, 60], "y": [90, 30, 540, 33]})


@pytest.mark.parametrize("scale", ["response", "link"])
@pytest.mark.parametrize(("response", "trials"), [("y", "n"), ("cbind(y, n - y)", None)])
def test_counts_are_averaged_as_their_subjects_are(response, trials, scale):
    fit = rw.fit(f"{response} ~ a * b", CELLS, family="binomial", trials=trials, draws=400, seed=1)
    subjects = CELLS.loc[CELLS.index.repeat(CELLS["n"]), ["a", "b"]]
    expected = fit.contrast(subjects.assign(a=1), subjects.assign(a=0), scale=scale).draws.mean(axis=1)
    for scenarios in (
        ({"a": 1}, {"a": 0}),
        (CELLS.assign(a=1), CELLS.assign(a=0)),
        (CELLS.assign(a=1), CELLS[["b"]].assign(a=0)),
        (subjects.assign(a=1), CELLS.assign(a=0)),
    ):
        assert_allclose(fit.contrast(*scenarios, average=True, scale=scale).draws[:, 0], expected)


def test_an_average_over_no_trials_is_refused(seeds):
    with pytest.raises(rw.InputError, match="0 trials"):
        seeds.contrast(seeds.data.assign(n=0), seeds.data, average=True)


def times():
    rng = np.random.default_rng(0)
    x = np.tile([0, 1], 30)
    z = rng.normal(size=60)
    return pd.DataFrame(
        {"x": x, "z": z, "g": np.arange(60) // 6, "y": np.exp(6 + 0.3 * x + z + rng.normal(0, 0.1, 60))}
    )


@pytest.mark.parametrize(
    ("response", "base"),
    [("log(y)", np.e), ("np.log2(y)", 2), ("log10(y / 1000)", 10), ("I(-log10(y))", 0.1), ("I(2 * log(y))", np.e**0.5)],
)
def test_a_ratio_under_a_logarithm_is_that_of_the_data(response, base):
    fit = rw.fit(f"{response} ~ x + z", times(), family="gaussian", draws=400, seed=1)
    for average in (False, True):
        contrast = fit.contrast({"x": 1}, {"x": 0}, "ratio", average=average)
        assert_allclose(contrast.draws[:, 0], base ** fit.draws["x"])
    assert contrast.draws.mean() == pytest.approx(np.exp(0.3), abs=0.1)
    assert contrast.quantity.startswith("ratio of y")


def test_averages_under_a_logarithm_are_taken_in_the_datas_units():
    data = times()
    fit = rw.fit("log(y) ~ x * z + (0 + x | g)", data, family="gaussian", draws=400, seed=1)
    draws = fit.draws
    control = np.exp(np.outer(draws["z"], data["z"])).mean(axis=1)
    treated = np.exp(np.outer(draws["z"] + draws["x:z"], data["z"])).mean(axis=1)
    expected = np.exp(draws["x"] + draws["sd(x|g)"] ** 2 / 2) * treated / control
    assert_allclose(fit.contrast({"x": 1}, {"x": 0}, "ratio", average=True, groups="average").draws[:, 0], expected)


@pytest.mark.parametrize("response", ["sqrt(y)", "log1p(y)", "log(y + 1)", "I(1 / y)", "scale(y)", "I(y - 32)"])
def test_other_transforms_have_no_ratio(response):
    fit = rw.fit(f"{response} ~ x", times(), family="gaussian", draws=400, seed=1)
    with pytest.raises(rw.InputError, match="no single ratio"):
        fit.contrast({"x": 1}, {"x": 0}, "ratio")
    assert fit.contrast({"x": 1}, {"x": 0}).quantity == f"difference in mean of {response}"


def test_a_change_of_units_keeps_the_ratio():
    fit = rw.fit("I(y / 1000) ~ x", times(), family="gaussian", draws=400, seed=1)
    expected = 1 + fit.draws["x"] / fit.draws["Intercept"]
    assert_allclose(fit.contrast({"x": 1}, {"x": 0}, "ratio").draws[:, 0], expected)
