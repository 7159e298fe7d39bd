"""One assay's posterior density, over the models with and without row effects at once.

A point holds coordinates for the position, the steepness, the mortality if there are controls, and last the scatter,
whose prior is symmetric. The rows' sd is 0 for a negative scatter, and grows with a positive one. So each model has a
prior probability of one half, and draws fall in each in proportion to its marginal likelihood.

The coordinates are chosen to make the density near normal. The position and the sd are sinh's of theirs, as the slope
is of the steepness, which turns heavy tails into light ones.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from reweigh.arrays import Floats
from reweigh.dose.assay import Assay, as_data, row_factor
from reweigh.dose.draws import Settings
from reweigh.dose.prior import MORTALITY, POSITION, CurvePrior, log_shape
from reweigh.inference import quadrature
from reweigh.model.model import Model
from reweigh.model.priors import Prior

# Beyond this, in any coordinate under a sinh, the prior has a mass below 1e-10 and the predictor would lose its digits.
_FARTHEST = 12


@dataclass(frozen=True)
class Density:
    """The more the rows scatter, the less they say of the curve.

    To straighten that funnel, the first two coordinates are distances from `origin`, which are stretched by as much as
    the sd widens their posterior. That follows from `information`: what a typical row tells of its predictor.
    """

    prior: CurvePrior
    has_tanks: bool
    can_scatter: bool
    plain: Model
    scattered: Model
    origin: tuple[float, float] = (0, 0)
    information: float = 0

    @classmethod
    def of(cls, assay: Assay, settings: Settings) -> "Density":
        prior = CurvePrior.of([assay], settings)
        data, mortality = as_data([assay], assay.spread, settings.link), list[Prior]([MORTALITY] * assay.has_controls)
        plain, scattered = (
            prior.stand_in(each, [prior.slope], prior.slope, mortality)
            for each in (data, replace(data, factors=[row_factor(data)]))
        )
        return cls(prior, settings.has_tanks, settings.has_tanks or assay.can_scatter, plain, scattered)

    def _unfolded(self, points: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The position's coordinate, the steepness, the sd with the scatter's sign, and the stretch."""
        sd = self.prior.row_sd.scale * np.sinh(points[:, -1] if self.can_scatter else -np.abs(points[:, -1]))
        stretch = np.sqrt(1 + self.information * np.square(np.maximum(sd, 0)))
        return self.origin[0] + stretch * points[:, 0], self.origin[1] + stretch * points[:, 1], sd, stretch

    def parameters(self, points: Floats) -> Floats:
        """The position, the steepness, the sd with the scatter's sign, and any mortality's logit; x points."""
        place, steepness, sd, _ = self._unfolded(points)
        return np.array([POSITION.scale * np.sinh(place), steepness, sd, *points.T[2:-1]])

    def kernel_points(self, position: Floats, steepness: Floats, sd: Floats, *logit: Floats) -> Floats:
        """For the model with row effects."""
        return np.array([*self.prior.coefficients(position, steepness), np.log(np.abs(sd)), *logit]).T

    def __call__(self, n_nodes: int, points: Floats) -> Floats:
        (place, steepness, sd, stretch), logits, scatter = self._unfolded(points), points.T[2:-1], points[:, -1]
        position, values = POSITION.scale * np.sinh(place), np.full(len(points), -math.inf)
        at, bent = self.kernel_points(position, steepness, sd, *logits), np.array([place, steepness, scatter])
        is_sane = np.abs(bent).max(axis=0) < _FARTHEST
        if len(rows := (is_sane & (sd > 0)).nonzero()[0]):
            values[rows] = quadrature.log_likelihood(self.scattered, n_nodes, at.T.take(rows, axis=1).T)
        if not self.has_tanks and len(rows := (is_sane & (sd < 0)).nonzero()[0]):
            without_sd = at.T[[0, 1, 3][: 2 + len(logits)]]
            values[rows] = quadrature.log_likelihood(self.plain, 1, without_sd.take(rows, axis=1).T)
        values += log_shape(POSITION, position) + log_shape(self.prior.slope, at[:, 1])
        values += log_shape(self.prior.row_sd, sd) + np.log(np.cosh(bent).prod(axis=0) * np.square(stretch))
        for logit in logits:
            values -= MORTALITY.b * logit + (MORTALITY.a + MORTALITY.b) * np.log1p(np.exp(-logit))
        return np.where(is_sane, values, -math.inf)
