"""Points with importance weights, and the equally weighted draws that they give."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reweigh import _core
from reweigh.arrays import Floats
from reweigh.caching import cached_property
from reweigh.inference.findings import Problem, ProblemKind
from reweigh.inference.importance.target import RouteError, Target
from reweigh.inference.posterior import Diagnostics, Estimate, Gaussian, Posterior, effective_size, ess_goal
from reweigh.weights import k_threshold

# The points are independent, so their relative efficiency in the Pareto fit is 1.
_INDEPENDENT = np.ones(1)
# Weights are even if none is this many times the share of an effective point.
_MOST_EVEN_WEIGHT = 3
# A parameter's ESS is itself an estimate, and a poor one where few points count. It is believed only up to this many
# times the weights' ESS.
_MOST_ESS_GAIN = 2


class Smoothed(NamedTuple):
    """Weights after Pareto smoothing."""

    log_weights: Floats
    """They are normalised."""
    pareto_k: float
    ess: float


@dataclass(frozen=True)
class Weighted:
    """Points from one proposal."""

    points: Floats
    log_density: Floats
    """The target's."""
    log_ratios: Floats
    """Of the target's density to the proposal's."""

    def __len__(self) -> int:
        return len(self.log_ratios)

    def joined(self, other: "Weighted") -> "Weighted":
        return Weighted(
            np.concatenate([self.points, other.points]),
            np.concatenate([self.log_density, other.log_density]),
            np.concatenate([self.log_ratios, other.log_ratios]),
        )

    @cached_property
    def smoothed(self) -> Smoothed:
        if self.log_ratios.max() == -math.inf:
            raise RouteError(Problem.of(ProblemKind.ZERO_AT_PROPOSALS))
        log_weights, pareto_k, ess = _core.psis(self.log_ratios[:, None], _INDEPENDENT)
        return Smoothed(log_weights[0], float(pareto_k[0]), float(ess[0]))

    @property
    def efficiency(self) -> float:
        """The share of the points that are effective."""
        return self.smoothed.ess / len(self)

    @property
    def has_safe_tail(self) -> bool:
        return self.smoothed.pareto_k <= k_threshold(len(self))

    @property
    def is_even(self) -> bool:
        """Whether no point has much over its share of the weight. A steep k then reflects a small excess."""
        return math.exp(self.smoothed.log_weights.max()) * self.smoothed.ess < _MOST_EVEN_WEIGHT

    def log_mean_ratio(self) -> Estimate:
        """The logarithm of the target's total mass, which for a model is its marginal likelihood."""
        peak = self.log_ratios.max()
        ratios = np.exp(self.log_ratios - peak)
        total = float(ratios.sum())
        relative_variance = max(ratios @ ratios / total**2 - 1 / len(self), 0)
        return Estimate(float(peak) + math.log(total / len(self)), math.sqrt(relative_variance))


def resampled(
    weighted: Weighted, target: Target, laplace: Gaussian, n_draws: int, rng: np.random.Generator
) -> Posterior:
    """Equally weighted draws by systematic resampling, with their checks."""
    smoothed = weighted.smoothed
    picks = _core.resample(smoothed.log_weights, n_draws, True, rng.bit_generator.random_raw())
    sources = picks.astype(np.uint32)
    parameters = target.parameters(weighted.points).take(picks, axis=1)
    ess = min(float(effective_size(parameters, sources).min()), _MOST_ESS_GAIN * smoothed.ess)
    problems = []
    if not weighted.has_safe_tail:
        problems.append(Problem.of(ProblemKind.HIGH_PARETO_K, pareto_k=smoothed.pareto_k))
    if not ess >= ess_goal(n_draws):
        problems.append(Problem.of(ProblemKind.LOW_ESS, goal=ess_goal(n_draws), ess=ess))
    return Posterior(
        weighted.points.take(picks, axis=0),
        parameters,
        sources,
        laplace,
        Diagnostics("importance", ess, tuple(problems), pareto_k=smoothed.pareto_k),
        weighted.log_mean_ratio(),
        log_density=weighted.log_density[picks],
    )
