"""The core's models with several predictors, priors with parents, and steps, against brute force."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import optimize, special, stats

from reweigh import _core

CDFS = {"logit": special.expit, "probit": special.ndtr, "cloglog": lambda eta: -np.expm1(-np.exp(np.minimum(eta, 50)))}
# A change in each link's predictor that is worth about one logit, rounded up.
UNITS = {"logit": 1.0, "probit": 0.64, "cloglog": 0.73}
NO_RULE = (np.zeros((1, 0)), np.zeros(1), 0.01)


def hermite_rule(n_nodes):
    nodes, weights = np.polynomial.hermite_e.hermegauss(n_nodes)
    return nodes[:, None], np.log(weights / weights.sum()) + nodes**2 / 2, 1e-8


def rows_of(response, trials, known=None):
    response, trials = (np.array(column, float) for column in np.broadcast_arrays(response, trials))
    return SimpleNamespace(response=response, trials=trials, known=None if known is None else np.array(known, float))


def predictor(offset, *columns):
    offset = np.array(offset, float)
    return SimpleNamespace(offset=offset, columns=np.array(columns, float).reshape(len(columns), len(offset)))


def term(levels, on=0, design=1.0, has_steps=False):
    """One effect for each level, whose sd has a standard exponential prior."""
    return SimpleNamespace(
        predictor=on,
        levels=np.array(levels, np.uint32),
        n_levels=max(levels) + 1,
        nest=on,
        design=np.ones((1, len(levels))) * design,
        has_steps=has_steps,
        blocks=[SimpleNamespace(sds=[("gamma", (1.0, 1.0))], concentration=1.0)],
    )


def prior(shapes, parents=None, combinations=None):
    parents = parents or {}
    return SimpleNamespace(
        combinations=np.eye(len(shapes)) if combinations is None else combinations,
        coefficients=[SimpleNamespace(shape=shape, parent=parents.get(at)) for at, shape in enumerate(shapes)],
        auxiliary=[],
        log_normaliser=0.0,
    )


def flat(count):
    return prior([("flat", ())] * count)


def curve(link, known, eta):
    mortality = special.expit(eta[1])
    return mortality + (1 - mortality) * known * special.expit(eta[2]) * CDFS[link](eta[0])


def log_posterior(kernel, point):
    log_prior, _, _ = kernel.prior_table(point[None])
    return (kernel.log_likelihood(point[None], NO_RULE) + log_prior)[0]


def slopes(function, at, step=1e-5):
    """Central differences along each axis of the argument, which come first in the result."""
    return np.array([(function(at + nudge) - function(at - nudge)) / (2 * step) for nudge in step * np.eye(len(at))])


class Example:
    """A curve with controls, and dense and sparse columns in every predictor. `on` lists the terms' predictors."""

    N_ROWS = 150
    BEND = 0.7

    def __init__(self, link, on=()):
        rng = np.random.default_rng(1)
        index = np.arange(self.N_ROWS)
        ones = np.ones(self.N_ROWS)
        dose = rng.normal(size=self.N_ROWS)
        self.link = link
        self.predictors = [
            predictor(0.1 * dose, ones, dose, index % 30 == 1),
            predictor(-ones, ones, index % 30 < 1, (index % 60 < 2) * dose),
            predictor(ones, ones, index % 30 == 1),
        ]
        self.terms = [term(index % (4 + at), on=at, design=1 + 0.1 * at * dose) for at in on]
        known = index % 7 > 0
        self.rows = rows_of(rng.binomial(30, curve(link, known, [2 * dose, -2, 2])), 30, known)
        shapes = (
            [("student_t", (3, 0, 2))] * 2 + [("normal", (0, 1)), ("logit_beta", (2, 5))] + [("normal", (0, 1))] * 4
        )
        self.combinations = np.eye(8) + 0.2 * np.eye(8, k=1)
        self.prior = prior(shapes, {0: SimpleNamespace(index=1, bend=self.BEND)}, self.combinations)
        self.kernel = _core.Model(f"binomial_curve/{link}", self.rows, self.predictors, self.terms, self.prior)

    def eta(self, coefficients, effects):
        own = np.split(coefficients, [3, 6])
        eta = [each.offset + part @ each.columns for each, part in zip(self.predictors, own, strict=True)]
        for each, values in zip(self.terms, effects, strict=True):
            eta[each.predictor] = eta[each.predictor] + values[..., each.levels] * each.design[0]
        return eta

    def probabilities(self, coefficients, effects):
        return curve(self.link, self.rows.known, self.eta(coefficients, effects))

    def row_log_likelihoods(self, coefficients, effects=()):
        return stats.binom.logpmf(self.rows.response, self.rows.trials, self.probabilities(coefficients, effects))

    def log_prior(self, coefficients):
        """Without its constant."""
        x = self.combinations @ coefficients
        width = np.hypot(self.BEND, x[1])
        students = -2 * np.log1p(np.array([x[0] / width, x[1]]) ** 2 / 12).sum() - np.log(width)
        logit_beta = 2 * special.log_expit(x[3]) + 5 * special.log_expit(-x[3])
        return students + logit_beta - 0.5 * (x[[2, 4, 5, 6, 7]] ** 2).sum()

    def split(self, latent):
        """The coefficients, and each term's effects."""
        firsts = dict(_core.Latent(self.kernel).spans)
        return latent[-8:], [latent[firsts[at] :][: each.n_levels] for at, each in enumerate(self.terms)]

    def log_joint(self, latent, log_sds):
        coefficients, effects = self.split(latent)
        of_effects = sum(stats.norm.logpdf(u, 0, sd).sum() for u, sd in zip(effects, np.exp(log_sds), strict=True))
        of_sds = (log_sds - np.exp(log_sds)).sum()
        return (
            self.row_log_likelihoods(coefficients, effects).sum() + self.log_prior(coefficients) + of_effects + of_sds
        )


