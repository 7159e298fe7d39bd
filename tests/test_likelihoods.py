"""Every likelihood, at every SIMD level, against arithmetic with 60 digits and against adaptive integration."""

from functools import cache
from itertools import product

import mpmath as mp
import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

import reweigh as rw
from reweigh import _core
from reweigh.model.data import Observations

LINKS = ["logit", "probit", "cloglog"]
ETAS = sorted([0.0, *(sign * size for sign in (-1, 1) for size in (1e-9, 0.3, 1, 2.5, 5.5, 8.3, 20.7, 38, 120, 700))])
SUCCESSES = [(0, 0), (0, 1), (1, 1), (3, 10), (0, 500), (500, 500), (1, 10**9), (4 * 10**8, 10**9), (10**12, 10**12)]
COUNTS = [(count, 1) for count in (0, 1, 7, 170, 171, 10**5, 10**9, 10**12)]
# The logits of the natural mortality and of the ceiling.
CURVES = [(-np.inf, np.inf), (-460, np.inf), (-20, np.inf), (-1.4, np.inf), (20, np.inf), (-np.inf, 0.8), (-1.4, 20)]
# For each kernel: rows of response and trials, and values of the auxiliary parameter or of the further predictors.
KERNELS = {
    **{f"binomial/{link}": (SUCCESSES, [None]) for link in LINKS},
    **{f"binomial_curve/{link}": (SUCCESSES, CURVES) for link in LINKS},
    "poisson/log": (COUNTS, [None]),
    "negative_binomial/log": (COUNTS, [1e-30, 1e-4, 0.5, 1, 9.99, 300, 1e8, 1e20]),
    "gaussian/identity": ([(0, 1), (-2.5, 1), (1e9, 1)], [1e-30, 1e-3, 1, 7, 1e30]),
}
# Relative to the sum of the sizes of a log likelihood's terms, which bounds what rounding alone must lose.
TOLERANCE = 1e-13


@pytest.fixture(params=_core.instruction_sets(), autouse=True)
def level(request):
    _core.set_instruction_set(request.param)
    yield
    _core.set_instruction_set(_core.instruction_sets()[0])


def log_tails(link, eta):
    """ln p and ln(1 - p)."""
    if link == "cloglog":
        return mp.log(-mp.expm1(-mp.exp(eta))) if eta < 0 else mp.log1p(-mp.exp(-min(mp.exp(eta), 1e4))), -mp.exp(eta)
    smaller = 1 / (1 + mp.exp(abs(eta))) if link == "logit" else mp.ncdf(-abs(eta))
    return (mp.log(smaller), mp.log1p(-smaller))[:: 1 if eta < 0 else -1]


def exact_terms(kernel, y, n, eta, auxiliary):
    family, link = kernel.split("/")
    if family == "gaussian":
        return [-mp.log(2 * mp.pi) / 2, -mp.log(auxiliary), -(((y - eta) / auxiliary) ** 2) / 2]
    if family == "poisson":
        return [y * eta, -mp.exp(eta), -mp.loggamma(y + 1)]
    if family == "negative_binomial":
        gammas = mp.loggamma(y + auxiliary) - mp.loggamma(auxiliary) - y * mp.log(auxiliary)
        return [gammas, -mp.loggamma(y + 1), y * eta, -(y + auxiliary) * mp.log1p(mp.exp(eta) / auxiliary)]
    log_p, log_q = log_tails(link, eta)
    if family == "binomial_curve":
        (natural, spared), (ceiling, shortfall) = ((1 / (1 + mp.exp(-x)), 1 / (1 + mp.exp(x))) for x in auxiliary)
        log_p = mp.log(natural + spared * ceiling * mp.exp(log_p)) if natural else log_p + mp.log(ceiling)
        log_q = mp.log(spared) + (mp.log(shortfall + ceiling * mp.exp(log_q)) if shortfall else log_q)
    return [mp.loggamma(n + 1), -mp.loggamma(y + 1), -mp.loggamma(n - y + 1), y * log_p, (n - y) * log_q]


