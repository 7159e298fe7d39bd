"""Looking for other peaks along the whole range of each scale.

Many alike groups and one outlying group give an sd two peaks: one that suits the many, and one that allows for the
outlier. The effects and coefficients are integrated out by Laplace's method, so a few points along a scale show both.
A *lead* is a point that may lie under another peak.
"""

import math
from collections.abc import Iterator
from itertools import permutations

import numpy as np

from reweigh.arrays import Floats
from reweigh.inference.latent import Latent
from reweigh.inference.peaks.ladder import FIRST_SHOULDER_RUNG, FLOOR, Ladder
from reweigh.inference.posterior import Gaussian

# A shoulder with less than this share of the peak's mass is within the Monte Carlo error of the draws' quantiles.
_LEAST_SHOULDER = 0.01
# The draws have reached a shoulder if it holds this part of its due. The ladder's few rungs give that only roughly.
_REACHED = 0.4
# In its posterior sds: the drops in one scale that are tried once another has risen. The first shows whether any is
# worthwhile. It gains if the best drop is over half its size, and a smaller one than that would hide no peak.
_DROPS = 3 * 1.5 ** np.arange(12)


class Scan:
    """The density along each scale that acts like an sd, through the peak that `normal` approximates."""

    def __init__(self, latent: Latent, normal: Gaussian) -> None:
        model = latent.model
        self._normal = normal
        self._ladders = [
            Ladder.of(model, scale, normal.mean[scale.position]) for scale in model.parameters.scales if scale.sd_power
        ]
        self.leads = _leads_along(latent, normal.mean, self._ladders)
        self.leads += _leads_after_handing_over(latent, normal, self._ladders)

    def missed_shoulder(self, points: Floats) -> str | None:
        """The name of a scale whose density levels off beside the peak, where these draws hardly go; or None."""
        for ladder in self._ladders:
            position = ladder.scale.position
            # Like a shoulder's, this mass is over the density at the centre.
            peak_mass = math.sqrt(math.tau) * float(np.linalg.norm(self._normal.root[position]))
            for side in (-1, 1):
                odds = ladder.shoulder_mass(side) / peak_mass
                if odds > _LEAST_SHOULDER:
                    rungs_out = side * ladder.sign * (points[:, position] - self._normal.mean[position])
                    # Each rung stands for the stretch within half a rung of it.
                    share_of_draws = np.mean(rungs_out > FIRST_SHOULDER_RUNG - 0.5)
                    if share_of_draws < _REACHED * odds / (1 + odds):
                        return ladder.scale.name
        return None


def _moved(point: Floats, ladder: Ladder, rungs: float) -> Floats:
    """The point that lies some rungs further up a ladder."""
    moved = point.copy()
    moved[ladder.scale.position] += ladder.sign * rungs
    return moved


def _log_densities(latent: Latent, points: Floats) -> Floats:
    """The scales' marginal log density at whole points. Where it cannot be computed, the density counts as zero."""
    return np.fmax(latent.log_density(points[:, latent.model.parameters.scale_run]), -math.inf)


def _leads_along(latent: Latent, centre: Floats, ladders: list[Ladder]) -> list[Floats]:
    """Completes some ladders through one centre, and returns their leads."""
    while any(ladder.pending for ladder in ladders):
        _evaluate_pending(latent, centre, ladders)
        for ladder in ladders:
            ladder.extend()
    return [_moved(centre, ladder, height) for ladder in ladders for height in ladder.leads()]


def _evaluate_pending(latent: Latent, centre: Floats, ladders: list[Ladder]) -> None:
    """Fills in the pending rungs of all ladders with one call of the core, so that threads can share them."""
    asked = [(ladder, rung) for ladder in ladders for rung in ladder.pending]
    # All ladders share their rung 0, which therefore has one key and is evaluated once.
    keys = [(ladder.scale.name, rung) if rung else "centre" for ladder, rung in asked]
    points = {key: _moved(centre, ladder, rung) for key, (ladder, rung) in zip(keys, asked, strict=True)}
    rows = {key: row for row, key in enumerate(points)}

    batch = np.array(list(points.values()))
    densities = _log_densities(latent, batch)
    prior = latent.model.prior_table(batch)
    likelihoods = np.fmax(densities - prior.log_prior - prior.log_jacobian, -math.inf)
    for key, (ladder, rung) in zip(keys, asked, strict=True):
        ladder.densities[rung] = float(densities[rows[key]])
        ladder.likelihoods[rung] = float(likelihoods[rows[key]])


def _leads_after_handing_over(latent: Latent, normal: Gaussian, ladders: list[Ladder]) -> Iterator[Floats]:
    """Leads to the peaks at which one scale, the *taker*, explains an outlier that has raised another, the *giver*.

    Such a peak shows only once the giver drops. At the top of its ladder, the taker explains whatever it can. If the
    density there gains from a drop in the giver, the taker is scanned again from the best such drop.
    """
    if len(ladders) < 2:
        return
    pairs = list(permutations(ladders, 2))
    sds = np.linalg.norm(normal.root, axis=1)
    # In rungs, as coordinates x drops. None goes below a ladder's floor.
    drops = np.minimum(np.outer(sds, _DROPS), -FLOOR)

    def handed_over(taker: Ladder, giver: Ladder, drop: float) -> Floats:
        at_top = _moved(normal.mean, taker, taker.top)
        return _moved(at_top, giver, -drop)

    first_tries = np.array([handed_over(taker, giver, drops[giver.scale.position, 0]) for taker, giver in pairs])
    for (taker, giver), density in zip(pairs, _log_densities(latent, first_tries), strict=True):
        if density > taker.densities[taker.top]:
            own_drops = drops[giver.scale.position]
            tries = np.array([handed_over(taker, giver, drop) for drop in own_drops])
            best_drop = own_drops[_log_densities(latent, tries).argmax()]
            yield from _leads_along(latent, _moved(normal.mean, giver, -best_drop), [taker.afresh()])
