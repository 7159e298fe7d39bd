import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reweigh as rw
from reweigh.batch.by import Groups
from reweigh.data.labels import joined
from reweigh.data.table import Table
from reweigh.model.families import family_named
from reweigh.model.recipe import bind


@pytest.fixture
def nested(frame):
    return frame.assign(site=np.repeat(["A", "B", "C"], 4), plate=[1, 1, 2, 2] * 3, z=np.cos(frame.x))


@pytest.mark.parametrize(
    ("terms", "scales"),
    [
        ("(1 | g)", ["sd(g)"]),
        ("(0 + x | g)", ["sd(x|g)"]),
        ("(x | g)", ["sd(g)", "sd(x|g)", "cor(Intercept,x|g)"]),
        ("(x || g)", ["sd(g)", "sd(x|g)"]),
        ("(1 | g) + (0 + x + z | g)", ["sd(g)", "sd(x|g)", "sd(z|g)", "cor(x,z|g)"]),
        ("(x + z | g)", ["sd(g)", "sd(x|g)", "sd(z|g)", "cor(Intercept,x|g)", "cor(Intercept,z|g)", "cor(x,z|g)"]),
        ("(0 + f || g)", ["sd(f[hi]|g)", "sd(f[lo]|g)", "sd(f[mid]|g)"]),
        ("(1 | site) + (1 | plate)", ["sd(site)", "sd(plate)"]),
        ("(1 | site/plate)", ["sd(site)", "sd(site:plate)"]),
        ("(1 | site:plate) + (0 + x | plate:site)", ["sd(site:plate)", "sd(x|site:plate)"]),
    ],
)
def test_each_structure_has_its_scales(terms, scales, nested, build):
    assert build(f"y ~ {terms}", nested).names == ["Intercept", *scales]


def test_nesting_is_shorthand_for_pairs(nested, fit, assert_same):
    short = fit("y ~ (1 | site/plate)", nested)
    assert_same(short, fit("y ~ (1 | site) + (1 | site:plate)", nested))
    assert list(short.effects("site")) == ["A", "B", "C"]
    assert list(short.effects("site:plate")) == ["A:1", "A:2", "B:1", "B:2", "C:1", "C:2"]


def placed(formula, fitted, new):
    """For each new row, its level among the fitted ones, and the key of its random stream."""
    recipe, _ = bind(formula, fitted, family_named("poisson", None), None)
    placement = recipe.factors[0].grouping.place(Table.read(new, new))
    return placement.fitted[placement.codes].tolist(), placement.stream_keys(placement.codes).tolist()


def test_new_rows_are_placed_by_the_whole_pair(nested):
    new = {"site": ["B", "A", "C", "D", "D"], "plate": [1.0, 1.0, 2.0, 1.0, 2.0]}
    levels, keys = placed("y ~ (1 | site:plate)", nested[:10], new)
    assert levels == [2, 0, -1, -1, -1]
    assert len(set(keys)) == 5


def test_pairs_that_are_spelled_alike_stay_apart(fit):
    data = {"y": [1, 2, 3], "a": ["p:q", "p", "12:30"], "b": ["r", "q:r", "r"]}
    assert list(fit("y ~ (1 | a:b)", data).effects("a:b")) == ["12:30:r", "'p':'q:r'", "'p:q':'r'"]


@given(st.lists(st.tuples(*[st.text(":'p1", max_size=4) | st.just(1)] * 2), unique=True))
@settings(derandomize=True, max_examples=200, deadline=None)
def test_distinct_combinations_have_distinct_names(combinations):
    assert len(set(joined(combinations, ":"))) == len(combinations)


def test_groups_of_by_that_are_spelled_alike_stay_apart():
    groups, _ = Groups.of(Table.read({"a": ["p", "p, q"], "b": ["q, r", "r"]}, "ab"), ["a", "b"])
    assert [groups.name(0), groups.name(1)] == ["'p', 'q, r'", "'p, q', 'r'"]


@pytest.mark.parametrize("ids", [[10.0, 98.0], ["10", "98"], pd.Categorical([10, 98]), np.array([10, 98], "u1")])
def test_ids_may_change_type(ids, frame):
    levels, keys = placed("y ~ (1 | g)", frame, {"g": ids})
    assert levels == [2, -1]
    assert (levels, keys) == placed("y ~ (1 | g)", frame, {"g": [10, 98]})


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("(1 | one)", "'one' has one level"),
        ("(1 | one/g)", "'one' has one level"),
        ("(1 | g) + (x | g)", "same effect twice"),
        ("(poly(x, 5) * f + C(g) | site)", "21 effects a level"),
    ],
)
def test_degenerate_factors_are_refused(terms, message, nested, build):
    with pytest.raises(rw.InputError, match=message):
        build(f"y ~ {terms}", nested.assign(one="a"))


@pytest.mark.parametrize("options", [{"family": "poisson"}, {"family": "binomial", "trials": 20}])
def test_one_row_a_level_is_overdispersion_for_counts(options, frame, fit):
    assert fit("y ~ (1 | x)", frame, **options).diagnostics.ok
