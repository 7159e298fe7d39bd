"""Models with outlying and unequal groups, against a grid over their scales."""

import re

import numpy as np
from scipy import interpolate, special, stats

import reweigh as rw
from truths import SHARES, Verdict, pick, share_error

LOG_SDS = np.arange(-13, 6.5, 0.15)
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(32)
DENSITIES = {
    "Normal": lambda x, mean, sd: stats.norm.logpdf(x, mean, sd),
    "Exponential": lambda x, rate: -rate * x,
    "HalfNormal": lambda x, sd: -0.5 * (x / sd) ** 2,
    "StudentT": lambda x, df, mean, scale: stats.t.logpdf(x, df, mean, scale),
    "Gamma": lambda x, shape, rate: (shape - 1) * np.log(x) - rate * x,
}


def printed_prior(fit, name):
    """The prior's kind and numbers, read from the printout as a user would."""
    kind, numbers = re.match(r"(\w+)\((.*?)\)", fit.priors[name]).groups()
    return kind, [float(each) for each in numbers.split(",")]


def log_prior_of_log(fit, name, logs):
    kind, numbers = printed_prior(fit, name)
    return DENSITIES[kind](np.exp(logs), *numbers) + logs


def quantiles(axis, log_marginal):
    """A spline through the log density resolves peaks that are narrower than the grid's cells."""
    fine = np.linspace(axis[0], axis[-1], 20_000)
    floor = log_marginal.max() - 1e5
    mass = special.softmax(interpolate.make_interp_spline(axis, np.maximum(log_marginal, floor), k=5)(fine))
    return np.exp(np.interp(SHARES, mass.cumsum(), fine))


def groups(rng):
    """Each group's relative size and its effect, in standard deviations of one row. Most are alike."""
    count, n_outlying = pick(rng, [4, 8, 15, 30, 60]), pick(rng, [0, 1, 1, 1, 2, 3])
    sizes = np.ceil(pick(rng, [1, 3, 10, 50]) * rng.lognormal(0, pick(rng, [0, 1]), count)).astype(int) + 1
    effects = rng.normal(0, pick(rng, [0, 0, 0.1, 1]), count)
    outlying = rng.choice([-1, 1], n_outlying) * np.exp(rng.uniform(np.log(4), np.log(80)))
    return np.append(sizes, rng.integers(1, 3, n_outlying)), np.append(effects, outlying)


def some_priors(rng):
    scale = pick(
        rng, [rw.Exponential(pick(rng, [1, 3])), rw.HalfNormal(2), rw.StudentT(3, 0, 2.5), rw.Gamma(2, 1), None, None]
    )
    return rw.Priors(intercept=rw.Normal(0, 10), coefficients=rw.Normal(0, 10), sd=scale, sigma=scale)


def pooled(means, variances):
    """Of some normal estimates along the last axis: the log likelihood about their mean, that mean and its variance."""
    variance = 1 / (1 / variances).sum(axis=-1)
    mean = (means / variances).sum(axis=-1) * variance
    misfit = (np.square(means - mean[..., None]) / variances + np.log(variances)).sum(axis=-1)
    return -0.5 * (misfit - np.log(variance)), mean, variance


def normal_log_likelihood(means, variances):
    """With their common mean integrated out, under Normal(0, 10)."""
    about_mean, mean, variance = pooled(means, variances)
    return about_mean - 0.5 * (mean**2 / (variance + 100) + np.log(variance + 100))


def log_sigmas(y, squares, df):
    """An axis from below the scatter within groups to above that of all rows."""
    margin = 0.3 + 8 / np.sqrt(df)
    return np.arange(0.5 * np.log(squares / df) - margin, np.log(y.std()) + margin, min(0.6 / np.sqrt(df), 0.1))


