"""The commands' options, and one clear message for bad input."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from cli.lines import COLUMNS, FIT, LD50

from reweigh.cli import main
from reweigh.inference.options import METHODS
from reweigh.model.families import FAMILIES, family_named
from reweigh.results.predict.prediction import SCALES
from reweigh.results.predict.rows import GROUPS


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
    assert choices("fit", "link") == {link for name in FAMILIES for link in family_named(name, None).links}
    assert choices("fit", "method") == set(METHODS)
    assert (choices("predict", "scale"), choices("predict", "groups")) == (set(SCALES), set(GROUPS))


REFUSED = {
    f"{LD50} --output assay.csv": "would overwrite an input",
    f"{LD50} --output link.csv": "would overwrite an input",
    f"{FIT} --save ./seeds.csv": "would overwrite an input",
    f"{FIT} --save a.csv --output a.csv": "name the same file",
    f"{LD50} --output out.pdf": ".csv, .tsv, .json, .xlsx",
    f"{LD50} --report nowhere/a.html": "no folder",
    LD50.replace("strain", "strian"): "Did you mean 'strain'?",
    f"{LD50} --by strian": "no column 'strian'. There are: 'strain'",
    f"{LD50} --control 0.1%": "--control 0.1% is not among",
    f"{LD50} --reference 9": "--reference 9 is not among",
    f"{LD50} --encoding klingon": "--encoding klingon is not known",
    f"{LD50} --sheet 2": "--sheet is for workbooks",
    f"{LD50} --seed -1": "seed must be",
    f"{LD50} --level nan": "level",
    f"ld50 assay.csv {COLUMNS} --reference 1": "needs --by",
    f"ld50 bad.xlsx {COLUMNS}": "cell B5: 'dead' is 30",
    "ld50 assay.csv --dose conc --response dead": "--trials",
    f"{FIT} --prior 'sd=Cauchy(1)'": "There is no prior 'Cauchy'",
    f"{FIT} --prior 'x1=LogNormal(0, 1)'": "no prior 'LogNormal'. The priors are Flat(), Normal(mean, sd),",
    f"{FIT} --without-data": "needs --save",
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
