"""Bambi with nutpie on the published cases. Each runs in its own process, as `python versus_bambi.py NAME`."""

import json
import re
import sys
import time

import numpy as np
import problems
from timing import compare, compare_all, fit_seconds, in_new_process, seconds

import reweigh as rw

ESS, MOST_SECONDS = 1000, 30
LOGARITHMS = {"log": np.log, "log2": np.log2, "log10": np.log10}


def bambi_run(name):
    """Prints the seconds for compiling, and for sampling alone until every parameter's ESS reaches ours."""
    import arviz
    import bambi
    import nutpie

    problem = problems.published(name)
    formula, family = problem["formula"], problem["family"].replace("_", "")
    if trials := problem.get("trials"):
        formula = re.sub(r"^(\w+)", rf"p(\1, {trials})", formula)
    elif family == "binomial":
        family = "bernoulli"
    data = problem["data"].astype(dict.fromkeys(re.findall(r"\| (\w+)\)", formula), str))
    model = bambi.Model(
        formula,
        data,
        family=family,
        link=problem.get("link"),
        extra_namespace=LOGARITHMS,
    )
    model.build()
    compiled = nutpie.compile_pymc_model(model.backend.model)
    names, draws, ready = (
        [variable.name for variable in model.backend.model.free_RVs if "offset" not in variable.name],
        500,
        time.time(),
    )
    for _ in range(5):
        began = time.perf_counter()
        trace = nutpie.sample(compiled, draws=draws, chains=2, seed=1, progress_bar=False)
        sampling = time.perf_counter() - began
        ess = float(arviz.ess(trace, var_names=names).to_array().min())
        if ess >= ESS or sampling * ESS / ess > MOST_SECONDS:
            break
        draws = int(draws * min(1.1 * ESS / ess, 10))
    result = {"ready": ready, "sampling": sampling, "converged": ess >= ESS}
    if name == "verbagg":
        trace = model.fit(inference_method="nutpie", draws=2000, chains=2, random_seed=1, progressbar=False)
        result["predict"] = seconds(lambda: arviz.summary(model.predict(trace, inplace=False), var_names="p"), 1)
        result["loo"] = seconds(lambda: arviz.loo(model.compute_log_likelihood(trace, inplace=False)), 1)
    print(json.dumps(result))


def main():
    warm, cold = [], []
    for name, problem in problems.all_published().items():
        began = time.time()
        theirs = json.loads(
            in_new_process(f"import versus_bambi; versus_bambi.bambi_run({name!r})")[1].splitlines()[-1]
        )
        if "loo" in theirs:
            fit = rw.fit(**problem, seed=1)
            for use, work in (("predict", lambda fit=fit: fit.predict().summary()), ("loo", fit.loo)):
                compare(f"{name}, {use}", seconds(work, 1), "Bambi, ArviZ", theirs[use], 10)
        # A run that was given up is only a lower bound on the time that Bambi needs.
        peer = "Bambi" if theirs["converged"] else "Bambi, over"
        sampling = compare(f"{name}, sampling alone", fit_seconds(problem), peer, theirs["sampling"], 2)
        ours = in_new_process(f"import problems, reweigh as rw; rw.fit(**problems.published({name!r})).summary()")[0]
        whole = compare(f"{name}, new process", ours, peer, theirs["ready"] - began + theirs["sampling"], 1)
        if theirs["converged"]:
            warm.append(sampling)
            cold.append(whole)
    compare_all("sampling alone", warm, 10)
    compare_all("new process", cold, 10)


if __name__ == "__main__":
    bambi_run(sys.argv[1])
