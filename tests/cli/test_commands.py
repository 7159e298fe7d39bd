"""The commands give the library's results, and one clear message for bad input."""

import json
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import openpyxl
import pandas as pd
import pytest

import reweigh as rw
from reweigh.cli import main
from reweigh.inference.options import METHODS
from reweigh.model.families import FAMILIES
from reweigh.results.prediction import GROUPS, SCALES

COLUMNS = "--dose conc --response dead --trials total"
LD50 = f"ld50 assay.csv {COLUMNS} --by strain"
FORMULA = "y ~ x1 + x2 + (1 | plate)"
FIT = f'fit seeds.csv "{FORMULA}" --family binomial --trials n'
INTERVAL = ["estimate", "lower", "upper"]


def assert_same(written, expected):
    np.testing.assert_allclose(written.to_numpy(float), expected.to_numpy(float), rtol=1e-12)


@pytest.mark.parametrize("arguments", [["--help"], ["ld50", "--help"]])
def test_help_imports_no_numerical_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "reweigh", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "--dose" in done.stdout
    assert "click" in imported
    assert not imported & {"numpy", "pandas", "scipy", "matplotlib", "formulaic", "reweigh._core"}


def test_choices_are_the_librarys():
    def choices(command, name):
        return set(next(each for each in main.commands[command].params if each.name == name).type.choices)

    assert choices("fit", "family") == set(FAMILIES)
    assert choices("fit", "link") == {link for family in FAMILIES.values() for link in family.links}
    assert choices("fit", "method") == set(METHODS)
    assert (choices("predict", "scale"), choices("predict", "groups")) == (set(SCALES), set(GROUPS))


def test_ld50_finds_a_known_ld50_from_standard_input(run):
    # These counts are symmetric about the dose 4.
    text = "Conc;Dead\n1,0;6\n2;20\n4;50\n8;80\n16;94\n"
    result = run("ld50 - --dose conc --response dead --trials 100 --percent 50", stdin=text)
    assert float(result.stdout.splitlines()[2].split()[0]) == pytest.approx(4, rel=0.05)
    assert result.stderr == ""


def test_ld50_writes_the_librarys_results(run):
    run(f"{LD50} --link probit --level 0.8 --percent 10 --percent 50 --reference 3 --seed 5 --output out.csv")
    data, written = pd.read_csv("assay.csv"), pd.read_csv("out.csv")
    curves = rw.dose_response(data, "conc", "dead", "total", by="strain", link="probit", level=0.8, seed=5)
    names = ["strain", "percent", *INTERVAL]
    assert_same(written[names], curves.ld([10, 50])[names])
    assert_same(written.query("percent == 10")[["ratio", "ratio_lower", "ratio_upper"]], curves.ratio(3, 10)[INTERVAL])
    assert_same(written["slope"][::2], curves.summary()["slope"])


def test_ld50_passes_on_the_design(run):
    rows = [
        (compound, dose, tank, tank, alive - tank)
        for compound in "AB"
        for dose, alive in zip((1, 2, 4, 8), (19, 15, 8, 4), strict=True)
        for tank in (1, 2)
    ]
    data = pd.DataFrame([*rows, ("DMSO", 0, 1, 1, 19)], columns=["compound", "dose", "tank", "day", "alive"])
    data.to_excel("tanks.xlsx", index=False)
    given = "--by compound --control DMSO --replicate tank --block day --falling --parallel --draws 200"
    result = run(f"ld50 tanks.xlsx --dose dose --response alive --trials 20 {given} -o out.csv --report out.html")
    design = {"by": "compound", "control": "DMSO", "replicate": "tank", "block": "day"}
    curves = rw.dose_response(data, "dose", "alive", 20, **design, falling=True, parallel=True, draws=200, seed=1)
    assert_same(pd.read_csv("out.csv")[INTERVAL], curves.ld([50, 90])[INTERVAL])
    assert "parallel curves" in result.stderr


def test_advice_names_the_commands_own_options(run):
    result = run("ld50 - --dose d --response y --trials 100", stdin="d,y\n1,94\n2,80\n4,50\n8,20\n16,6\n")
    assert "falls with dose" in result.stdout
    assert "--falling" in result.stderr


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


