"""NUTS in whitened coordinates, run until its checks pass."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from reweigh import _core, arrays, progress, seeds
from reweigh.arrays import Floats, Ints, blocks, require_room
from reweigh.inference.findings import Problem, ProblemKind, Step, StepKind
from reweigh.inference.latent import Latent
from reweigh.inference.nuts.chains import Chains
from reweigh.inference.nuts.convergence import Mixing, split_order
from reweigh.inference.posterior import (
    N_CHAINS,
    Diagnostics,
    Gaussian,
    Posterior,
    effective_size,
    ess_goal,
    working_goal,
)
from reweigh.inference.tunings import Tuning

# The limit that Vehtari et al. (2021) recommend, in "Rank-normalization, folding, and localization".
MOST_RHAT = 1.01
# There may be many thousands of effects, and the worst of so many noisy checks needs more room.
MOST_EFFECT_RHAT = 1.05
# The share of the goal that the worst effect must reach. It is the minimum of many noisy estimates.
_EFFECT_SHARE = 0.67

# Numbers of draws of all chains together, as multiples of the ESS that is needed. The first check comes when chains
# that mix well would just pass.
_FIRST_DRAWS = 1.6
# Shorter chains than this say too little about how long they must be, so their cost is not projected.
_TELLING_DRAWS = 3
# Memory must have room for the first of these. Chains are thinned rather than hold more than the second.
_LEAST_HELD_DRAWS = 4
_MOST_HELD_DRAWS = 8
# Chains that fall short aim this many times as high as the shortfall suggests, because each check has a cost.
_GROWTH_MARGIN = 1.05
# Their length grows by a multiplier between these: enough to matter, but not a huge bet on a noisy estimate.
_LEAST_GROWTH = 1.15
_MOST_GROWTH = 2.5
# The correlations of failed chains are shrunk by this share, which keeps their matrix positive definite.
_CORRELATION_SHRINKAGE = 0.1


@dataclass(frozen=True)
class _Assessment:
    """What the chains hold so far, and how they fare in the checks that longer chains could pass."""

    points: Floats
    """Those of all draws."""
    picks: Ints
    """The draws that would be returned."""
    parameters: Floats
    """Named parameters x those picked."""
    ess: float
    mixing: Mixing
    shortfall: float
    """About how many times longer the chains must be. At 1 or less, every ESS has reached its goal."""
    problems: tuple[Problem, ...]


def _effects_mixing(chains: Chains, n_effects: int) -> tuple[float, float]:
    """The effects' least ESS, scaled to the share of the goal that they must reach, and their largest R-hat."""
    order = split_order(chains.length)
    by_chunk = [
        _core.chain_diagnostics(chains.take(np.arange(chunk.start, chunk.stop), order), N_CHAINS)
        for chunk in blocks(n_effects, chains.n_draws)
    ]
    ess, rhat = np.vstack(by_chunk).T
    return float(ess.min() / _EFFECT_SHARE), float(rhat.max())


def _assess(latent: Latent, chains: Chains, n_draws: int) -> _Assessment:
    goal = working_goal(n_draws)
    points = np.ascontiguousarray(chains.take(latent.point_positions).T)
    named = latent.model.named_values(points)
    mixing = Mixing.of(named)
    # The picks are evenly spaced, which thins long chains and repeats the draws of short ones.
    picks = np.arange(n_draws) * chains.n_draws // n_draws
    parameters = named.take(picks, axis=1)
    ess = float(effective_size(parameters, None).min())
    shortfall = max(goal / max(mixing.ess, 1), ess_goal(n_draws) / max(ess, 1))

    # The effects are many, so they are looked at only once the parameters have passed.
    effect_rhat = 1.0
    if shortfall <= 1 and mixing.rhat <= MOST_RHAT and latent.n_effects:
        effect_ess, effect_rhat = _effects_mixing(chains, latent.n_effects)
        # This takes the root, because longer chains also lessen the noise that set this minimum.
        shortfall = math.sqrt(goal / max(effect_ess, 1))

    problems = []
    if chains.is_divergent:
        problems.append(
            Problem.of(ProblemKind.DIVERGENCES, n_divergent=chains.divergences, n_iterations=chains.n_iterations)
        )
    if not (mixing.rhat <= MOST_RHAT and effect_rhat <= MOST_EFFECT_RHAT):
        problems.append(Problem.of(ProblemKind.HIGH_RHAT, rhat=max(mixing.rhat, effect_rhat)))
    if not shortfall <= 1:
        problems.append(Problem.of(ProblemKind.LOW_CHAIN_ESS, goal=goal))
    return _Assessment(points, picks, parameters, ess, mixing, shortfall, tuple(problems))


