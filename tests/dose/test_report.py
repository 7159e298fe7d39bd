"""Bounds, notes and goodness of fit: what is said of an assay beside its estimate."""

import numpy as np
import pandas as pd
import pytest
from cases import DATA
from scipy import optimize, special, stats

import reweigh as rw


@pytest.mark.parametrize("falling", [False, True])
def test_a_strong_toxicant_is_below_the_lowest_dose(table, falling):
    data = table(20, plain=[0, 1, 4, 10, 16, 19], strong=[0, 17, 18, 19, 18, 18])
    data = data.assign(dead=20 - data.dead) if falling else data
    curves = rw.dose_response(data, trials="total", by="assay", falling=falling, seed=1)
    assert curves.ld().loc[1, ["lower", "upper", "status"]].tolist() == [0, 1, "below lowest dose"]
    assert curves.summary().status[1] == curves.ratio("plain").status[1] == "below lowest dose"
    # The ratio is taken draw by draw, so a few draws above the lowest dose can only raise its bound.
    assert 1 / curves.ld().lower[0] - 1e-9 <= curves.ratio("plain").upper[1] < 1 / curves.ld(level=0.99).lower[0]
    assert curves.ratio("strong").status[0] == "reference: below lowest dose"
    assert "< 1.00" in str(curves)
    assert "LD50 < 1.00" in curves.plot(panels=True)[1].get_title()


@pytest.mark.parametrize(
    ("dead", "statuses"),
    [
        ([0, 18, 18, 18, 18, 18], ["below lowest dose", "below lowest dose", "no clear slope"]),
        ([0, 10, 10, 10, 10, 10], ["below lowest dose", "no clear slope", "no clear slope"]),
        ([0, 20, 20, 18, 16, 13], ["below lowest dose", "below lowest dose", "falls with dose"]),
        ([10, 10, 10, 10, 10, 10], ["no clear effect"] * 3),
    ],
)
def test_a_bound_holds_only_for_the_percents_that_the_counts_exceed(table, dead, statuses):
    rows = rw.dose_response(table(20, a=dead), trials="total", seed=1).ld([10, 50, 90])
    assert rows.status.tolist() == statuses
    assert (rows.upper <= 1).tolist() == [status == "below lowest dose" for status in statuses]


@pytest.mark.parametrize(("dead", "is_passed"), [(0, True), (1, True), (10, False)])
def test_a_limit_test_that_passed_is_not_told_to_go_higher(dead, is_passed):
    note = rw.dose_response({"dose": [0, 100], "dead": [0, dead]}, trials=20, seed=1).summary().note[0]
    assert ("limit test" in note) == is_passed
    assert "higher" not in note


@pytest.mark.parametrize(("lost", "remark"), [(8, "40%. Most guidelines"), (3, "15%. Many guidelines"), (2, None)])
@pytest.mark.parametrize("falling", [False, True])
def test_high_control_mortality_is_pointed_out(table, lost, remark, falling):
    dead = np.array([lost, 9, 11, 14, 18, 20])
    curves = rw.dose_response(table(20, a=20 - dead if falling else dead), trials="total", falling=falling, seed=1)
    assert (f"Control mortality is {remark}" in str(curves)) if remark else ("guidelines" not in str(curves))


@pytest.mark.parametrize(
    ("link", "chi_square", "p_value"),
    [("logit", 10.0268, 0.1235), ("probit", 9.5134, 0.1467), ("cloglog", 3.2947, 0.7711)],
)
def test_pearsons_statistic_is_that_of_glm(link, chi_square, p_value):
    # The beetles of Bliss (1935). The expected values are from R's glm.
    data = {
        "dose": [1.6907, 1.7242, 1.7552, 1.7842, 1.8113, 1.8369, 1.8610, 1.8839],
        "dead": [6, 13, 18, 28, 52, 53, 61, 60],
        "total": [59, 60, 62, 56, 63, 59, 62, 60],
    }
    row = rw.dose_response(data, trials="total", link=link, dose_scale="linear", seed=1).summary().iloc[0]
    assert [row.chi_square, row.df, row.p_value] == pytest.approx([chi_square, 6, p_value], abs=1e-3)


def test_pearsons_statistic_allows_for_natural_mortality():
    def expected(rows):
        def shares(at):
            dosed = special.expit(at[1] * (np.log(rows.conc.clip(lower=1)) - at[0])) * (rows.conc > 0)
            return (special.expit(at[2]) + special.expit(-at[2]) * dosed).to_numpy()

        best = optimize.minimize(lambda at: -stats.binom.logpmf(rows.dead, rows.total, shares(at)).sum(), [5, 1, -3])
        p = shares(best.x)
        return (np.square(rows.dead - rows.total * p) / (rows.total * p * (1 - p))).sum()

    data = pd.read_csv(DATA / "dose" / "selenium.csv")
    summary = rw.dose_response(data, "conc", "dead", "total", by="type", seed=1).summary()
    assert summary.chi_square.tolist() == pytest.approx([expected(rows) for _, rows in data.groupby("type")], abs=0.01)
    assert summary.df.tolist() == (data.groupby("type").size() - 3).tolist()


def test_single_subjects_get_no_p_value():
    data = {"dose": np.arange(1, 13), "dead": [0, 0, 0, 1, 0, 0, 1, 0, 1, 1, 1, 1]}
    assert np.isnan(rw.dose_response(data, seed=1).summary().p_value[0])
