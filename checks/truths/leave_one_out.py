"""Leave-one-out on data with outliers, against ratios of marginal likelihoods that have closed forms."""

import numpy as np
from scipy import special

import reweigh as rw
from truths import MOST_STANDARD_ERRORS, Verdict, pick

FLAT = {"intercept": rw.Flat(), "coefficients": rw.Flat()}
LOG_SCALES = np.arange(-9, 7, 0.05)
# Pareto smoothing is slightly biased, whatever the Monte Carlo error.
ALLOWED_BIAS = 0.3


def with_outliers(rng, y, sizes):
    rows = rng.choice(len(y), pick(rng, [0, 1, 1, 2]), replace=False)
    y[rows] += pick(rng, sizes)
    return y


def regression(rng):
    """Flat coefficients integrate out exactly, which leaves one integral over sigma."""
    count = pick(rng, [10, 20, 60])
    x = rng.standard_t(pick(rng, [1.5, 30]), count)
    y = with_outliers(rng, x + rng.normal(size=count), [4, 8, 20, 60])

    def log_evidence(rows):
        columns = np.column_stack([np.ones(count), x])[rows]
        squares, df = np.linalg.lstsq(columns, y[rows])[1][0], len(columns) - 2
        terms = (1 - df) * LOG_SCALES - 0.5 * squares * np.exp(-2 * LOG_SCALES) - 0.2 * np.exp(LOG_SCALES)
        return special.logsumexp(terms) - 0.5 * (df * np.log(2 * np.pi) + np.linalg.slogdet(columns.T @ columns)[1])

    options = {"family": "gaussian", "priors": rw.Priors(**FLAT, sigma=rw.Exponential(0.2))}
    return "y ~ x", {"x": x, "y": y}, options, log_evidence


def rates(rng):
    """A flat prior on the logarithm of each level's rate gives a gamma integral."""
    f = np.arange(pick(rng, [12, 30])) % 3
    y = with_outliers(rng, 1 + rng.poisson(pick(rng, [2, 30]), len(f)), [10, 40, 200])

    def log_evidence(rows):
        totals, sizes = np.bincount(f[rows], y[rows]), np.bincount(f[rows])
        return (special.gammaln(totals) - totals * np.log(sizes)).sum() - special.gammaln(y[rows] + 1).sum()

    return "y ~ C(f)", {"f": f, "y": y}, {"family": "poisson", "priors": rw.Priors(**FLAT)}, log_evidence


def chances(rng):
    """A flat prior on the logit gives a beta integral."""
    n = rng.integers(20, 200, pick(rng, [6, 15]))
    y = np.minimum(with_outliers(rng, 1 + rng.binomial(n, 0.1), [10, 50]), n - 1)

    def log_evidence(rows):
        ways = -np.log(n + 1) - special.betaln(y + 1, n - y + 1)
        return special.betaln(y[rows].sum(), (n - y)[rows].sum()) + ways[rows].sum()

    return "y ~ 1", {"n": n, "y": y}, {"family": "binomial", "trials": "n", "priors": rw.Priors(**FLAT)}, log_evidence


def grouped(rng):
    """The effects and a flat intercept integrate out exactly, which leaves a grid over the two scales."""
    g = np.repeat(np.arange(8), rng.integers([3, 3, 1, 1, 1, 1, 1, 1], 6))
    y = with_outliers(rng, rng.normal(0, pick(rng, [0.1, 1.5]), 8)[g] + rng.normal(size=len(g)), [4, 8, 20])
    log_sd, log_sigma = LOG_SCALES[::2, None], LOG_SCALES[(LOG_SCALES > -3) & (LOG_SCALES < 4)]

    def log_evidence(rows):
        codes = np.unique(g[rows], return_inverse=True)[1]
        sizes = np.bincount(codes)
        means = np.bincount(codes, y[rows]) / sizes
        variances = np.exp(2 * log_sd)[..., None] + np.exp(2 * log_sigma)[:, None] / sizes
        precision = (1 / variances).sum(axis=-1)
        misfit = (means**2 / variances).sum(axis=-1) - (means / variances).sum(axis=-1) ** 2 / precision
        misfit += np.square(y[rows] - means[codes]).sum() * np.exp(-2 * log_sigma) + np.log(precision)
        misfit += np.log(variances * sizes).sum(axis=-1) + 2 * (len(codes) - len(sizes)) * log_sigma
        log_prior = log_sd + log_sigma - 0.5 * (np.exp(log_sd) + np.exp(log_sigma))
        return special.logsumexp(log_prior - 0.5 * (misfit + len(codes) * np.log(2 * np.pi)))

    priors = rw.Priors(**FLAT, sd=rw.Exponential(0.5), sigma=rw.Exponential(0.5))
    return "y ~ (1 | g)", {"g": g, "y": y}, {"family": "gaussian", "priors": priors}, log_evidence


def run(rng):
    formula, data, options, log_evidence = pick(rng, [regression, rates, chances, grouped])(rng)
    loo = rw.fit(formula, data, seed=int(rng.integers(2**31)), **options).loo()
    rows = np.arange(len(data["y"]))
    case = f"{options['family']}, {formula}, {len(rows)} rows"
    if not loo.ok:
        return Verdict(case, None)
    exact = len(rows) * log_evidence(rows >= 0) - sum(log_evidence(rows != row) for row in rows)
    error = abs(loo.elpd_loo - exact) / (MOST_STANDARD_ERRORS * loo.mcse + ALLOWED_BIAS)
    return Verdict(case, error, f"{loo.elpd_loo:.2f} with an error of {loo.mcse:.2f}, against {exact:.2f}")
