"""Written files: their formats, and what is left of them when a write is cut short."""

import gc
import multiprocessing
import os
import shlex
import signal
import sys
import tempfile
from pathlib import Path

import pytest
from click.testing import CliRunner

from reweigh.cli import main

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
    before, context = set(folder.rglob("*")), multiprocessing.get_context("fork")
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
