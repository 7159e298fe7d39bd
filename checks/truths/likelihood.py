"""Regressions with clear data and awkward designs, against the likelihood alone.

Its maximum comes from Newton's method. Importance sampling from there gives its medians and sds, so that a skewed
likelihood is not mistaken for a prior's pull.
"""

import numpy as np
from scipy import special, stats

import reweigh as rw
from truths import Verdict, pick

# How far a default prior may move a median, in the likelihood's sds; and by what factor an interval's width.
MOST_PULL, MOST_STRETCH = 0.5, 1.4
LEVEL_SPREADS = {"logit": 3.0, "probit": 1.8, "poisson": 3.0}
# A peak is clear if it rests on this many events, and pins each step to this share of the prior's spread.
LEAST_EVENTS, WIDEST_PEAK = 5, 2 / 3
N_POINTS, LEAST_ESS = 8000, 800


def numbers(rng, count):
    """A predictor's values, and a version of them on the scale that the response follows."""
    shape = pick(rng, ["normal", "skewed", "far value", "far values", "doses", "mostly zero", "years"])
    x = rng.normal(size=count)
    if shape == "skewed":
        x = rng.lognormal(0, rng.uniform(1, 3), count) - 1
    elif shape.startswith("far"):
        x[: 1 if shape == "far value" else rng.integers(2, 6)] = pick(rng, [-1, 1, 1]) * 10 ** rng.uniform(1.5, 6)
    elif shape == "doses":
        x = rng.choice([0, 0.3, 1, 2, 3, 10, 100, 3000], count) - 1
    elif shape == "mostly zero":
        x = rng.exponential(1, count) * (rng.random(count) < 0.08)
    return shape, (x + 2000 * (shape == "years")) * 10.0 ** rng.integers(-3, 4), x


def design(rng):
    """A formula, its data, its columns by name, and the linear predictor."""
    count = pick(rng, [100, 300, 1000])
    shape, x, action = numbers(rng, count)
    shares = 1 / np.arange(1, pick(rng, [2, 3, 8]) + 1) ** pick(rng, [0, 1.5, 3])
    f = rng.choice(len(shares), count, p=shares / shares.sum())
    levels = {f"C(f)[T.{level}]": f == level for level in np.unique(f)[1:]}
    eta = rng.normal(-0.5, 1) + pick(rng, [0, 0.3, 1.5, 4]) * action
    terms, columns = pick(rng, ["x", "x + C(f)", "x + C(f)", "x * C(f)", "x * C(f)", "z + I(z**2)"]), {"x": x}
    z = rng.uniform(0, 2, count)
    if "f" in terms:
        columns |= levels
        eta += rng.normal(0, pick(rng, [0, 1, 4]), len(shares))[f]
    if "*" in terms and "f" in terms:
        columns |= {f"x:{name}": x * level for name, level in levels.items()}
        if rng.random() < 0.3:
            eta[f == f.max()] = -30  # A level that never responds.
    if "z" in terms:
        shape, columns = "niche", {"z": z, "I(z ** 2)": z**2}
        eta = 2 - pick(rng, [2, 10, 50, 200]) * (z - rng.uniform(0.3, 1.7)) ** 2
    return shape, terms, {"x": x, "z": z, "f": f}, {"Intercept": np.ones(count)} | columns, eta


def log_likelihoods(kind, y, n, eta):
    if kind == "poisson":
        return y * eta - np.exp(np.minimum(eta, 300))
    log_cdf = special.log_expit if kind == "logit" else special.log_ndtr
    return y * log_cdf(eta) + (n - y) * log_cdf(-eta)


def maximum(rows, columns):
    """The coefficients there and a root of their covariance, or None if the search does not settle."""
    point, step = np.zeros(columns.shape[1]), 1e-3
    for _ in range(200):
        below, here, above = (rows(columns @ point + side * step) for side in (-1, 0, 1))
        curvatures = np.maximum((2 * here - below - above) / step**2, 1e-30)
        root = np.linalg.inv(np.linalg.qr(columns * np.sqrt(curvatures)[:, None], mode="r"))
        standard = root.T @ (columns.T @ (above - below)) / (2 * step)
        if standard @ standard < 1e-9:
            return point, root
        trials = point + 0.5 ** np.arange(40)[:, None] * (root @ standard)
        point = trials[np.nanargmax(rows(trials @ columns.T).sum(axis=1))]
    return None


def flat_posterior(rng, rows, columns):
    """Equally weighted draws under flat priors, or None if the likelihood has no clear peak."""
    if np.linalg.matrix_rank(columns / np.maximum(np.abs(columns).max(axis=0), 1e-300)) < columns.shape[1]:
        return None
    if (peak := maximum(rows, columns)) is None:
        return None
    mean, root = peak
    proposal = stats.multivariate_t(np.zeros(len(mean)), df=5)
    for attempt in range(5):
        standard = proposal.rvs(N_POINTS, random_state=rng)
        points = mean + standard @ root.T
        log_weights = rows(points @ columns.T).sum(axis=1) - proposal.logpdf(standard)
        weights = special.softmax(log_weights)
        if (ess := 1 / (weights @ weights)) > LEAST_ESS * (1 if attempt else 4):
            return points[rng.choice(N_POINTS, N_POINTS, p=weights)]
        if ess < 3 * len(mean):
            return None
        mean, root = weights @ points, root @ np.linalg.cholesky(np.cov(standard.T, aweights=weights))
    return None


