"""How time and memory grow with the work, and how time falls with threads."""

import problems
from timing import fit_seconds, in_new_process, judge

import reweigh as rw
from reweigh import _core

_MEASURE = """
import resource, tempfile, time, problems, reweigh as rw
rw.fit(**problems.published("salamander")).loo()
{setup}
began = time.perf_counter()
{work}
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""


def measure(setup, work):
    """Seconds, and the peak resident megabytes of a new process, as Linux counts them."""
    return [float(figure) for figure in in_new_process(_MEASURE.format(setup=setup, work=work))[1].split()]


def peak_megabytes(work):
    return measure("", work)[1]


def _grows(title, setup, work, size, most):
    small, big = (measure(f"n = {n}; {setup}", work) for n in (size, 10 * size))
    time, memory = big[0] / small[0], big[1] / small[1]
    figures = (
        f"{small[0]:7.3f} s to {big[0]:7.3f} s: {time:4.1f}x the time, {memory:3.1f}x the memory (at most {most}x)"
    )
    judge(f"{title}, {size:,} to {10 * size:,}", figures, max(time, memory) <= most)


def growth():
    fit = "fit = rw.fit(**problem, seed=1)"
    for title, problem in {
        "rows and groups": "grouped(n)",
        "rows, skewed groups": "grouped(n, skewed=True)",
        "rows, 200 fixed levels": "grouped(n, fixed_levels=200)",
        "rows, no groups": "regression(n)",
        "rows, crossed": "crossed(n, 'binomial')",
    }.items():
        _grows(f"fit: {title}", f"problem = problems.{problem}", fit, 10**4, 20 if "crossed" in title else 12)
    _grows("fit: draws", "problem = problems.published('toenail') | {'draws': n}", fit, 4000, 12)
    for skewed in (False, True):
        setup = f"problem = problems.grouped(n, skewed={skewed}); {fit}"
        for title, work in {"predict": "fit.predict().summary()", "loo": "fit.loo()"}.items():
            _grows(f"{title}: rows{', skewed groups' * skewed}", setup, work, 10**4, 12)
    save = "with tempfile.TemporaryDirectory() as folder: fit.save(folder + '/saved.fit')"
    _grows("save: rows", f"problem = problems.grouped(n); {fit}", save, 10**4, 12)


def threads():
    usual = _core.threads()
    for title, problem, repeats, least in (
        ("seeds", problems.published("seeds"), 101, 0.95),
        ("bioassay", problems.published("bioassay"), 101, 0.95),
        ("verbagg", problems.published("verbagg"), 5, 1.7),
        ("one factor, 100,000 rows", problems.grouped(10**5), 5, 1.7),
        ("crossed, 100,000 rows", problems.crossed(10**5, "binomial"), 1, 1.7),
        ("no groups, 1,000,000 rows", problems.regression(10**6), 3, 1.7),
    ):
        times = []
        for count in (1, 2):
            rw.set_threads(count)
            times.append(fit_seconds(problem, repeats))
        gain = times[0] / times[1]
        judge(
            f"two threads: {title}",
            f"{1000 * times[0]:9.2f} ms to {1000 * times[1]:9.2f} ms  {gain:4.2f}x (at least {least}x)",
            gain >= least,
        )
    rw.set_threads(usual)
