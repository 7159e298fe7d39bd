"""The normal approximation at the mode: as it is, or as a plain proposal."""

import math

import numpy as np

from reweigh.arrays import Floats
from reweigh.inference.findings import Problem, ProblemKind, Step, StepKind
from reweigh.inference.importance.target import Target, checked
from reweigh.inference.importance.weighted import Weighted, resampled
from reweigh.inference.posterior import Diagnostics, Gaussian, Posterior

# If the weights move nothing by more than this many Monte Carlo errors, they are all but equal. Pareto k then measures
# only rounding error.
_NEGLIGIBLE_SHIFT = 0.1


def standard_normal_log_density(standard: Floats) -> Floats:
    """At points x coordinates."""
    log_density: Floats = -0.5 * (np.einsum("nd,nd->n", standard, standard) + standard.shape[1] * math.log(math.tau))
    return log_density


def weigh_normal(target: Target, laplace: Gaussian, n_draws: int, rng: np.random.Generator) -> Weighted:
    """Draws from the normal approximation, weighed against the target."""
    standard = rng.standard_normal((n_draws, len(laplace.mean)))
    points = laplace.mean + standard @ laplace.root.T
    log_density = checked(target.log_density(points))
    log_proposal = standard_normal_log_density(standard) - np.linalg.slogdet(laplace.root)[1]
    return Weighted(points, log_density, log_density - log_proposal)


def reweighted(
    weighted: Weighted, target: Target, laplace: Gaussian, rng: np.random.Generator, steps: list[Step]
) -> Posterior:
    """As many draws as there are points, resampled by their weights."""
    steps.append(Step.of(StepKind.REWEIGHTED_NORMAL, n_draws=len(weighted)))
    return resampled(weighted, target, laplace, len(weighted), rng)


def _largest_shift(parameters: Floats, log_weights: Floats) -> float:
    """How far the weights would move any parameter's mean or variance, in Monte Carlo errors of the plain draws."""
    n_draws = len(log_weights)
    squares = np.square(parameters - parameters.mean(axis=1, keepdims=True))
    moments = np.vstack([parameters, squares])
    shifts = np.abs(moments @ (np.exp(log_weights) - 1 / n_draws))
    return float((shifts / moments.std(axis=1)).max() * math.sqrt(n_draws))


def unweighted(weighted: Weighted, target: Target, laplace: Gaussian, steps: list[Step]) -> Posterior:
    """The draws as they are. They pass only if the weights would move no mean or variance by its Monte Carlo error."""
    n_draws = len(weighted)
    log_weights, pareto_k, _ = weighted.smoothed
    parameters = target.parameters(weighted.points)
    shift = _largest_shift(parameters, log_weights)
    problems = []
    if not shift <= 1:
        problems.append(Problem.of(ProblemKind.NOT_NORMAL, n_errors=shift))
    if not weighted.has_safe_tail and shift > _NEGLIGIBLE_SHIFT:
        problems.append(Problem.of(ProblemKind.HEAVY_TAILS, pareto_k=pareto_k))
    steps.append(Step.of(StepKind.DREW_NORMAL, n_draws=n_draws))
    return Posterior(
        weighted.points,
        parameters,
        np.arange(n_draws, dtype=np.uint32),
        laplace,
        Diagnostics("normal", float(n_draws), tuple(problems), pareto_k=pareto_k),
        weighted.log_mean_ratio(),
        log_density=weighted.log_density,
    )
