"""Simulation-based calibration (Talts et al. 2018). Exits 1 if ranks are not uniform, or too many fits fail.

Parameters come from the prior and data from the model, both simulated here without reweigh. If the fits are right, the
truth's rank among the draws is uniform. Each parameter is ranked, as is one effect and the log likelihood, which
notices faults in the joint distribution that single parameters can hide (Modrak et al. 2023).
"""

import argparse
import sys
from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
from scipy import special, stats

import reweigh as rw

FAMILIES = ("binomial", "poisson", "negative_binomial", "gaussian")
STRUCTURES = {"no groups": "", "one factor": "+ (1 | a)", "slopes": "+ (1 + x | a)", "crossed": "+ (1 | a) + (1 | b)"}
PRIORS = rw.Priors(
    intercept=rw.Normal(0.5, 1),
    coefficients=rw.Normal(0, 1),
    sd=rw.Exponential(1.25),
    correlation=rw.LKJ(2),
    sigma=rw.Gamma(2, 2),
    shape=rw.Gamma(2, 0.5),
)
MOST_FAILED = 0.002
# The chance that a correct sampler fails the whole run.
FALSE_ALARM = 0.01


def simulate(family, structure, rng):
    """A data set of random size, the true parameters and effect, and the true log likelihood."""
    n_a, n_b = rng.integers(4, 16), rng.integers(4, 10)
    n = n_a * rng.integers(2, 7)
    n_b = min(n_b, n // 2)
    data = pd.DataFrame({"x": rng.uniform(-1.5, 1.5, n), "a": np.arange(n) % n_a, "b": rng.permutation(n) % n_b})
    truth = {"Intercept": rng.normal(0.5, 1), "x": rng.normal(0, 1)}
    eta = truth["Intercept"] + truth["x"] * data.x.to_numpy()
    if structure != "no groups":
        standard, truth["sd(a)"] = rng.standard_normal((2, n_a)), rng.exponential(0.8)
        truth["effect"] = truth["sd(a)"] * standard[0, 0]
        eta += truth["sd(a)"] * standard[0, data.a]
    if structure == "slopes":
        truth["sd(x|a)"], truth["cor(Intercept,x|a)"] = sd, cor = rng.exponential(0.8), 2 * rng.beta(2, 2) - 1
        eta += sd * (cor * standard[0] + np.sqrt(1 - cor**2) * standard[1])[data.a] * data.x.to_numpy()
    if structure == "crossed":
        truth["sd(b)"] = rng.exponential(0.8)
        eta += rng.normal(0, truth["sd(b)"], n_b)[data.b]
    if family == "binomial":
        data["n"] = rng.choice([1, 1, 3, 20])
        response = stats.binom(data.n, special.expit(eta))
    elif family == "gaussian":
        truth["sigma"] = rng.gamma(2, 0.5)
        response = stats.norm(eta, truth["sigma"])
    elif eta.max() > 20:
        # Choosing data sets by the data alone keeps ranks uniform; at such means, that is what this amounts to.
        return simulate(family, structure, rng)
    elif family == "poisson":
        response = stats.poisson(np.exp(eta))
    else:
        truth["shape"] = shape = rng.gamma(2, 2)
        response = stats.nbinom(shape, shape / (shape + np.exp(eta)))
    data["y"] = response.rvs(random_state=rng)
    truth["likelihood"] = (response.logpdf if family == "gaussian" else response.logpmf)(data.y).sum()
    return data, truth


def ranks(family, structure, n_simulations, seed):
    """Simulations x quantities, as shares of the draws, and how many fits took each route or failed."""
    rows, routes = [], Counter()
    for index in range(n_simulations):
        rng = np.random.default_rng([seed, FAMILIES.index(family), list(STRUCTURES).index(structure), index])
        data, truth = simulate(family, structure, rng)
        formula, trials = f"y ~ x {STRUCTURES[structure]}", "n" if family == "binomial" else None
        try:
            fit = rw.fit(formula, data, family=family, trials=trials, priors=PRIORS, seed=int(rng.integers(2**62)))
        except rw.FitError as error:
            print(f"  simulation {index}: {error}")
            routes["failed"] += 1
            continue
        routes[fit.diagnostics.method] += 1
        draws = fit.draws.assign(likelihood=fit.log_density["likelihood"])
        if "effect" in truth:
            draws["effect"] = fit.effects("a")[0]
        rows.append(
            {name: ((draws[name] < value).sum() + rng.random()) / (len(draws) + 1) for name, value in truth.items()}
        )
    return pd.DataFrame(rows), routes


def least_p_value(shares):
    """Over all quantities, of tests that the ranks are uniform and that their distances from the middle are."""
    tests = {name: [column, abs(2 * column - 1)] for name, column in shares.items()}
    p, name = min((stats.kstest(each, "uniform").pvalue, name) for name, both in tests.items() for each in both)
    return p, name, 2 * len(tests)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    p_values, n_tests, totals, pooled = [], 0, Counter(), []
    for family, structure in product(FAMILIES, STRUCTURES):
        shares, routes = ranks(family, structure, args.simulations, args.seed)
        p, name, count = least_p_value(shares)
        print(f"{family:18} {structure:11} least p {p:.4f} of {count:2} ({name}); {dict(routes)}", flush=True)
        p_values, n_tests, totals = [*p_values, p], n_tests + count, totals + routes
        pooled += list(shares.to_numpy().ravel())
    covered = {
        level: float(np.mean(abs(2 * np.array(pooled) - 1) < level).round(4)) for level in (0.5, 0.9, 0.95, 0.99)
    }
    print(f"Least p {min(p_values):.5f} of {n_tests} tests; the limit is {FALSE_ALARM / n_tests:.5f}.")
    print(f"Central intervals cover: {covered}. {totals['failed']} of {totals.total()} fits ended in FitError.")
    return min(p_values) < FALSE_ALARM / n_tests or totals["failed"] > MOST_FAILED * totals.total()


if __name__ == "__main__":
    sys.exit(main())
