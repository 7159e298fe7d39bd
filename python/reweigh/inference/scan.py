"""Looking for other peaks along the whole range of each scale.

Many alike groups and one outlying group give an sd two peaks: one that suits the many, and one that allows for the
outlier. The effects and coefficients are integrated out by Laplace's method, so a few points along a scale show both.
"""

import math
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from reweigh.arrays import Floats
from reweigh.inference.latent import Latent
from reweigh.inference.posterior import Gaussian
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
# In its posterior sds: the drops in the rows' scatter that are tried once a factor's effects are free. The first shows
# whether any is worthwhile. It gains if the best drop is over 1.5 sds, and a smaller one would hide no peak.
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
        return is_levelled or lowest <= _FLOOR + 2 or not fall < self.most_slope * (lowest - _FLOOR)

    def extend(self) -> None:
        """Asks for more rungs at each end beyond which a peak could still lie."""
        rungs = self._rungs()
        self.pending = [] if self._is_done_below(rungs[0]) else [rungs[0] - 1, max(rungs[0] - 2, _FLOOR + 1)]
        if self.densities[rungs[-1]] > self.densities[rungs[-2]] and rungs[-1] < _MOST_RUNGS_UP:
            self.pending += [rungs[-1] + 1, rungs[-1] + 2]

    def leads(self) -> list[float]:
        """Where to start a search for another peak."""
        rungs, leads = self._rungs(), []
        for rung in (rung for rung in rungs[1:-1] if rung != 0):
            below, here, above = (self.densities[rung + side] for side in (-1, 0, 1))
            if below < here > above:
                # The top of the parabola through the three.
                leads.append(rung + float(np.nan_to_num((above - below) / (2 * (2 * here - below - above)))))
        return leads


def _ladders(model: Model, scales: Floats) -> list[_Ladder]:
    """Those of the sds come first."""
    size, start = model.n_coefficients, model.scale_start()

    def ladder(position: int, sign: int, most_slope: int, top: float) -> _Ladder:
        n_up = min(max(math.ceil(top), _LEAST_RUNGS_UP), _MOST_RUNGS_UP)
        rungs = [_FLOOR, *range(-_FIRST_RUNGS_DOWN, n_up + 1)]
        return _Ladder(position, sign, most_slope, rungs, {}, {})

    ladders = []
    for factor, _, prior, coordinates in model.blocks():
        n_levels, first = model.data.factors[factor].n_levels, coordinates.start - size
        for at in range(first, first + len(prior.sds)):
            ladders.append(ladder(at, 1, n_levels, start[at] + _TOP_ABOVE_START - scales[at]))
    for at, auxiliary in enumerate(model.data.family.auxiliary, len(scales) - len(model.prior.auxiliary)):
        # A shape lessens the variance as it grows, and has a negative skew for that reason.
        sign = -1 if auxiliary.skew < 0 else 1
        ladders.append(ladder(at, sign, model.data.n_rows, sign * (start[at] - scales[at]) + 1))
    return ladders


def _evaluate(latent: Latent, centre: Floats, ladders: list[_Ladder]) -> None:
    """All pending rungs at once, so that threads can share them."""
    size = latent.model.n_coefficients
    asked = [(ladder, rung) for ladder in ladders for rung in ladder.pending]
    points = np.tile(centre, (len(asked), 1))
    for point, (ladder, rung) in zip(points, asked, strict=True):
        point[size + ladder.position] += ladder.sign * rung
    densities = np.fmax(latent.log_density(points[:, size:]), -math.inf)
    log_prior, log_jacobian, _ = latent.model.kernel.prior_table(points)
    likelihoods = np.fmax(densities - log_prior - log_jacobian, -math.inf)
    for (ladder, rung), density, likelihood in zip(asked, densities.tolist(), likelihoods.tolist(), strict=True):
        ladder.densities[rung] = density
        ladder.likelihoods[rung] = likelihood


def _scanned(latent: Latent, centre: Floats, ladders: list[_Ladder]) -> list[Floats]:
    while any(ladder.pending for ladder in ladders):
        _evaluate(latent, centre, ladders)
        for ladder in ladders:
            ladder.extend()
    axes = np.eye(len(centre))[latent.model.n_coefficients :]
    return [centre + ladder.sign * rung * axes[ladder.position] for ladder in ladders for rung in ladder.leads()]


def _with_less_scatter(latent: Latent, normal: Gaussian, sd: _Ladder, scatter: _Ladder) -> list[Floats]:
    """An outlying group may have raised `sigma`, or lowered `shape`. Its peak is then seen only once that is undone.

    The top of the sd's ladder frees the effects, so the best scatter there is that within the groups.
    """
    size, top = latent.model.n_coefficients, max(sd.densities)
    axes = np.eye(len(normal.mean))[size:]
    drop = -scatter.sign * np.linalg.norm(normal.root[size + scatter.position]) * axes[scatter.position]
    trials = (normal.mean + top * axes[sd.position] + _DROPS[:, None] * drop)[:, size:]
    if not latent.log_density(trials[:1])[0] > sd.densities[top]:
        return []
    centre = normal.mean + _DROPS[np.fmax(latent.log_density(trials), -math.inf).argmax()] * drop
    again = replace(sd, pending=list(sd.densities), densities={}, likelihoods={})
    return _scanned(latent, centre, [again])


def leads(latent: Latent, normal: Gaussian) -> list[Floats]:
    """Points that may lie under other peaks than the one that `normal` approximates."""
    model = latent.model
    ladders = _ladders(model, normal.mean[model.n_coefficients :])
    found = _scanned(latent, normal.mean, ladders)
    n_sds = len(ladders) - len(model.data.family.auxiliary)
    for sd, scatter in product(ladders[:n_sds], ladders[n_sds:]):
        found += _with_less_scatter(latent, normal, sd, scatter)
    return found
