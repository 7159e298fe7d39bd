"""NUTS in whitened coordinates, run until its checks pass."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from reweigh import _core, progress, seeds
from reweigh.arrays import Floats, blocks, require_room
from reweigh.inference.latent import Latent
from reweigh.inference.posterior import N_CHAINS, Diagnostics, Posterior, ess_goal

MOST_RHAT = 1.01
# There may be many thousands of effects, and the worst of so many noisy checks needs more room.
MOST_EFFECT_RHAT = 1.05
# The budget for each tuning, in iterations of all chains together.
MOST_ITERATIONS_PER_EFFECTIVE_DRAW = 64
_LEAST_GOAL = 400
_SECONDS_A_SLICE = 0.15


@dataclass(frozen=True)
class Tuning:
    warmup: int
    target_accept: float
    most_divergent: float
    """As a share of iterations. Those that small steps do not cure come from walls, which hide no mass behind them."""


TUNINGS = (Tuning(100, 0.8, 0.001), Tuning(400, 0.95, 0.002), Tuning(1000, 0.99, 0.02))


class Run:
    """Chains in progress. They advance in short slices, so that Ctrl-C and the progress bar get their turn."""

    def __init__(self, whitened: _core.Whitened, tuning: Tuning, seed: int, advance: Callable[[int], object]) -> None:
        self._chains = whitened.chains(N_CHAINS, tuning.warmup, tuning.target_accept, seed)
        self._advance, self._slice = advance, 1 if whitened.dimension > 1000 else 10
        self.divergences = self.gradients = 0
        self.positions(tuning.warmup)

    def positions(self, count: int, thin: int = 1) -> Floats:
        """Chains x count x dimension."""
        parts = []
        while count > 0:
            size, began = min(count, max(self._slice // thin, 1)), time.perf_counter()
            part, divergences, gradients = self._chains.advance(size, thin)
            self.divergences, self.gradients = self.divergences + divergences, self.gradients + gradients
            affordable = size * thin * _SECONDS_A_SLICE / (time.perf_counter() - began + 1e-6)
            self._slice, count = max(1, min(int(affordable), 20 * self._slice)), count - size
            self._advance(N_CHAINS * size * thin)
            parts.append(part)
        return np.concatenate(parts, axis=1)


def _mixing(rows: Floats, latent: Latent) -> tuple[float, float, float]:
    """The least ESS, the parameters' largest R-hat, and that of the effects.

    NUTS can estimate a mean well while it still explores the tails slowly, so distances from the mean count too.
    """
    points = latent.points(rows)
    named = np.vstack([points.T, latent.model.parameters(points)])
    both = _core.chain_diagnostics(np.vstack([named, np.abs(named - named.mean(axis=1, keepdims=True))]), N_CHAINS)
    ess, effect_rhat = float(both[:, 0].min()), 1.0
    for columns in blocks(latent.n_effects, len(rows)):
        effects = _core.chain_diagnostics(np.ascontiguousarray(rows[:, columns].T), N_CHAINS)
        ess, effect_rhat = min(ess, 1.5 * float(effects[:, 0].min())), max(effect_rhat, float(effects[:, 1].max()))
    return ess, float(both[:, 1].max()), effect_rhat


def _sample(latent: Latent, whitened: _core.Whitened, run: Run, tuning: Tuning, n_draws: int) -> tuple[Posterior, int]:
    goal, dimension = max(ess_goal(n_draws), _LEAST_GOAL), whitened.dimension
    kept, thin, wanted = np.empty((N_CHAINS, 0, dimension)), 1, math.ceil(1.3 * goal / N_CHAINS)
    while True:
        positions = run.positions(wanted - kept.shape[1], thin).reshape(-1, dimension)
        kept = np.concatenate([kept, whitened.parameters(positions).reshape(N_CHAINS, -1, dimension)], axis=1)
        rows, n_iterations = kept.reshape(-1, dimension), N_CHAINS * wanted * thin
        ess, rhat, effect_rhat = _mixing(rows, latent)
        # Evenly spaced, which thins long chains and repeats the draws of short ones.
        picks = np.arange(n_draws) * len(rows) // n_draws
        points = latent.points(rows)[picks]
        parameters = latent.model.parameters(points)
        ess_of_draws = float(_core.chain_diagnostics(parameters, N_CHAINS)[:, 0].min())
        shortfall = max(goal / ess, ess_goal(n_draws) / ess_of_draws)
        is_divergent = run.divergences > tuning.most_divergent * max(n_iterations, 1000)
        checks = {
            f"{run.divergences:,} of {n_iterations:,} iterations diverged": is_divergent,
            f"the chains disagree (R-hat {max(rhat, effect_rhat):.3f})": not (
                rhat <= MOST_RHAT and effect_rhat <= MOST_EFFECT_RHAT
            ),
            f"the ESS is below {ess_goal(n_draws):,.0f}": not shortfall <= 1,
        }
        problems = tuple(problem for problem, has_failed in checks.items() if has_failed)
        is_hopeless = (
            n_iterations > 4 * goal and not n_iterations * shortfall < 3 * MOST_ITERATIONS_PER_EFFECTIVE_DRAW * goal
        )
        if not problems or is_divergent or is_hopeless or n_iterations >= MOST_ITERATIONS_PER_EFFECTIVE_DRAW * goal:
            diagnostics = Diagnostics("nuts", ess_of_draws, problems, rhat=rhat, divergences=run.divergences)
            effects = latent.effects(rows[picks])
            return Posterior(
                points, parameters, None, latent.approximation(), diagnostics, None, effects=effects
            ), n_iterations
        wanted = math.ceil(wanted * min(max(1.05 * shortfall, 1.15), 2.5))
        if N_CHAINS * wanted > 12 * goal:
            kept, thin, wanted = kept[:, 1::2], 2 * thin, wanted // 2 + 1


def nuts(latent: Latent, n_draws: int, seed: int, steps: list[str]) -> Posterior:
    """Returns the first draws that pass the checks, or else the last that it got."""
    require_room(n_draws, latent.kernel.size, "The draws of the effects", "Ask for fewer draws.")
    whitened = latent.whitened(seeds.key(seed, "whitening"))
    with progress.bar("Sampling", None, "iterations") as advance:
        for attempt, tuning in enumerate(TUNINGS):
            run = Run(whitened, tuning, seeds.key(seed, "chains", attempt), advance)
            posterior, n_iterations = _sample(latent, whitened, run, tuning, n_draws)
            name = f"NUTS with a target acceptance of {tuning.target_accept}"
            if posterior.diagnostics.ok:
                steps.append(
                    f"{name} passed with {N_CHAINS} chains, {n_iterations:,} iterations and {run.gradients:,} gradients."
                )
                break
            steps.append(f"Left {name}: {'; '.join(posterior.diagnostics.problems)}.")
    return posterior
