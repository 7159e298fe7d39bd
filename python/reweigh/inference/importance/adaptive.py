"""Importance sampling that adapts its proposal until the smoothed weights pass their checks, and then resamples."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reweigh.arrays import Floats
from reweigh.inference.findings import Step, StepKind
from reweigh.inference.importance.chart import Chart
from reweigh.inference.importance.proposal import Mixture, StudentT, sample_defensively
from reweigh.inference.importance.target import Target, checked
from reweigh.inference.importance.weighted import Weighted, resampled
from reweigh.inference.posterior import Gaussian, Posterior, ess_goal, working_goal


class _Standard(NamedTuple):
    """What a proposal must achieve to be kept."""

    least_efficiency: float
    """The share of its points that must be effective."""
    most_k: float


# One for each proposal in turn. Early on, fitting again is cheaper than drawing many points from a mediocre proposal,
# so the standards start high and fall. Below a Pareto k of 0.5 the weights have a variance, and up to 0.7 their
# smoothed mean is still reliable (Vehtari et al. 2024, "Pareto Smoothed Importance Sampling").
_STANDARDS = (
    _Standard(0.65, 0.5),
    _Standard(0.25, 0.5),
    _Standard(0.15, 0.55),
    _Standard(0.08, 0.7),
    _Standard(0.04, 0.7),
    _Standard(0.04, 0.7),
    _Standard(0.04, 0.7),
)
# A proposal fitted to noisy weights in many dimensions is seldom better than the first. So beyond the first of these
# dimensions the first standard is skipped, and beyond the second, the first three.
_MOST_DIMENSIONS_TO_REFIT_EARLY = 40
_MOST_DIMENSIONS_TO_REFIT_SOON = 100
# From this many dimensions, NUTS is faster than a long search for a proposal, so only two are tried if it can follow.
_MANY_DIMENSIONS = 20

# A resumed search tries this many proposals.
_N_RESUMED = 3

# Numbers of points, as multiples of the ESS that is needed. A small first batch shows whether the first proposal is
# worth more. A refitted proposal starts with enough to pass at once if it is good, and each later one with 1 more.
_TRIAL_BATCH = 0.4
_REFITTED_BATCH = 1.7
# The first batch also has this many points for each dimension, so that a covariance can be fitted to it.
_POINTS_A_DIMENSION = 10
# A proposal gets no more points once it has this many times what the least efficiency that it may have would need.
_MOST_EXCESS = 2
# Resampling loses a little, so the weights' ESS must be this many times the goal before it is tried.
_RESAMPLING_MARGIN = 1.1
# A further batch aims this many times as high as the shortfall suggests, because a batch too few costs another round.
_GROWTH_MARGIN = 1.15
# It holds between these multiples of the points so far: enough to matter, but not a huge bet on a noisy estimate.
_LEAST_GROWTH = 0.2
_MOST_GROWTH = 8

# A first proposal that was at least this efficient only needs moving, and keeps its tails. Others get heavier ones.
_MILD_EFFICIENCY = 0.35
# By this many halvings of the log weights, all finite weights are as good as equal.
_MOST_HALVINGS = 30


def _tempered_weights(weighted: Weighted) -> Floats:
    """Weights flattened until enough points count, so that a poor proposal still takes a step towards the target."""
    dimension = weighted.points.shape[1]
    # A few points for each dimension give a rough covariance. Asking for more would shorten the step.
    least_ess = min(10 + 4 * dimension, len(weighted) / 10)
    for n_halvings in range(_MOST_HALVINGS):
        weights: Floats = np.exp(0.5**n_halvings * weighted.smoothed.log_weights)
        weights /= weights.sum()
        if least_ess * (weights @ weights) <= 1:
            break
    return weights


@dataclass(frozen=True)
class _Proposal:
    """A Student t, or a mixture of them, in a chart's standard coordinates."""

    name: str
    chart: Chart
    single: StudentT
    mixture: Mixture | None = None
    """If there is one, it is sampled in place of `single`."""

    @classmethod
    def at_mode(cls, target: Target, laplace: Gaussian) -> "_Proposal":
        dimension = len(laplace.mean)
        # In many dimensions, heavy tails in all of them waste most points. Beyond a wall they are needed all the same.
        df = 2 + dimension / 4 if target.has_walls else 4.0 + dimension
        chart = Chart(laplace, target.skews, target.funnel)
        return cls("a Student t at the mode", chart, StudentT.standard(dimension, df))

    def weigh(self, target: Target, n_points: float, rng: np.random.Generator) -> Weighted:
        """Draws points, and weighs them against the target."""
        size = math.ceil(n_points)
        if self.mixture is not None:
            standard, log_proposal = self.mixture.sample(rng, size)
        elif len(self.chart.uncertain_directions):
            standard, log_proposal = sample_defensively(self.single, self.chart.uncertain_directions, rng, size)
        else:
            standard, log_proposal = self.single.sample(rng, size)
        points, log_jacobian = self.chart.place(standard)
        log_density = checked(target.log_density(points))
        return Weighted(points, log_density, log_density + log_jacobian - log_proposal)

    def refitted(self, weighted: Weighted, attempt: int, rng: np.random.Generator) -> "_Proposal":
        """The next proposal, fitted to this one's weighted points. `attempt` counts the proposals before this one."""
        dimension = len(self.single.mean)
        weights = _tempered_weights(weighted)
        chart = self.chart.straightened(weighted.points, weights)
        standard = chart.standardise(weighted.points)
        is_mild = attempt == 0 and weighted.efficiency > _MILD_EFFICIENCY
        df = self.single.df if is_mild else 4 + dimension / 4
        single = StudentT.matching(standard, weights, self.single, df)
        # Each attempt may add two components, if each has more effective points than its covariance has entries.
        ess = 1 / (weights @ weights)
        n_components = min(2 * attempt, int(ess / (10 + dimension**2)))
        if n_components < 2:
            return _Proposal("a Student t fitted to the weights", chart, single)
        mixture = Mixture.fitted(standard, weights, single, n_components, rng)
        return _Proposal(f"a mixture of {len(mixture.components)} Student t's", chart, single, mixture)


