"""Looking for other peaks along the whole range of each scale.

Many alike groups and one outlying group give an sd two peaks: one that suits the many, and one that allows for the
outlier. The effects and coefficients are integrated out by Laplace's method, so a few points along a scale show both.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from reweigh.arrays import Floats
from reweigh.inference.latent import Latent
from reweigh.inference.posterior import Gaussian
from reweigh.model.blocks import Covariance
from reweigh.model.model import Model

# Rungs lie 1 apart on the log scale. Each group bends the density over about that width, so no peak is narrower at its
# base, however sharp its top.
_FIRST_RUNGS_DOWN = 3
_LEAST_RUNGS_UP = 2
# This far below a peak, a scale is as good as zero.
_FLOOR = -14
_MOST_RUNGS_UP = 25
# A scale's first guess is about a third of its unit. The scan reaches at least 12 units.
_TOP_ABOVE_START = math.log(36)
# The likelihood has levelled off when what is left of its change is below this share of its fall so far, or below 1.
_LEVELLED = 0.15
# A shoulder is where the log density's fall from rung to rung lessens by this much. One with over this share of the
# peak's mass must get this part of its due from the draws.
_EASING = 0.5
_LEAST_SHOULDER = 0.01
_REACHED = 0.4
# Far below a peak, the log density falls by about 1 a rung. Much less than that is a plateau.
_PLATEAU = 0.6
# In its posterior sds: the drops in one scale that are tried once another is free. The first shows whether any is
# worthwhile. It gains if the best drop is over 1.5 sds, and a smaller one would hide no peak.
_DROPS = 3 * 1.5 ** np.arange(12)


@dataclass
class _Ladder:
    """The density along one scale. Rungs count away from the centre, and upwards means more variance."""

    position: int
    sign: int
    most_slope: int
    """Going down, the log likelihood can gain at most 1 a rung for each level or row."""
    pending: list[int]
    densities: dict[int, float]
    likelihoods: dict[int, float]

    def _rungs(self) -> list[int]:
        return sorted(self.densities.keys() - {_FLOOR})

    def _is_done_below(self, lowest: int) -> bool:
        last, fall = self.likelihoods[lowest], self.likelihoods[0] - self.likelihoods[lowest]
        changes = (self.likelihoods[_FLOOR] - last, (self.likelihoods[lowest + 1] - last) / 4)
        is_levelled = all(abs(change) < max(_LEVELLED * fall, 1) for change in changes)
        is_past_any_peak = is_levelled and not self.densities[lowest] > self.densities[lowest + 1]
        return is_past_any_peak or lowest <= _FLOOR + 2 or not fall < self.most_slope * (lowest - _FLOOR)

    def extend(self) -> None:
        """Asks for more rungs at each end beyond which a peak could still lie."""
        rungs = self._rungs()
        self.pending = [] if self._is_done_below(rungs[0]) else [rungs[0] - 1, max(rungs[0] - 2, _FLOOR + 1)]
        if self.densities[rungs[-1]] > self.densities[rungs[-2]] and rungs[-1] < _MOST_RUNGS_UP:
            self.pending += [rungs[-1] + 1, rungs[-1] + 2]

    def shoulder(self, side: int) -> float:
        """The mass from the second rung outwards, over the peak's density; or 0 if the fall never eases there."""
        falls = [self.densities[0] - self.densities[side * rung] for rung in range(5) if side * rung in self.densities]
        eases = any(
            far - middle < middle - near - _EASING
            for near, middle, far in zip(falls, falls[1:], falls[2:], strict=False)
        )
        return sum(math.exp(-max(fall, 0)) for fall in falls[2:]) if eases else 0.0

    def leads(self) -> list[float]:
        """Where to start a search for another peak."""
        rungs, leads = self._rungs(), []
        for rung in (rung for rung in rungs[1:-1] if rung != 0):
            below, here, above = (self.densities[rung + side] for side in (-1, 0, 1))
            if below < here > above:
                # The top of the parabola through the three.
                leads.append(rung + float(np.nan_to_num((above - below) / (2 * (2 * here - below - above)))))
            elif abs(rung) > 1 and 0 < (below if rung > 0 else above) - here < _PLATEAU:
                # A low peak may lie between two rungs that are nearly level.
                leads.append(rung)
        return leads


