"""Offsets and missing rows."""

import numpy as np
import pandas as pd
import pytest

import reweigh as rw


@pytest.mark.parametrize("name", ["x", "y", "g"])
def test_a_missing_value_gives_the_fit_without_its_row(name, frame, fit, assert_same):
    with pytest.warns(rw.DataWarning, match=f"1 of 12 rows were left out.*{name!r}") as caught:
        holed = fit("y ~ x + (1 | g)", frame.assign(**{name: frame[name].where(frame.index != 4)}))
    assert len(caught) == 1
    assert_same(holed, fit("y ~ x + (1 | g)", frame.drop(4)))
    assert "1 row" in str(holed) or "1 left out" in str(holed)


def test_missing_trials_offsets_and_slopes_drop_rows_too(frame, build):
    holed = frame.assign(**{name: frame.y.where(frame.index != row) for row, name in enumerate("nts")})
    with pytest.warns(rw.DataWarning, match="3 of 12"):
        assert build("y ~ offset(log(t)) + (s | g)", holed, "binomial", trials="n").data.n_rows == 9


def test_errors_count_rows_as_the_user_does(build):
    with pytest.warns(rw.DataWarning), pytest.raises(rw.InputError, match="'y' is -1 in row 2") as caught:
        build("y ~ 1", pd.DataFrame({"y": [None, 1, -1]}, index=[9, 8, 7]))
    assert (caught.value.column, caught.value.row) == ("y", 2)


def test_offsets_add_up(frame, build):
    model = build("y ~ offset(log(x)) + offset(g)", frame)
    np.testing.assert_allclose(model.data.main.offset, np.log(frame.x) + frame.g)
