"""How results, their numbers and their priors print."""

import re

import numpy as np
import pytest
from cases import case, small_counts
from hypothesis import given, settings
from hypothesis import strategies as st

import reweigh as rw
from reweigh.results.display import number


def test_a_fit_prints_its_model_numbers_priors_and_verdict():
    arguments = case("seeds")
    arguments["data"].loc[0, "x1"] = np.nan
    with pytest.warns(rw.DataWarning):
        fit = rw.fit(**arguments, seed=1)
    for shown in (str(fit), fit._repr_html_()):
        for part in (fit.formula, "binomial, logit link", "20 (1 left out", "plate (20 levels)", "PC(1, 0.01)"):
            assert part in shown
        assert f"{fit.draws['x2'].mean():.3f}" in shown
        assert str(fit.diagnostics) in shown


def test_an_unreliable_result_says_so():
    assert "NOT RELIABLE" in str(rw.fit(**case("bioassay"), method="normal", seed=1)).splitlines()[-1]


def test_names_stay_text_in_html():
    data = small_counts().rename(columns={"x": "<i>", "g": "<u>"}).set_axis(["<s>"] * 12)
    fit = rw.fit("y ~ `<i>` + (1 | `<u>`)", data, family="poisson", draws=400, seed=1)
    own = rw.approximate(lambda points: -(points[:, 0] ** 2), {"<i>": 0}, seed=1)
    for result in (fit, own, fit.predict(data.assign(**{"<u>": 5})), fit.contrast(data, data), fit.loo()):
        assert not re.search("<[ius]>", result._repr_html_())
    assert "&lt;i&gt;" in fit._repr_html_()


def test_long_predictions_are_cut_and_agree_with_the_summary(sleepstudy):
    prediction = sleepstudy.predict(scale="outcome")
    lines = str(prediction).splitlines()
    assert lines[-1] == "... and 120 more."
    assert float(lines[3].split()[1]) == pytest.approx(prediction.summary()["mean"][0], abs=0.051)


@settings(derandomize=True)
@given(st.floats(-1e100, 1e100), st.floats(1e-100, 1e100))
def test_numbers_are_as_precise_as_their_spread(value, spread):
    assert abs(float(number(value, spread)) - value) <= max(0.01 * spread, 1e-14 * abs(value))


def test_default_priors_are_shown_in_the_users_units():
    data = small_counts().assign(x=lambda frame: 2000 + 10 * frame["x"])
    fit = rw.fit("y ~ x + (x | g)", data, family="gaussian", draws=400, seed=1)
    unit = data["y"].std(ddof=0)
    mean = data["x"].mean()
    sd = data["x"].std(ddof=0)
    expected = {
        "Intercept": [data["y"].mean(), 5 * unit * np.hypot(1, mean / sd)],
        "x": [0, 5 * unit / sd],
        "sd(g)": [1 / unit],
        "sd(x|g)": [sd / unit],
        "sigma": [1 / unit],
    }
    for name, values in expected.items():
        shown = re.search(r"\((.*?)\)", fit.priors[name])[1].split(", ")
        assert [float(each) for each in shown] == pytest.approx(values, rel=1e-3)
    assert all(text.endswith("(default)") for text in fit.priors.values())
    assert "at the predictors' means" in fit.priors["sd(g)"]


def test_stated_priors_are_shown_as_given():
    priors = rw.Priors(named={"x": rw.StudentT(3, 0, 2)})
    shown = rw.fit("y ~ x", small_counts(), family="poisson", priors=priors, draws=400, seed=1).priors
    assert shown["x"] == "StudentT(3, 0, 2)"
    assert "after centring" in shown["Intercept"]
