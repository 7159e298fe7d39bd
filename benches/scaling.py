"""How time and memory grow with the work, and how time falls with threads."""

import dose
import problems
from timing import fit_seconds, in_new_process, judge, seconds

import reweigh as rw
from reweigh import _core

_MEASURE = """
import re, tempfile, dose, problems, timing, reweigh as rw
from pathlib import Path
def megabytes(name): return int(re.search(name + r":\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) / 1024
rw.fit(**problems.published("salamander")).loo()
{setup}
def work():
    {work}
Path("/proc/self/clear_refs").write_text("5")
before, first = megabytes("VmRSS"), timing.seconds(work, 1)
peak = megabytes("VmHWM")
print(min(first, timing.seconds(work, 3)) if first < 3 else first, peak, peak - before)
"""
# Less than this is lost in what the allocator already holds.
_LEAST_MEGABYTES = 10


def measure(setup, work):
    """In a new process on Linux: seconds, the peak resident megabytes, and how many of those the work added."""
    return [float(figure) for figure in in_new_process(_MEASURE.format(setup=setup, work=work))[1].split()]


def _grows(title, setup, work, size, most=12):
    small, big = (measure(f"n = {n}; {setup}", work) for n in (size, 10 * size))
    time, memory = big[0] / small[0], max(big[2], _LEAST_MEGABYTES) / max(small[2], _LEAST_MEGABYTES)
    times, sizes = f"{small[0]:7.3f} to {big[0]:6.3f} s", f"{small[2]:4.0f} to {big[2]:4.0f} MB"
    figures = f"{times} {time:4.1f}x  {sizes} {memory:4.1f}x (at most {most}x)"
    judge(f"{title}, {size:,} x 10", figures, max(time, memory) <= most)


def growth():
    fit = "fit = rw.fit(**problem, seed=1)"
    uses = {
        "predict": "fit.predict().summary()",
        "loo": "fit.loo()",
        "save": "with tempfile.TemporaryDirectory() as folder: fit.save(folder + '/saved.fit')",
    }
    for title, problem, size, most in (
        ("rows, no groups", "regression(n)", 10**4, 12),
        ("rows and groups", "grouped(n)", 10**4, 12),
        ("rows, skewed groups", "grouped(n, skewed=True)", 10**4, 12),
        # From here up the route stays the same. On fewer rows NUTS runs, whose stored effects make predictions cheaper.
        ("rows, 200 fixed levels", "grouped(n, fixed_levels=200)", 4 * 10**4, 12),
        ("draws", "published('toenail') | {'draws': n}", 4000, 12),
        ("rows, crossed binary", "crossed(n, 'binomial')", 10**4, 20),
        ("rows, crossed Gaussian", "crossed(n, 'gaussian')", 10**4, 20),
    ):
        setup = f"problem = problems.{problem}"
        _grows(f"fit: {title}", setup, fit, size, most)
        for use, work in uses.items():
            _grows(f"{use}: {title}", f"{setup}; {fit}", work, size, most)
    # On one thread, so that no worker process holds memory out of sight.
    _grows("assays", "rw.set_threads(1); data = dose.screen(n)", "dose.ld_values(data)", 1000)


def threads():
    usual, fitted = _core.threads(), rw.fit(**problems.grouped(20_000), seed=1)

    def fitting(problem, repeats):
        return lambda: fit_seconds(problem, repeats)

    for title, timed, least in (
        ("seeds", fitting(problems.published("seeds"), 101), 0.95),
        ("bioassay", fitting(problems.published("bioassay"), 101), 0.95),
        ("one factor, 100,000 rows", fitting(problems.grouped(10**5), 3), 1.7),
        ("crossed, 100,000 rows", fitting(problems.crossed(10**5, "binomial"), 3), 1.7),
        ("no groups, 1,000,000 rows", fitting(problems.regression(10**6), 3), 1.7),
        ("predict, 20,000 rows", lambda: seconds(lambda: fitted.predict().summary(), 2), 1.7),
        ("loo, 20,000 rows", lambda: seconds(fitted.loo, 2), 1.7),
        ("10,000 assays", lambda: seconds(lambda: dose.ld_values(dose.screen(10_000)), 1), 1.7),
    ):
        times = {1: [], 2: []}
        # In turns, so that a slow spell of the machine falls on both.
        for count in (1, 2, 1, 2):
            rw.set_threads(count)
            times[count].append(timed())
        one, two = min(times[1]), min(times[2])
        figures = f"{1000 * one:9.2f} ms to {1000 * two:9.2f} ms  {one / two:4.2f}x (at least {least}x)"
        judge(f"two threads: {title}", figures, one / two >= least)
    rw.set_threads(usual)
