import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import reweigh as rw
from reweigh.dose import general, quick
from reweigh.inference.posterior import Diagnostics

PLAIN = [6, 20, 50, 80, 94]


def fit(data, **options):
    return rw.dose_response(data, **{"trials": "total", "by": "assay", "seed": 1} | options)


@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize("dead", [PLAIN, [0, *PLAIN]])
def test_ld_values_are_in_dose_units_with_or_without_a_control(table, link, dead):
    rows = fit(table(a=dead), link=link).ld([50, 90])
    assert rows.columns.tolist() == ["assay", "percent", "estimate", "lower", "upper", "status"]
    assert rows.estimate.tolist() == [pytest.approx(4, rel=0.05), pytest.approx(12.1, rel=0.1)]
    assert rows.status.tolist() == ["ok", "ok"]


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_control_deaths_are_corrected_for(table, link):
    summary = fit(table(a=[20, 25, 36, 60, 84, 95], b=[25, 36, 60, 84, 95]), link=link).summary()
    assert summary.ld50.tolist() == pytest.approx([4, 2.65], rel=0.1)
    assert summary.control_mortality.tolist() == [pytest.approx(0.2, abs=0.02), 0]
    assert summary[["subjects", "controls", "doses"]].to_numpy().tolist() == [[500, 100, 5], [500, 0, 5]]


def test_assays_that_only_give_a_bound_say_so_and_spoil_nothing(table):
    curves = fit(table(a=PLAIN, dead=[100] * 5, none=[0] * 5, step=[0, 0, 0, 100, 100]))
    rows = curves.ld().set_index("assay")
    assert rows.status.tolist() == ["ok", "no clear effect", "no clear effect", "ok"]
    assert rows.estimate[["dead", "none"]].isna().all()
    assert rows.loc[["dead", "none"], ["lower", "upper"]].to_numpy().tolist() == [[0, 1], [16, np.inf]]
    assert 4 < rows.lower["step"] < rows.upper["step"] < 8
    pd.testing.assert_frame_equal(curves.ld()[:1], fit(table(a=PLAIN)).ld())
    assert "Every subject was affected" in str(curves)
    assert "No subject was affected" in str(curves)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_survivors_given_by_mistake(table, link):
    mistaken, data = fit(table(a=PLAIN[::-1]), link=link), table(a=PLAIN[::-1], b=PLAIN)
    assert mistaken.ld().status[0] == "falls with dose"
    assert mistaken.ld()[["estimate", "lower", "upper"]].isna().all(axis=None)
    assert "falling=True" in str(mistaken)
    curves = fit(data, falling=True, link=link)
    assert curves.ld([50, 90]).estimate[:2].tolist() == [pytest.approx(4, rel=0.05), pytest.approx(12.1, rel=0.1)]
    assert curves.ld().status[1] == "rises with dose"
    assert curves.predict([0, 2]).estimate[:2].tolist() == pytest.approx([1, 0.8], abs=0.03)


def test_extrapolation_depends_on_the_percent_and_keeps_its_interval(table):
    rows = fit(table(a=PLAIN)).ld([1, 50, 99])
    assert rows.status.tolist() == ["extrapolated", "ok", "extrapolated"]
    assert ((rows.lower > 0) & (rows.lower < rows.estimate) & (rows.estimate < rows.upper)).all()


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_the_curve_passes_through_its_ld_values(table, link):
    curves = fit(table(a=PLAIN), link=link)
    assert curves.predict(curves.ld([10, 50, 90]).estimate).estimate.tolist() == pytest.approx(
        [0.1, 0.5, 0.9], abs=2e-3
    )


def test_predictions_include_natural_mortality(table):
    doses = np.array([0, 1e-3, 4, 8, 1e4])
    rows = fit(table(a=[20, 25, 36, 60, 84, 95])).predict(doses)
    assert rows.estimate.tolist() == pytest.approx(0.2 + 0.8 * doses**2 / (16 + doses**2), abs=0.02)
    assert rows.status.tolist() == ["ok", "extrapolated", "ok", "ok", "extrapolated"]


def test_intervals_are_quantiles_of_the_draws_at_any_level(table):
    curves = fit(table(a=PLAIN, b=[0] * 5), level=0.8)
    draws = curves.ld_draws(25)
    assert draws.shape == (1000, 2)
    assert draws["b"].isna().all()
    for level, ends in ((None, [0.1, 0.9]), (0.5, [0.25, 0.75])):
        row = curves.ld(25, level=level).iloc[0]
        assert [row.lower, row.upper] == pytest.approx(draws["a"].quantile(ends).tolist(), rel=2e-3)


def test_a_linear_scale_takes_logarithms_as_they_are(table):
    data = table(a=PLAIN)
    curves = fit(data.assign(dose=np.log2(data.dose) - 1), dose_scale="linear")
    row, expected = curves.summary().iloc[0], fit(data).summary().iloc[0]
    assert (row.controls, row.doses) == (0, 5)
    assert [row.ld50, row.ld50_upper] == pytest.approx(np.log2([expected.ld50, expected.ld50_upper]) - 1, abs=0.04)
    assert row.slope == pytest.approx(expected.slope * np.log(2), rel=0.03)
    with pytest.raises(rw.InputError, match="dose_scale='log'"):
        curves.ratio("a")


