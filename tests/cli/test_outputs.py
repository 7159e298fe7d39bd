"""An input or a read-only file is never overwritten."""

import subprocess
import sys
from pathlib import Path

import pytest
from cli.lines import COLUMNS, LD50


def test_a_file_on_standard_input_is_not_overwritten(folder):
    command = [sys.executable, "-m", "reweigh", "ld50", "-", *COLUMNS.split(), "--output", "assay.csv"]
    with Path("assay.csv").open() as file:
        done = subprocess.run(command, stdin=file, capture_output=True, text=True)
    assert done.returncode == 1
    assert "would overwrite an input" in done.stderr


@pytest.mark.parametrize(("kept", "other"), [("out.csv", "out.html"), ("out.html", "out.csv")])
def test_a_read_only_file_is_refused_before_anything_is_written(run, kept, other):
    Path(kept).touch(0o444)
    assert "read-only" in run(f"{LD50} --output out.csv --report out.html", status=1).stderr
    assert not Path(other).exists()
