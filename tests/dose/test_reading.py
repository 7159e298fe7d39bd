import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal

import reweigh as rw

PLAIN, NOISY = [6, 20, 50, 80, 94], [25, 36, 60, 84, 95]


def summary(data, **options):
    return rw.dose_response(data, **{"trials": "total", "seed": 1} | options).summary()


def subjects(counts):
    rows = counts.loc[counts.index.repeat(counts.total)]
    return rows.assign(dead=rows.groupby(level=0).cumcount() < rows.dead).drop(columns="total")


def water(**columns):
    return pd.DataFrame({"assay": ["water"], "dose": 0, "dead": 20, "total": 100} | columns)


@pytest.mark.parametrize("options", [{"by": ["assay", "run"]}, {"by": "assay", "replicate": "run"}])
def test_single_subjects_in_any_order_equal_their_counts(simulate, options):
    counts = simulate(2, 6, runs=2)[0]
    singles = subjects(counts).sample(frac=1, random_state=0)
    expected = summary(counts, **options)
    assert_frame_equal(summary(singles, trials=None, **options), expected)
    assert_frame_equal(summary(singles.assign(dead=np.where(singles.dead, "Yes", "no")), trials=1, **options), expected)


def test_a_tank_is_a_label_within_a_dose(simulate):
    data = simulate(1, 15, runs=3, row_sd=0.5)[0]
    assert_frame_equal(summary(data, replicate="run"), summary(data.assign(run=range(15)), replicate="run"))


def test_an_assay_depends_on_its_rows_its_label_and_the_seed_alone(table):
    data = table(a=PLAIN, b=PLAIN, c=[0, *NOISY]).replace({"assay": {"a": "1", "b": "2", "c": "3"}})
    whole = summary(data, by="assay").drop(columns="assay")
    alone = summary(data[data.assay == "2"][::-1].assign(assay=2.0), by="assay").drop(columns="assay")
    assert_frame_equal(alone, whole[1:2].reset_index(drop=True))
    assert whole.ld50[0] != whole.ld50[1] != summary(data, by="assay", seed=0).ld50[1]


def test_other_kinds_of_table(table):
    data = table(a=PLAIN, b=NOISY)
    for other in (data.to_dict("list"), pl.DataFrame(data.to_dict("list")), data.set_axis(range(50, 40, -1))):
        assert_frame_equal(summary(other, by="assay"), summary(data, by="assay"))
    ordered = data.assign(assay=pd.Categorical(data.assay, ["spare", "b", "a"]))
    assert summary(ordered, by="assay").assay.tolist() == ["b", "a"]


@pytest.mark.parametrize("dose", [0, np.nan])
def test_a_shared_control_counts_as_each_assays_own(table, dose):
    shared = summary(pd.concat([table(a=NOISY, b=PLAIN), water(dose=dose)]), by="assay", control="water")
    assert_frame_equal(shared, summary(table(a=[20, *NOISY], b=[20, *PLAIN]), by="assay"))


def test_a_shared_control_is_that_of_the_same_other_labels(table):
    parts = [table(a=NOISY).assign(strain="R"), table(a=NOISY).assign(strain="S"), water(strain="R")]
    options = {"by": ["assay", "strain"], "control": "water"}
    assert summary(pd.concat([*parts, water(strain="S", total=70)]), **options).controls.tolist() == [100, 70]
    assert summary(pd.concat([*parts[:2], water(strain="-")]), **options).controls.tolist() == [100, 100]
    with pytest.warns(rw.DataWarning, match="'a, S' has no rows of control"):
        assert summary(pd.concat(parts), **options).controls.tolist() == [100, 0]


def test_doses_of_a_shared_control_are_warned_of(table):
    with pytest.warns(rw.DataWarning, match="doses above 0"):
        summary(pd.concat([table(a=NOISY), water(dose=0.1)]), by="assay", control="water")


def test_a_label_with_only_controls_is_no_assay(table):
    with pytest.warns(rw.DataWarning, match="'water' has nothing but dose 0.*control="):
        rows = summary(pd.concat([table(a=PLAIN), water()]), by="assay")
    assert rows.status.tolist() == ["ok", "failed: it has only controls"]


def test_missing_and_empty_rows_are_left_out(table):
    data = table(a=PLAIN)
    extra = pd.DataFrame(
        {"assay": ["a", None, "a", "b"], "dose": 3, "dead": [np.nan, 1, 0, np.nan], "total": [9, 9, 0, 9]}
    )
    with pytest.warns(rw.DataWarning, match="3 of 9 rows") as caught:
        rows = summary(pd.concat([extra, data]).assign(unused=np.nan), by="assay")
    assert len(caught) == 1
    assert_frame_equal(rows[:1], summary(data, by="assay"))
    assert rows.status[1] == "failed: it has no subjects"


def test_controls_need_no_tank(table):
    data = table(a=[20, *NOISY]).assign(tank=[None, *"11111"])
    assert summary(data, replicate="tank").controls[0] == 100


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("dose", -1, "dose_scale='linear'"),
        ("dose", 1e-99, "Write 0"),
        ("dose", np.inf, "finite"),
        ("dose", "high", "must be a number"),
        ("dead", 101, "more successes"),
        ("dead", 0.5, "whole numbers"),
        ("dead", -1, "negative"),
        ("total", -5, "negative"),
    ],
)
def test_a_bad_cell_is_named(table, column, value, message):
    data = table(a=PLAIN).to_dict("list")
    data[column][3] = value
    with pytest.raises(rw.InputError, match=message) as caught:
        summary(data)
    assert (caught.value.column, caught.value.row) == (column, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trials": None}, "trials="),
        ({"trials": 0}, "whole number"),
        ({"dose": "dsoe"}, "Did you mean 'dose'"),
        ({"dose": [1, 2]}, "name of a column"),
        ({"response": "total"}, "only one of"),
        ({"by": 3}, "name of a column"),
        ({"by": "status"}, "Rename"),
        ({"control": "a"}, "no by"),
        ({"control": "a", "by": "assay"}, "no assay"),
        ({"control": "b", "by": "assay"}, "not among the labels"),
        ({"parallel": True}, "needs by"),
        ({"falling": "yes"}, "True or False"),
        ({"link": "log"}, "probit"),
        ({"dose_scale": "log10"}, "linear"),
        ({"level": 95}, "between 0 and 1"),
        ({"draws": 10}, "draws"),
        ({"executor": 4}, "Executor"),
    ],
)
def test_bad_options(table, options, message):
    with pytest.raises(rw.InputError, match=message):
        summary(table(a=PLAIN), **options)


def test_tables_that_cannot_be_fitted_are_refused(simulate):
    with pytest.raises(rw.InputError, match="no curve"):
        summary(water())
    with pytest.raises(rw.InputError, match="Recode"):
        summary({"dose": [1, 2], "dead": ["alive", "dead"]}, trials=None)
    with pytest.raises(rw.InputError, match="At most 200"):
        summary(simulate(201, 5)[0], by="assay", parallel=True)
