"""Tanks that are counted twice, and tanks in which all die or none."""

import numpy as np
import pandas as pd
import pytest

import reweigh as rw
from reweigh.dose import general

TIMED = pd.DataFrame(
    [(hours, dose, tank, hours // 48 + dose) for hours in (24, 96) for dose in (0, 1, 2, 4, 8) for tank in (1, 2)],
    columns=["hours", "dose", "tank", "dead"],
)


def subjects(data, **options):
    summary = rw.dose_response(data, **{"trials": 10} | options, replicate="tank", draws=200, seed=1).summary()
    return summary[["subjects", "controls"]].to_numpy().tolist()


@pytest.mark.parametrize("rows", ["hours > 0", "hours == 24 or dose == 0", "hours == 24 or dose == 8"])
@pytest.mark.parametrize("block", [None, "run"])
def test_several_counts_of_one_tank_are_refused(rows, block):
    with pytest.raises(rw.InputError, match=r"'tank' has 2 rows of counts.*column of times with by=") as caught:
        subjects(TIMED.query(rows).assign(run=1), block=block)
    assert caught.value.column == "tank"


def test_the_remedies_count_each_subject_once():
    assert subjects(TIMED, by="hours") == [[80, 20]] * 2
    assert subjects(TIMED.rename(columns={"hours": "run"}), block="run") == [[160, 40]]


def test_single_subjects_and_unlabelled_controls_may_share_a_tank():
    once = TIMED.query("hours == 24")
    singles = once.loc[once.index.repeat(10)]
    assert subjects(singles.assign(dead=np.arange(100) % 10 < singles.dead), trials=None) == [[80, 20]]
    assert subjects(once.assign(tank=once.tank.where(once.dose > 0))) == [[80, 20]]


def test_a_shared_control_may_use_a_label_again_at_another_dose():
    once = TIMED.query("hours == 24")
    data = pd.concat([once.assign(compound="a"), once.assign(compound="solvent", dead=0)])
    with pytest.warns(rw.DataWarning, match="doses above 0"):
        assert subjects(data, by="compound", control="solvent") == [[80, 120]]


def tanks(wiped_out):
    """Four tanks of 20 at each dose, of which these many lose all, and the rest none."""
    tank = np.tile(range(4), 5)
    return {"dose": np.repeat([1, 2, 4, 8, 16], 4), "tank": tank, "dead": 20 * (tank < np.repeat(wiped_out, 4))}


@pytest.mark.parametrize("wiped_out", [[0, 1, 2, 3, 4], [1, 1, 2, 3, 3], [0, 2, 1, 3, 3]])
def test_all_or_nothing_tanks_need_no_chains(monkeypatch, wiped_out):
    monkeypatch.delattr(general, "sample")
    assert rw.dose_response(tanks(wiped_out), trials=20, replicate="tank", seed=1).summary().row_sd[0] > 5


def test_an_end_that_only_a_nearly_flat_curve_reaches_is_open(table):
    curves = rw.dose_response(table(10, a=[3, 3, 5, 6, 7]), trials="total", seed=1)
    row = curves.ld(99).iloc[0]
    assert curves.ld_draws(99).replace(np.inf, np.nan).quantile(0.975).item() > 1e8
    assert 16 < row.lower < row.estimate < row.upper == np.inf
