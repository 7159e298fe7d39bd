"""An input is never overwritten."""

import subprocess
import sys
from pathlib import Path

from cli.lines import COLUMNS


def test_a_file_on_standard_input_is_not_overwritten(folder):
    command = [sys.executable, "-m", "reweigh", "ld50", "-", *COLUMNS.split(), "--output", "assay.csv"]
    with Path("assay.csv").open() as file:
        done = subprocess.run(command, stdin=file, capture_output=True, text=True)
    assert done.returncode == 1
    assert "would overwrite an input" in done.stderr
