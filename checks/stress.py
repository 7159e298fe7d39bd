"""Tries to break reweigh with random models on awkward data, fuzzing, threads and input past its limits.

Four parts compare it with truths from outside its samplers. Prints each failure, and exits with 1 if there was any.
`--only N` reruns one case of the first part named, and prints its steps.
"""

import argparse
import multiprocessing
import re
import sys
import time
import traceback
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from stress_cases import make_case
from stress_fuzz import fuzz_files, fuzz_formulas
from stress_limits import check_limits
from truths import MOST_STANDARD_ERRORS, leave_one_out, likelihood, scales, two_ways

import reweigh as rw

MOST_FIT_ERRORS = 0.005
MOST_TRUTH_FIT_ERRORS = 0.02
SLOW_SECONDS, HANG_SECONDS = 5, 300
COMPARED_EVERY, DRAWS, LONG_DRAWS = 25, 4000, 20_000
# The models that well-formed data can still rule out under default priors.
FAIR_REFUSAL = re.compile(
    "has one level|one row for each level|sigma has no posterior|Every row has a missing|'scale\\(x\\)' is nan"
)
TRUTHS = {"scales": scales, "likelihood": likelihood, "loo": leave_one_out, "two-ways": two_ways}
PARTS = ("fits", *TRUTHS, "threads", "formulas", "files", "limits")


@dataclass(frozen=True)
class Outcome:
    kind: str
    """The method that gave the draws; or "InputError", "FitError" or "failure"."""
    detail: str = ""
    seconds: float = 0.0
    distance: float | None = None
    """From a long run of NUTS, in standard errors."""


def distance_from_nuts(fit, case):
    """Compares the share of draws below the long run's quantiles, which works for heavy tails too."""
    try:
        long = rw.fit(**case.arguments | {"method": "nuts", "draws": LONG_DRAWS, "seed": case.arguments["seed"] + 1})
    except rw.FitError:
        return None
    if not long.diagnostics.ok:
        return None
    shares = np.array([0.05, 0.5, 0.95])[:, None]
    below = (fit.draws.to_numpy()[:, None] < np.quantile(long.draws, shares[:, 0], axis=0)).mean(axis=0)
    # Both runs promise an ESS of a quarter of their draws.
    return float((np.abs(below - shares) / np.sqrt(shares * (1 - shares) * (4 / DRAWS + 4 / LONG_DRAWS))).max())


def judge(fit, case):
    checks = {
        "invalid data were accepted": not case.is_spoiled,
        "the draws are unchecked": fit.diagnostics.ok and fit.diagnostics.ess >= DRAWS / 4,
        "the draws are not finite": len(fit.draws) == DRAWS and np.isfinite(fit.draws.to_numpy()).all(),
        "the summary is not finite": np.isfinite(fit.summary()[["2.5%", "50%", "97.5%", "ess"]].to_numpy()).all(),
        "the predictions are not finite": np.isfinite(fit.predict(scale="link").draws).all(),
    }
    problems = [problem for problem, holds in checks.items() if not holds]
    return Outcome("failure" if problems else fit.diagnostics.method, " ".join(problems or fit.diagnostics.steps))


def run_case(seed, number, compare):
    case, started = make_case(seed, number), time.process_time()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", rw.DataWarning)
        try:
            fit = rw.fit(**case.arguments, draws=DRAWS)
            seconds = time.process_time() - started
            outcome = judge(fit, case)
            return replace(outcome, seconds=seconds, distance=distance_from_nuts(fit, case) if compare else None)
        except rw.InputError as error:
            is_improper = not case.has_default_priors and "improper" in str(error)
            is_fair = case.is_spoiled or is_improper or FAIR_REFUSAL.search(str(error))
            outcome = Outcome("InputError" if is_fair else "failure", f"refused: {error}")
        except rw.FitError as error:
            outcome = Outcome("failure" if case.is_spoiled else "FitError", " ".join(error.diagnostics.steps))
        except BaseException:  # A Rust panic is no Exception.
            outcome = Outcome("failure", traceback.format_exc(limit=-3))
    return replace(outcome, seconds=time.process_time() - started)


class Worker:
    """Runs functions in another process, so that a hang or a crash is a result like any other."""

    def __init__(self):
        self.pool = multiprocessing.get_context("spawn").Pool(1)

    def run(self, function, *arguments, seconds=HANG_SECONDS):
        """The function's result, or None if none came in time."""
        try:
            return self.pool.apply_async(function, arguments).get(seconds)
        except multiprocessing.TimeoutError:
            self.pool.terminate()
            self.__init__()
            return None