def test_ratios_have_the_width_of_two_independent_ld_values(table):
    data = table(a=PLAIN, b=PLAIN, immune=[0] * 5, wrong=PLAIN[::-1])
    data.loc[data.assay == "b", "dose"] *= 10
    curves = fit(data, draws=4000)
    rows, alone = curves.ratio("a").set_index("assay"), curves.ld().iloc[0]
    assert rows.loc["a"].tolist() == [1, 1, 1, "ok"]
    assert rows.estimate["b"] == pytest.approx(10, rel=0.02)
    width = np.log(rows.upper["b"] / rows.lower["b"])
    assert width == pytest.approx(np.sqrt(2) * np.log(alone.upper / alone.lower), rel=0.15)
    assert rows.loc["immune"].tolist()[1:] == [pytest.approx(16 / alone.upper), np.inf, "no clear effect"]
    assert rows.loc["wrong", ["estimate", "lower", "upper"]].isna().all()
    inverse = curves.ratio("immune").iloc[0].tolist()
    assert inverse[2:] == [0, pytest.approx(alone.upper / 16), "reference: no clear effect"]


def test_ratios_compare_within_the_other_columns(table):
    scales = {("S", "x"): 1, ("R", "x"): 5, ("S", "y"): 10, ("R", "y"): 200, ("R", "z"): 1}
    one = table(a=PLAIN)
    data = pd.concat(one.assign(strain=s, compound=c, dose=one.dose * k) for (s, c), k in scales.items())
    curves = fit(data, by=["strain", "compound"])
    assert curves.ratio("S").estimate.tolist() == pytest.approx([5, 20, np.nan, 1, 1], rel=0.04, nan_ok=True)
    assert curves.ratio("S").status[2] == "failed: it has no reference"
    assert curves.ratio(("S", "x")).estimate.tolist() == pytest.approx([5, 200, 1, 1, 10], rel=0.04)
    with pytest.raises(rw.InputError, match="not among the labels"):
        curves.ratio("T")


def test_an_assay_that_cannot_be_sampled_fails_alone(table, monkeypatch):
    def refuse(*_):
        raise rw.FitError("no", Diagnostics("nuts", 3, ("the chains disagree",)))

    sample = quick.sample
    monkeypatch.setattr(
        quick, "sample", lambda models, *rest: None if models.assays[0].affected[0] else sample(models, *rest)
    )
    monkeypatch.setattr(general, "infer", refuse)
    curves = fit(table(a=PLAIN, b=[0, *PLAIN[1:]]))
    for rows in (curves.ld(), curves.summary(), curves.predict(2), curves.ratio("b")):
        assert rows.status[0].startswith("failed: ")
        assert "the chains disagree" in rows.status[0]
        assert rows.status[1] == "ok"


@pytest.mark.parametrize(
    "error", [rw.FitError("no", Diagnostics("nuts", 3, ("it has no mode",))), ArithmeticError("it has no mode")]
)
def test_parallel_curves_that_cannot_be_sampled_raise_a_fit_error(table, monkeypatch, error):
    def refuse(*_):
        raise error

    monkeypatch.setattr(general, "infer", refuse)
    with pytest.raises(rw.FitError, match=r"it has no mode.*without parallel=True") as caught:
        fit(table(a=PLAIN, b=PLAIN), parallel=True)
    assert not caught.value.diagnostics.ok


def test_results_travel_and_print_labels_as_text(table):
    curves = fit(table(**{"<b>$x$": PLAIN}))
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(curves)).summary(), curves.summary())
    assert "<b>$x$" in str(curves)
    assert "&lt;b&gt;" in curves._repr_html_()
    assert "<b>" not in curves._repr_html_()


def test_a_long_printout_is_cut_short(simulate):
    assert "and 20 more" in str(fit(simulate(80, 20)[0], draws=200))


@pytest.mark.parametrize(
    ("method", "argument", "message"),
    [
        ("ld", 100, "between 0 and 100"),
        ("ld", [], "finite number"),
        ("ld", "half", "real numbers"),
        ("ld_draws", [50, 90], "one number"),
        ("predict", -1, "negative"),
        ("predict", np.nan, "finite"),
    ],
)
def test_bad_arguments_of_methods(table, method, argument, message):
    with pytest.raises(rw.InputError, match=message):
        getattr(fit(table(a=PLAIN)), method)(argument)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(1, 7), st.sampled_from([1, 5, 40]), st.floats(-4, 8), st.booleans(), st.floats(-12, 12), st.data())
def test_any_assay_gives_ordered_results(n_doses, total, slope, has_control, log_unit, data):
    dose = np.append([0] * has_control, 2.0 ** np.arange(n_doses))
    share = np.where(dose > 0, expit(slope * np.log(np.maximum(dose, 1) / data.draw(st.floats(0.1, 200)))), 0.1)
    dead = np.random.default_rng(0).binomial(total, share)
    rows = rw.dose_response({"dose": dose * 10**log_unit, "dead": dead}, trials=total, seed=1).ld([10, 50, 90])
    status, lower, estimate, upper = rows.status[1], rows.lower, rows.estimate, rows.upper
    if status in ("ok", "extrapolated"):
        assert ((lower <= estimate) & (estimate <= upper)).all()
        assert estimate.is_monotonic_increasing
    else:
        assert estimate.isna().all()
        bounds = ("no clear effect", "no clear slope", "below lowest dose")
        assert status == "falls with dose" or (status in bounds and ((lower == 0) | (upper == np.inf)).all())


def test_a_status_near_its_threshold_does_not_depend_on_the_seed(table):
    # The slope is positive with a probability of 0.9727, which the usual number of draws cannot tell from 0.975.
    statuses = [fit(table(10, a=[2, 5, 5, 5, 7]), seed=seed).ld().status[0] for seed in range(40)]
    assert statuses.count("no clear effect") >= 36


def test_a_clear_effect_needs_no_more_draws_than_were_asked_for(table):
    assert 200 <= fit(table(a=PLAIN), draws=200).summary().ess[0] < 1000