@cache
def exact_table(kernel):
    """The log likelihood and the size of its terms, each as rows x ETAS x auxiliary values."""
    rows, auxiliaries = KERNELS[kernel]
    found = []
    with mp.workdps(60):
        for (y, n), eta, auxiliary in product(rows, ETAS, auxiliaries):
            exact = mp.mpf(auxiliary) if isinstance(auxiliary, int | float) else auxiliary
            terms = exact_terms(kernel, mp.mpf(y), mp.mpf(n), mp.mpf(eta), exact)
            found.append((float(mp.fsum(terms)), float(1 + mp.fsum(terms, absolute=True))))
    return np.array(found).T.reshape(2, len(rows), len(ETAS), len(auxiliaries))


def worst_error(found, exact, sizes):
    """Where the exact value is beyond the range of floats, any hopeless likelihood will do, but not NaN."""
    in_range = exact > -1e300
    assert (found[~in_range] < -1e250).all()
    return np.max(np.abs(found[in_range] - exact[in_range]) / sizes[in_range])


def by_rows(kernel):
    rows, auxiliaries = KERNELS[kernel]
    y, n = np.array(rows, dtype=float).T.copy()
    eta = np.tile(np.repeat(ETAS, len(auxiliaries)), (len(rows), 1))
    values = np.array([[] if each is None else [each] for each in auxiliaries * len(ETAS)], dtype=float)
    if "curve" in kernel:
        further = np.repeat(values[:, 0].T[:, None], len(rows), axis=1)
        _core.row_log_likelihoods(kernel, Observations(y, n, np.ones(len(y))), np.empty((len(values), 0)), eta, further)
    else:
        _core.row_log_likelihoods(kernel, Observations(y, n), values, eta)
    return eta.reshape(len(rows), len(ETAS), -1)


def options(kernel):
    family, link = kernel.split("/")
    return {"family": family, "link": link, "trials": "n" if family == "binomial" else None}


def auxiliary_axes(kernel, values):
    name = {"negative_binomial/log": "shape", "gaussian/identity": "sigma"}.get(kernel)
    return {name: values} if name else {}


def on_grid(kernel, y, n):
    axes = {"Intercept": ETAS} | auxiliary_axes(kernel, KERNELS[kernel][1])
    return rw.log_likelihood_grid("y ~ 1", {"y": y, "n": n}, axes=axes, **options(kernel)).reshape(len(ETAS), -1)


PUBLIC = [kernel for kernel in KERNELS if "curve" not in kernel]


@pytest.mark.parametrize("kernel", KERNELS)
def test_rows_match_high_precision(kernel):
    assert worst_error(by_rows(kernel), *exact_table(kernel)) < TOLERANCE


@pytest.mark.parametrize("kernel", PUBLIC)
def test_grids_match_high_precision(kernel):
    (exact, sizes), rows = exact_table(kernel), KERNELS[kernel][0]
    for index, (y, n) in enumerate(rows):
        if n > 0:
            assert worst_error(on_grid(kernel, [y], [n]), exact[index], sizes[index]) < TOLERANCE
    with np.errstate(over="ignore"):
        assert worst_error(on_grid(kernel, *zip(*rows, strict=True)), exact.sum(0), sizes.sum(0)) < TOLERANCE


@pytest.mark.parametrize("link", LINKS)
def test_many_binary_rows_do_not_overflow_a_shared_logarithm(link):
    exact, sizes = (37 * table[1] + 64 * table[2] for table in exact_table(f"binomial/{link}"))
    assert worst_error(on_grid(f"binomial/{link}", [0] * 37 + [1] * 64, [1] * 101), exact, sizes) < TOLERANCE


@pytest.mark.parametrize("link", LINKS)
def test_a_likelihood_near_one_keeps_its_relative_precision(link):
    """A row of 10^12 successes multiplies ln p, so an absolute error of 1e-16 in it would show."""
    kernel = f"binomial/{link}"
    np.testing.assert_allclose(by_rows(kernel)[-1], exact_table(kernel)[0, -1], rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 7, 1), (3, 1, 5), (9, 2, 17), (2, 129, 3), (33, 31, 7)])
def test_odd_grids_follow_the_order_of_their_axes(shape):
    rng = np.random.default_rng(1)
    data = {"x": rng.normal(size=13), "z": rng.normal(size=13), "o": rng.normal(size=13), "y": rng.poisson(3, 13)}
    axes = {name: rng.normal(size=2 * size)[::2] for name, size in zip(["z", "Intercept", "x"], shape, strict=True)}
    z, intercept, x = (values[..., None] for values in np.meshgrid(*axes.values(), indexing="ij"))
    expected = stats.poisson.logpmf(data["y"], np.exp(intercept + x * data["x"] + z * data["z"] + data["o"])).sum(-1)
    found = rw.log_likelihood_grid("y ~ x + z + offset(o)", data, axes=axes, family="poisson")
    np.testing.assert_allclose(found, expected, rtol=1e-12)


