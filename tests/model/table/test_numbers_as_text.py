import numpy as np
import pandas as pd
import pytest

import reweigh as rw

MEASURED = [f"{at / 4}" for at in range(12)]


def table(values):
    return {"y": np.arange(len(values)), "x": values}


@pytest.mark.parametrize(
    ("values", "stray"),
    [
        *((["1", "2", mark, "4"], mark) for mark in ("n/a", "NA", "N.D.", "-", "?", "", " ", "None", "#DIV/0!")),
        ([1.5, 2, "n/a", "n/a", 2], "n/a"),
        ([True, False, "missing"], "missing"),
        (["1", "2", "2,5", *["1", "2", "3"] * 3], "2,5"),
        (["1", "2", "lost", *["1", "2", "3"] * 3], "lost"),
        (["1.1", "2.1", "<0.1", "<0.1", *MEASURED], "<0.1"),
    ],
)
def test_a_stray_cell_among_numbers_is_named_with_both_remedies(values, stray, build):
    with pytest.raises(rw.InputError, match=r"in row 2, among numbers. For one slope.* write C\(x\)") as caught:
        build("y ~ x", table(values))
    assert repr(stray) in str(caught.value)
    assert (caught.value.column, caught.value.row) == ("x", 2)
    assert len(build("y ~ C(x)", table(values)).names) == len(set(values))


def test_slopes_are_checked_too_but_groups_are_not(build):
    data = table(["1", "2", "n/a", "2"]) | {"g": [1, 1, 2, 2]}
    with pytest.raises(rw.InputError, match="among numbers"):
        build("y ~ (x | g)", data)
    assert build("y ~ (1 | x)", data).data.terms[0].n_levels == 3


@pytest.mark.parametrize(
    "values",
    [
        ["1", "2", "3+"],
        ["1", "2"] * 9 + ["3+"],
        ["control", "10", "20"],
        ["none", "10", "20"] * 4,
        ["control", *MEASURED],
        ["<5", "5", "6", ">6"] * 3,
        ["1", "2", "3", "X"] * 3,
        ["north", "south", "n/a"],
        [f"{at:03}" for at in range(12)],
        pd.Categorical(["1", "2", "n/a"]),
    ],
)
def test_labels_that_include_numbers_are_categories(values, build):
    assert len(build("y ~ x", table(values)).names) == len(set(values))


def test_measurements_stored_as_text_are_refused(build):
    with pytest.raises(rw.InputError, match="holds numbers as text"):
        build("y ~ x", table(MEASURED))


def test_many_replicated_numbers_stored_as_text_are_pointed_out(build):
    with pytest.warns(rw.DataWarning, match="holds numbers as text"):
        build("y ~ x", table(MEASURED * 3))