def normal_case(rng, structure):
    """The data, and a function from a fit to each scale's axis and the log likelihood on their grid."""
    sizes, effects = groups(rng)
    g, variances = np.repeat(np.arange(len(sizes)), sizes), np.exp(2 * LOG_SDS)
    x = rng.choice([-1, 1], len(g)) * rng.uniform(0.5, 1.5, len(g)) if structure == "slope" else np.ones(len(g))
    tops = rng.permutation(len(sizes)) % pick(rng, [3, 5, max(len(sizes) - 2, 3)])
    y = effects[g] * x + rng.normal(size=len(g))
    information = np.bincount(g, x**2)
    means = np.bincount(g, x * y) / information
    squares, df = np.square(y - means[g] * x).sum(), len(g) - len(sizes)
    sigmas = log_sigmas(y, squares, df)
    within = -df * sigmas - 0.5 * squares * np.exp(-2 * sigmas)
    own = variances[:, None, None] + np.exp(2 * sigmas)[:, None] / information
    data = {"y": y, "x": x, "g": g, "top": tops[g]}
    if structure != "nested":
        formula, name = ("y ~ 0 + x + (0 + x | g)", "sd(x|g)") if structure == "slope" else ("y ~ (1 | g)", "sd(g)")
        return formula, data, {name: LOG_SDS, "sigma": sigmas}, normal_log_likelihood(means, own) + within
    parts = [pooled(means[tops == top], own[..., tops == top]) for top in np.unique(tops)]
    about_tops, top_means, top_variances = (np.stack(each, axis=-1) for each in zip(*parts, strict=True))
    between = np.array([normal_log_likelihood(top_means, top_variances + each) for each in variances])
    axes = {"sd(top)": LOG_SDS, "sd(g)": LOG_SDS, "sigma": sigmas}
    return "y ~ (1 | top) + (1 | g)", data, axes, between + about_tops.sum(axis=-1) + within


def integrated(family, y, n, intercepts, sd):
    """Each intercept's log likelihood, with one effect for each row integrated out by Gauss-Hermite quadrature."""
    cumulant = (lambda eta: np.logaddexp(0, eta)) if family == "binomial" else np.exp
    mean = special.expit if family == "binomial" else np.exp
    centre = intercepts[:, None]
    low, high = np.full((len(centre), len(y)), -2000.0), np.full((len(centre), len(y)), 40.0)
    for _ in range(45):
        mode = (low + high) / 2
        is_rising = y - n * mean(mode) > (mode - centre) / sd**2
        low, high = np.where(is_rising, mode, low), np.where(is_rising, high, mode)
    width = (n * mean(mode) * (1 - mean(mode) * (family == "binomial")) + sd**-2) ** -0.5
    eta = np.minimum(mode[..., None] + width[..., None] * NODES, 300)
    terms = y[:, None] * eta - n[:, None] * cumulant(eta) - 0.5 * ((eta - centre[..., None]) / sd) ** 2
    return (special.logsumexp(terms + NODES**2 / 2, b=WEIGHTS, axis=-1) + np.log(width / sd)).sum(axis=-1)


def count_case(rng, family):
    sizes, effects = groups(rng)
    most = pick(rng, [10, 100, 3000])
    n, base = np.where(np.abs(effects) < 4, sizes * most, sizes * pick(rng, [5, 25])), rng.uniform(-4, 0)
    eta = base + np.clip(effects / pick(rng, [5, 12]), -4, 4)
    y = rng.binomial(n, special.expit(eta)) if family == "binomial" else rng.poisson(n * np.exp(eta))
    share = (y.sum() + 0.5) / (n.sum() + 1)
    centre, error = special.logit(share) if family == "binomial" else np.log(share), (y.sum() + 1) ** -0.5
    # Evenly spaced near the pooled estimate, and in proportion to the distance beyond its standard error.
    steps = np.arange(-(reach := np.arcsinh(25 / error)), reach, 0.15)
    intercepts, log_sds = centre + error * np.sinh(steps), LOG_SDS[(LOG_SDS < 4)][::2]
    log_weights = np.log(np.cosh(steps)) - intercepts**2 / 200
    grid = [special.logsumexp(integrated(family, y, n, intercepts, np.exp(t)) + log_weights) for t in log_sds]
    formula = "y ~ (1 | g)" if family == "binomial" else "y ~ offset(log(n)) + (1 | g)"
    return formula, {"y": y, "n": n, "g": np.arange(len(y))}, {"sd(g)": log_sds}, np.array(grid)


def run(rng):
    kind = pick(rng, ["intercept", "intercept", "slope", "nested", "binomial", "poisson"])
    family = kind if kind in ("binomial", "poisson") else "gaussian"
    formula, data, axes, log_mass = normal_case(rng, kind) if family == "gaussian" else count_case(rng, family)
    options = {"trials": "n" if family == "binomial" else None, "priors": some_priors(rng)}
    fit = rw.fit(formula, data, family=family, seed=int(rng.integers(2**31)), **options)
    for name, logs in zip(axes, np.meshgrid(*axes.values(), indexing="ij", sparse=True), strict=True):
        log_mass = log_mass + log_prior_of_log(fit, name, logs)
    errors = {}
    for at, (name, axis) in enumerate(axes.items()):
        others = tuple(other for other in range(len(axes)) if other != at)
        errors[name] = share_error(fit.draws[name], quantiles(axis, special.logsumexp(log_mass, axis=others)))
    worst = max(errors, key=errors.get)
    return Verdict(f"{family}, {formula}", errors[worst], f"{worst}. {' '.join(fit.diagnostics.steps)}")
