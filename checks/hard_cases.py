"""Simulated mixed models on which approximations go wrong: `auto` against a long run of NUTS, ours and NumPyro's.

For each parameter and three effects, the share of `auto`'s draws below each reference quantile should equal its level.
The gap is shown in standard errors, pooled over seeds. Exits 1 if one exceeds 4.5. It needs `numpyro` installed.
"""

import argparse
import sys
import time

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from scipy import special

import reweigh as rw

LEVELS = np.array([0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975])
PRIORS = rw.Priors(
    intercept=rw.Normal(0, 10), coefficients=rw.Normal(0, 10), sd=rw.Exponential(1), correlation=rw.LKJ(2)
)
N_SEEDS, MOST_GAP = 20, 4.5

# Family, rows in each level of a, sd(a), the sd of a second effect, the slope, and the grouping terms.
CASES = {
    "binary pairs, large sd": ("binomial", [2] * 150, 6, 0, 1, "(1 | a)"),
    "sd near zero": ("binomial", [10] * 40, 0.02, 0, 0.5, "(1 | a)"),
    "six levels": ("poisson", [12] * 6, 0.8, 0, 0.3, "(1 | a)"),
    "six levels, crossed": ("poisson", [20] * 6, 0.8, 0.4, 0.3, "(1 | a) + (1 | b)"),
    "near separation": ("binomial", [4] * 15, 0.5, 0, 7, "(1 | a)"),
    "nested binary, 1-3 rows": ("binomial", [1, 2, 3] * 50, 1.5, 1, 0.5, "(1 | a) + (1 | c)"),
    "strong binary slopes": ("binomial", [8] * 60, 2, 3, 1, "(1 + x | a)"),
}


def simulate(family, sizes, sd, other_sd, slope, terms, rng):
    a = np.repeat(np.arange(len(sizes)), sizes)
    data = pd.DataFrame({"x": rng.standard_normal(len(a)), "a": a, "b": np.arange(len(a)) % 7, "c": a // 4})
    other = rng.normal(0, other_sd, len(sizes) + 7)
    second = other[a] * data.x if "x" in terms else other[data.b if "b" in terms else data.c]
    eta = 0.3 + slope * data.x + rng.normal(0, sd, len(sizes))[a] + second
    return data.assign(y=rng.binomial(1, special.expit(eta)) if family == "binomial" else rng.poisson(np.exp(eta)))


def outside_draws(family, data, terms):
    def model():
        eta = numpyro.sample("Intercept", dist.Normal(0, 10)) + numpyro.sample("x", dist.Normal(0, 10)) * x
        for factor in (name for name in "abc" if f"| {name}" in terms):
            codes = data[factor].to_numpy()
            standard = numpyro.sample(f"z {factor}", dist.Normal().expand([codes.max() + 1]))
            eta += numpyro.deterministic(factor, numpyro.sample(f"sd({factor})", dist.Exponential(1)) * standard)[codes]
        if "x" in terms:
            cor = numpyro.deterministic("cor(Intercept,x|a)", 2 * numpyro.sample("half", dist.Beta(2, 2)) - 1)
            slopes = cor * standard + (1 - cor**2) ** 0.5 * numpyro.sample("z x", dist.Normal().expand(standard.shape))
            eta += numpyro.sample("sd(x|a)", dist.Exponential(1)) * slopes[codes] * x
        response = dist.Bernoulli(logits=eta) if family == "binomial" else dist.Poisson(jax.numpy.exp(eta))
        numpyro.sample("y", response, obs=data.y.to_numpy())

    x, sampler = data.x.to_numpy(), numpyro.infer.NUTS(model, target_accept_prob=0.95)
    run = numpyro.infer.MCMC(sampler, num_warmup=1000, num_samples=30_000, progress_bar=False)
    run.run(jax.random.key(1))
    draws = {name: np.asarray(values) for name, values in run.get_samples().items()}
    return draws | {f"a[{level}]": draws["a"][:, level] for level in range(3)}


def quantities(fit):
    return {name: column.to_numpy() for name, column in fit.draws.items()} | {
        f"a[{level}]": column.to_numpy() for level, column in fit.effects("a").iloc[:, :3].items()
    }


def worst_gap(fits, reference):
    gaps = {}
    for name in fits[0]:
        quantiles = np.quantile(reference[name], LEVELS)
        below = (reference[name][None, :, None] <= quantiles).astype(float)
        variance = (
            LEVELS * (1 - LEVELS) * (1 / (1000 * len(fits)) + 1 / numpyro.diagnostics.effective_sample_size(below))
        )
        shares = np.mean([(fit[name][:, None] <= quantiles).mean(axis=0) for fit in fits], axis=0)
        gaps[name] = (np.abs(shares - LEVELS) / np.sqrt(variance)).max()
    return max((gap, name) for name, gap in gaps.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    rng, worst = np.random.default_rng(parser.parse_args().seed), 0
    numpyro.enable_x64()
    for name, (family, *design, terms) in CASES.items():
        data = simulate(family, *design, terms, rng)
        options = {"formula": f"y ~ x + {terms}", "data": data, "family": family, "priors": PRIORS}
        began = time.perf_counter()
        fits = [rw.fit(**options, seed=seed) for seed in range(N_SEEDS)]
        line = f"{name:24} {1000 * (time.perf_counter() - began) / N_SEEDS:5.0f} ms {fits[0].diagnostics.method:11}"
        ours = rw.fit(**options, method="nuts", draws=80_000, seed=N_SEEDS)
        for source, reference in (("our NUTS", quantities(ours)), ("NumPyro", outside_draws(family, data, terms))):
            gap, where = worst_gap([quantities(fit) for fit in fits], reference)
            line, worst = f"{line} {source} {gap:.1f} ({where})", max(worst, gap)
        print(line, flush=True)
    return bool(worst > MOST_GAP)


if __name__ == "__main__":
    sys.exit(main())
