"""Chains of NUTS in progress."""

import time
from collections.abc import Callable

import numpy as np

from reweigh import _core
from reweigh.arrays import Floats, Ints
from reweigh.inference.tunings import Tuning

# Chains advance for about this long at a time, which is short enough for Ctrl-C to feel prompt.
_SECONDS_A_SLICE = 0.4
# Before anything has been timed, a slice has this many iterations, or just one in more dimensions than this.
_FIRST_SLICE = 10
_MANY_DIMENSIONS = 1000
# A slice is at most this many times as long as the last, in case that one was unusually fast.
_MOST_SLICE_GROWTH = 20
# Fewer iterations are allowed the divergences of this many, so that a single one does not fail a short run.
_FEWEST_COUNTED = 1000


class Chains:
    """Chains that have warmed up. They advance in short slices, so that Ctrl-C and the progress bar get their turn.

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
        self._report = report
        self._slice = 1 if whitened.dimension > _MANY_DIMENSIONS else _FIRST_SLICE
        self.tuning = tuning
        self.length = 0
        """The number of draws that each chain holds."""
        self.thin = 1
        """The number of iterations for each draw that is kept."""
        self.divergences = 0
        self.gradients = 0
        self._advance([False] * tuning.warmup)

    def _advance(self, keeps: list[bool]) -> None:
        """Runs one iteration for each entry, which says whether to keep its draw."""
        while keeps:
            part = keeps[: self._slice]
            keeps = keeps[self._slice :]
            began = time.perf_counter()
            divergences, gradients = self._kernel.advance(part)
            seconds = time.perf_counter() - began + 1e-6
            self.divergences += divergences
            self.gradients += gradients
            n_affordable = int(len(part) * _SECONDS_A_SLICE / seconds)
            self._slice = max(1, min(n_affordable, _MOST_SLICE_GROWTH * self._slice))
            self._report(self.COUNT * len(part))

    def lengthen(self, length: int) -> None:
        """Advances until each chain holds this many draws."""
        one_draw = [False] * (self.thin - 1) + [True]
        self._advance(one_draw * (length - self.length))
        self.length = length

    def halve(self) -> None:
        """Keeps every other draw, from now on too."""
        self._kernel.halve()
        self.length //= 2
        self.thin *= 2

    @property
    def n_draws(self) -> int:
        return self.COUNT * self.length

    @property
    def n_iterations(self) -> int:
        return self.n_draws * self.thin

    @property
    def is_divergent(self) -> bool:
        return self.divergences > self.tuning.most_divergent * max(self.n_iterations, _FEWEST_COUNTED)

    def take(self, coordinates: Ints, picks: Ints | None = None) -> Floats:
        """Some coordinates of all draws, or of those picked, as coordinates x draws."""
        if picks is None:
            picks = np.arange(self.n_draws)
        return self._kernel.take(coordinates.astype(np.uint32), picks.astype(np.uint32))
