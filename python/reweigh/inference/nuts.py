"""NUTS in whitened coordinates, run until its checks pass."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from reweigh import _core, progress, seeds
from reweigh.arrays import Floats, blocks, require_room
from reweigh.inference.latent import Latent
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
# The shares of the goal that the worst tail and the worst effect must reach. Both are minima of many noisy estimates.
_TAIL_SHARE, _EFFECT_SHARE = 0.8, 0.67
_SECONDS_A_SLICE = 0.4


@dataclass(frozen=True)
class Tuning:
    warmup: int
    target_accept: float
    most_divergent: float
    """As a share of iterations. Those that small steps do not cure come from walls, which hide no mass behind them."""
    budget: int
    """In gradients for each effective draw. Where the first tuning is slow, the second is faster."""


TUNINGS = (
    Tuning(100, 0.8, 0.001, 200),
    Tuning(400, 0.95, 0.002, 2000),
    Tuning(1000, 0.99, 0.02, 5000),
    Tuning(2000, 0.998, 0.02, 5000),
)


class Run:
    """Chains in progress. They advance in short slices, so that Ctrl-C and the progress bar get their turn."""

    def __init__(self, whitened: _core.Whitened, tuning: Tuning, seed: int, advance: Callable[[int], object]) -> None:
        self._chains = whitened.chains(N_CHAINS, tuning.warmup, tuning.target_accept, seed)
        self._advance, self._slice = advance, 1 if whitened.dimension > 1000 else 10
        self.tuning, self.divergences, self.gradients = tuning, 0, 0
        self.positions(tuning.warmup)
        self.gradients = 0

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


@dataclass(frozen=True)
class _Mixing:
    ess: float
    """The least of all that are checked, each scaled to the share of the goal that it must reach."""
    rhat: float
    effect_rhat: float

    @classmethod
    def of(cls, rows: Floats, latent: Latent) -> "_Mixing":
        """NUTS can estimate a mean well while it explores the tails slowly, so each tail's share is checked too."""
        named = latent.model.parameters(latent.points(rows))
        least, low, high, most = _core.summarize(named, [0.01, 0.1, 0.9, 0.99]).T[2:, :, None]
        # Clipped, because a parameter such as the shape may have no variance.
        bulk = _core.chain_diagnostics(np.clip(named, least, most), N_CHAINS)
        tails = _core.chain_diagnostics(np.vstack([named < low, named > high]).astype(np.float64), N_CHAINS)
        ess, effect_rhat = min(bulk[:, 0].min(), tails[:, 0].min() / _TAIL_SHARE), 1.0
        for columns in blocks(latent.n_effects, len(rows)):
            effects = _core.chain_diagnostics(np.ascontiguousarray(rows[:, columns].T), N_CHAINS)
            ess, effect_rhat = min(ess, effects[:, 0].min() / _EFFECT_SHARE), max(effect_rhat, effects[:, 1].max())
        return cls(float(ess), float(max(bulk[:, 1].max(), tails[:, 1].max())), float(effect_rhat))


def _sample(latent: Latent, whitened: _core.Whitened, run: Run, n_draws: int) -> tuple[Posterior, int]:
    """Lengthens the chains until they pass, or cannot. Also returns the number of iterations."""
    goal, dimension = working_goal(n_draws), whitened.dimension
    budget = run.tuning.budget * goal
    kept, thin, length = np.empty((N_CHAINS, 0, dimension)), 1, math.ceil(1.4 * goal / N_CHAINS)
    while True:
        positions = run.positions(length - kept.shape[1], thin).reshape(-1, dimension)
        kept = np.concatenate([kept, whitened.parameters(positions).reshape(N_CHAINS, -1, dimension)], axis=1)
        rows, n_iterations = kept.reshape(-1, dimension), N_CHAINS * length * thin
        # Evenly spaced, which thins long chains and repeats the draws of short ones.
        picks = np.arange(n_draws) * len(rows) // n_draws
        mixing, points = _Mixing.of(rows, latent), latent.points(rows)[picks]
        parameters = latent.model.parameters(points)
        ess = float(effective_size(parameters, None).min())
        shortfall = max(goal / mixing.ess, ess_goal(n_draws) / ess)
        is_divergent = run.divergences > run.tuning.most_divergent * max(n_iterations, 1000)
        chains_agree = mixing.rhat <= MOST_RHAT and mixing.effect_rhat <= MOST_EFFECT_RHAT
        checks = {
            f"{run.divergences:,} of {n_iterations:,} iterations diverged": not is_divergent,
            f"the chains disagree (R-hat {max(mixing.rhat, mixing.effect_rhat):.3f})": chains_agree,
            f"the ESS is below {ess_goal(n_draws):,.0f}": shortfall <= 1,
        }
        problems = tuple(problem for problem, has_passed in checks.items() if not has_passed)
        is_hopeless = run.gradients >= budget or (
            n_iterations > 3 * goal and not run.gradients * shortfall < 4 * budget
        )
        if not problems or is_divergent or is_hopeless:
            break
        length = math.ceil(length * min(max(1.05 * shortfall, 1.15), 2.5))
        if N_CHAINS * length > 12 * goal:
            kept, thin, length = kept[:, 1::2], 2 * thin, length // 2 + 1
    diagnostics = Diagnostics("nuts", ess, problems, rhat=mixing.rhat, divergences=run.divergences)
    effects = latent.effects(rows, picks)
    return Posterior(points, parameters, None, latent.approximation(), diagnostics, None, effects=effects), n_iterations


def _where_scales_were(draws: Floats) -> Gaussian | None:
    """Even chains that fail their checks place the scales better than a Laplace approximation that misled them."""
    low, middle, high = np.quantile(draws, [0.25, 0.5, 0.84], axis=0)
    if not (draws.size and (high > low).all()):
        return None
    spreads = (high - low) / 1.67
    correlation = 0.9 * np.atleast_2d(np.corrcoef(draws.T)) + 0.1 * np.eye(len(middle))
    return Gaussian(middle, spreads[:, None] * np.linalg.cholesky(correlation))


def nuts(latent: Latent, n_draws: int, seed: int, steps: list[str]) -> Posterior:
    """Returns the first draws that pass the checks, or else the last that it got."""
    require_room(n_draws, latent.kernel.size, "The draws of the effects", "Ask for fewer draws.")
    scales = None
    with progress.bar("Sampling", None, "iterations") as advance:
        for attempt, tuning in enumerate(TUNINGS):
            whitened = latent.whitened(seeds.key(seed, "whitening"), scales)
            run = Run(whitened, tuning, seeds.key(seed, "chains", attempt), advance)
            posterior, n_iterations = _sample(latent, whitened, run, n_draws)
            name = f"NUTS with a target acceptance of {tuning.target_accept}"
            if posterior.diagnostics.ok:
                steps.append(f"{name} passed with {n_iterations:,} iterations and {run.gradients:,} gradients.")
                break
            steps.append(f"Left {name}: {'; '.join(posterior.diagnostics.problems)}.")
            scales = _where_scales_were(posterior.points[:, latent.model.n_coefficients :])
    return posterior
