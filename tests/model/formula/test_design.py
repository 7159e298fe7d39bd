import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reweigh as rw
from reweigh.data.table import Table
from reweigh.formula.design import Design
from reweigh.formula.parsing import columns_of, parse

rng = np.random.default_rng(1)
DATA = pd.DataFrame(
    {
        "x": rng.uniform(1, 3, 30),
        "z": rng.normal(size=30),
        "a b": rng.uniform(1, 2, 30),
        "yes": rng.random(30) < 0.5,
        "k": np.arange(30) % 4 + 8,
        "f": pd.Categorical(["lo", "mid", "hi"] * 10, ["lo", "mid", "hi"]),
        "h": pd.Series(rng.choice(["q", "p"], 30), dtype=object),
    }
)
VARIABLES = [
    *["x", "z", "f", "f", "h", "h", "`a b`", "C(k)", "C(yes)", "log(x)", "np.exp( z )", "I(x**2+1)", "{x/2}"],
    *[
        "scale(x)",
        "center(z)",
        "poly(x, 2)",
        "poly(z, degree=2, raw=True)",
        "bs(x, df=4)",
        "cr(z, df=3, constraints='center')",
    ],
    *["C(f, contr.sum)", "C(k, contr.helmert)", "C(f, contr.poly)", "C(k, contr.diff)"],
    *['C(f, contr.treatment("mid"))', "C(h, levels=['q', 'p'])"],
    *["C(f, Sum)", "C(k, Helmert)", "C(f, Poly)", "C(k, Diff())", "C(f, Treatment(reference='hi'))", "standardize(x)"],
]


def combined(parts):
    """A strategy that builds a larger right side from `parts`, by an operator, brackets or a power."""
    operators = st.sampled_from([" + ", " + ", " - ", ":", " * ", " / "])
    pairs = st.tuples(parts, operators, parts).map("".join)
    return pairs | pairs.map("({})".format) | parts.map("({} + x + k)**2".format)


def learned(right, data=DATA):
    """The design of a right side, and the table that it was learned from."""
    formula = parse(f"y ~ {right}")
    table = Table.read(data, columns_of(*formula.fixed))
    return Design.learn(formula.fixed, table), table


def assert_as_formulaic(right):
    expected = formulaic.model_matrix(right, DATA, context={})
    design, table = learned(right)
    assert design.names == list(expected.columns)
    np.testing.assert_allclose(design.matrix(table).T, expected.to_numpy(float), atol=1e-12)


@pytest.mark.parametrize("variable", sorted(set(VARIABLES)))
def test_each_variable_has_formulaics_names_and_values(variable):
    assert_as_formulaic(variable)
    assert_as_formulaic(f"0 + {variable}")


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.sampled_from(["{}", "{}", "0 + {}", "{} - 1", "-1 + {}"]),
    st.recursive(st.sampled_from(VARIABLES), combined, max_leaves=5),
)
def test_random_formulas_have_formulaics_names_and_values(pattern, right):
    try:
        formulaic.Formula(pattern.format(right))
    except TypeError:  # It cannot nest in an empty set of terms, such as (x - x) / z.
        return
    assert_as_formulaic(pattern.format(right))


@pytest.mark.parametrize("right", ["f:h:C(k)", "0 + f:h:C(k)", "f + f:h:C(k)", "f * h * C(k) - f:h", "x:f:h + x:h"])
def test_crossed_categories_have_formulaics_names_and_values(right):
    assert_as_formulaic(right)


@pytest.mark.parametrize("variable", sorted(set(VARIABLES)))
def test_a_row_does_not_depend_on_the_other_rows(variable):
    design, table = learned(f"{variable} * h")
    for rows in ([4], [9, 2, 2]):
        alone = Table.read(DATA.iloc[rows].to_dict("list"), table.columns)
        np.testing.assert_allclose(design.matrix(alone), design.matrix(table)[:, rows], atol=1e-12)


def test_columns_know_their_terms():
    design, _ = learned("x * f")
    assert design.terms == ["Intercept", "x", "f", "f", "x:f", "x:f"]


@pytest.mark.parametrize("label", ["top", None])
@pytest.mark.parametrize("fitted", [["lo", "hi"], ["lo", "lo"]])
def test_an_unknown_level_is_never_the_reference(label, fitted):
    design, _ = learned("f", {"f": fitted})
    with pytest.raises(rw.InputError, match=r"'f' is .* in row 1, which is not one of the model's levels"):
        design.matrix(Table.read({"f": ["lo", label]}, ["f"]))