def _can_afford(chains: Chains, shortfall: float, goal: float) -> bool:
    """Whether the chains are on course to pass within their tuning's budget."""
    n_gradients: float = chains.gradients
    if chains.n_iterations > _TELLING_DRAWS * goal:
        n_gradients *= max(shortfall, 1.0)
    return n_gradients < chains.tuning.budget * goal


def sample(latent: Latent, chains: Chains, n_draws: int) -> Posterior:
    """Lengthens warmed-up chains until they pass their checks, or cannot. `latent` is what they were whitened by."""
    goal = working_goal(n_draws)
    most_held = min(_MOST_HELD_DRAWS * goal, arrays.MOST_MATRIX_CELLS / max(latent.kernel.size, 1))
    length = math.ceil(_FIRST_DRAWS * goal / chains.COUNT)
    while True:
        chains.lengthen(length)
        found = _assess(latent, chains, n_draws)
        if not found.problems or chains.is_divergent or not _can_afford(chains, found.shortfall, goal):
            break
        length = math.ceil(length * min(max(_GROWTH_MARGIN * found.shortfall, _LEAST_GROWTH), _MOST_GROWTH))
        while chains.COUNT * length > most_held:
            chains.halve()
            length = length // 2 + 1

    problems = found.problems
    # Longer chains would only dilute a drift. The next tuning has a longer warm-up.
    if found.mixing.is_drifting:
        problems += (Problem.of(ProblemKind.DRIFT),)
    return Posterior(
        points=found.points[found.picks],
        parameters=found.parameters,
        sources=None,
        laplace=latent.normal(),
        diagnostics=Diagnostics("nuts", found.ess, problems, rhat=found.mixing.rhat, divergences=chains.divergences),
        log_marginal_likelihood=None,
        effects=latent.effects(lambda positions: chains.take(positions, found.picks)),
    )


def _where_scales_were(draws: Floats) -> Gaussian | None:
    """A normal that covers draws x scales, or None if they did not move.

    Even chains that fail their checks place the scales better than a Laplace approximation that misled them.
    """
    # These quantiles of a normal lie 1.67 sds apart. They leave out more of the left tail, which is long for an sd.
    low, median, high = np.quantile(draws, [0.25, 0.5, 0.84], axis=0)
    if draws.size == 0 or not (high > low).all():
        return None
    sds = (high - low) / 1.67
    correlation = np.atleast_2d(np.corrcoef(draws.T))
    correlation = (1 - _CORRELATION_SHRINKAGE) * correlation + _CORRELATION_SHRINKAGE * np.eye(len(median))
    return Gaussian(median, sds[:, None] * np.linalg.cholesky(correlation))


def _passed(chains: Chains) -> Step:
    return Step.of(
        StepKind.TUNING_PASSED,
        target_accept=chains.tuning.target_accept,
        n_iterations=chains.n_iterations,
        n_gradients=chains.gradients,
    )


class Nuts:
    """Runs of NUTS on one model, each of which learns from those that failed."""

    def __init__(self, latent: Latent, n_draws: int, seed: int, steps: list[Step]) -> None:
        self._latent = latent
        self._n_draws = n_draws
        self._seed = seed
        self._steps = steps
        # Where the scales were in the last run that failed.
        self._scales: Gaussian | None = None
        self.n_runs = 0

    def _whitened(self, latent: Latent) -> _core.Whitened:
        seed = seeds.key(self._seed, "whitening")
        if self._scales:
            with suppress(ArithmeticError):
                return latent.whitened(seed, self._scales)
        return latent.whitened(seed)

    def _require_room(self) -> None:
        n_held = round(_LEAST_HELD_DRAWS * working_goal(self._n_draws))
        # With few draws, the working goal sets the number held, and asking for still fewer would not help.
        remedy = "Ask for fewer draws." if n_held == self._n_draws else "Use fewer levels."
        require_room(n_held, self._latent.kernel.size, "The draws of the effects", remedy)

    def run(self, tunings: Sequence[Tuning]) -> Posterior:
        """Tries each tuning in turn. Returns the first draws that pass the checks, or else the last that it got."""
        self._require_room()
        latent = self._latent.at_peak()
        with progress.bar("Sampling", None, "iterations") as advance:
            for count, tuning in enumerate(tunings, 1):
                chains = Chains(self._whitened(latent), tuning, seeds.key(self._seed, "chains", self.n_runs), advance)
                posterior = sample(latent, chains, self._n_draws)
                self.n_runs += 1
                if posterior.diagnostics.ok:
                    self._steps.append(_passed(chains))
                    break
                self._scales = _where_scales_were(posterior.points[:, latent.model.parameters.scale_run])
                # After the last tuning it is the route that is left, which the caller records.
                if count < len(tunings):
                    problems = posterior.diagnostics.problems
                    self._steps.append(Step.of(StepKind.LEFT_TUNING, problems, target_accept=tuning.target_accept))
        return posterior
