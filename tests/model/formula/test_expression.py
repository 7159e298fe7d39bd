import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import reweigh as rw
from reweigh.data.table import Table
from reweigh.model.families import family_named
from reweigh.model.recipe import bind

AWKWARD = [
    "C",
    "I",
    "log",
    "scale",
    "Sum",
    "Q",
    "offset",
    "np",
    "yield",
    "class",
    "lambda",
    "None",
    "_0",
    "µg",
    "a.b",
    "2nd",
    "खेत",
]
QUOTED = ["`dose mg/L`", "`2nd`", "`a~b|c`", "`log(x)`", "`it's (%`", "`in`", "`1`", "`x^2 # a`"]


@pytest.mark.parametrize("written", AWKWARD + QUOTED)
def test_awkward_names_work_in_every_place(written, frame, build):
    renamed = frame.rename(columns={"x": written.strip("`")})
    for pattern in ("y ~ {0} + log({0}) + offset({0} / 9) + (0 + {0} | g)", "{0} ~ y + (1 | {0})", "I({0} > 3) ~ y"):
        found = build(pattern.format(written), renamed).data
        expected = build(pattern.format("x"), frame).data
        np.testing.assert_array_equal(found.main.design, expected.main.design)
        np.testing.assert_array_equal(found.main.offset, expected.main.offset)
        np.testing.assert_array_equal(found.observations.response, expected.observations.response)
        assert [each.design.tolist() for each in found.terms] == [each.design.tolist() for each in expected.terms]


def test_renaming_a_column_keeps_the_draws(frame, fit, assert_same):
    renamed = fit("y ~ `dose mg/L`", frame.rename(columns={"x": "dose mg/L"}))
    assert list(renamed.draws) == ["Intercept", "dose mg/L"]
    assert_same(renamed, fit("y ~ x", frame))


def test_the_callers_variables_are_out_of_reach(frame):
    # A formula that looked into its caller's frame would find these.
    z = frame.x
    log = np.sqrt
    with pytest.raises(rw.InputError, match="no column 'z'"):
        rw.fit("y ~ z", frame, family="poisson")
    grid = rw.log_likelihood_grid("y ~ 0 + log(x)", frame, family="poisson", axes={"log(x)": [0.0, 1.0]})
    assert np.diff(grid).item() == pytest.approx((frame.y * np.log(z) - z + 1).sum())
    assert log is np.sqrt


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I(-x^2 + 1e-1 * x % 5 - x // .5)", lambda d: -(d.x**2) + 0.1 * d.x % 5 - d.x // 0.5),
        ("I(x ** 30)", lambda d: d.x.astype(float) ** 30),
        ("np.sqrt(abs(x - 6))", lambda d: abs(d.x - 6) ** 0.5),
        ("I((x > 3) + (x >= 7))", lambda d: 1 * (d.x > 3) + (d.x >= 7)),
        ("I((x < 9) & ~(f == 'lo') | (x == 1))", lambda d: (d.x < 9) & (d.f != "lo") | (d.x == 1)),
        ('I("mid" != f)', lambda d: d.f != "mid"),
        ("I(f in ['lo', 'hi', 'top'])", lambda d: d.f != "mid"),
        ("I(g not in (1, -2, 10))", lambda d: d.g.isin([2, 11])),
        ("I(g == '10')", lambda d: d.g == 10),
        ("I(x == g)", lambda d: d.x == d.g),
        ("asin(sqrt(x / 20))", lambda d: np.arcsin(np.sqrt(d.x / 20))),
        ("I(np.arctanh(x / 20) - acosh(x))", lambda d: np.arctanh(d.x / 20) - np.arccosh(d.x)),
        ("I(logit(x / 20) + qlogis(x / 30))", lambda d: special.logit(d.x / 20) + special.logit(d.x / 30)),
        ("I(expit(x) * pnorm(x / 9))", lambda d: special.expit(d.x) * stats.norm.cdf(d.x / 9)),
        ("I(qnorm(x / 20) + cloglog(x / 20))", lambda d: stats.norm.ppf(d.x / 20) + stats.gumbel_l.ppf(d.x / 20)),
        ("I(ceiling(x / 5) * floor(Q('x') / 2))", lambda d: np.ceil(d.x / 5) * (d.x // 2)),
        ("scale(x, center=FALSE, scale=2)", lambda d: d.x / 2),
    ],
)
def test_arithmetic_and_comparisons(text, expected, frame, build):
    np.testing.assert_allclose(build(f"y ~ {text}", frame).data.main.design[1], expected(frame).astype(float))


@pytest.mark.parametrize(
    "code",
    [
        "open('made', 'w')",
        "__import__('pathlib').Path('made').touch()",
        "exec(\"open('made', 'w')\")",
        "eval('1')",
        "np.save('made', x)",
        "np.lib.npyio.save('made', x)",
        "x.tofile('made')",
        "(x).tofile('made')",
        "`open`('made', 'w')",
        "log.__globals__",
        "x.__class__",
        "x[0]",
        "(lambda: open('made', 'w'))()",
        "[open('made', 'w') for a in x]",
        "f'{open(1)}'",
        "(z := x)",
        "x if x else x",
        "log(*x)",
        "log(**x)",
        "log(x, out=x)",
        "scale(x, _state=[1])",
        "scale(x, center=open('made', 'w'))",
        "contr.treatment(open('made', 'w'))",
        "contr.custom(x)",
    ],
)
def test_a_formula_runs_no_other_code(code, frame, build, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for place in (
        "y ~ {}",
        "y ~ I({})",
        "y ~ {{{}}}",
        "{} ~ x",
        "y ~ offset({})",
        "y ~ (1 | C({}))",
        "y ~ (I({}) | g)",
    ):
        with pytest.raises(rw.InputError):
            build(place.format(code), frame)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lg(x)", r"cannot call lg\(\) there. Put its values in a column"),
        ("sinc(x)", "Put its values in a column"),
        ("Log(x)", r"Write log\(\)"),
        ("ns(x, 3)", "natural cubic spline"),
        ("bs(x, knots=c(3, 4))", "square brackets"),
        ("C(f, Simple)", "no contrasts 'Simple'"),
        ("C(f, Sum(omit=0))", "takes no such option"),
        ("I(f == g)", "one holds numbers and the other words"),
        ("log(x - 1)", r"'log\(x - 1\)' is -inf in row 0"),
        ("I(log(5 - x) > 0)", r"'log\(5 - x\)' is nan in row 5"),
        ("C(sqrt(5 - x))", r"'sqrt\(5 - x\)' is nan in row 5"),
        ("log(f)", "'f' is 'lo' in row 0, but it must be a number"),
        ("log(x, 2)", "takes one argument"),
        ("I(f == 'Mid')", "'f' is never 'Mid'. Did you mean 'mid'"),
        ("I(1 < x < 5)", "single comparisons"),
        ("I(x in g)", "not allowed"),
        ("I('a')", "one number in each row"),
        ("log(poly(x, 2))", "one number in each row"),
        ("scale(x, center=g)", "must be constants"),
        ("poly(g, 4)", "less than the number of distinct values, 4"),
        ("bs(x, df=1000)", "limit for a basis"),
        ("C(f, 'sum')", "contrasts in C"),
        ("C(f, contr.treatment('top'))", "'f' is never 'top'"),
        ("C(f, levels=['lo', 'mid'])", "'f' has the value 'hi'"),
        ("(1 | poly(x, 2))", "one label in each row"),
    ],
)
def test_bad_expressions_are_refused(text, message, frame, build):
    with pytest.raises(rw.InputError, match=message):
        build(f"y ~ {text}", frame)


