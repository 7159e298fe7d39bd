"""The normal approximation at the mode: as it is, or as a plain proposal."""

import math

import numpy as np

from reweigh.arrays import Floats
from reweigh.inference.importance.adaptive import Weighted, resampled
from reweigh.inference.importance.target import Target, checked
from reweigh.inference.posterior import Diagnostics, Gaussian, Posterior


def standard_normal_log_density(standard: Floats) -> Floats:
    log_density: Floats = -0.5 * (np.einsum("nd,nd->n", standard, standard) + standard.shape[1] * math.log(math.tau))
    return log_density


def weigh_normal(target: Target, laplace: Gaussian, n_draws: int, rng: np.random.Generator) -> Weighted:
    standard = rng.standard_normal((n_draws, len(laplace.mean)))
    points = laplace.mean + standard @ laplace.root.T
    log_density = checked(target.log_density(points))
    log_proposal = standard_normal_log_density(standard) - np.linalg.slogdet(laplace.root)[1]
    return Weighted(points, log_density, log_density - log_proposal)


def reweighted(
    weighted: Weighted, target: Target, laplace: Gaussian, rng: np.random.Generator, steps: list[str]
) -> Posterior:
    steps.append(f"Reweighted {len(weighted):,} draws from the normal approximation, as asked.")
    return resampled(weighted, target, laplace, len(weighted), rng)


def unweighted(
    weighted: Weighted, target: Target, laplace: Gaussian, rng: np.random.Generator, steps: list[str]
) -> Posterior:
    """The draws as they are. They pass only if the weights would move no mean or variance by its Monte Carlo error."""
    (log_weights, pareto_k, _), n_draws = weighted.smoothed, len(weighted)
    parameters = target.parameters(weighted.points)
    moments = np.vstack([parameters, np.square(parameters - parameters.mean(axis=1, keepdims=True))])
    shift = float(
        (np.abs(moments @ (np.exp(log_weights) - 1 / n_draws)) / moments.std(axis=1)).max() * math.sqrt(n_draws)
    )
    problems = [] if shift <= 1 else [f"reweighting would move the answers by {shift:.1f} Monte Carlo errors"]
    if not weighted.has_safe_tail and shift > 0.1:
        problems.append(f"Pareto k is {pareto_k:.2f}, so the posterior has heavier tails than the normal")
    steps.append(f"Drew {n_draws:,} times from the normal approximation, as asked, and checked it by reweighting.")
    diagnostics = Diagnostics("normal", float(n_draws), tuple(problems), pareto_k=pareto_k)
    sources = np.arange(n_draws, dtype=np.uint32)
    return Posterior(
        weighted.points,
        parameters,
        sources,
        laplace,
        diagnostics,
        weighted.log_mean_ratio(),
        log_density=weighted.log_density,
    )
