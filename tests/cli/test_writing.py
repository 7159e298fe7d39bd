"""Written files: their formats, and what is left of them when a write is cut short."""

import gc
import json
import multiprocessing
import os
import shlex
import signal
import sys
import tempfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from cli.lines import INTERVAL, LD50, assert_same
from click.testing import CliRunner

from reweigh.cli import main
from reweigh.cli.writing import write_table

POOLED = "fit cbpp.csv 'incidence ~ period' --family poisson --draws 200"
WRITES = {
    "out.fit": f"{POOLED} --save out.fit",
    "out.csv": f"{POOLED} --output out.csv",
    "out.tsv": f"{POOLED} --output out.tsv",
    "out.json": f"{POOLED} --output out.json",
    "out.xlsx": f"{POOLED} --output out.xlsx",
    "out.html": f"{POOLED} --report out.html",
    "figures/bioassay.png": "demo",
}
ROOM = 100


def _run_without_room(line, is_killed, pipe):
    """In a child process, where no file can grow past ROOM bytes."""
    import resource

    if is_killed:
        signal.signal(signal.SIGXFSZ, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
    # A cached module that was cut short would break every later import of it.
    sys.dont_write_bytecode = True
    gc.freeze()
    ignored = []
    sys.unraisablehook = lambda each: ignored.append(repr(each.exc_value))
    tempfile.tempdir = os.getcwd()
    resource.setrlimit(resource.RLIMIT_FSIZE, (ROOM, ROOM))
    result = CliRunner().invoke(main, shlex.split(line))
    outcome = (result.exit_code, result.stderr, ignored)
    del result
    gc.collect()
    pipe.send(outcome)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork and a limit on the size of files")
@pytest.mark.parametrize("is_killed", [False, True], ids=["full", "killed"])
@pytest.mark.parametrize("name", WRITES)
def test_a_write_that_is_cut_short_leaves_the_old_file_whole(folder, name, is_killed):
    # Imported here, so that the child has no cache to write.
    import reweigh.cli.fit
    import reweigh.cli.report.model  # noqa: F401

    Path("figures").mkdir()
    Path(name).write_bytes(b"old")
    before = set(folder.rglob("*"))
    context = multiprocessing.get_context("fork")
    mine, theirs = context.Pipe()
    child = context.Process(target=_run_without_room, args=(WRITES[name], is_killed, theirs))
    child.start()
    child.join()
    left = set(folder.rglob("*")) - before
    assert Path(name).read_bytes() == b"old"
    if is_killed:
        assert child.exitcode == -signal.SIGKILL
        assert ROOM in [path.stat().st_size for path in left]
    else:
        assert (child.exitcode, left) == (0, set())
        assert mine.recv() == (1, f"Error: {name}: File too large.\n", [])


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


def test_text_files_keep_numbers_and_gaps(tmp_path):
    labels = ["-1,5", "-1.5e-07", "=5", "-", None]
    table = pd.DataFrame({"=a": labels, "x": [1 / 3, np.nan, np.inf, 2, -1e-20], "n": [1, 2, 3, 4, -5]})
    write_table(table, tmp_path / "out.csv")
    lines = ["'=a,x,n", '"-1,5",0.333333333333333,1', "-1.5e-07,,2", "'=5,inf,3", "-,2,4", ",-1e-20,-5"]
    assert (tmp_path / "out.csv").read_text().splitlines() == lines
