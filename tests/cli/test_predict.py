"""`reweigh predict` gives the library's results."""

import json
from pathlib import Path

import pandas as pd
import pytest
from cli.lines import FIT, FORMULA, assert_same

import reweigh as rw


def test_fit_and_predict_give_the_librarys_results(run):
    printed = run(f"{FIT} --prior 'sd=PC(1, 0.01)' --prior 'x1 = normal(0, 2)' --effects --save a.fit -o out.json")
    priors = rw.Priors(sd=rw.PC(1, 0.01), named={"x1": rw.Normal(0, 2)})
    fit = rw.fit(FORMULA, pd.read_csv("seeds.csv"), family="binomial", trials="n", priors=priors, seed=1)
    written = pd.DataFrame(json.loads(Path("out.json").read_text())).set_index("parameter")
    assert list(written.index) == list(fit.summary(effects=True).index)
    assert_same(written, fit.summary(effects=True))
    assert "PC(1, 0.01)" in printed.stdout

    Path("new.csv").write_text("id;X1;x2;plate;n;mean\n007;0;0,5;7.0;74;a\n008;0;0;007;74;b\n")
    result = run("predict a.fit new.csv --scale outcome --output out.csv")
    expected = fit.predict({"x1": [0], "x2": [0.5], "plate": [7], "n": [74]}, scale="outcome").summary()
    written = pd.read_csv("out.csv", dtype={"id": str}, keep_default_na=False)
    assert written["mean"][0] == pytest.approx(expected["mean"][0], abs=5 * 2**0.5 * expected["mcse"][0])
    assert written[["id", "mean (input)", "unseen"]].to_numpy().tolist() == [["007", "a", ""], ["008", "b", "plate"]]
    assert "line 3" in result.stderr
    run("predict a.fit --output fitted.tsv")
    assert_same(pd.read_table("fitted.tsv")["mean"], fit.predict().summary()["mean"])


@pytest.mark.parametrize("groups", ["new", "typical", "average"])
def test_predict_reads_new_rows_as_a_fit_from_python_holds_them(run, groups):
    data = pd.read_csv("cbpp.csv").assign(period=lambda frame: frame["period"].map("0{}".format))
    data["large"] = data["size"] > 12
    formula = "cbind(incidence, size - incidence) ~ period + large + (1 | herd)"
    fit = rw.fit(formula, data, family="binomial", draws=400, seed=1)
    fit.save("a.fit")
    run(f"predict a.fit - --groups {groups} -o out.csv", stdin="period,large\n02,TRUE\n03,False\n")
    expected = fit.predict({"period": ["02", "03"], "large": [True, False]}, groups=groups).summary()
    assert_same(pd.read_csv("out.csv")["mean"], expected["mean"])


def test_outcomes_need_only_the_total_of_a_cbind(run):
    run("fit cbpp.csv 'cbind(incidence, size - incidence) ~ period' --family binomial --draws 400 --save a.fit")
    run("predict a.fit - --scale outcome -o out.csv", stdin="period,size\n1,30\n")
    expected = rw.load("a.fit").predict({"period": [1], "size": [30]}, scale="outcome").summary()
    assert_same(pd.read_csv("out.csv")["mean"], expected["mean"])


def test_a_fit_without_its_data_predicts_the_same(run):
    data = pd.read_csv("cbpp.csv").assign(period=lambda frame: frame["period"].map("p{}".format))
    data.assign(large=data["size"] > 12).to_csv("herds.csv", index=False)
    fit = "fit herds.csv 'incidence ~ period + large + (1 | herd)' --family binomial --trials size --seed 1"
    assert "includes the 56 fitted rows of incidence, size," in run(f"{fit} --save whole.fit").stderr
    assert "without the fitted rows" in run(f"{fit} --save bare.fit --without-data").stderr
    assert not rw.load("bare.fit").has_data
    new = "period,large,herd,size\np2,True,3.0,20\np3,False,99,5\n"
    expected = run("predict whole.fit - --scale outcome", stdin=new)
    assert run("predict bare.fit - --scale outcome", stdin=new).output == expected.output
    assert "Give the rows to predict" in run("predict bare.fit", status=1).stderr


def test_our_own_csv_output_can_be_predicted_again(run):
    run("fit - 'y ~ g' --family poisson --save a.rw", stdin="g,y\n+/+,3\n+/+,4\n-/-,9\n-/-,12\n")
    run("predict a.rw -o first.csv")
    run("predict a.rw first.csv -o second.csv")
    first = pd.read_csv("first.csv")
    second = pd.read_csv("second.csv")
    assert first.g.tolist() == second.g.tolist() == ["'+/+", "'+/+", "'-/-", "'-/-"]
    assert second["mean"].tolist() == pytest.approx(first["mean"].tolist())
