import shlex

import pandas as pd
import pytest
from cases import DATA
from click.testing import CliRunner

import reweigh as rw
from reweigh.cli import main


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The current folder, which holds assay.csv (four assays), seeds.csv and cbpp.csv."""
    monkeypatch.chdir(tmp_path)
    assays = pd.read_csv(DATA / "dose" / "selenium.csv").rename(columns={"type": "strain"})
    assays.to_csv("assay.csv", index=False)
    for name in ("seeds", "cbpp"):
        rw.datasets.load(name).to_csv(f"{name}.csv", index=False)
    return tmp_path


@pytest.fixture
def run(folder):
    """Runs a command line, which must end with `status` and without a traceback."""

    def run(line, status=0, stdin=None):
        result = CliRunner().invoke(main, shlex.split(line), input=stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