def is_separated(f, y, most):
    return np.array([not y[f == level].any() or (y[f == level] == most).all() for level in np.unique(f)])


def has_bounded_slope(x, f, y, most):
    """Whether the levels that are not separated bound the slope on both sides. The others' steps can absorb any."""

    def resists(rising):
        cells = ((rising[f == level], y[f == level]) for level in np.unique(f))
        return any(at[own > 0].min(initial=np.inf) < at[own < most].max(initial=-np.inf) for at, own in cells)

    return resists(x) and resists(-x)


def has_events(y, most):
    return min(y.sum(), np.sum(most - y)) >= LEAST_EVENTS


def bounded_levels(x, f, y, most):
    rows = {level: f == level for level in np.unique(f)}
    bounded = (level for level, own in rows.items() if has_bounded_slope(x[own], f[own], y[own], most))
    return [level for level in bounded if has_events(y[rows[level]], most)]


def typical_step(x):
    distances = np.abs(x - np.median(x))
    return np.median(distances[distances > 0])


def step_prior(f, y, most, names):
    """Rows whose products with the coefficients are independent, with the sd of one level's departure.

    A level with no events, or nothing else, has no maximum. The manual says that it departs from the others' mean.
    """
    levels, is_free = np.unique(f), is_separated(f, y, most)
    if is_free.all() or not any(name.startswith("C(f)") for name in names):
        return np.empty((0, len(names)))
    codes = np.array([[name == f"C(f)[T.{level}]" for name in names] for level in levels], dtype=float)
    covariance = np.eye(is_free.sum()) + 1 / (~is_free).sum()
    return np.linalg.solve(np.linalg.cholesky(covariance), codes[is_free] - codes[~is_free].mean(axis=0))


def run(rng):
    shape, terms, data, columns, eta = design(rng)
    kind, n = pick(rng, ["logit", "logit", "probit", "poisson"]), pick(rng, [1, 1, 20])
    if kind == "poisson":
        # A far value can only take a count towards zero.
        eta = -eta if eta.max() > 12 else eta
        y, options = rng.poisson(np.exp(np.minimum(eta, 12))), {"family": "poisson"}
    else:
        y = rng.binomial(n, special.expit(eta) if kind == "logit" else special.ndtr(0.6 * eta))
        options = {"family": "binomial", "link": kind, "trials": n}
    case = f"{kind}, y ~ {terms}, {len(y)} rows, {shape}"
    draws = rw.fit(f"y ~ {terms}", data | {"y": y}, seed=int(rng.integers(2**31)), **options).draws

    most = np.inf if kind == "poisson" else n
    if terms == "x * C(f)":
        # Each level has its own line, so those without a clear peak can be left out of the truth.
        is_kept = np.isin(data["f"], bounded_levels(data["x"], data["f"], y, most))
        if not is_kept[data["f"].argmin()]:
            return Verdict(case, None)
        y, data = y[is_kept], {name: values[is_kept] for name, values in data.items()}
        columns = {name: values[is_kept] for name, values in columns.items() if values[is_kept].any()}
    pseudo_rows = step_prior(data["f"], y, most, list(columns)) / LEVEL_SPREADS[kind]

    def rows(eta):
        return np.concatenate([log_likelihoods(kind, y, n, eta[..., : len(y)]), -0.5 * eta[..., len(y) :] ** 2], -1)

    if len(pseudo_rows) and not has_bounded_slope(data["x"], data["f"], y, most):
        return Verdict(case, None)
    flat = flat_posterior(rng, rows, np.vstack([np.column_stack(list(columns.values())), pseudo_rows]))
    if flat is None or not has_events(y, most):
        return Verdict(case, None)
    # A level that the data bound only far away on both sides has a plateau. There the prior of a step decides.
    pinned = [f"C(f)[T.{level}]" for level in np.unique(data["f"])[~is_separated(data["f"], y, most)]]
    slopes = [name for name in columns if name.startswith("x:") or (name == "x" and shape == "mostly zero")]
    sizes = [(name in pinned) + (name in slopes and typical_step(data["x"])) for name in columns]
    if max(flat.std(axis=0) * sizes) > WIDEST_PEAK * LEVEL_SPREADS[kind]:
        return Verdict(case, None)
    errors = {}
    for name, truth in zip(columns, flat.T, strict=True):
        pull = abs(draws[name].median() - np.median(truth)) / truth.std()
        stretch = np.ptp(np.quantile(truth, [0.1, 0.9])) / np.ptp(draws[name].quantile([0.1, 0.9]))
        errors[name] = max(pull / MOST_PULL, abs(np.log(stretch)) / np.log(MOST_STRETCH))
    worst = max(errors, key=errors.get)
    return Verdict(case, errors[worst], worst)
