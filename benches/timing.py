"""Timing, and the lines that the benchmarks print."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import reweigh as rw

HERE = Path(__file__).parent
RSCRIPT = os.environ.get("RSCRIPT", "Rscript")
shortfalls = []


def seconds(work, repeats=7):
    """The least of several runs, as for the peers."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def fit_seconds(problem, repeats=11):
    """`rw.fit` and `summary()`. The work depends on the seed, so this is the median over seeds, not the least."""
    return statistics.median(
        seconds(lambda seed=seed: rw.fit(**problem, seed=seed).summary(), 1) for seed in range(repeats)
    )


def r_seconds(problem, peers=("glmmTMB", "lme4"), repeats=5):
    """The faster peer's name and time. A later peer is stopped once it is plainly the slower."""
    formula = re.sub(r"\bC\(", "factor(", problem["formula"]).replace("**", "^")
    if trials := problem.get("trials"):
        formula = re.sub(r"^(\w+)", rf"cbind(\1, {trials} - \1)", formula)
    times, patience = {}, None
    with tempfile.TemporaryDirectory() as folder:
        problem["data"].to_csv(file := Path(folder) / "data.csv", index=False)
        for peer in peers:
            command = [RSCRIPT, HERE / "peers.R", file, formula, problem["family"], peer, str(repeats)]
            with suppress(subprocess.TimeoutExpired):
                times[peer] = float(subprocess.run(command, check=True, capture_output=True, timeout=patience).stdout)
            patience = 20 + 1.2 * (repeats + 0.2) * min(times.values())
    return min(times.items(), key=lambda each: each[1])


def in_new_process(code):
    """Runs code that can import the benchmarks' modules. Returns the seconds, and what it printed."""
    began = time.perf_counter()
    printed = subprocess.run([sys.executable, "-c", code], cwd=HERE, check=True, capture_output=True, text=True).stdout
    return time.perf_counter() - began, printed


def judge(work, figure, is_met):
    print(f"{'ok   ' if is_met else 'SHORT'} {work:46} {figure}", flush=True)
    if not is_met:
        shortfalls.append(work)


def compare(work, ours, peer, theirs, least):
    ratio = theirs / ours
    judge(
        work,
        f"{1000 * ours:9.2f} ms  {peer:12} {1000 * theirs:10.2f} ms  {ratio:6.2f}x (at least {least:g}x)",
        ratio >= least,
    )
    return ratio


def compare_all(work, ratios, least):
    ratio = statistics.geometric_mean(ratios)
    judge(f"{work}, geometric mean", f"{ratio:47.2f}x (at least {least:g}x)", ratio >= least)