def _ladders(model: Model, scales: Floats) -> list[_Ladder]:
    def ladder(position: int, sign: int, most_slope: int, top: float) -> _Ladder:
        n_up = min(max(math.ceil(top), _LEAST_RUNGS_UP), _MOST_RUNGS_UP)
        rungs = [_FLOOR, *range(-_FIRST_RUNGS_DOWN, n_up + 1)]
        return _Ladder(position, sign, most_slope, rungs, {}, {})

    ladders = []
    for at, (scale, mode) in enumerate(zip(model.parameters.scales, scales, strict=True)):
        if not scale.sd_power:
            continue
        if isinstance(scale.block, Covariance):
            n_levels = model.data.terms[scale.block.term].n_levels
            ladders.append(ladder(at, 1, n_levels, scale.start + _TOP_ABOVE_START - mode))
        else:
            sign = 1 if scale.sd_power > 0 else -1
            ladders.append(ladder(at, sign, model.data.n_rows, sign * (scale.start - mode) + 1))
    return ladders


def _evaluate(latent: Latent, centre: Floats, ladders: list[_Ladder]) -> None:
    """All pending rungs at once, so that threads can share them."""
    size = latent.model.parameters.n_coefficients
    asked = [(ladder, rung) for ladder in ladders for rung in ladder.pending]
    # All ladders share their rung 0.
    moves = [(ladder.position, ladder.sign * rung) if rung else (0, 0) for ladder, rung in asked]
    rows = {move: row for row, move in enumerate(dict.fromkeys(moves))}
    points = np.tile(centre, (len(rows), 1))
    for point, (position, step) in zip(points, rows, strict=True):
        point[size + position] += step
    densities = np.fmax(latent.log_density(points[:, size:]), -math.inf)
    log_prior, log_jacobian, _ = latent.model.kernel.prior_table(points)
    likelihoods = np.fmax(densities - log_prior - log_jacobian, -math.inf)
    for (ladder, rung), move in zip(asked, moves, strict=True):
        ladder.densities[rung] = float(densities[rows[move]])
        ladder.likelihoods[rung] = float(likelihoods[rows[move]])


def _scanned(latent: Latent, centre: Floats, ladders: list[_Ladder]) -> list[Floats]:
    while any(ladder.pending for ladder in ladders):
        _evaluate(latent, centre, ladders)
        for ladder in ladders:
            ladder.extend()
    axes = np.eye(len(centre))[latent.model.parameters.n_coefficients :]
    return [centre + ladder.sign * rung * axes[ladder.position] for ladder in ladders for rung in ladder.leads()]


def _after_handing_over(latent: Latent, normal: Gaussian, ladders: list[_Ladder]) -> Iterator[Floats]:
    """An outlier that has raised one scale may be explained by another. That peak is seen only once the first drops.

    At the top of its ladder, the other takes whatever it can explain. If the first then drops, the other is scanned
    again from there.
    """
    if not (pairs := list(permutations(ladders, 2))):
        return
    size = latent.model.parameters.n_coefficients
    axes = np.eye(len(normal.mean))[size:]
    sds = np.linalg.norm(normal.root[size:], axis=1)

    def drops(giver: _Ladder) -> Floats:
        return np.outer(-giver.sign * np.minimum(_DROPS * sds[giver.position], -_FLOOR), axes[giver.position])

    def trials(taker: _Ladder, giver: _Ladder) -> Floats:
        top = normal.mean + taker.sign * max(taker.densities) * axes[taker.position]
        points: Floats = top + drops(giver)
        return points[:, size:]

    firsts = latent.log_density(np.array([trials(*pair)[0] for pair in pairs]))
    for (taker, giver), first in zip(pairs, firsts, strict=True):
        if first > taker.densities[max(taker.densities)]:
            best = np.fmax(latent.log_density(trials(taker, giver)), -math.inf).argmax()
            again = replace(taker, pending=list(taker.densities), densities={}, likelihoods={})
            yield from _scanned(latent, normal.mean + drops(giver)[best], [again])


class Scan:
    """The density along each scale, through the peak that `normal` approximates."""

    def __init__(self, latent: Latent, normal: Gaussian) -> None:
        self._model = latent.model
        self._normal = normal
        scales = normal.mean[latent.model.parameters.n_coefficients :]
        self._ladders = _ladders(latent.model, scales) if len(scales) else []
        self.leads = _scanned(latent, normal.mean, self._ladders) if len(scales) else []
        """Points that may lie under other peaks."""
        self.leads += _after_handing_over(latent, normal, self._ladders)

    def missed_shoulder(self, points: Floats) -> str | None:
        """A scale whose density levels off beside the peak, over a stretch that these draws hardly reach."""
        for ladder in self._ladders:
            at = self._model.parameters.n_coefficients + ladder.position
            sd = float(np.linalg.norm(self._normal.root[at]))
            for side in (-1, 1):
                if (share := ladder.shoulder(side) / (math.sqrt(math.tau) * sd)) > _LEAST_SHOULDER:
                    rungs = side * ladder.sign * (points[:, at] - self._normal.mean[at])
                    if np.mean(rungs > 1.5) < _REACHED * share / (1 + share):
                        return self._model.names[at]
        return None
