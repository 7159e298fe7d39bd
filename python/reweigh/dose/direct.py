"""The fast route, for one assay without blocks: importance sampling of the models with and without row effects at once.

The coordinates are the position, the steepness, the logit of the mortality if there are controls, and a last one, w,
with a symmetric prior. The rows' sd grows with w from 0, and is 0 below it. So each model has a prior probability of one half, and the draws fall
in each in proportion to its marginal likelihood.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from reweigh import _core, seeds
from reweigh.arrays import Floats
from reweigh.dose.assay import Assay, as_data, row_factor
from reweigh.dose.draws import Draws, Settings
from reweigh.dose.prior import MORTALITY, POSITION, curve_prior, log_shape
from reweigh.inference import quadrature
from reweigh.inference.importance import adaptive_importance
from reweigh.inference.posterior import Gaussian
from reweigh.inference.target import RouteError, Target
from reweigh.model.families import INVERSE_LINKS
from reweigh.model.priors import Prior

_FIRST_NODES, _N_CHECKS = 4, 48
_TRIAL_SCATTERS = np.geomspace(0.01, 3.5, 20)
# Past this steepness the prior has a mass below 1e-10, and the predictor would lose its digits.
_STEEPEST = 12


class _Density:
    def __init__(self, assay: Assay, settings: Settings) -> None:
        self.assay, self.has_tanks = assay, settings.has_tanks
        self.prior = curve_prior(settings.link, settings.has_tanks or assay.has_replicates)
        data, slope = as_data([assay], assay.spread, settings.link), self.prior.slope
        priors = [slope], slope, list[Prior]([MORTALITY] * assay.has_controls)
        self.plain = self.prior.stand_in(data, *priors)
        self.scattered = self.prior.stand_in(replace(data, factors=[row_factor(data)]), *priors)

    def sd(self, scatter: Floats) -> Floats:
        """Like the slope's, the sd's heavy tail is a light one in its coordinate."""
        return self.prior.row_sd.scale * np.sinh(scatter)

    def kernel_points(self, points: Floats) -> Floats:
        """For the model with row effects."""
        at = np.empty_like(points, order="C")
        at[:, 0], at[:, 1] = self.prior.coefficients(points[:, 0], points[:, 1])
        at[:, 2], at[:, 3:] = np.log(self.sd(np.abs(points[:, -1]))), points[:, 2:-1]
        return at

    def __call__(self, n_nodes: int, points: Floats) -> Floats:
        (position, steepness, *logit, scatter), at = points.T, self.kernel_points(points)
        is_sane = np.maximum(np.abs(steepness), np.abs(scatter)) < _STEEPEST
        values = np.full(len(points), -math.inf)
        if len(rows := (is_sane & (scatter > 0)).nonzero()[0]):
            values[rows] = quadrature.log_likelihood(self.scattered, n_nodes, at.take(rows, axis=0))
        if not self.has_tanks and len(rows := (is_sane & (scatter < 0)).nonzero()[0]):
            columns = [0, 1, 3] if logit else [0, 1]
            values[rows] = quadrature.log_likelihood(self.plain, 1, at.take(rows, axis=0).take(columns, axis=1))
        prior = log_shape(POSITION, position) + log_shape(self.prior.slope, at[:, 1])
        prior += log_shape(self.prior.row_sd, self.sd(scatter)) + np.log(np.cosh(steepness) * np.cosh(scatter))
        if logit:
            prior += MORTALITY.b * -logit[0] - (MORTALITY.a + MORTALITY.b) * np.log1p(np.exp(-logit[0]))
        return np.where(is_sane, values + prior, -math.inf)

    def _mortality_guess(self) -> tuple[float, float]:
        """The mean and sd of its logit, by the controls alone."""
        is_control = ~self.assay.is_treated
        dead = float(self.assay.affected[is_control].sum()) + MORTALITY.a
        alive = float(self.assay.trials[is_control].sum()) - dead + MORTALITY.a + MORTALITY.b
        return math.log(dead / alive), math.sqrt(1 / dead + 1 / alive)

    def _scatter_guess(self, others: list[float]) -> tuple[float, float, float]:
        """The mean and sd of w, and the mean variance of the rows, given the other coordinates."""
        trial = np.concatenate([-_TRIAL_SCATTERS, _TRIAL_SCATTERS])
        points = np.empty((len(trial), len(others) + 1))
        points[:, :-1], points[:, -1] = others, trial
        log_density = self(_FIRST_NODES, points)
        weights = np.exp(log_density - log_density.max()) * np.abs(trial)
        weights /= weights.sum()
        mean = float(weights @ trial)
        sd = math.sqrt(weights @ np.square(trial - mean))
        return mean, max(sd, 0.1 * abs(mean)), float(weights @ np.square(self.sd(np.maximum(trial, 0))))

    def first_guess(self) -> Gaussian:
        """The plain model's normal approximation, widened by as much as the rows seem to scatter."""
        logits, logit_sds = ([each] for each in self._mortality_guess()) if self.assay.has_controls else ([], [])
        mode, covariance = _core.Latent(self.plain.kernel).mode(logits, np.zeros(2))
        position, steepness = map(float, self.prior.coordinates(*mode))
        scatter, scatter_sd, variance = self._scatter_guess([position, steepness, *logits])
        widening = 1.1 + variance / (covariance[0, 0] * min(self.assay.is_treated.sum(), 2 * len(self.assay.levels)))
        # The derivatives of the position and the steepness by the intercept and the slope.
        length = math.hypot(self.prior.bend, mode[1])
        change = np.array([[1, -position * mode[1] / length], [0, 1]]) / length
        root = np.diag([0, 0, *logit_sds, 0.9 * scatter_sd])
        root[:2, :2] = change @ np.linalg.cholesky(widening * covariance)
        return Gaussian(np.array([position, steepness, *logits, scatter]), root)


def sample(assay: Assay, settings: Settings, seed: int) -> Draws:
    """Raises ArithmeticError or LinAlgError unless the draws pass the engine's checks."""
    density, rng, n_nodes = _Density(assay, settings), seeds.generator(seed, "direct"), _FIRST_NODES
    guess, tolerance = density.first_guess(), 0.5 / math.sqrt(settings.n_draws)
    skews = np.array([0, 0, *[1 / 3] * assay.has_controls, 0])
    while True:
        target = Target(partial(density, n_nodes), lambda points: np.ascontiguousarray(points.T), skews)
        posterior = adaptive_importance(target, guess, settings.n_sampled, rng, [])
        if not posterior.diagnostics.ok:
            raise RouteError("; ".join(posterior.diagnostics.problems))
        position, steepness, *logit, scatter = posterior.parameters
        rows = (scatter > 0).nonzero()[0]
        if not len(rows):
            break
        # The error is zero in the draws without row effects. Its mean counts too, because it shifts the models' weights.
        allowed = tolerance * math.sqrt(len(scatter) / len(rows))
        checks = density.kernel_points(posterior.points[rows[:_N_CHECKS]])
        needed, error, _ = quadrature.choose_nodes(density.scattered, checks, allowed, n_nodes)
        if not error <= allowed:
            raise RouteError(f"more quadrature nodes change the log density by {error:.2g}")
        if needed == n_nodes:
            break
        n_nodes = min(quadrature.finer(needed, 1), quadrature.MOST_NODES[1])
    zeros = np.zeros(len(scatter))
    mortality = INVERSE_LINKS["logit"](logit[0]) if logit else zeros
    return Draws(position, steepness, mortality, density.sd(np.maximum(scatter, 0)), zeros, posterior.diagnostics.ess)
