import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reweigh as rw
from reweigh.data.labels import Labels, Lookup


@pytest.mark.parametrize(
    ("levels", "label", "position"),
    [
        ([1, 10], 10.0, 1),
        ([1, 10], "10", 1),
        ([1, 10], "010.0", 1),
        ([1, 10], "1_0", -1),
        ([1, 10], "ten", -1),
        ([0.5, 2.0], "0.5", 0),
        ([2**60, 2**60 + 1], str(2**60 + 1), 1),
        (["007", "8"], "7", -1),
        (["007", "8"], 7, 0),
        (["007", "7"], "7", 1),
        (["a", "b"], 1, -1),
        ([False, True], 1, 1),
    ],
)
def test_text_matches_exactly_and_numbers_by_value(levels, label, position):
    assert Lookup("id", levels).find(label) == position


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(-9, 9) | st.integers(-(2**63), 2**63 - 1) | st.none(), min_size=1))
def test_ids_are_numbered_in_sorted_order(ids):
    column = np.ma.array([each or 0 for each in ids], mask=[each is None for each in ids])
    labels = Labels.of(column if None in ids else column.data)
    assert labels.levels == sorted(set(ids) - {None})
    assert labels.values().tolist() == ids


def test_a_number_that_two_levels_spell_is_refused():
    with pytest.raises(rw.InputError, match="'007' or '7'"):
        Lookup("id", ["007", "7"]).find(7)


def test_a_missing_label_is_not_the_last_level():
    labels = Labels(np.array([1, -1, 0]), ["4", "5"])
    assert Lookup("id", ["5", "4"]).find_all(labels).tolist() == [0, -1, 1]
    np.testing.assert_array_equal(labels.numbers(), [5, np.nan, 4])


@pytest.mark.parametrize(("fitted", "new"), [(np.float32, np.float64), (np.float64, np.float32), (np.float32, str)])
def test_decimal_ids_match_in_either_precision(fitted, new):
    lookup = Lookup("dose", np.array([0.1, 0.5, 2.7], fitted).tolist())
    assert [lookup.find(label) for label in np.array([2.7, 0.1, 0.5, 0.3]).astype(new).tolist()] == [2, 0, 1, -1]
    assert [lookup.find(label) for label in (0.100000001, 0.50000001, 1e-300, 1e300)] == [-1] * 4
