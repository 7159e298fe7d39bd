"""Importance sampling that adapts its proposal until the smoothed weights pass their checks, and then resamples."""

import math
from dataclasses import dataclass

import numpy as np

from reweigh import _core
from reweigh.arrays import Floats
from reweigh.caching import cached_property
from reweigh.inference.importance.proposal import Mixture, StudentT, sample_defensively
from reweigh.inference.importance.target import Chart, RouteError, Target, checked
from reweigh.inference.posterior import (
    Diagnostics,
    Estimate,
    Gaussian,
    Posterior,
    effective_size,
    ess_goal,
    working_goal,
)
from reweigh.weights import k_threshold

# For each proposal in turn: the least share of its points that must be effective, and the most Pareto k. Early on,
# fitting again is cheaper than drawing many points from a mediocre proposal. The last row is the budget.
_STANDARDS = ((0.65, 0.5), (0.25, 0.5), (0.15, 0.55), (0.08, 0.7), (0.04, 0.7), (0.04, 0.7), (0.04, 0.7))
# From this many dimensions, NUTS is faster than a long search for a proposal.
_MANY_DIMENSIONS = 20
# A small first batch shows whether the first proposal is worth more points.
_TRIAL_BATCH = 0.4
_ONE = np.ones(1)


@dataclass(frozen=True)
class Weighted:
    """Points from one proposal."""

    points: Floats
    log_density: Floats
    log_ratios: Floats

    def __len__(self) -> int:
        return len(self.log_ratios)

    def joined(self, other: "Weighted") -> "Weighted":
        names = ("points", "log_density", "log_ratios")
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

    @property
    def is_even(self) -> bool:
        """Whether no point has much over its share of the weight. A steep k then reflects a small excess."""
        return math.exp(self.smoothed[0].max()) * self.smoothed[2] < 3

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
    parameters = target.parameters(weighted.points).take(picks, axis=1)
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


def _tempered_weights(weighted: Weighted) -> Floats:
    """Weights flattened until enough points count, so that a poor proposal still takes a step towards the target."""
    log_weights, least = weighted.smoothed[0], min(10 + 4 * weighted.points.shape[1], len(weighted) / 10)
    for halvings in range(30):
        weights: Floats = np.exp(0.5**halvings * log_weights)
        weights /= weights.sum()
        if least * (weights @ weights) <= 1:
            break
    return weights


@dataclass(frozen=True)
class _Proposal:
    name: str
    chart: Chart
    single: StudentT
    mixture: Mixture | None = None

    def weigh(self, target: Target, size: float, rng: np.random.Generator) -> Weighted:
        if self.mixture is None and len(directions := self.chart.uncertain_scales):
            standard, log_proposal = sample_defensively(self.single, directions, rng, math.ceil(size))
        else:
            standard, log_proposal = (self.mixture or self.single).sample(rng, math.ceil(size))
        points, log_jacobian = self.chart.place(standard)
        log_density = checked(target.log_density(points))
        return Weighted(points, log_density, log_density + log_jacobian - log_proposal)

    def refitted(self, weighted: Weighted, attempt: int, rng: np.random.Generator) -> "_Proposal":
        weights, dimension = _tempered_weights(weighted), len(self.single.mean)
        chart = self.chart.straightened(weighted.points, weights)
        standard = chart.standardise(weighted.points)
        is_mild = attempt == 0 and weighted.efficiency > 0.35
        single = StudentT.matching(standard, weights, self.single, self.single.df if is_mild else 4 + dimension / 4)
        count = min(2 * attempt, int(1 / (weights @ weights) / (10 + dimension**2)))
        if count < 2:
            return _Proposal("a Student t fitted to the weights", chart, single)
        mixture = Mixture.fitted(standard, weights, single, count, rng)
        return _Proposal(f"a mixture of {len(mixture.components)} Student t's", chart, single, mixture)


def _standards(dimension: int, has_fallback: bool) -> tuple[tuple[float, float], ...]:
    """In many dimensions a proposal fitted to noisy weights is seldom better than the first, so that gets more room."""
    first = 0 if dimension <= 40 else 1 if dimension <= 100 else 3
    if has_fallback and dimension >= _MANY_DIMENSIONS:
        return _STANDARDS[max(first, 1) :][:2]
    return _STANDARDS[first:]


def adaptive_importance(
    target: Target,
    laplace: Gaussian,
    n_draws: int,
    rng: np.random.Generator,
    steps: list[str],
    first_batch: float = _TRIAL_BATCH,
) -> Posterior:
    """Returns the first draws that pass the checks, or else the last that it got.

    `first_batch` is the number of points to weigh at first, as a multiple of the ESS that is needed.
    The points that a proposal was fitted to are never reused with it, which would bias the weights.
    """
    dimension, goal = len(laplace.mean), working_goal(n_draws)
    # In many dimensions, heavy tails in all of them waste most points.
    single = StudentT.standard(dimension, df=2 + dimension / 4 if target.has_walls else 4.0 + dimension)
    proposal = _Proposal("a Student t at the mode", Chart(laplace, target.skews, target.funnel), single)
    size = first_batch * goal + 10 * dimension
    standards = _standards(dimension, target.has_fallback)
    for attempt, (least_efficiency, most_k) in enumerate(standards):
        weighted = proposal.weigh(target, size, rng)
        while weighted.efficiency >= least_efficiency and len(weighted) < 2 * goal / least_efficiency:
            shortfall = 1.1 * goal / weighted.smoothed[2]
            if shortfall <= 1:
                if weighted.smoothed[1] > most_k and not (weighted.is_even and weighted.has_safe_tail):
                    break
                posterior = resampled(weighted, target, laplace, n_draws, rng)
                if posterior.diagnostics.ok:
                    steps.append(f"Importance sampling from {proposal.name} passed with {len(weighted):,} points.")
                    return posterior
                shortfall = ess_goal(n_draws) / posterior.diagnostics.ess
            weighted = weighted.joined(
                proposal.weigh(target, len(weighted) * min(max(1.15 * shortfall - 1, 0.2), 8), rng)
            )
        steps.append(
            f"Left {proposal.name}: Pareto k was {weighted.smoothed[1]:.2f}, "
            f"and {weighted.efficiency:.0%} of its points were effective."
        )
        # Too few effective points to learn a shape from. In few dimensions, tempered steps may still get there.
        is_hopeless = weighted.smoothed[2] < dimension / 8 or (attempt >= 2 and weighted.smoothed[2] < 2 * dimension)
        if is_hopeless or attempt == len(standards) - 1:
            break
        proposal, size = proposal.refitted(weighted, attempt, rng), goal * (1.7 + attempt)
    return resampled(weighted, target, laplace, n_draws, rng)