def check_fits(worker, seed, numbers):
    failures, kinds, default_kinds, distances = [], Counter(), Counter(), []
    for number in numbers:
        case = make_case(seed, number)
        outcome = worker.run(run_case, seed, number, number % COMPARED_EVERY == 0)
        outcome = outcome or Outcome("failure", "hung or crashed", HANG_SECONDS)
        if outcome.distance is not None:
            distances.append(outcome.distance)
            if outcome.distance > MOST_STANDARD_ERRORS:
                outcome = replace(outcome, kind="failure", detail=f"{outcome.distance:.1f} standard errors from NUTS")
        kinds[outcome.kind] += 1
        default_kinds[outcome.kind] += case.has_default_priors and outcome.kind != "InputError"
        if outcome.kind == "failure":
            failures.append(f"case {number}: {case}: {outcome.detail}")
        if outcome.kind in ("failure", "FitError") or outcome.seconds > SLOW_SECONDS:
            print(f"  case {number}: {outcome.kind} after {outcome.seconds:.1f} s of CPU: {case}", flush=True)
    share = default_kinds["FitError"] / max(default_kinds.total(), 1)
    print(f"  outcomes: {', '.join(f'{count} {kind}' for kind, count in kinds.most_common())}")
    print(f"  FitError in {default_kinds['FitError']} of {default_kinds.total()} valid models under default priors")
    print(f"  {len(distances)} compared with NUTS: at most {max(distances, default=0):.1f} standard errors apart")
    if share > MOST_FIT_ERRORS:
        failures.append(f"{share:.2%} of valid models under default priors end in FitError, over {MOST_FIT_ERRORS:.1%}")
    return failures


def run_truth(part, seed, number):
    """The verdict; or what was raised, as text."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return TRUTHS[part].run(np.random.default_rng([seed, PARTS.index(part), number]))
        except rw.FitError as error:
            return f"FitError: {' '.join(error.diagnostics.steps)}"
        except BaseException:  # A Rust panic is no Exception.
            return traceback.format_exc(limit=-3)


def check_truths(worker, part, seed, numbers):
    """A FitError is no wrong answer, so only their share is limited."""
    failures, errors, n_fit_errors = [], [], 0
    for number in numbers:
        verdict = worker.run(run_truth, part, seed, number) or "hung or crashed"
        if isinstance(verdict, str) and verdict.startswith("FitError"):
            n_fit_errors += 1
            print(f"  case {number}: FitError", flush=True)
        elif isinstance(verdict, str):
            failures.append(f"case {number}: {verdict}")
        elif verdict.error is not None:
            errors.append(verdict.error)
            if not verdict.error <= 1:
                failures.append(f"case {number}: {verdict.case}: {verdict.error:.2f} of the limit: {verdict.detail}")
    print(f"  {len(errors)} of {len(numbers)} compared: at most {max(errors, default=0):.2f} of the limit")
    if n_fit_errors > max(MOST_TRUTH_FIT_ERRORS * len(numbers), 1):
        failures.append(f"{n_fit_errors} of {len(numbers)} end in FitError")
    return failures


def check_threads(seed, count):
    def result(case):
        try:
            fit = rw.fit(**case.arguments, draws=400)
        except (rw.InputError, rw.FitError) as error:
            return str(error)
        return fit.draws.to_numpy().tobytes(), fit.predict(scale="link").draws.tobytes()

    cases = [make_case(seed, number) for number in range(count)]
    with warnings.catch_warnings(action="ignore", category=rw.DataWarning), ThreadPoolExecutor(4) as pool:
        serial, threaded = list(map(result, cases)), list(pool.map(result, cases))
    return [f"case {number} differs in a thread" for number in range(count) if serial[number] != threaded[number]]


def show_case(seed, number):
    case = make_case(seed, number)
    print(case, case.arguments.get("priors", "Default priors."), sep="\n")
    outcome = run_case(seed, number, compare=True)
    print(f"{outcome.kind} after {outcome.seconds:.2f} s of CPU", outcome.detail.replace(". ", ".\n"), sep="\n")
    if outcome.distance is not None:
        print(f"{outcome.distance:.1f} standard errors from a long run of NUTS")
    return outcome.kind == "failure" or (outcome.distance or 0) > MOST_STANDARD_ERRORS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=5000, help="how many cases; the other parts grow with it")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--first", type=int, default=0, help="the first case's number")
    parser.add_argument("--only", type=int, metavar="N", help="rerun this case alone, and print its steps")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    seed, count = options.seed, options.fits
    if options.only is not None and options.parts[0] in TRUTHS:
        print(verdict := run_truth(options.parts[0], seed, options.only))
        return int(isinstance(verdict, str) or (verdict.error or 0) > 1)
    if options.only is not None:
        return int(show_case(seed, options.only))
    worker, seconds, n_failures = Worker(), HANG_SECONDS + count, 0
    parts = {
        "fits": lambda: check_fits(worker, seed, range(options.first, options.first + count)),
        "threads": lambda: worker.run(check_threads, seed, max(count // 50, 8), seconds=seconds),
        "formulas": lambda: worker.run(fuzz_formulas, seed, 20 * count, seconds=seconds),
        "files": lambda: worker.run(fuzz_files, seed, count, seconds=seconds),
        "limits": lambda: worker.run(check_limits),
    }
    some = range(options.first, options.first + count // 10)
    parts |= {name: partial(check_truths, worker, name, seed, some) for name in TRUTHS}
    for name in options.parts:
        print(f"{name}:", flush=True)
        failures = parts[name]()
        failures = ["hung or crashed"] if failures is None else failures
        print(*(f"  FAILED {failure}" for failure in failures) if failures else ["  passed"], sep="\n", flush=True)
        n_failures += len(failures)
    worker.pool.terminate()
    return int(n_failures > 0)


if __name__ == "__main__":
    sys.exit(main())