@pytest.mark.parametrize("link", CDFS)
def test_the_curve_and_its_prior_match_scipy(link):
    example = Example(link)
    points = np.random.default_rng(2).normal(size=(11, 8))
    expected = [example.row_log_likelihoods(point).sum() for point in points]
    assert example.kernel.log_likelihood(points, NO_RULE) == pytest.approx(expected, rel=1e-10)
    assert example.kernel.prior_table(points)[0] == pytest.approx([example.log_prior(point) for point in points])


def test_a_grid_shifts_only_the_main_predictor():
    kernel = Example("logit").kernel
    axes = [np.linspace(-1, 1, 9), np.linspace(0, 2, 8), *np.full((6, 1), 0.3)]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 8)
    assert kernel.log_likelihood_grid(axes, NO_RULE) == pytest.approx(kernel.log_likelihood(points, NO_RULE))


@pytest.mark.parametrize("link", CDFS)
def test_rows_of_the_curve_match_scipy(link):
    rows = rows_of(np.arange(11), 10, np.arange(11) % 3 > 0)
    eta = np.random.default_rng(3).normal(size=(3, 11, 13))
    expected = stats.binom.logpmf(rows.response[:, None], 10, curve(link, rows.known[:, None], eta))
    _core.row_log_likelihoods(f"binomial_curve/{link}", rows, np.zeros((13, 0)), eta[0], eta[1:].copy())
    assert eta[0] == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("link", CDFS)
def test_no_mortality_and_no_ceiling_give_the_plain_binomial(link):
    rows = rows_of([0, 4, 10], 10, [1, 1, 1])
    plain = np.tile([-600.0, -300, -40, -1, 0, 3, 40, 300, 600], (3, 1))
    curved = plain.copy()
    further = np.stack([np.full(plain.shape, -np.inf), np.full(plain.shape, np.inf)])
    _core.row_log_likelihoods(f"binomial/{link}", rows, np.zeros((9, 0)), plain)
    _core.row_log_likelihoods(f"binomial_curve/{link}", rows, np.zeros((9, 0)), curved, further)
    assert curved == pytest.approx(plain, rel=1e-14, abs=0)


@pytest.mark.parametrize("link", CDFS)
def test_a_control_without_mortality_changes_no_mode(link):
    dose = [-1, 0, 1, 2, 0]
    main = predictor(np.zeros(5), np.ones(5), dose)
    predictors = [main, predictor(np.full(5, -np.inf)), predictor(np.full(5, np.inf))]
    curved = _core.Model(
        f"binomial_curve/{link}", rows_of([2, 1, 7, 9, 0], 10, [1, 1, 1, 1, 0]), predictors, [], flat(2)
    )
    plain = _core.Model(f"binomial/{link}", rows_of([2, 1, 7, 9, 0], [10, 10, 10, 10, 0]), [main], [], flat(2))
    mode, covariance = _core.Latent(curved).mode([], np.zeros(2))
    plain_mode, plain_covariance = _core.Latent(plain).mode([], np.zeros(2))
    assert mode == pytest.approx(plain_mode, abs=1e-3)
    assert covariance == pytest.approx(plain_covariance, rel=1e-3)