def test_a_label_that_looks_like_a_formula_stays_text(run):
    labels = ["=1+1", "@x", "-5", "Süd"]
    pd.read_csv("assay.csv").assign(strain=lambda frame: np.take(labels, frame["strain"] - 1)).to_csv("assay.csv")
    for extension in ("csv", "json", "xlsx"):
        run(f"{LD50} --percent 50 --output out.{extension}")
    cells = openpyxl.load_workbook("out.xlsx").active["A"][1:]
    assert {(cell.value, cell.data_type) for cell in cells} == {(label, "s") for label in labels}
    assert {row["strain"] for row in json.loads(Path("out.json").read_bytes())} == set(labels)
    assert set(pd.read_csv("out.csv")["strain"]) == {"'=1+1", "'@x", "-5", "Süd"}
    assert_same(pd.read_excel("out.xlsx", engine="openpyxl")[INTERVAL], pd.read_csv("out.csv")[INTERVAL])


def test_a_bound_is_written_as_valid_json_and_xlsx(run):
    for extension in ("json", "xlsx"):
        run(f"ld50 - --dose d --response y --trials 20 --percent 50 -o out.{extension}", stdin="d,y\n1,0\n2,0\n4,0\n")
    (row,) = json.loads(Path("out.json").read_text(), parse_constant=pytest.fail)
    assert (row["estimate"], row["upper"]) == (None, None)
    assert pd.read_excel("out.xlsx", engine="openpyxl")[["lower", "upper"]].iloc[0].tolist() == pytest.approx(
        [row["lower"], np.inf]
    )


REFUSED = {
    f"{LD50} --output assay.csv": "would overwrite an input",
    f"{LD50} --output link.csv": "would overwrite an input",
    f"{FIT} --save ./seeds.csv": "would overwrite an input",
    f"{FIT} --save a.csv --output a.csv": "name the same file",
    f"{LD50} --output out.pdf": ".csv, .tsv, .json, .xlsx",
    f"{LD50} --report nowhere/a.html": "no folder",
    f"{LD50} --by strian": "Did you mean 'strain'?",
    f"{LD50} --control 0.1%": "--control 0.1% is not among",
    f"{LD50} --reference 9": "--reference 9 is not among",
    f"{LD50} --encoding klingon": "--encoding klingon is not known",
    f"{LD50} --sheet 2": "--sheet is for workbooks",
    f"{LD50} --seed -1": "seed must be",
    f"{LD50} --level nan": "level",
    f"ld50 assay.csv {COLUMNS} --reference 1": "needs --by",
    f"ld50 bad.xlsx {COLUMNS}": "'dead' is 30 in cell B5",
    "ld50 assay.csv --dose conc --response dead": "--trials",
    f"{FIT} --prior 'sd=Cauchy(1)'": "There is no prior 'Cauchy'",
    f"{FIT} --prior 'sd=PC(1)'": "PC(u, alpha)",
    f"{FIT} --prior 'x9=Flat'": "x9",
    f"{FIT} --method grid --axes x1=1": "Cannot read --axes",
    f"{FIT} --by x1 --save a.fit": "cannot be given with --by",
    "fit seeds.csv 'y ~ (x1' --family poisson": "brackets",
    "fit seeds.csv 'y ~ open(x1)' --family poisson": "cannot call open()",
    "fit seeds.csv 'y ~ log(x1)' --family poisson": "in line 2",
    "predict seeds.csv assay.csv": "seeds.csv",
}


@pytest.mark.parametrize("line", REFUSED)
def test_bad_input_gives_one_message_and_changes_no_file(run, folder, line):
    Path("link.csv").symlink_to("assay.csv")
    pd.DataFrame({"conc": [1, 2], "dead": [3, 30], "total": 20}).to_excel("bad.xlsx", startrow=2, index=False)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = run(line, status=1)
    (message,) = result.stderr.splitlines()
    assert REFUSED[line] in message
    assert result.stdout == ""
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_file_on_standard_input_is_not_overwritten(folder):
    command = [sys.executable, "-m", "reweigh", "ld50", "-", *COLUMNS.split(), "--output", "assay.csv"]
    with Path("assay.csv").open() as file:
        done = subprocess.run(command, stdin=file, capture_output=True, text=True)
    assert done.returncode == 1
    assert "would overwrite an input" in done.stderr


def test_a_scheduler_that_does_not_answer_gives_a_message(run, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("distributed"), "Client", Mock(side_effect=OSError("Timed out")))
    assert "Cannot reach a Dask scheduler" in run(f"{LD50} --scheduler mocked", status=1).stderr


def test_a_dask_cluster_gives_the_local_results(run):
    distributed = pytest.importorskip("distributed")
    lines = [LD50, "fit cbpp.csv 'incidence ~ 1' --family binomial --trials size --by period"]
    on_loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **on_loopback) as cluster:
        for line in lines:
            n_tasks = cluster.scheduler.n_tasks
            assert run(f"{line} --scheduler {cluster.scheduler_address}").stdout == run(line).stdout
            assert cluster.scheduler.n_tasks > n_tasks
