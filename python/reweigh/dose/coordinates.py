"""Coordinates in which one assay's posterior is near normal, over the models with and without row effects at once.

They only shape the proposal. The prior and the likelihood are the core's.

A point holds the place, the steepness, the logits of any mortality and ceiling, and last the scatter if rows can
scatter. The position is a sinh of the place, the slope of the steepness and the rows' sd of the scatter, which turns
heavy tails into light ones.

A negative scatter stands for the model without row effects. Its prior mirrors that of a positive one, so each model has
a prior probability of one half, and draws fall in each in proportion to its marginal likelihood (Carlin and Chib 1995).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reweigh.arrays import Floats
from reweigh.dose.model import ROW_SD
from reweigh.dose.prior import POSITION, CurvePrior, quick_sinh
from reweigh.inference.quadrature import rules
from reweigh.model.model import Model

# Beyond this, in any coordinate under a sinh, the prior has a mass below 1e-10 and the predictor would lose its digits.
_FARTHEST = 12


class Values(NamedTuple):
    """What some points mean."""

    position: Floats
    steepness: Floats
    logits: Floats
    """The further predictors' coefficients x points."""
    signed_sd: Floats
    """The rows' sd, with the scatter's sign. It is 0 if rows cannot scatter."""

    @classmethod
    def from_rows(cls, rows: Floats) -> "Values":
        """From the result of `Coordinates.named_values`."""
        position, steepness, *logits, signed_sd = rows
        return cls(position, steepness, np.array(logits).reshape(len(logits), len(position)), signed_sd)


@dataclass(frozen=True)
class Coordinates:
    """The more the rows scatter, the less they say of the curve.

    To straighten that funnel, the first two coordinates are distances from `origin`, which are stretched by as much as
    the sd widens their posterior.
    """

    model: Model
    """With row effects, if rows can scatter."""
    prior: CurvePrior
    has_tanks: bool
    origin: tuple[float, float] = (0, 0)
    """A place and a steepness."""
    information: float = 0
    """What a typical row tells of its predictor, as a precision."""

    @property
    def has_scatter(self) -> bool:
        return bool(self.model.data.terms)

    def skews(self) -> Floats:
        """Under their sinh's, the place, the steepness and the scatter need no further bend."""
        return np.array([0.0 if each.name == ROW_SD else each.skew for each in self.model.parameters.all])

    def _unfolded(self, points: Floats) -> tuple[Values, Floats]:
        """Also gives the stretch."""
        place, steepness, *logits = points.T
        signed_sd = np.zeros(len(points))
        if self.has_scatter:
            signed_sd = self.prior.row_sd.scale * quick_sinh(logits.pop())
        stretch = np.sqrt(1 + self.information * np.square(np.maximum(signed_sd, 0)))
        position = POSITION.scale * quick_sinh(self.origin[0] + stretch * place)
        further = points.T[2 : 2 + len(logits)]
        return Values(position, self.origin[1] + stretch * steepness, further, signed_sd), stretch

    def named_values(self, points: Floats) -> Floats:
        """The fields of `Values` as rows."""
        values = self._unfolded(points)[0]
        return np.array([values.position, values.steepness, *values.logits, values.signed_sd])

    def model_points(self, values: Values) -> Floats:
        """The model's own points. Their sd is the size of the signed one."""
        scales = [np.log(np.abs(values.signed_sd))] if self.has_scatter else []
        return np.column_stack([*self.prior.line(values.position, values.steepness), *values.logits, *scales])

    def _log_likelihood(self, n_nodes: int, points: Floats, signed_sd: Floats) -> Floats:
        """Overwrites the sd of the points that stand for the model without row effects."""
        if not self.has_scatter:
            return rules.log_likelihood(self.model, 1, points)
        log_likelihood = np.full(len(points), -math.inf)
        if len(scattered := (signed_sd > 0).nonzero()[0]):
            log_likelihood[scattered] = rules.log_likelihood(self.model, n_nodes, points.take(scattered, axis=0))
        if not self.has_tanks and len(plain := (signed_sd < 0).nonzero()[0]):
            # With an sd of 0, one node is exact.
            points[:, self.model.parameters.named(ROW_SD).position] = -math.inf
            log_likelihood[plain] = rules.log_likelihood(self.model, 1, points.take(plain, axis=0))
        return log_likelihood

    def _log_jacobian(self, values: Values, stretch: Floats) -> Floats:
        """From these coordinates to the intercept, the slope and the sd. Each sinh gives a cosh."""
        squared_length = self.prior.bend**2 * (1 + np.square(quick_sinh(values.steepness)))
        squared_coshes = POSITION.scale**2 + np.square(values.position)
        if self.has_scatter:
            squared_coshes *= self.prior.row_sd.scale**2 + np.square(values.signed_sd)
        log_jacobian: Floats = np.log(np.sqrt(squared_coshes) * squared_length * np.square(stretch))
        return log_jacobian

    def log_density(self, n_nodes: int, points: Floats) -> Floats:
        """The log posterior density. It integrates to the marginal likelihood."""
        values, stretch = self._unfolded(points)
        is_sane = np.abs(values.steepness) < _FARTHEST
        is_sane &= np.abs(values.position) < POSITION.scale * math.sinh(_FARTHEST)
        is_sane &= np.abs(values.signed_sd) < self.prior.row_sd.scale * math.sinh(_FARTHEST)
        at = self.model_points(values)
        total = self.model.prior_table(at).log_prior + self._log_jacobian(values, stretch)
        total += self._log_likelihood(n_nodes, at, np.where(is_sane, values.signed_sd, 0))
        if self.has_scatter and not self.has_tanks:
            # The sd's prior has a mass of 1 on each side.
            total -= math.log(2)
        return np.where(is_sane, total, -math.inf)
