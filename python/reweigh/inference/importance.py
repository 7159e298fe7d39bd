"""Importance sampling that adapts its proposal until the smoothed weights pass their checks, and then resamples."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reweigh import _core
from reweigh.arrays import Floats
from reweigh.inference.posterior import Diagnostics, Estimate, Gaussian, Posterior, effective_size, ess_goal
from reweigh.inference.proposal import Mixture, StudentT
from reweigh.inference.target import Chart, RouteError, Target, checked
from reweigh.weights import k_threshold

MOST_PROPOSALS = 7
# The budget: a proposal is left once it would need more points than this for each effective draw.
MOST_POINTS_PER_EFFECTIVE_DRAW = 25
_LEAST_GOAL = 400
_HEAVY_TAIL_DF = 5.0
_ONE = np.ones(1)


@dataclass(frozen=True)
class Weighted:
    """Points from one proposal."""

    standard: Floats
    points: Floats
    log_density: Floats
    log_ratios: Floats

    def __len__(self) -> int:
        return len(self.log_ratios)

    def joined(self, other: "Weighted") -> "Weighted":
        names = ("standard", "points", "log_density", "log_ratios")
        return Weighted(*(np.concatenate([getattr(self, name), getattr(other, name)]) for name in names))

    @cached_property
    def smoothed(self) -> tuple[Floats, float, float]:
        """The log weights, Pareto k and the weights' ESS."""
        if self.log_ratios.max() == -math.inf:
            raise RouteError("the density is zero at every point proposed")
        log_weights, pareto_k, ess = _core.psis(self.log_ratios[:, None], _ONE)
        return log_weights[0], float(pareto_k[0]), float(ess[0])

    @property
    def efficiency(self) -> float:
        return self.smoothed[2] / len(self)

    @property
    def has_safe_tail(self) -> bool:
        return self.smoothed[1] <= k_threshold(len(self))

    def log_mean_ratio(self) -> Estimate:
        peak = self.log_ratios.max()
        ratios = np.exp(self.log_ratios - peak)
        total = float(ratios.sum())
        return Estimate(
            float(peak) + math.log(total / len(self)), math.sqrt(max(ratios @ ratios / total**2 - 1 / len(self), 0))
        )


def resampled(
    weighted: Weighted, target: Target, laplace: Gaussian, n_draws: int, rng: np.random.Generator
) -> Posterior:
    log_weights, pareto_k, _ = weighted.smoothed
    picks = _core.resample(log_weights, n_draws, True, rng.bit_generator.random_raw())
    points, sources = weighted.points.take(picks, axis=0), picks.astype(np.uint32)
    parameters = target.parameters(points)
    ess = min(float(effective_size(parameters, sources).min()), 2 * weighted.smoothed[2])
    problems = [] if weighted.has_safe_tail else [f"Pareto k is {pareto_k:.2f}, so a few points carry the weight"]
    if not ess >= ess_goal(n_draws):
        problems.append(f"the ESS is below {ess_goal(n_draws):,.0f}")
    diagnostics = Diagnostics("importance", ess, tuple(problems), pareto_k=pareto_k)
    return Posterior(
        points,
        parameters,
        sources,
        laplace,
        diagnostics,
        weighted.log_mean_ratio(),
        log_density=weighted.log_density[picks],
    )


def _weigh(chart: Chart, proposal: StudentT | Mixture, size: float, rng: np.random.Generator) -> Weighted:
    standard, log_proposal = proposal.sample(rng, math.ceil(size))
    points, log_jacobian = chart.place(standard)
    log_density = checked(chart.target.log_density(points))
    return Weighted(standard, points, log_density, log_density + log_jacobian - log_proposal)


def _tempered_weights(weighted: Weighted) -> Floats:
    """Weights flattened until enough points count, so that a poor proposal still takes a step towards the target."""
    log_weights, least = weighted.smoothed[0], min(10 + 4 * weighted.points.shape[1], len(weighted) / 10)
    for power in 0.5 ** np.arange(30):
        weights: Floats = np.exp(power * log_weights)
        weights /= weights.sum()
        if least * (weights @ weights) <= 1:
            break
    return weights


def adaptive_importance(
    target: Target, laplace: Gaussian, n_draws: int, rng: np.random.Generator, steps: list[str]
) -> Posterior:
    """Returns the first draws that pass the checks, or else the last that it got.

    The points that a proposal was fitted to are never reused with it, which would bias the weights.
    """
    chart, dimension, goal = Chart(target, laplace), len(laplace.mean), max(ess_goal(n_draws), _LEAST_GOAL)
    # In many dimensions, heavy tails in all of them waste most points.
    single = StudentT.standard(dimension, df=6.0 + dimension)
    proposal: StudentT | Mixture = single
    name, size = "a Student t at the mode", 0.4 * goal + 10 * dimension
    for attempt in range(MOST_PROPOSALS):
        weighted = _weigh(chart, proposal, size, rng)
        # Early on, fitting again is cheaper than drawing many points from a mediocre proposal.
        good_enough = (0.7, 0.25, 0.15)[attempt] if attempt < 3 else 1 / MOST_POINTS_PER_EFFECTIVE_DRAW
        shortfall = 1.2 * goal / weighted.smoothed[2]
        while weighted.efficiency >= good_enough and (
            weighted.has_safe_tail or weighted.efficiency > 0.7 > len(weighted) / (4 * goal)
        ):
            if shortfall <= 1.1 and weighted.has_safe_tail:
                posterior = resampled(weighted, target, laplace, n_draws, rng)
                if posterior.diagnostics.ok:
                    steps.append(f"Importance sampling from {name} passed with {len(weighted):,} points.")
                    return posterior
                shortfall = 1.15 * ess_goal(n_draws) / posterior.diagnostics.ess
            if not len(weighted) * shortfall <= MOST_POINTS_PER_EFFECTIVE_DRAW * goal * 1.5 or (
                shortfall > 2 and len(weighted) > goal / good_enough
            ):
                break
            weighted = weighted.joined(_weigh(chart, proposal, len(weighted) * (max(shortfall, 1.2) - 1), rng))
            shortfall = 1.2 * goal / weighted.smoothed[2]
        steps.append(
            f"Left {name}: Pareto k was {weighted.smoothed[1]:.2f}, and {weighted.efficiency:.0%} of its points were effective."
        )
        if attempt == MOST_PROPOSALS - 1 or (attempt >= 2 and weighted.smoothed[2] < 2 * dimension):
            break
        weights = _tempered_weights(weighted)
        is_mild = attempt == 0 and weighted.efficiency > 0.35
        single = StudentT.matching(
            weighted.standard, weights, single, single.df if is_mild else _HEAVY_TAIL_DF + dimension / 4
        )
        count = min(2 * attempt, int(1 / (weights @ weights) / (10 + dimension**2)))
        if attempt >= 1 and count >= 2:
            proposal, name = (
                Mixture.fitted(weighted.standard, weights, single, count, rng),
                f"a mixture of {count + 1} Student t's",
            )
        else:
            proposal, name = single, "a Student t fitted to the weights"
        size = goal * (1.5 if is_mild else 1.5 + attempt)
    return resampled(weighted, target, laplace, n_draws, rng)
