import subprocess
import sys

import pytest

import reweigh as rw
from reweigh.formula.parsing import parse


def written(terms):
    return " + ".join(":".join(each.text for each in term) or "1" for term in terms)


def written_group(group):
    bar = "|" if group.is_correlated else "||"
    return f"{written(group.terms)} {bar} {written([group.by])}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(1|g)", ["1 | g"]),
        ("(x | g)", ["1 + x | g"]),
        ("(0 + x | g)", ["x | g"]),
        ("(x - 1 | g)", ["x | g"]),
        ("(-1 + x | g)", ["x | g"]),
        ("(1 + x || g)", ["1 + x || g"]),
        ("(x * z | g)", ["1 + x + z + x:z | g"]),
        ("(1 | a) + (1 | b)", ["1 | a", "1 | b"]),
        ("(1 | a:b)", ["1 | a:b"]),
        ("(1 | a/b)", ["1 | a", "1 | a:b"]),
        ("(x | a/b/c)", ["1 + x | a", "1 + x | a:b", "1 + x | a:b:c"]),
        ("(1 | (a/b))", ["1 | a", "1 | a:b"]),
        ("(1 | b %in% a)", ["1 | a:b"]),
        ("(x %in% f | g)", ["1 + f:x | g"]),
        ("((1 | g))", ["1 | g"]),
        ("(log(x) | C(g))", ["1 + log(x) | C(g)"]),
        ("(I(a | b) | `c|d`)", ["1 + I(a | b) | c|d"]),
    ],
)
def test_group_terms_expand_as_in_lme4(text, expected):
    formula = parse(f"y ~ w + {text} - 1")
    assert [written_group(group) for group in formula.groups] == expected
    assert written(formula.fixed) == "w"


@pytest.mark.parametrize(
    ("text", "in_r"),
    [
        ("x %in% f", "x:f"),
        ("(x + z) %in% (f + h)", "x:f:h z:f:h"),
        ("x %in% f * h", "h x:f x:f:h"),
        ("h * x %in% f", "h x:f h:x:f"),
        ("a / b %in% c", "a a:b:c"),
        ("a:b %in% c:d", "a:b:c:d"),
        ("a %in% b %in% c", "a:b:c"),
        ("a + b %in% a", "a a:b"),
    ],
)
def test_nesting_gives_the_terms_that_r_does(text, in_r):
    found = [{each.text for each in term} for term in parse(f"y ~ 0 + {text}").fixed]
    assert found == [set(term.split(":")) for term in in_r.split()]


def test_offsets_and_failures_are_set_apart():
    formula = parse("cbind(dead, total - dead) ~ offset(log(t)) +\n x + offset(`my offset`)")
    assert formula.response.text == "dead"
    assert formula.failures.text == "total - dead"
    assert [each.text for each in formula.offsets] == ["log(t)", "my offset"]
    assert written(formula.fixed) == "1 + x"


def test_long_sums_and_modest_powers_are_within_the_limits():
    names = [f"x{index}" for index in range(1500)]
    assert len(parse(f"y ~ {' + '.join(names)}").fixed) == 1501
    assert len(parse(f"y ~ ({' + '.join(names[:10])})**4").fixed) == 1 + 10 + 45 + 120 + 210


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "must be text"),
        ("", "needs a response"),
        ("y x", "needs a response"),
        ("~ x", "needs a response"),
        ("y ~", "needs a response"),
        ("y ~ x ~ z", "one '~'"),
        ("y ~ x +", "a term is missing"),
        ("y ~ x * * z", "a term is missing"),
        ("y ~ x z", "'z' is out of place"),
        ("y ~ x + (1 | g", "do not match"),
        ("y ~ `x", "not closed"),
        ("y ~ x + 1 | g", "needs round brackets"),
        ("y ~ (1 | g | h)", "out of place"),
        ("y ~ ( | g)", "a term is missing"),
        ("y ~ (0 | g)", "needs effects before its bar"),
        ("y ~ (x | 1)", "a grouping column after it"),
        ("y ~ ((1 | g) | h)", "only be added"),
        ("y ~ x * (1 | g)", "only be added"),
        ("y ~ x - (1 | g)", "only be added"),
        ("y ~ x - offset(t)", "only be added"),
        ("y ~ x:offset(t)", "only be added"),
        ("y ~ offset(a, b)", "one argument"),
        ("y ~ 2 * x", "2 is a constant"),
        ("y ~ x + x^2", r"write I\(x\*\*2\)"),
        ("y ~ (a + b)**x", "positive whole number"),
        ("y ~ (0 + x)", "intercept can only be removed"),
        ("y ~ .", "name each column"),
        ("y ~ `log(x)` + log(x)", "both a column and an expression"),
        ("y + z ~ x", "one response"),
        ("y | trials(n) ~ x", "trials="),
        ("cbind(y) ~ x", "two columns"),
        ("y ~ " + "x + " * 5000 + "x", "limit is 20,000"),
        ("y ~ " + "(" * 21 + "x" + ")" * 21, "limit of 20 deep"),
        ("y ~ offset(" + "x+" * 200 + "x)", "limit of 100 operations"),
        ("y ~ " + "*".join("abcdefghijklmnop"), "limit of 2,000 terms"),
        ("y ~ " + ":".join(["(a*b*c*d*e*f*g*h*i)"] * 50), "too many terms"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_malformed_formulas_are_refused(text, message):
    with pytest.raises(rw.InputError, match=message):
        parse(text)


def test_a_plain_model_does_not_import_formulaic():
    code = "import sys, reweigh.model.recipe as r; r.parse('y ~ log(x) * C(f)'); assert 'formulaic' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
