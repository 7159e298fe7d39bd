import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline

import reweigh as rw
from reweigh.data.table import Table
from reweigh.model.families import family_named
from reweigh.model.recipe import bind

X = np.arange(21) / 2


def basis(term, new, fitted=X):
    """The columns of `term` at the values `new`, as rows x columns, after it has learned from `fitted`."""
    recipe, _ = bind(f"y ~ {term}", {"y": np.arange(len(fitted)), "x": fitted}, family_named("poisson", None), None)
    return recipe.design.matrix(Table.read({"x": new}, ["x"]))[1:].T


@pytest.mark.parametrize("term", ["bs(x, knots=[2.5, 5, 7.5])", "bs(x, knots=[7.5, 2.5, 5])", "bs(x, df=6)"])
def test_a_b_spline_goes_on_just_outside_its_range(term):
    new = [-0.5, -1e-9, 0, 3, 10, 10.000001, 10.9]
    expected = BSpline.design_matrix(new, [0] * 4 + [2.5, 5, 7.5] + [10] * 4, 3, extrapolate=True).toarray()
    assert_allclose(basis(term, new), expected[:, 1:], atol=1e-12)


def test_a_row_far_outside_is_pointed_out():
    with pytest.warns(rw.DataWarning, match="'x' is 20 in row 1, far outside"):
        basis("bs(x, df=4)", [5, 20])


def test_a_b_spline_has_no_jump_at_a_bound_that_is_also_a_knot():
    values = basis("bs(x, df=5)", [-1e-6, 0, 10, 10 + 1e-6], np.r_[np.zeros(15), X])
    assert_allclose(values[[0, 3]], values[[1, 2]], atol=1e-5)


@pytest.mark.parametrize("function", ["bs", "cr"])
def test_a_stated_extrapolation_holds(function):
    assert_allclose(*basis(f"{function}(x, df=4, extrapolation='clip')", [10, 30]))
    with pytest.raises(rw.InputError, match=r"'x' is 10\.1 in row 1, outside the bounds"):
        basis(f"{function}(x, df=4, extrapolation='raise')", [10, 10.1])


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("cr(x, df=1)", "straight line. Write x alone, or give knots or a df of at least 2"),
        ("0 + cr(x, df=2)", "straight line.* at least 3"),
        ("cr(x, df=2.5)", "df must be a whole number"),
        ("cr(0 * x, df=3)", "needs a range of values"),
        ("bs(x, df=2)", "with degree=3, df must be a whole number of at least 3"),
        ("bs(x, degree=0)", "give knots or df"),
        ("bs(x, knots=[11])", "between the bounds, 0 and 10"),
        ("bs(x, df=4, lower_bound=1)", "'x' is 0 in row 0, outside the bounds"),
        ("poly(x, 0)", "degree must be a whole number"),
        ("scale(x, center='mean')", "must be numbers"),
        ("scale(x, centre=1)", "each of these options once: center, scale, ddof"),
    ],
)
def test_bad_options_are_refused_in_plain_words(term, message):
    with pytest.raises(rw.InputError, match=message):
        basis(term, [1])