def _standards(dimension: int, has_fallback: bool) -> tuple[_Standard, ...]:
    """The standard for each proposal that may be tried."""
    if dimension > _MOST_DIMENSIONS_TO_REFIT_SOON:
        first = 3
    elif dimension > _MOST_DIMENSIONS_TO_REFIT_EARLY:
        first = 1
    else:
        first = 0
    if has_fallback and dimension >= _MANY_DIMENSIONS:
        first = max(first, 1)
        return _STANDARDS[first : first + 2]
    return _STANDARDS[first:]


def _is_hopeless(ess: float, dimension: int, attempt: int) -> bool:
    """Whether too few points are effective to learn a shape from.

    At first very few will do, because tempered steps may still get there. By the third proposal they should have.
    """
    return ess < dimension / 8 or (attempt >= 2 and ess < 2 * dimension)


def _has_acceptable_tail(weighted: Weighted, standard: _Standard) -> bool:
    is_steep = weighted.smoothed.pareto_k > standard.most_k
    return not is_steep or (weighted.is_even and weighted.has_safe_tail)


class Adapted(NamedTuple):
    """Draws, and the state of the search that gave them, from which `resumed` goes on."""

    posterior: Posterior
    proposal: _Proposal
    efficiency: float


def _search(
    target: Target,
    laplace: Gaussian,
    proposal: _Proposal,
    standards: tuple[_Standard, ...],
    n_points: float,
    n_draws: int,
    rng: np.random.Generator,
    steps: list[Step],
) -> Adapted:
    """Weighs `n_points` of a proposal, and refits it until its draws pass the checks or the standards run out."""
    dimension = len(laplace.mean)
    goal = working_goal(n_draws)
    for attempt, standard in enumerate(standards):
        weighted = proposal.weigh(target, n_points, rng)
        most_points = _MOST_EXCESS * goal / standard.least_efficiency
        # Add points for as long as this proposal meets its standard.
        while weighted.efficiency >= standard.least_efficiency and len(weighted) < most_points:
            shortfall = _RESAMPLING_MARGIN * goal / weighted.smoothed.ess
            if shortfall <= 1:
                if not _has_acceptable_tail(weighted, standard):
                    break
                posterior = resampled(weighted, target, laplace, n_draws, rng)
                if posterior.diagnostics.ok:
                    steps.append(Step.of(StepKind.PROPOSAL_PASSED, proposal=proposal.name, n_points=len(weighted)))
                    return Adapted(posterior, proposal, weighted.efficiency)
                shortfall = ess_goal(n_draws) / posterior.diagnostics.ess
            growth = min(max(_GROWTH_MARGIN * shortfall - 1, _LEAST_GROWTH), _MOST_GROWTH)
            weighted = weighted.joined(proposal.weigh(target, len(weighted) * growth, rng))

        _, pareto_k, ess = weighted.smoothed
        steps.append(
            Step.of(StepKind.LEFT_PROPOSAL, proposal=proposal.name, pareto_k=pareto_k, efficiency=weighted.efficiency)
        )
        if attempt == len(standards) - 1 or _is_hopeless(ess, dimension, attempt):
            break
        proposal = proposal.refitted(weighted, attempt, rng)
        n_points = goal * (_REFITTED_BATCH + attempt)
    return Adapted(resampled(weighted, target, laplace, n_draws, rng), proposal, weighted.efficiency)


def adapted(
    target: Target,
    laplace: Gaussian,
    n_draws: int,
    rng: np.random.Generator,
    steps: list[Step],
    first_batch: float = _TRIAL_BATCH,
) -> Adapted:
    """Gives the first draws that pass the checks, or else the last that it got.

    `first_batch` is the number of points to weigh at first, as a multiple of the ESS that is needed.
    The points that a proposal was fitted to are never reused with it, which would bias the weights.
    """
    dimension = len(laplace.mean)
    standards = _standards(dimension, target.has_fallback)
    n_points = first_batch * working_goal(n_draws) + _POINTS_A_DIMENSION * dimension
    return _search(target, laplace, _Proposal.at_mode(target, laplace), standards, n_points, n_draws, rng, steps)


def resumed(earlier: Adapted, target: Target, n_draws: int, rng: np.random.Generator, steps: list[Step]) -> Adapted:
    """New draws from a proposal that has passed: more of them, or for a target that has changed slightly."""
    n_points = _GROWTH_MARGIN * working_goal(n_draws) / earlier.efficiency
    # With many points, fitting again costs more than a mediocre proposal does, so only the last standards apply.
    standards = _STANDARDS[-_N_RESUMED:]
    return _search(target, earlier.posterior.laplace, earlier.proposal, standards, n_points, n_draws, rng, steps)
