"""`reweigh fit` gives the library's results."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.lines import assert_same

import reweigh as rw


def test_a_column_can_be_both_a_trend_and_a_group(run):
    run("fit cbpp.csv 'incidence ~ period + (1 | period)' --family poisson --draws 400 -o out.csv")
    assert pd.read_csv("out.csv")["parameter"].tolist() == ["Intercept", "period", "sd(period)"]


def test_fit_takes_a_grids_axes_and_says_when_it_fails(run):
    result = run("fit seeds.csv 'y ~ 1' --family binomial --trials n --method grid --axes Intercept=0:0.05:20 -o a.csv")
    assert 0 < pd.read_csv("a.csv")["mean"][0] < 0.05
    assert "NOT RELIABLE" in result.stdout
    assert "did not pass" in result.stderr


def test_fit_by_names_the_line_of_a_group_that_fails(run):
    text = "g,y\na,3\na,5\nb,2\n\nb,-1\n"
    result = run("fit - 'y ~ 1' --family poisson --by g -o out.csv", stdin=text)
    with pytest.warns(rw.DataWarning):
        expected = rw.fit_each("y ~ 1", {"g": list("aabb"), "y": [3, 5, 2, -1]}, "g", family="poisson", seed=1)
    assert_same(pd.read_csv("out.csv")["mean"], expected["mean"])
    assert "in line 6" in result.stdout
    assert "in line 6" in result.stderr


@pytest.mark.parametrize(
    "term",
    [
        "as.factor(period)",
        "C(period, contr.treatment(base=2))",
        "C(period, contrasts=contr.treatment(3))",
        "C(period, levels=[2, 1, 3, 4])",
        "C(period) + offset(log(period))",
        "I(half not in ['late'])",
    ],
)
def test_columns_are_read_as_the_library_would_get_them(run, term):
    data = pd.read_csv("cbpp.csv").assign(half=lambda frame: np.where(frame["period"] > 2, "late", "early"))
    data.to_csv("cbpp.csv")
    run(f'fit cbpp.csv "incidence ~ {term}" --family poisson --draws 200 -o out.csv')
    expected = rw.fit(f"incidence ~ {term}", data, family="poisson", draws=200, seed=1).summary()
    written = pd.read_csv("out.csv", index_col="parameter")
    assert list(written.index) == list(expected.index)
    assert_same(written, expected)


def test_levels_with_decimal_commas_are_in_order_of_size(run):
    run("fit - 'y ~ C(x)' --family poisson --draws 200 -o out.csv", stdin="x;y\n10;9\n2,5;3\n5;4\n")
    assert pd.read_csv("out.csv")["parameter"].tolist() == ["Intercept", "C(x)[T.5]", "C(x)[T.10]"]


def test_by_may_name_a_column_that_is_also_a_number(run):
    run("fit cbpp.csv 'incidence ~ offset(log(period))' --family poisson --draws 200 --by period --report out.html")
    assert "4 fits by period" in Path("out.html").read_text(encoding="utf-8")


def test_a_mean_that_does_not_exist_is_empty_and_explained(run):
    text = "y\n" + "7\n8\n9\n" * 10
    result = run("fit - 'y ~ 1' --family negative_binomial -o out.json --report out.html", stdin=text)
    shape = json.loads(Path("out.json").read_text())[1]
    assert (shape["mean"], shape["sd"], shape["mcse"]) == (None, None, None)
    assert shape["50%"] > 10
    assert "heavy a tail" in result.stderr
    assert "heavy a tail" in Path("out.html").read_text()
    assert "nan" not in result.stdout


def test_a_failed_group_names_its_line_and_leaves_the_users_words_alone(run):
    text = "Title\ng,in row 0\na,1\na,2\nb,3\nb,-4\n"
    run("fit - '`in row 0` ~ 1' --family poisson --by g -o out.csv", stdin=text)
    assert pd.read_csv("out.csv").status[1].startswith("failed: 'in row 0' is -4 in line 6")
