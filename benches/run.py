"""Times reweigh through Python beside its peers, in one run. Exits 1 if a ratio falls short.

R with lme4 and glmmTMB must be on the PATH, or named by RSCRIPT.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import arviz
import dose
import numpy as np
import problems
import scaling
import statsmodels.api as sm
import versus_bambi
from scipy import special
from timing import RSCRIPT, compare, compare_all, fit_seconds, in_new_process, judge, r_seconds, seconds, shortfalls

import reweigh as rw
from reweigh import _core


def numpy_grids(x, n, y, a, b):
    """Ways to write the grid in NumPy, of which the fastest counts."""
    constant = (special.gammaln(n + 1) - special.gammaln(y + 1) - special.gammaln(n - y + 1)).sum()
    linear = y.sum() * a[:, None] + y @ x * b + constant

    def by_rows(softplus):
        total = linear.copy()
        for row_x, row_n in zip(x, n, strict=True):
            total -= row_n * softplus(a[:, None] + b * row_x)
        return total

    def stable(eta):
        return np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta)))

    return [
        lambda: by_rows(lambda eta: np.logaddexp(0, eta)),
        lambda: by_rows(stable),
        lambda: by_rows(lambda eta: np.log1p(np.exp(eta, out=eta), out=eta)),
        lambda: linear - stable(a[:, None, None] + b[:, None] * x) @ n,
    ]


def kernels():
    rng = np.random.default_rng(1)
    for n_rows, side in ((4, 1000), (1000, 100)):
        x, n = rng.normal(0, 0.6, n_rows), np.full(n_rows, 5.0)
        y, a, b = (
            rng.binomial(5, special.expit(1 + 8 * x)).astype(float),
            np.linspace(-1.5, 7, side),
            np.linspace(-5, 35, side),
        )

        def ours(x=x, n=n, y=y, a=a, b=b):
            return rw.log_likelihood_grid(
                "y ~ x", {"x": x, "n": n, "y": y}, axes={"Intercept": a, "x": b}, family="binomial", trials="n"
            )

        peers = numpy_grids(x, n, y, a, b)
        for peer in peers:
            np.testing.assert_allclose(ours(), peer(), rtol=1e-9)
        compare(f"grid, {n_rows:,} rows x {side**2:,} points", seconds(ours, 25), "NumPy", min(map(seconds, peers)), 4)
    for shape, least, repeats in (((4000, 5000), 10, 3), ((4000,), 4, 200), ((10**6,), 4, 7)):
        ratios = rng.standard_t(8, shape)
        by_column = np.ascontiguousarray(ratios.T)
        theirs = seconds(lambda by_column=by_column: arviz.psislw(by_column), repeats)
        compare(
            f"PSIS, {' x '.join(f'{size:,}' for size in shape)}",
            seconds(lambda ratios=ratios: rw.psis(ratios), repeats),
            "ArviZ",
            theirs,
            least,
        )
    for size, repeats in ((4000, 500), (10**6, 7)):
        log_weights = rng.standard_normal(size)

        def choice(log_weights=log_weights, size=size):
            weights = np.exp(log_weights - log_weights.max())
            return rng.choice(size, size, p=weights / weights.sum())

        ours = seconds(lambda log_weights=log_weights, size=size: rw.resample(log_weights, size, seed=1), repeats)
        compare(f"resampling, {size:,}", ours, "NumPy", seconds(choice, repeats), 8)


def mixed_models():
    for title, names, each, overall in (
        ("one factor", problems.ONE_FACTOR, 2, 4),
        ("several factors", problems.SEVERAL_FACTORS, 0.3, 1),
    ):
        peers = {name: r_seconds(problems.published(name)) for name in names}
        for level in reversed([level for level in _core.instruction_sets() if level not in ("sse2", "scalar")]):
            _core.set_instruction_set(level)
            ratios = [
                compare(f"{name}, {level}", fit_seconds(problems.published(name)), *peers[name], each) for name in names
            ]
            compare_all(f"{title}, {level}", ratios, overall)


def large():
    for n_rows in (10**5, 10**6):
        problem = problems.grouped(n_rows)
        compare(
            f"binary, one factor, {n_rows:,} rows", fit_seconds(problem, 3), *r_seconds(problem, ["glmmTMB"], 1), 10
        )
    peak = scaling.measure("problem = problems.grouped(10**6)", "rw.fit(**problem, seed=1).summary()")[1]
    judge("the same, peak memory", f"{peak:9.0f} MB (under 1,500 MB)", peak < 1500)
    for family, peers in (("gaussian", ["lme4", "glmmTMB"]), ("binomial", ["glmmTMB", "lme4"])):
        problem = problems.crossed(10**5, family)
        compare(f"crossed, {family}, 100,000 rows", fit_seconds(problem, 3), *r_seconds(problem, peers, 1), 1)
    for family, theirs in (("binomial", sm.families.Binomial()), ("gaussian", sm.families.Gaussian())):
        problem = problems.regression(10**6, family)
        y, design = problem["data"]["y"], sm.add_constant(problem["data"].drop(columns="y"))
        peer = seconds(lambda y=y, design=design, theirs=theirs: sm.GLM(y, design, family=theirs).fit(), 1)
        compare(f"no groups, {family}, 1,000,000 rows", fit_seconds(problem, 3), "statsmodels", peer, 1)


def shapes():
    """Many kinds of model on simulated data, against the peer that is faster for the family."""
    for family in ("gaussian", "binomial", "poisson", "negative_binomial"):
        counts = (500, 5000, 50_000) if family == "gaussian" else (500, 5000)
        cases = {f"{n:,} rows, {terms}": problems.shaped(n, family, terms) for n in counts for terms in problems.SHAPES}
        if family in ("gaussian", "binomial"):
            cases |= {f"{a} subjects x {b} items": problems.maximal(a, b, family) for a, b in ((40, 24), (100, 64))}
        if family == "binomial":
            cases["10,000 rows, 200 fixed levels"] = problems.grouped(10**4, fixed_levels=200)
        peer = ["lme4" if family == "gaussian" else "glmmTMB"]
        ratios = [compare(name, fit_seconds(each, 5), *r_seconds(each, peer, 1), 0.3) for name, each in cases.items()]
        compare_all(family, ratios, 2)


def command_line():
    """Whole processes, from a CSV file to a printed summary."""
    script = "given <- commandArgs(TRUE); glmmTMB::glmmTMB(as.formula(given[2]), read.csv(given[1]), binomial)"
    for title, problem in (("toenail", problems.published("toenail")), ("100,000 rows", problems.grouped(10**5))):
        with tempfile.TemporaryDirectory() as folder:
            problem["data"].to_csv(file := Path(folder) / "data.csv", index=False)
            ours = [sys.executable, "-m", "reweigh", "fit", file, problem["formula"], "--family", "binomial"]
            times = [
                seconds(lambda command=command: subprocess.run(command, check=True, capture_output=True), 2)
                for command in (ours, [RSCRIPT, "-e", script, file, problem["formula"]])
            ]
        compare(f"reweigh fit, {title}", times[0], "glmmTMB", times[1], 2)


def start_up():
    fit = "rw.fit('y ~ x1 + x2 + (1 | plate)', rw.datasets.load('seeds'), family='binomial', trials='n').summary()"
    scripts = (f"import reweigh as rw; {fit}", "import numpy, pandas, formulaic")
    ours, theirs = np.min([[in_new_process(script)[0] for script in scripts] for _ in range(10)], axis=0)
    compare("a script that fits seeds", ours, "bare imports", theirs, 1 / 1.25)


SECTIONS = {
    "kernels": kernels,
    "mixed": mixed_models,
    "shapes": shapes,
    "start": start_up,
    "command": command_line,
    "threads": scaling.threads,
    "growth": scaling.growth,
    "large": large,
    "dose": dose.main,
    "bambi": versus_bambi.main,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all by default")
    warnings.simplefilter("ignore")
    for section in parser.parse_args().sections or SECTIONS:
        SECTIONS[section]()
    sys.exit(f"Short: {'; '.join(shortfalls)}" if shortfalls else 0)