def test_a_declared_category_need_not_occur(build):
    data = {"y": pd.Categorical(["alive"] * 3, ["alive", "dead"])}
    assert build("I(y == 'dead') ~ 1", data, "binomial").data.observations.response.tolist() == [0, 0, 0]


DOSES = [0.1, 0.2, 0.3, 0.7]
COMPARISONS = {
    "x == 0.1": [1, 0, 0, 0],
    "0.3 != x": [1, 1, 0, 1],
    "x in [0.2, 0.7]": [0, 1, 0, 1],
    "x not in [0.2, 0.7]": [1, 0, 1, 0],
    "x <= 0.1": [1, 0, 0, 0],
    "x > 0.2": [0, 0, 1, 1],
    "x < 0.7": [1, 1, 1, 0],
    "x >= 0.7": [0, 0, 0, 1],
    "abs(-x) <= 1 / 5": [1, 1, 0, 0],
    "x == double": [1, 0, 1, 0],
    "x > double": [0, 1, 0, 0],
    "x == text": [1, 1, 0, 0],
}


@pytest.mark.parametrize("comparison", COMPARISONS)
@pytest.mark.parametrize(
    ("fitted", "new"),
    [
        (np.float32(DOSES), DOSES),
        (np.float32(DOSES), np.float32(DOSES).tolist()),
        (DOSES, np.float32(DOSES)),
        (pd.array(DOSES, "Float32"), pd.Categorical(np.float32(DOSES))),
    ],
)
def test_single_precision_compares_as_it_was_written(comparison, fitted, new):
    others = {"y": [1, 2, 3, 4], "double": [0.1, 0.1, 0.3, 0.8], "text": ["0.1", ".20", "1", "none"]}
    recipe, data = bind(f"y ~ I({comparison})", others | {"x": fitted}, family_named("poisson", None), None)
    assert data.main.design[1].tolist() == COMPARISONS[comparison]
    table = Table.read(others | {"x": new}, recipe.table.columns)
    assert recipe.design.matrix(table)[1].tolist() == COMPARISONS[comparison]


def test_double_precision_keeps_all_its_digits(build):
    data = {"y": [1, 2], "x": [0.1, float(np.float32(0.1))], "time": [1.7e9, 1.7e9 + 1], "small": np.float32([0, 1])}
    assert build("y ~ I(x > 0.1)", data).data.main.design[1].tolist() == [0, 1]
    assert build("y ~ I(time + 0 * small == 1.7e9)", data).data.main.design[1].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (["1", "02", "3.0", "x"], [1, 2, 4, 4], [1, 1, 0, 0]),
        ([1.5, 2, 3, 4], ["1.5", "2", "2", "5"], [1, 1, 0, 0]),
        (["1", "02", "a", "b"], ["1", "2", "a", "B"], [1, 0, 1, 0]),
    ],
)
def test_text_equals_the_number_that_it_spells(first, second, expected, build):
    assert build("y ~ I(a == b)", {"y": [1, 2, 3, 4], "a": first, "b": second}).data.main.design[1].tolist() == expected