@pytest.mark.parametrize("link", CDFS)
def test_laplace_finds_the_mode_and_joins_the_predictors(link):
    example = Example(link, on=(0, 1, 2))
    latent = _core.Latent(example.kernel)
    log_sds = np.array([-0.5, -1.0, -0.7])
    mode, covariance = latent.mode(log_sds.tolist(), np.zeros(latent.size))
    assert np.abs(slopes(lambda at: example.log_joint(at, log_sds), mode)).max() < 0.03

    p = example.probabilities(*example.split(mode))
    jacobian = slopes(lambda at: example.probabilities(*example.split(at)), mode)
    precision = jacobian * (example.rows.trials / (p * (1 - p))) @ jacobian.T

    # The main predictor's information is at least half its true curvature.
    coefficients, effects = example.split(mode)
    nudges = 1e-3 * np.array([-1, 0, 1])[:, None] * np.eye(8)[0]
    below, at_mode, above = (example.row_log_likelihoods(coefficients + nudge, effects) for nudge in nudges)
    fisher = jacobian[-8] ** 2 * example.rows.trials / (p * (1 - p))
    excess = np.maximum((2 * at_mode - below - above) / 2e-6 - fisher, 0)
    main_design = slopes(lambda at: example.eta(*example.split(at))[0], mode)
    precision += main_design * excess @ main_design.T

    for positions, log_sd in zip(example.split(np.arange(latent.size))[1], log_sds, strict=True):
        precision[positions, positions] += np.exp(-2 * log_sd)

    def standardised(coefficients):
        x = example.combinations @ coefficients
        return np.array([x[0] / np.hypot(example.BEND, x[1]), *x[1:]])

    u = standardised(mode[-8:])
    curvatures = np.array([*4 / (12 + u[:2] ** 2), 1, 7 * special.expit(u[3]) * special.expit(-u[3]), 1, 1, 1, 1])
    directions = slopes(standardised, mode[-8:])
    precision[-8:, -8:] += directions * curvatures @ directions.T
    assert covariance == pytest.approx(np.linalg.inv(precision)[-8:, -8:], abs=1e-7)


@pytest.mark.parametrize("link", CDFS)
def test_the_whitened_density_has_its_gradient(link):
    example = Example(link, on=(0, 1, 2))
    latent = _core.Latent(example.kernel)
    scales = ([-0.5, -1.0, -0.7], (0.3 * np.eye(3)).tolist())
    whitened = latent.whiten(scales, (np.eye(8).tolist(), []), np.zeros(latent.size), 1)
    position = np.random.default_rng(4).normal(size=whitened.dimension)
    value, gradient = whitened.log_density(position[None])
    expected = slopes(lambda at: whitened.log_density(at[None])[0][0], position)
    assert gradient[0] == pytest.approx(expected, abs=1e-4)

    parameters = whitened.parameters(position[None])[0]
    _, log_jacobian = np.linalg.slogdet(slopes(lambda at: whitened.parameters(at[None])[0], position))
    assert value[0] == pytest.approx(example.log_joint(parameters[:-3], parameters[-3:]) + log_jacobian, abs=1e-5)


def test_quadrature_integrates_a_curves_effects_out():
    example = Example("logit", on=(0,))
    point = np.array([0, 1.8, 0, -1, 0, 0, 1, 0, -0.5])
    grid = np.linspace(-3, 3, 1201)
    by_row = example.row_log_likelihoods(point[:8], [np.tile(grid[:, None], 4)])
    by_level = by_row @ (example.terms[0].levels[:, None] == np.arange(4))
    log_weights = by_level + stats.norm.logpdf(grid, 0, np.exp(point[8]))[:, None] + np.log(grid[1] - grid[0])
    rule = hermite_rule(9)
    assert example.kernel.log_likelihood(point[None], rule)[0] == pytest.approx(special.logsumexp(log_weights, 0).sum())
    means = example.kernel.effects(point[None], rule, np.arange(4, dtype=np.uint32), None)
    assert means.ravel() == pytest.approx(grid @ special.softmax(log_weights, axis=0), abs=1e-6)


