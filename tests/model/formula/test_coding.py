"""Booleans and `%in%`, held to R's `model.matrix`."""

import itertools

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reweigh as rw
from reweigh.data.table import Table
from reweigh.model.families import family_named
from reweigh.model.recipe import bind

CELLS = itertools.product([False, True], [False, True], ["hi", "lo", "mid"], ["p", "q"], range(6))
DATA = pd.DataFrame(CELLS, columns=["b", "c", "f", "h", "g"])
DATA[["x", "z", "y"]] = np.random.default_rng(1).normal(size=(len(DATA), 3))


def bound(right):
    return bind(f"y ~ {right}", DATA, family_named("gaussian", None), None)


def data_of(right):
    _, data = bound(right)
    return data


def design_of(right):
    recipe, _ = bound(right)
    return recipe.design


def assert_same_space(first, second):
    """Both designs, as columns x rows, span the same space, and the first has no column to spare."""
    ranks = [np.linalg.matrix_rank(each) for each in (first, second, np.vstack([first, second]))]
    assert ranks == [len(first)] * 3


def column(name):
    """One of R's columns, such as bFALSE:x, from its name."""
    known = {"1": 1, "x": DATA.x, "z": DATA.z, "bTRUE": DATA.b, "bFALSE": ~DATA.b, "cTRUE": DATA.c, "cFALSE": ~DATA.c}
    parts = [known[part] if part in known else DATA[part[0]] == part[1:] for part in name.split(":")]
    return np.prod([np.ones(len(DATA)) * part for part in parts], axis=0)


@pytest.mark.parametrize(
    ("right", "in_r"),
    [
        ("b / x", "1 bTRUE bFALSE:x bTRUE:x"),
        ("0 + b", "bFALSE bTRUE"),
        ("0 + b + c", "bFALSE bTRUE cTRUE"),
        ("x:b", "1 x:bFALSE x:bTRUE"),
        ("b:c", "1 bFALSE:cFALSE bTRUE:cFALSE bFALSE:cTRUE bTRUE:cTRUE"),
        ("b / h", "1 bTRUE bFALSE:hq bTRUE:hq"),
        ("x + b:x", "1 x x:bTRUE"),
        ("x %in% f", "1 x:fhi x:flo x:fmid"),
        ("x %in% b", "1 x:bFALSE x:bTRUE"),
        ("z * x %in% h", "1 z x:hp x:hq z:x:hp z:x:hq"),
    ],
)
def test_fixed_terms_and_effects_have_the_columns_of_r(right, in_r):
    expected = np.array([column(name) for name in in_r.split()])
    assert_same_space(data_of(right).main.design, expected)
    assert_same_space(data_of(f"({right} | g)").terms[0].design, expected)


@pytest.mark.parametrize(
    ("right", "names"),
    [
        ("b * x", "Intercept b x b:x"),
        ("b * c", "Intercept b c b:c"),
        ("0 + b + h", "b h[p] h[q]"),
        ("x:b + x:h", "Intercept x:b x:h[p] x:h[q]"),
        ("0 + b + cr(x, df=3)", "b cr(x,df=3)[1] cr(x,df=3)[2] cr(x,df=3)[3]"),
        ("b / x + c", "Intercept b c b[False]:x b[True]:x"),
        ("z:I(x > 0)", "Intercept z:I(x>0)[False] z:I(x>0)[True]"),
        ("h + x %in% h", "Intercept h[T.q] h[p]:x h[q]:x"),
        ("f %in% h", "Intercept h[T.q] h[p]:f[T.lo] h[q]:f[T.lo] h[p]:f[T.mid] h[q]:f[T.mid]"),
    ],
)
def test_names(right, names):
    assert [name.replace(" ", "") for name in data_of(right).main.coefficient_names] == names.split()


def combined(parts):
    """A strategy that joins two of `parts` by an operator, with brackets or without."""
    pairs = st.tuples(parts, st.sampled_from([" + ", ":", " * ", " / "]), parts).map("".join)
    return pairs | pairs.map("({})".format)


@settings(derandomize=True, max_examples=120, deadline=None)
@given(st.sampled_from(["", "0 + "]), st.recursive(st.sampled_from("xzbbcfh"), combined, max_leaves=4))
def test_a_boolean_gives_the_model_of_text_and_where_it_can_the_names_of_a_number(start, right):
    data = data_of(start + right)
    as_text = formulaic.model_matrix(start + right, DATA.astype({"b": str, "c": str}), context={})
    assert_same_space(data.main.design, as_text.to_numpy(float).T)
    as_numbers = formulaic.model_matrix(start + right, DATA.astype({"b": int, "c": int}), context={})
    if as_numbers.shape == as_text.shape:
        assert data.main.coefficient_names == list(as_numbers.columns)


@pytest.mark.parametrize("values", [[True, False], [1, 0], [1.0, 0.0], pd.array([True, False])])
def test_new_rows_may_give_a_boolean_as_a_number(values):
    matrix = design_of("b / x").matrix(Table.read({"b": values, "x": [2, 3]}, "bx"))
    assert matrix.T.tolist() == [[1, 1, 0, 2], [1, 0, 3, 0]]


def test_a_boolean_cannot_be_two():
    with pytest.raises(rw.InputError, match="'b' is 2 in row 0, but it must be True or False"):
        design_of("0 + b").matrix(Table.read({"b": [2]}, "b"))
