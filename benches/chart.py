"""Draws docs/images/error-against-time.png: each tool's error on the toenail model, under the reference's priors."""

import subprocess
import time

import bambi
import matplotlib.pyplot as plt
import numpy as np
import nutpie
import problems
from timing import HERE, RSCRIPT

import reweigh as rw

CASE, EXPECTED = problems.case("toenail"), problems.reference("toenail")["parameters"]
NAMES = ["Intercept", "treatment[T.terbinafine]", "time", "treatment[T.terbinafine]:time", "sd(patientID)"]


def error(estimates):
    """The largest distance from the reference's medians, in posterior sds."""
    expected = [EXPECTED[name] for name in NAMES]
    return max(
        abs(estimate - each["quantiles"][3]) / each["sd"] for estimate, each in zip(estimates, expected, strict=True)
    )


def curve(medians, sizes, n_seeds):
    """The mean seconds and error at each size."""

    def run(size, seed):
        began = time.perf_counter()
        estimates = medians(size, seed)
        return time.perf_counter() - began, error(estimates)

    return np.array([np.mean([run(size, seed) for seed in range(n_seeds)], axis=0) for size in sizes]).T


def ours(draws, seed):
    return rw.fit(**CASE, draws=draws, seed=seed).summary().loc[NAMES, "50%"]


def bambi_sampler():
    wide, sd = bambi.Prior("Normal", mu=0, sigma=10), bambi.Prior("Exponential", lam=1)
    priors = {"Intercept": wide, "common": wide, "1|patientID": bambi.Prior("Normal", mu=0, sigma=sd)}
    data = CASE["data"].astype({"patientID": str})
    model = bambi.Model(CASE["formula"], data, family="bernoulli", priors=priors, center_predictors=False)
    model.build()
    compiled = nutpie.compile_pymc_model(model.backend.model)

    def medians(draws, seed):
        posterior = nutpie.sample(compiled, draws=draws, chains=2, seed=seed, progress_bar=False).posterior
        return [
            float(posterior[name].median())
            for name in ("Intercept", "treatment", "time", "treatment:time", "1|patientID_sigma")
        ]

    return medians


def main():
    _, ax = plt.subplots(figsize=(6.4, 3.8), layout="constrained")
    ax.plot(*curve(ours, [1000, 4000, 16_000, 64_000], 10), "o-", label="reweigh, 1,000 to 64,000 draws")
    ax.plot(*curve(bambi_sampler(), [250, 1000, 4000], 4), "s-", label="Bambi with nutpie, sampling alone")
    command = [RSCRIPT, HERE / "chart.R", problems.DATA / "cases" / "data" / "toenail.csv"]
    for line in subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines():
        name, seconds, *estimates = line.split(";")
        point = float(seconds), error(map(float, estimates))
        ax.plot(*point, "D", color="0.35")
        ax.annotate(name, point, xytext=(7, -3), textcoords="offset points")
    ax.set(xscale="log", yscale="log", xlabel="seconds", ylabel="largest error, in posterior sds")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False, loc="center left", bbox_to_anchor=(0, 0.65))
    plt.savefig(HERE.parent / "docs" / "images" / "error-against-time.png", dpi=130)


if __name__ == "__main__":
    main()