def test_quadrature_refuses_a_term_on_a_further_predictor():
    with pytest.raises(ValueError, match="main predictor"):
        Example("logit", on=(1,)).kernel.log_likelihood(np.zeros((1, 9)), hermite_rule(3))


def step_by_brute_force(link, trials, is_all, eta, sd):
    """The log likelihood of one dosed row, as a sum that is dense both across the step and across the effect."""
    main = np.union1d(np.linspace(-30, 30, 6001), eta[0] + sd * np.linspace(-10, 10, 4001))
    p = np.minimum(curve(link, 1, [main, eta[1], eta[2]]), 1)
    heights = (p if is_all else 1 - p) ** trials * np.exp(-0.5 * ((main - eta[0]) / sd) ** 2)
    return np.log(np.diff(main) @ (heights[1:] + heights[:-1]) / 2 / (sd * np.sqrt(2 * np.pi)))


@pytest.mark.parametrize("link", CDFS)
@pytest.mark.parametrize("trials", [1, 20, 10_000])
@pytest.mark.parametrize("is_all", [False, True])
@pytest.mark.parametrize("further", [None, (-3.0, 6.0), (1.0, np.inf)])
def test_a_step_under_a_large_sd_matches_brute_force(link, trials, is_all, further):
    if further and trials > 1000:
        # Otherwise the reference underflows.
        further = (further[0], np.inf) if is_all else (-np.inf, further[1])
    rows = rows_of([trials * is_all], trials, [1])
    predictors = [predictor([0], [1]), *(predictor([offset]) for offset in further or ())]
    family = "binomial_curve" if further else "binomial"
    kernel = _core.Model(f"{family}/{link}", rows, predictors, [term([0], design=-2, has_steps=True)], flat(1))
    # An sd that is too small for a step shares its vector with the others. Then come two very unlikely rows.
    cases = [(0.0, 0.01), (-36, 6), (36, 6)] if trials == 1 else []
    cases += [(distance * sd, sd) for sd in (2 * UNITS[link], 10, 1e4) for distance in (-2, 0, 3)]
    points = np.array([(eta, np.log(sd / 2)) for eta, sd in cases])
    expected = [
        step_by_brute_force(link, trials, is_all, [eta, *(further or (-np.inf, np.inf))], sd) for eta, sd in cases
    ]
    assert kernel.log_likelihood(points, hermite_rule(7)) == pytest.approx(expected, abs=1e-3)


def test_the_mode_of_a_steep_curve_with_many_subjects_is_found():
    """Fisher's information alone needs hundreds of steps here."""
    zeros = np.zeros(4)
    ones = np.ones(4)
    predictors = [predictor(zeros, ones, [0, -1.5, 0, 1.5]), predictor(zeros, ones), predictor(zeros, ones)]
    stated = prior([("student_t", (3, 0, 3))] * 2 + [("logit_beta", (1, 9)), ("logit_beta", (3, 1))])
    kernel = _core.Model("binomial_curve/cloglog", rows_of([0, 0, 5, 5000], 5000, [0, 1, 1, 1]), predictors, [], stated)
    mode, _ = _core.Latent(kernel).mode([], np.zeros(4))
    assert np.abs(slopes(lambda at: log_posterior(kernel, at), mode)).max() < 0.02


def test_a_prior_with_a_parent_has_its_mode_found():
    """Separated data leave the slope to the prior, where the intercept's width follows it."""
    main = predictor(np.zeros(4), np.ones(4), [0, 1, 2, 3])
    shapes = [("student_t", (3, 0, 2))] * 2
    stated = prior(shapes, {0: SimpleNamespace(index=1, bend=0.5)})
    kernel = _core.Model("binomial/logit", rows_of([0, 0, 10, 10], 10), [main], [], stated)
    mode, _ = _core.Latent(kernel).mode([], np.zeros(2))
    assert mode == pytest.approx(optimize.minimize(lambda at: -log_posterior(kernel, at), np.zeros(2)).x, abs=0.02)
