"""Responses that level off, and other departures from the curve."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import reweigh as rw

DOSES = np.array([0, 0.5, 1, 2, 4, 8, 16, 32])
PLATEAU = pd.DataFrame({"dose": DOSES, "dead": [0, 8, 30, 58, 68, 70, 71, 69]})


def fit(data, **options):
    return rw.dose_response(data, **{"trials": 100, "seed": 1} | options)


def test_a_plateau_gives_the_ld50_of_all_subjects_and_no_ld90():
    def shares(parameters):
        return parameters[2] * special.expit(parameters[0] + parameters[1] * np.log(DOSES[1:]))

    def loss(parameters):
        return -stats.binom.logpmf(PLATEAU.dead[1:], 100, shares(parameters)).sum()

    best = optimize.minimize(loss, [0, 2, 0.6], method="Nelder-Mead").x
    intercept, slope, ceiling = best
    curves = fit(PLATEAU)
    half, most = curves.ld([50, 90]).itertuples()
    row = curves.summary().iloc[0]
    assert half.estimate == pytest.approx(np.exp((special.logit(0.5 / ceiling) - intercept) / slope), rel=0.05)
    assert (most.status, most.lower, most.upper) == ("not reached", 32, np.inf)
    assert np.isnan(most.estimate)
    assert row.plateau > 0.95
    assert row.ceiling_lower < ceiling < row.ceiling_upper
    assert curves.predict(DOSES[1:]).estimate.tolist() == pytest.approx(shares(best), abs=0.02)
    assert row.df == 4
    assert row.lack_of_fit > 0.5
    assert "levels off" in str(curves)


def test_a_falling_response_levels_off_in_the_same_way():
    rising = fit(PLATEAU).ld([50, 90])
    pd.testing.assert_frame_equal(fit(PLATEAU.assign(dead=100 - PLATEAU.dead), falling=True).ld([50, 90]), rising)


@pytest.mark.parametrize("option", ["replicate", "block"])
def test_tanks_and_runs_level_off_too(option):
    data = pd.concat([PLATEAU.assign(unit=0), PLATEAU.assign(unit=1, dead=[1, 5, 33, 55, 72, 67, 70, 73])])
    assert fit(data, **{option: "unit"}).ld([50, 90]).status.tolist() == ["ok", "not reached"]


def test_a_low_plateau_has_no_ld50_and_no_ratio_and_shares_no_slope():
    deaths = {
        "low": [0, 3, 15, 29, 34, 35, 36, 34],
        "a": [0, 8, 30, 60, 85, 96, 99, 100],
        "b": [0, 3, 9, 31, 62, 86, 95, 99],
    }
    data = pd.concat([PLATEAU.assign(assay=name, dead=dead) for name, dead in deaths.items()])
    curves = fit(data, by="assay", parallel=True)
    assert curves.parallelism.shared.tolist() == [True, True, False]
    assert curves.ld(20).status.tolist() == ["ok"] * 3
    assert curves.summary().status.tolist() == ["ok", "ok", "not reached"]
    assert curves.ratio("low").status.tolist() == ["reference: not reached"] * 2 + ["not reached"]
    against_a = curves.ratio("a").iloc[2]
    assert 10 < against_a.lower < against_a.upper == np.inf
    assert curves.plot(assays=["low"], panels=True)[0].get_title() == "low\nLD50 not reached"


def test_ordinary_assays_seldom_lose_an_end_or_are_said_to_misfit(simulate):
    curves = fit(simulate(400, 20)[0], trials="total", by="assay", draws=400)
    summary = curves.summary()
    assert (summary.plateau > 0.5).mean() < 0.01
    assert np.isinf(curves.ld(90).upper).mean() < 0.05
    # The test's level is 0.01, and the standard error 0.005.
    assert (summary.lack_of_fit < 0.01).mean() < 0.03


def test_a_response_that_falls_again_is_reported_but_scatter_between_tanks_is_not(simulate):
    hump = pd.concat([PLATEAU.assign(tank=tank, dead=np.add([0, 5, 30, 70, 95, 90, 60, 45], tank)) for tank in (0, 1)])
    assert "does not fit" in str(fit(hump, replicate="tank"))
    scattered = simulate(200, 30, runs=4, row_sd=1)[0]
    summary = fit(scattered, trials="total", by="assay", replicate="run", draws=200).summary()
    assert (summary.p_value < 0.01).mean() > 0.8
    assert (summary.lack_of_fit < 0.01).mean() < 0.06


def test_a_low_plateau_is_fitted_under_every_seed():
    data = {"dose": 2.0 ** np.arange(6), "dead": [0, 7, 27, 42, 36, 41]}
    assert {fit(data, seed=seed).ld().status[0] for seed in range(30)} == {"not reached"}


def test_a_plateau_with_scatter_and_many_subjects_keeps_its_ld50():
    data = {"dose": 2.0 ** np.arange(7), "dead": [20_000, 150_000, 500_000, 680_000, 699_000, 700_000, 700_300]}
    row = fit(data, trials=10**6).summary().iloc[0]
    # Half died at a dose of 4.
    assert row.plateau > 0.9
    assert 3 < row.ld50_lower < 4 < row.ld50_upper < 5


def test_an_ld50_that_many_draws_never_reach_is_no_number():
    dead = [0, 0, 0, 0, 0, 2, 2, 1, 1, 0, 4, 2, 1, 2, 3, 2, 1, 1, 5, 2, 3, 2, 1, 1]
    data = {"dose": np.repeat(2.0 ** np.arange(8), 3), "tank": [1, 2, 3] * 8, "dead": dead}
    for seed in range(4):
        row = fit(data, trials=20, link="probit", replicate="tank", seed=seed).ld().iloc[0]
        assert np.isnan(row.estimate)
        assert (row.lower, row.upper) == (128, np.inf)


def test_a_bound_never_lies_beyond_the_doses_tested():
    table = fit({"dose": [0, *2.0 ** np.arange(7)], "dead": [0, 5, 30, 80, 98, 95, 70, 60]}).ld([10, 50, 90])
    ends = table[table.estimate.isna()][["lower", "upper"]].to_numpy()
    assert len(ends)
    assert (np.isin(ends, [0, np.inf]) | ((ends >= 1) & (ends <= 64))).all()


@pytest.mark.parametrize("trials", [10**4, 10**6])
@pytest.mark.parametrize("link", ["logit", "probit"])
def test_a_high_plateau_shows_among_very_many_subjects(trials, link):
    dose = np.repeat(DOSES, 3)
    dead = np.random.default_rng(0).binomial(trials, 0.98 * dose**4 / (dose**4 + 1.6**4))
    row = fit({"dose": dose, "dead": dead}, trials=trials, link=link).summary().iloc[0]
    assert row.ceiling == pytest.approx(0.98, abs=0.003)
    assert row.ld50 == pytest.approx(1.6 * (0.5 / 0.48) ** 0.25, rel=0.05)
