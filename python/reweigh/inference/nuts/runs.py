"""NUTS in whitened coordinates, run until its checks pass."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from reweigh import _core, arrays, progress, seeds
from reweigh.arrays import Floats, blocks, require_room
from reweigh.inference.latent import Latent
from reweigh.inference.nuts.chains import Chains, Tuning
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

MOST_RHAT = 1.01
# There may be many thousands of effects, and the worst of so many noisy checks needs more room.
MOST_EFFECT_RHAT = 1.05
# The share of the goal that the worst effect must reach. It is the minimum of many noisy estimates.
_EFFECT_SHARE = 0.67


def _effects_mixing(chains: Chains, n_effects: int) -> tuple[float, float]:
    """The effects' least ESS, scaled to the share of the goal that they must reach, and their largest R-hat."""
    runs = (np.arange(run.start, run.stop) for run in blocks(n_effects, chains.n_draws))
    order = split_order(chains.length)
    ess, rhat = np.vstack([_core.chain_diagnostics(chains.take(run, order), N_CHAINS) for run in runs]).T
    return ess.min() / _EFFECT_SHARE, rhat.max()


def _sample(latent: Latent, chains: Chains, n_draws: int) -> Posterior:
    """Lengthens the chains until they pass, or cannot."""
    goal, in_points = working_goal(n_draws), latent.n_effects + np.arange(len(latent.model.names))
    budget, length = chains.tuning.budget * goal, math.ceil(1.6 * goal / chains.COUNT)
    most_held = min(8 * goal, arrays.MOST_MATRIX_CELLS / max(latent.kernel.size, 1))
    while True:
        chains.lengthen(length)
        points, n_iterations = np.ascontiguousarray(chains.take(in_points).T), chains.n_iterations
        named = latent.model.named_values(points)
        # Evenly spaced, which thins long chains and repeats the draws of short ones.
        picks = np.arange(n_draws) * chains.n_draws // n_draws
        mixing = Mixing.of(named)
        parameters = named.take(picks, axis=1)
        ess = float(effective_size(parameters, None).min())
        shortfall, effect_rhat = max(goal / max(mixing.ess, 1), ess_goal(n_draws) / max(ess, 1)), 1.0
        if shortfall <= 1 and mixing.rhat <= MOST_RHAT and latent.n_effects:
            least_ess, effect_rhat = _effects_mixing(chains, latent.n_effects)
            # The root, because longer chains also lessen the noise that set this minimum.
            shortfall = math.sqrt(goal / max(least_ess, 1))
        chains_agree = mixing.rhat <= MOST_RHAT and effect_rhat <= MOST_EFFECT_RHAT
        checks = {
            f"{chains.divergences:,} of {n_iterations:,} iterations diverged": not chains.is_divergent,
            f"the chains disagree (R-hat {max(mixing.rhat, effect_rhat):.3f})": chains_agree,
            f"the ESS of a parameter, a tail or an effect is short of its goal of {goal:,.0f}": shortfall <= 1,
        }
        problems = tuple(problem for problem, has_passed in checks.items() if not has_passed)
        # Short chains say too little about how long they must be.
        needed = chains.gradients * (max(shortfall, 1.0) if n_iterations > 3 * goal else 1.0)
        if not problems or chains.is_divergent or not needed < budget:
            break
        length = math.ceil(length * min(max(1.05 * shortfall, 1.15), 2.5))
        while chains.COUNT * length > most_held:
            chains.halve()
            length = length // 2 + 1
    # Longer chains would only dilute a drift. The next tuning has a longer warm-up.
    if mixing.is_drifting:
        problems += ("the chains' second halves differ from their first",)
    diagnostics = Diagnostics("nuts", ess, problems, rhat=mixing.rhat, divergences=chains.divergences)
    effects = latent.effects(lambda positions: chains.take(positions, picks))
    return Posterior(points[picks], parameters, None, latent.normal(), diagnostics, None, effects=effects)


def _where_scales_were(draws: Floats) -> Gaussian | None:
    """Even chains that fail their checks place the scales better than a Laplace approximation that misled them."""
    low, middle, high = np.quantile(draws, [0.25, 0.5, 0.84], axis=0)
    if not (draws.size and (high > low).all()):
        return None
    spreads = (high - low) / 1.67
    correlation = 0.9 * np.atleast_2d(np.corrcoef(draws.T)) + 0.1 * np.eye(len(middle))
    return Gaussian(middle, spreads[:, None] * np.linalg.cholesky(correlation))


class Nuts:
    """Runs of NUTS on one model, each of which learns from those that failed."""

    def __init__(self, latent: Latent, n_draws: int, seed: int, steps: list[str]) -> None:
        self._latent, self._n_draws, self._seed, self._steps = latent, n_draws, seed, steps
        self._scales: Gaussian | None = None
        self.n_runs = 0

    def _whitened(self) -> _core.Whitened:
        seed = seeds.key(self._seed, "whitening")
        if self._scales:
            with suppress(ArithmeticError):
                return self._latent.at_peak().whitened(seed, self._scales)
        return self._latent.at_peak().whitened(seed)

    def run(self, tunings: Sequence[Tuning]) -> Posterior:
        """Returns the first draws that pass the checks, or else the last that it got."""
        latent, n_held = self._latent, round(4 * working_goal(self._n_draws))
        remedy = "Ask for fewer draws." if n_held == self._n_draws else "Use fewer levels."
        require_room(n_held, latent.kernel.size, "The draws of the effects", remedy)
        with progress.bar("Sampling", None, "iterations") as advance:
            for tuning in tunings:
                chains = Chains(self._whitened(), tuning, seeds.key(self._seed, "chains", self.n_runs), advance)
                posterior, self.n_runs = _sample(latent.at_peak(), chains, self._n_draws), self.n_runs + 1
                name = f"NUTS with a target acceptance of {tuning.target_accept}"
                if posterior.diagnostics.ok:
                    work = f"{chains.n_iterations:,} iterations and {chains.gradients:,} gradients"
                    self._steps.append(f"{name} passed with {work}.")
                    break
                self._scales = _where_scales_were(posterior.points[:, latent.model.parameters.n_coefficients :])
                if tuning is not tunings[-1]:
                    self._steps.append(f"Left {name}: {'; '.join(posterior.diagnostics.problems)}.")
        return posterior