def test_unused_categories_change_nothing(frame, fit, assert_same):
    frame["f"] = pd.Categorical(frame.f, ["none", "lo", "mid", "hi"])
    frame["g"] = pd.Categorical(frame.g, [1, 2, 99, 10, 11])
    trimmed = frame.assign(f=frame.f.cat.remove_unused_categories(), g=frame.g.cat.remove_unused_categories())
    spare = fit("y ~ f + (1|g)", frame)
    assert_same(spare, fit("y ~ f + (1|g)", trimmed))
    assert list(spare.draws) == ["Intercept", "f[T.mid]", "f[T.hi]", "sd(g)"]
    assert list(spare.effects("g")) == [1, 2, 10, 11]


def test_a_level_whose_rows_are_all_dropped_is_unused(frame, build):
    with pytest.warns(rw.DataWarning, match="4 of 12"):
        assert build("y ~ f", frame.assign(y=frame.y.where(frame.f != "hi"))).names == ["Intercept", "f[T.mid]"]


@pytest.mark.parametrize(
    ("right", "n_rows", "message"),
    [
        ("C(id)", 2001, "2,000 coefficients"),
        ("C(id, contr.sum)", 100_000, "2,000 coefficients"),
        ("C(id % 1900)", 300_000, "the limit is 4 GB"),
        (":".join(f"C(id > {at})" for at in range(9)), 20, "limit of 8 categorical"),
    ],
)
def test_designs_past_the_limits_are_refused_before_they_are_made(right, n_rows, message):
    with pytest.raises(rw.InputError, match=message):
        learned(right, {"id": np.arange(n_rows)})


@pytest.mark.parametrize("kind", [int, float, str])
@pytest.mark.parametrize("base", ["base=10", "10.0", "'10'"])
def test_a_reference_level_matches_as_any_label_does(kind, base):
    design, table = learned(f"C(k, contr.treatment({base}))", {"k": [kind(each) for each in (8, 9, 10, 11)]})
    matrix = design.matrix(table)
    assert matrix[1:].sum(axis=0).tolist() == [1, 1, 0, 1]


def test_a_reference_level_that_never_occurs_is_named():
    with pytest.raises(rw.InputError, match=r"'f' is never 'Mid', so that cannot be its reference level. Did you mean"):
        learned("C(f, contr.treatment('Mid'))")


@pytest.mark.parametrize(
    ("right", "written_out"),
    [
        ("{}", "{centred}"),
        ("0 + {}", "0 + {}"),
        ("{} * f", "{centred} * f"),
        ("f + {}:f", "f + {centred}:f"),
        ("f:{}", "f:{centred}"),
        ("0 + {}:f", "0 + {}:f"),
        ("0 + {} + f", "0 + {centred} + f"),
        ("0 + {} + {}:f", "0 + {} + {}:f"),
        ("{}:x", "{}:x"),
        ("x + {}:x", "x + {centred}:x"),
        ("0 + {} + cr(x, df=3)", "0 + {} + cr(x, df=3, constraints='center')"),
    ],
)
@pytest.mark.parametrize("options", ["df=4", "knots=[0]"])
def test_a_natural_spline_is_centred_where_other_columns_give_its_sum(right, written_out, options):
    plain = f"cr(z, {options})"
    centred = f"cr(z, {options}, constraints='center')"
    expected = formulaic.model_matrix(written_out.replace("{}", plain).format(centred=centred), DATA, context={})
    design, table = learned(right.replace("{}", plain))
    matrix = design.matrix(table)
    np.testing.assert_allclose(matrix.T, expected.to_numpy(float), atol=1e-12)
    assert np.linalg.matrix_rank(matrix) == len(matrix)
    np.testing.assert_allclose(design.matrix(table.take([4])), matrix[:, [4]], atol=1e-12)


def test_a_natural_spline_beside_an_intercept_needs_no_constraints(frame, fit, assert_same):
    formula = "y ~ cr(x, df=4{0}) + (cr(x, df=2{0}) || g)"
    assert_same(fit(formula.format(""), frame), fit(formula.format(", constraints='center'"), frame))
