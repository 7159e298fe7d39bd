"""Chains of NUTS in progress."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from reweigh import _core
from reweigh.arrays import Floats, Ints

_SECONDS_A_SLICE = 0.4


@dataclass(frozen=True)
class Tuning:
    warmup: int
    target_accept: float
    turn: float
    """The angle by which a trajectory bends before it ends."""
    most_divergent: float
    """As a share of iterations. Those that small steps do not cure come from walls, which hide no mass behind them."""
    budget: int
    """In gradients for each effective draw. Chains stop as soon as they are on course to need more."""


TUNINGS = (
    Tuning(32, 0.75, 0.75 * math.pi, 0.001, 300),
    Tuning(200, 0.95, math.pi, 0.002, 6000),
    Tuning(500, 0.99, math.pi, 0.02, 15_000),
    Tuning(1000, 0.998, math.pi, 0.02, 15_000),
)


class Chains:
    """They advance in short slices, so that Ctrl-C and the progress bar get their turn.

    Draws are numbered chain after chain. They hold the latent vector and the scales, or else the whitened position.
    """

    COUNT = _core.Chains.COUNT

    def __init__(
        self,
        whitened: _core.Whitened,
        tuning: Tuning,
        seed: int,
        report: Callable[[int], object],
        keeps_positions: bool = False,
    ) -> None:
        self._kernel = whitened.chains((tuning.warmup, tuning.target_accept, tuning.turn), seed, keeps_positions)
        self._report, self._slice = report, 1 if whitened.dimension > 1000 else 10
        self.tuning, self.length, self.thin, self.divergences, self.gradients = tuning, 0, 1, 0, 0
        self._advance([False] * tuning.warmup)

    def _advance(self, keeps: list[bool]) -> None:
        while keeps:
            part, keeps, began = keeps[: self._slice], keeps[self._slice :], time.perf_counter()
            divergences, gradients = self._kernel.advance(part)
            self.divergences, self.gradients = self.divergences + divergences, self.gradients + gradients
            affordable = len(part) * _SECONDS_A_SLICE / (time.perf_counter() - began + 1e-6)
            self._slice = max(1, min(int(affordable), 20 * self._slice))
            self._report(self.COUNT * len(part))

    def lengthen(self, length: int) -> None:
        """Until each chain holds this many draws."""
        self._advance(([False] * (self.thin - 1) + [True]) * (length - self.length))
        self.length = length

    def halve(self) -> None:
        """Keeps every other draw, from now on too."""
        self._kernel.halve()
        self.length, self.thin = self.length // 2, 2 * self.thin

    @property
    def n_draws(self) -> int:
        return self.COUNT * self.length

    @property
    def n_iterations(self) -> int:
        return self.n_draws * self.thin

    @property
    def is_divergent(self) -> bool:
        return self.divergences > self.tuning.most_divergent * max(self.n_iterations, 1000)

    def take(self, coordinates: Ints, picks: Ints | None = None) -> Floats:
        """Coordinates x draws: all of them, or those picked."""
        picks = np.arange(self.n_draws) if picks is None else picks
        return self._kernel.take(coordinates.astype(np.uint32), picks.astype(np.uint32))
