"""The prior must not overrule clear counts, wherever the doses lie. The truth is the profile likelihood."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special

import reweigh as rw

CDFS = {"logit": special.expit, "probit": special.ndtr, "cloglog": lambda eta: -np.expm1(-np.exp(np.minimum(eta, 50)))}
NEAR = pd.DataFrame({"dose": [40, 45, 50, 56, 63], "dead": [5, 22, 50, 80, 96]})


def with_far(doses):
    return pd.concat([NEAR, pd.DataFrame({"dose": doses, "dead": 100 * (np.array(doses) > 50)})], ignore_index=True)


def profile_interval(x, dead, total, link):
    halfway = np.log(np.log(2)) if link == "cloglog" else 0

    def profile(middle):
        def loss(slope):
            p = CDFS[link](halfway + slope * (x - middle) / np.ptp(x)).clip(1e-15, 1 - 1e-15)
            return -(dead * np.log(p) + (total - dead) * np.log1p(-p)).sum()

        return optimize.minimize_scalar(loss, bounds=(0, 15), method="bounded").fun

    best = optimize.minimize_scalar(profile, bounds=(x.min(), x.max()), method="bounded")
    return [optimize.brentq(lambda at: profile(at) - best.fun - 1.92, best.x, end) for end in (x.min(), x.max())]


def assert_near_profile(row, ends):
    # Allowing for scatter widens an interval by up to a quarter at each end.
    assert [row.lower, row.upper] == pytest.approx(ends, abs=0.25 * (ends[1] - ends[0]))
    assert row.status == "ok"


@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize("far", [[1e-6], [1e9], [1e-9, 1e-4, 0.01, 1, 1e3, 1e7]])
@pytest.mark.parametrize("scale", ["log", "linear"])
def test_far_doses_leave_the_interval_of_the_likelihood(link, far, scale):
    row = rw.dose_response(with_far(far), trials=100, link=link, dose_scale=scale, seed=1).ld().iloc[0]
    there, back = (np.log, np.exp) if scale == "log" else (np.array, np.array)
    assert_near_profile(row, back(profile_interval(there(NEAR.dose), NEAR.dead, 100, link)))


@pytest.mark.parametrize("options", [{"replicate": "copy"}, {"block": "copy"}, {"by": "copy", "parallel": True}])
def test_far_doses_change_nothing_with_controls_and_effects(options):
    def summary(rows):
        data = pd.concat(rows.assign(copy=copy) for copy in range(2))
        return rw.dose_response(data, trials=100, link="cloglog", seed=1, **options).summary().iloc[0]

    far = summary(with_far([0, 1e4, 1e6]))
    near = summary(with_far([0]))
    ends = ["ld50_lower", "ld50_upper"]
    assert far[ends].tolist() == pytest.approx(near[ends].tolist(), abs=0.2 * (near.ld50_upper - near.ld50_lower))
    assert far.slope == pytest.approx(near.slope, abs=0.1 * (near.slope_upper - near.slope_lower))


def test_a_steep_curve_among_many_even_doses_keeps_its_slope():
    dose = np.arange(1, 201)
    data = {"dose": dose, "dead": np.rint(1000 * special.expit(3 * (dose - 20.3)))}
    row = rw.dose_response(data, trials=1000, dose_scale="linear", seed=1).summary().iloc[0]
    # The standard errors are 0.018 and 0.1.
    assert (row.ld50, row.slope) == (pytest.approx(20.3, abs=0.009), pytest.approx(3, abs=0.05))


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.floats(4, 50) | st.floats(-50, -2), min_size=1, max_size=6))
def test_the_prior_is_that_of_the_assay_without_its_far_doses(exponents):
    curves = rw.dose_response(with_far(10.0 ** np.array(exponents)), trials=100, draws=200, seed=1)
    assert curves.summary().loc[0, ["prior_from", "prior_to"]].tolist() == [40, 63]
    assert "leaves 40 to 63" in curves.priors["slope"]


@pytest.mark.parametrize("dead", [[6, 20, 50, 80, 94], [0, 0, 0, 100, 100], [0, 0, 40, 100, 100], [100] * 5, [0] * 5])
def test_an_ordinary_series_keeps_all_its_doses(table, dead):
    curves = rw.dose_response(table(a=dead), trials="total", seed=1)
    assert curves.summary().loc[0, ["prior_from", "prior_to"]].tolist() == [1, 16]
    assert curves.priors["slope"].endswith("per sd of the doses tested")


def test_a_jump_beside_a_far_dose_is_found_and_has_a_finite_slope():
    data = {"dose": [1e-6, 40, 45, 50, 56, 63], "dead": [0, 0, 0, 0, 20, 20]}
    row = rw.dose_response(data, trials=20, seed=1).summary().iloc[0]
    assert 50 < row.ld50_lower < row.ld50_upper < 56
    assert row.slope_upper < 2000


def test_coarse_assays_neither_flatten_a_shared_slope_nor_speak_against_it():
    coarse = pd.DataFrame({"dose": [1, 10, 100, 1000], "dead": [0, 0, 100, 100]})
    parts = [NEAR, NEAR.assign(dose=2 * NEAR.dose), coarse, coarse, coarse]
    data = pd.concat(part.assign(assay=index) for index, part in enumerate(parts))
    curves = rw.dose_response(data, trials=100, by="assay", parallel=True, seed=1)
    # The likelihood's slope is 12.86, with a standard error of 0.75.
    assert curves.summary().slope[0] == pytest.approx(12.86, abs=0.375)
    assert (curves.parallelism.supported, curves.parallelism.df) == (True, 1)
