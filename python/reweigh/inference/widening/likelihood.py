"""What the likelihood alone says of the coefficients that have default priors.

The data bound some directions on both sides. Those are *pinned*, and there the likelihood is about normal. The others
are *separated*: only walls bound them, on one side, so the likelihood has no peak there.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reweigh.arrays import Floats, Mask
from reweigh.inference.importance.target import RouteError
from reweigh.inference.latent import Latent
from reweigh.inference.walls import find_walls
from reweigh.inference.widening.standard import StandardCoordinates
from reweigh.model.basis import Basis

# A *freedom* is an extra sd, in multiples of the default's own. With this one, the prior hardly matters any more.
FULL_FREEDOM = 1e5
# Rounding error can defeat the search for a mode under so wide a prior. These are then tried in turn.
_LESSER_FREEDOMS = (1e3, 30.0, 0.0)
# After far values, even the full freedom may hold the mode back. It may if the mode lies beyond this share of it.
_HELD_SHARE = 0.1
# The freedom that is tried then, and the most that any direction gets. A larger one would serve still farther
# values, but leaves the search for a mode ever fewer digits.
MOST_FREEDOM = 1e9
# A floor under each row's curvature, so that a row that is fitted perfectly still shows its direction.
_LEAST_CURVATURE = 1e-12
# The step in the predictor for finite differences. It is short beside the unit or so over which a row's likelihood
# bends, and long enough that rounding error does not swamp a second difference.
_STEP = 0.05


@dataclass(frozen=True)
class Likelihood:
    """A normal approximation to the likelihood, in the standard coordinates."""

    mode: Floats
    """In the separated directions, it lies wherever the freed prior stopped it."""
    pinned: Floats
    """Orthonormal columns that span the pinned directions. Along them, the coefficients are independent."""
    variances: Floats
    """Along each of those."""
    is_wall: Mask
    freed: Latent
    """The fit under a very wide prior that all this was read from."""

    @property
    def n_pinned(self) -> int:
        return len(self.variances)

    @property
    def n_separated(self) -> int:
        return len(self.mode) - self.n_pinned

    def separated_direction(self, move: Floats) -> Floats:
        """What is left of a move without the pinned directions, with a length of 1; or zero, if nothing is left."""
        rest = move - self.pinned @ (move @ self.pinned)
        direction: Floats = rest / (np.linalg.norm(rest) or 1)
        return direction

    def distance(self, first: Floats, second: Floats) -> float:
        """How far apart two points are along the pinned directions, in the likelihood's sds."""
        sds = np.sqrt(self.variances + np.finfo(float).tiny)
        return float(np.linalg.norm((first - second) @ self.pinned / sds))


def likelihood_alone(standard: StandardCoordinates, start: Floats, is_vague: Mask) -> Likelihood:
    """Frees the coefficients from their defaults as far as rounding error allows, and reads the likelihood there.

    The search starts at the point `start`, and holds the scales there. The vague rows pin nothing down.
    """
    for freedom in (FULL_FREEDOM, *_LESSER_FREEDOMS):
        likelihood = _with_freedom(standard, freedom, start, is_vague)
        if likelihood is None:
            continue
        if np.linalg.norm(likelihood.mode) > _HELD_SHARE * FULL_FREEDOM:
            return _with_freedom(standard, MOST_FREEDOM, start, is_vague) or likelihood
        return likelihood
    raise RouteError("the likelihood's curvature cannot be computed")


def _with_freedom(standard: StandardCoordinates, freedom: float, start: Floats, is_vague: Mask) -> Likelihood | None:
    """The likelihood as it looks under defaults that are this much wider, or None if it cannot be computed."""
    try:
        freed = Latent.of(standard.widened(freedom * np.eye(standard.size)), start)
        return _read_at_mode(standard, freed, is_vague)
    except (ArithmeticError, np.linalg.LinAlgError):
        return None


def _read_at_mode(standard: StandardCoordinates, freed: Latent, is_vague: Mask) -> Likelihood:
    data = standard.model.data
    columns = standard.columns
    slopes, curvatures = _row_derivatives(freed)

    # All rows together show which of them are walls. What the others cannot see is separated.
    is_wall = find_walls(data, columns, _information(columns, curvatures).root)
    is_ignored = is_wall | is_vague
    information = _information(columns, curvatures * ~is_ignored * (data.observations.trials > 0))
    pinned = _orthogonal_complement(standard.moves(information.unseen))

    pinned_root = pinned.T @ standard.moves(information.root)
    covariance = pinned_root @ pinned_root.T
    if data.terms:
        # The rows' curvatures take the effects as known. Laplace's covariance adds the doubt about those.
        with_effects = freed.covariance[standard.run, standard.run]
        covariance += pinned.T @ standard.rows @ with_effects @ standard.rows.T @ pinned
    variances, axes = np.linalg.eigh(covariance)

    # Newton's method creeps along a steep wall, and may stop there. One step without the walls makes up for that.
    gradient = columns @ np.where(is_ignored, 0, slopes)
    newton_step = pinned @ pinned_root @ (information.root.T @ gradient)
    mode = standard.at(freed.point) + newton_step
    return Likelihood(mode, pinned @ axes, np.maximum(variances, 0), is_wall, freed)


def _row_derivatives(latent: Latent) -> tuple[Floats, Floats]:
    """The slope of each row's log likelihood in its predictor at the mode, and minus its second derivative."""
    around = latent.row_log_likelihoods([-_STEP, 0, _STEP])
    slopes = around @ [-1, 0, 1] / (2 * _STEP)
    curvatures = around @ [-1, 2, -1] / _STEP**2
    return slopes, np.fmax(curvatures, _LEAST_CURVATURE)


class _Information(NamedTuple):
    """What rows with given curvatures say of some named coefficients."""

    root: Floats
    """A root of their covariance, in the directions that these rows see."""
    unseen: Floats
    """Columns: the changes in the coefficients that move none of these rows."""


def _information(columns: Floats, curvatures: Floats) -> _Information:
    total = max(float(curvatures.sum()), _LEAST_CURVATURE)
    basis = Basis.of(columns, curvatures / total)
    return _Information(root=basis.unaliased / math.sqrt(total), unseen=basis.to_coefficients[:, basis.aliased])


def _orthogonal_complement(columns: Floats) -> Floats:
    """Orthonormal columns that span all directions at right angles to some independent ones."""
    complete, _ = np.linalg.qr(columns, mode="complete")
    return complete[:, columns.shape[1] :]
