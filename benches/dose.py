"""Times many assays beside drc's `drm` and `ED`, and measures the memory that a large screen takes."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from timing import HERE, RSCRIPT, compare, judge, shortfalls

import reweigh as rw

DOSES, TOTAL = [1, 2, 4, 8, 16, 32], 20
LEAST_RATIO, MOST_BYTES = 3, 1e9


def screen(count):
    rng = np.random.default_rng(1)
    ld50, slope = (np.exp(rng.uniform(*np.log(bounds), (count, 1))) for bounds in ((3, 11), (1, 4)))
    dead = rng.binomial(TOTAL, 1 / (1 + (ld50 / DOSES) ** slope))
    assay = np.arange(count).repeat(len(DOSES))
    return pd.DataFrame({"assay": assay, "dose": np.tile(DOSES, count), "dead": dead.ravel(), "total": TOTAL})


def ld_values(data):
    return rw.dose_response(data, "dose", "dead", "total", by="assay", seed=1).ld([50, 90])


def speed(count):
    """Each side runs as it does by default: reweigh on all cores, starting its workers, and drc on one."""
    data = screen(count)
    ld_values(screen(20))
    began, spent = time.perf_counter(), sum(os.times()[:4])
    ld_values(data)
    ours, spent = time.perf_counter() - began, sum(os.times()[:4]) - spent
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(file := Path(folder) / "assays.csv", index=False)
        command = [RSCRIPT, HERE / "dose.R", file]
        theirs = float(subprocess.run(command, check=True, capture_output=True, text=True).stdout)
    compare(f"{count:,} assays of {len(DOSES)} doses ({spent:.1f} s of CPU)", ours, "drc", theirs, LEAST_RATIO)


def resident_bytes(process):
    """With its workers'. The libraries that they share count once for each, so this errs on the high side."""
    try:
        return sum(each.memory_info().rss for each in [process, *process.children(recursive=True)])
    except psutil.NoSuchProcess:
        return 0


def memory(count):
    process = psutil.Popen([sys.executable, "-c", f"import dose; dose.ld_values(dose.screen({count}))"], cwd=HERE)
    peak = 0
    while process.poll() is None:
        peak = max(peak, resident_bytes(process))
        time.sleep(0.2)
    figure = f"{peak / 1e6:9.0f} MB at the peak, workers included (at most {MOST_BYTES / 1e6:.0f})"
    judge(f"{count:,} assays", figure, process.returncode == 0 and peak <= MOST_BYTES)


def main(assays=10_000, many=100_000):
    if assays:
        speed(assays)
    if many:
        memory(many)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assays", type=int, default=10_000, help="how many to time; 0 skips that")
    parser.add_argument("--many", type=int, default=100_000, help="how many to measure the memory of; 0 skips that")
    main(**vars(parser.parse_args()))
    sys.exit(bool(shortfalls))