GROUPED = {
    "g": np.array([0, 1, 1, 2, 2, 2, 2, 3, 3, 3]),
    "x": np.array([0.5, -1, 1.2, 0.1, -0.4, 0.9, 2, -1.5, 0.3, 1]),
    "y": np.array([0, 1, 4, 0, 0, 0, 0, 5, 30, 1]),
    "n": np.array([1, 1, 6, 1, 2, 1, 3, 9, 40, 1]),
}
INTERCEPTS, SLOPE, SDS, AUXILIARY = [-1.0, 0.7], 0.4, [1e-3, 0.6, 2.5], 1.7


def scipy_log_likelihood(kernel, y, n, eta):
    mean = np.exp(np.minimum(eta, 300))
    if kernel == "gaussian/identity":
        return -0.5 * ((y - eta) / AUXILIARY) ** 2 - np.log(AUXILIARY * np.sqrt(2 * np.pi))
    if kernel == "poisson/log":
        return y * eta - mean - special.gammaln(y + 1)
    if kernel == "negative_binomial/log":
        odds = mean / AUXILIARY
        return np.log(special.binom(y + AUXILIARY - 1, y)) + y * np.log(odds) - (y + AUXILIARY) * np.log1p(odds)
    log_p, log_q = {
        "binomial/logit": (special.log_expit(eta), special.log_expit(-eta)),
        "binomial/probit": (special.log_ndtr(eta), special.log_ndtr(-eta)),
        "binomial/cloglog": (np.log(-np.expm1(-mean)), -mean),
    }[kernel]
    return np.log(special.comb(n, y)) + y * log_p + (n - y) * log_q


@cache
def integrated_by_scipy(kernel, is_slope):
    def log_integral(intercept, sd, rows):
        x, y, n = (GROUPED[name][rows] for name in "xyn")

        def log_density(z):
            eta = intercept + SLOPE * x + sd * z * (x if is_slope else 1)
            return scipy_log_likelihood(kernel, y, n, eta).sum() - z * z / 2 - np.log(2 * np.pi) / 2

        peak = optimize.minimize_scalar(lambda z: -log_density(z), bounds=(-15, 15))
        ends = peak.x - 9, peak.x + 9
        mass = integrate.quad(lambda z: np.exp(log_density(z) + peak.fun), *ends, points=[peak.x], epsrel=1e-10)[0]
        return np.log(mass) - peak.fun

    groups = [GROUPED["g"] == level for level in range(4)]
    return np.array([[sum(log_integral(at, sd, rows) for rows in groups) for sd in SDS] for at in INTERCEPTS])


def integrated_on_grid(kernel, is_slope):
    term, name = ("0 + x", "sd(x|g)") if is_slope else ("1", "sd(g)")
    axes = {"Intercept": INTERCEPTS, name: SDS, "x": [SLOPE]} | auxiliary_axes(kernel, [AUXILIARY])
    return rw.log_likelihood_grid(f"y ~ x + ({term} | g)", GROUPED, axes=axes, **options(kernel)).reshape(2, 3)


@pytest.mark.parametrize("is_slope", [False, True])
@pytest.mark.parametrize("kernel", PUBLIC)
def test_effects_are_integrated_out(kernel, is_slope):
    """The grid adds nodes until the result changes by less than a part in a million."""
    found, expected = integrated_on_grid(kernel, is_slope), integrated_by_scipy(kernel, is_slope)
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6)


def test_two_normal_effects_match_the_joint_normal_density():
    g, x, y = (GROUPED[name] for name in "gxy")
    axes = {"Intercept": [0.7], "x": [0.4], "sd(g)": [2.0], "sd(x|g)": [0.6], "sigma": [1.7]}
    covariance = (g[:, None] == g) * (2.0**2 + 0.6**2 * np.outer(x, x)) + 1.7**2 * np.eye(len(g))
    found = rw.log_likelihood_grid("y ~ x + (1 + x || g)", GROUPED, axes=axes, family="gaussian")
    assert found.item() == pytest.approx(stats.multivariate_normal.logpdf(y, 0.7 + 0.4 * x, covariance), rel=1e-12)
