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

from reweigh.arrays import Floats, Mask
from reweigh.dose import all_or_none
from reweigh.dose.assay import Assay, as_data, row_factor
from reweigh.dose.draws import Settings
from reweigh.dose.prior import MORTALITY, POSITION, CurvePrior, log_shape, mortality_priors, quick_sinh
from reweigh.inference.quadrature import rules
from reweigh.model.data import Data
from reweigh.model.model import Model
from reweigh.model.terms import Term

# Beyond this, in any coordinate under a sinh, the prior has a mass below 1e-10 and the predictor would lose its digits.
_FARTHEST = 12


@dataclass(frozen=True)
class Split:
    """The model with row effects in two parts, for sds that are too large for its own quadrature."""

    extremes: all_or_none.AllOrNone
    others: Model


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
    split: Split | None
    origin: tuple[float, float] = (0, 0)
    information: float = 0

    @classmethod
    def of(cls, assay: Assay, settings: Settings) -> "Density":
        prior = CurvePrior.of([assay], settings)
        data = as_data([assay], assay.spread, settings.link)
        mortality = mortality_priors([assay])

        def model(rows: Data, factors: list[Term]) -> Model:
            return prior.stand_in(replace(rows, terms=factors), [prior.slope], prior.slope, mortality)

        effects = [row_factor(data)]
        split = None
        if all_or_none.shows_large_sd(assay):
            others = as_data([all_or_none.other_rows(assay)], assay.spread, settings.link)
            split = Split(all_or_none.AllOrNone.of(assay, settings.link), model(others, effects))
        can_scatter = settings.has_tanks or assay.can_scatter
        return cls(prior, settings.has_tanks, can_scatter, model(data, []), model(data, effects), split)

    def is_split(self, at: Floats) -> Mask:
        """Which of the kernel's points have their likelihood computed in two parts."""
        is_wide: Mask = at[:, 2] > math.log(all_or_none.LEAST_SD * self.prior.unit)
        return is_wide & (self.split is not None)

    def _unfolded(self, points: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The position's coordinate, the steepness, the sd with the scatter's sign, and the stretch."""
        sd = self.prior.row_sd.scale * quick_sinh(points[:, -1] if self.can_scatter else -np.abs(points[:, -1]))
        stretch = np.sqrt(1 + self.information * np.square(np.maximum(sd, 0)))
        return self.origin[0] + stretch * points[:, 0], self.origin[1] + stretch * points[:, 1], sd, stretch

    def parameters(self, points: Floats) -> Floats:
        """The position, the steepness, the sd with the scatter's sign, and any mortality's logit; x points."""
        place, steepness, sd, _ = self._unfolded(points)
        return np.array([POSITION.scale * quick_sinh(place), steepness, sd, *points.T[2:-1]])

    def kernel_points(self, position: Floats, steepness: Floats, sd: Floats, *logit: Floats) -> Floats:
        """For the model with row effects."""
        return np.array([*self.prior.coefficients(position, steepness), np.log(np.abs(sd)), *logit]).T

    def _log_likelihood(self, n_nodes: int, at: Floats, has_rows: Mask, has_none: Mask) -> Floats:
        """Of the model with row effects or of that without, at the kernel's points that each mask marks."""
        values = np.full(len(at), -math.inf)
        if self.split and (is_split := has_rows & self.is_split(at)).any():
            values[is_split] = rules.log_likelihood(self.split.others, n_nodes, at[is_split])
            values[is_split] += self.split.extremes.log_likelihood(at[is_split])
            has_rows = has_rows & ~is_split
        # Taken by coordinate, which is how `kernel_points` stores them.
        if len(picks := has_rows.nonzero()[0]):
            values[picks] = rules.log_likelihood(self.scattered, n_nodes, at.T.take(picks, axis=1).T)
        if not self.has_tanks and len(picks := has_none.nonzero()[0]):
            without_sd = at.T[[0, 1, *range(3, at.shape[1])]]
            values[picks] = rules.log_likelihood(self.plain, 1, without_sd.take(picks, axis=1).T)
        return values

    def __call__(self, n_nodes: int, points: Floats) -> Floats:
        place, steepness, sd, stretch = self._unfolded(points)
        position, logits = POSITION.scale * quick_sinh(place), points.T[2:-1]
        at = self.kernel_points(position, steepness, sd, *logits)
        is_sane = np.abs([place, steepness, points[:, -1]]).max(axis=0) < _FARTHEST
        values = self._log_likelihood(n_nodes, at, is_sane & (sd > 0), is_sane & (sd < 0))
        values += log_shape(POSITION, position) + log_shape(self.prior.slope, at[:, 1])
        values += log_shape(self.prior.row_sd, sd)
        # The Jacobian of the three sinh's, and of the stretch in two coordinates.
        sinhs = (position / POSITION.scale, at[:, 1] / self.prior.bend, sd / self.prior.row_sd.scale)
        values += 0.5 * np.log(math.prod(1 + np.square(each) for each in sinhs) * np.square(np.square(stretch)))
        # The mortality's beta prior, as a density of its logit.
        for logit in logits:
            values -= MORTALITY.b * logit + (MORTALITY.a + MORTALITY.b) * np.log1p(np.exp(-logit))
        return np.where(is_sane, values, -math.inf)
