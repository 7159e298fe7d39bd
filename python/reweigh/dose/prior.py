"""The prior of a dose-response curve.

The predictor is a + b z, where z is the dose less its mean, over its sd. Those two leave out any `far_doses`.

Independent priors on a and b give the LD50, -a / b, a density that grows with |b|. That favours steep curves, and small
assays then get intervals that are too narrow. So the priors are on b and on a curve's position u. A curve's steepness v
stands for b:

    b = s sinh(v),    a = u s cosh(v).

For a steep curve u is minus the LD50 and v the logarithm of the slope. For a flat one they are the intercept and the
slope, so the slope can pass through zero.
"""

import math
from dataclasses import dataclass

import numpy as np

from reweigh.arrays import Floats
from reweigh.caching import cached_property
from reweigh.dose.assay import Assay
from reweigh.dose.draws import Settings
from reweigh.dose.links import LINKS
from reweigh.model.blocks import AuxiliaryBlock, Coefficients, Covariance
from reweigh.model.data import Data
from reweigh.model.model import Model
from reweigh.model.parameters import Parameters
from reweigh.model.priors import LKJ, Beta, Prior, StudentT

_BEND = 1.5
# In logits: the scale of the prior on the sd of tanks, and its range for rows that each have their own dose.
_TANK_SCALE, _LEAST_ROW_SCALE, _MOST_ROW_SCALE = 1.5, 0.4, 0.8
_SUBJECTS_A_LOGIT = 300
POSITION = StudentT(4, 0, 2)
MORTALITY = Beta(0.5, 1)
# For an assay without controls in a joint model, where every assay has a mortality: one in a million.
_NO_MORTALITY = Beta(9, 9e6)


def log_shape(prior: StudentT, values: Floats) -> Floats:
    """The log density, less its constant."""
    return -0.5 * (prior.df + 1) * np.log1p(np.square(values) * (1 / (prior.df * prior.scale**2)))


def quick_sinh(values: Floats) -> Floats:
    """Twice as fast as NumPy's without AVX-512. Near zero, only its absolute error is small."""
    half = 0.5 * np.exp(values)
    return half - 0.25 / half


def mortality_priors(assays: list[Assay]) -> list[Prior]:
    if not any(assay.has_controls for assay in assays):
        return []
    return [MORTALITY if assay.has_controls else _NO_MORTALITY for assay in assays]


@dataclass(frozen=True)
class CurvePrior:
    link: str
    row_scale: float = _TANK_SCALE

    @classmethod
    def of(cls, assays: list[Assay], settings: Settings) -> "CurvePrior":
        """Rows that share a dose are vessels, declared or not. Otherwise rows can only depart from the curve.

        A small assay cannot show how far they do, so a wide prior would only widen its intervals. A large one can, and
        a narrow prior would overrule it. Size counts the subjects in the rows that the coefficients leave over.
        """
        if settings.has_tanks or any(assay.has_replicates for assay in assays):
            return cls(settings.link)
        trials = np.concatenate([assay.trials[assay.is_near] for assay in assays])
        n_spare = float(trials.sum()) * (1 - (len(assays) + 1) / len(trials))
        return cls(settings.link, min(max(n_spare / _SUBJECTS_A_LOGIT, _LEAST_ROW_SCALE), _MOST_ROW_SCALE))

    @property
    def unit(self) -> float:
        return LINKS[self.link].unit

    @property
    def bend(self) -> float:
        """s: the slope at which a curve stops counting as flat."""
        return _BEND * self.unit

    @cached_property
    def slope(self) -> StudentT:
        return StudentT(4, 0, 6 * self.unit)

    @cached_property
    def block_sd(self) -> StudentT:
        return StudentT(4, 0, self.unit)

    @cached_property
    def row_sd(self) -> StudentT:
        return StudentT(4, 0, self.row_scale * self.unit)

    def coefficients(self, position: Floats, steepness: Floats) -> tuple[Floats, Floats]:
        """The intercept a and the slope b."""
        sinh = quick_sinh(steepness)
        return position * (self.bend * np.sqrt(1 + np.square(sinh))), self.bend * sinh

    def coordinates(self, intercept: Floats, slope: Floats) -> tuple[Floats, Floats]:
        """The position u and the steepness v."""
        return intercept / np.hypot(self.bend, slope), np.arcsinh(slope / self.bend)

    def stand_in(self, data: Data, intercepts: list[StudentT], slope: StudentT, mortality: list[Prior]) -> Model:
        """The model with independent priors on the coefficients, which is the kind that the engine's kernels know."""
        size, start = len(intercepts) + 1, [math.log(self.unit / 2)]
        sds = [self.row_sd if factor.name == "row" else self.block_sd for factor in data.terms]
        main = Coefficients(
            data.main.coefficient_names, np.eye(size), np.eye(size), [*intercepts, slope], np.zeros(size), []
        )
        covariances = [
            Covariance(at, slice(0, 1), [f"sd({term.name})"], [], [sd], LKJ(1), np.eye(1), start)
            for at, (term, sd) in enumerate(zip(data.terms, sds, strict=True))
        ]
        kinds = data.family.auxiliary * data.n_strata
        auxiliaries = [AuxiliaryBlock(*each, -2.0) for each in zip(data.auxiliary_names, kinds, mortality, strict=True)]
        return Model(data, Parameters([main], covariances, auxiliaries, self.unit, []))

    def log_density(self, intercepts: Floats, slope: Floats) -> Floats:
        """Of assays x draws of intercepts, and the slope that they share; less its constant."""
        length = np.hypot(self.bend, slope)
        own: Floats = log_shape(POSITION, intercepts / length).sum(axis=0) - len(intercepts) * np.log(length)
        return own + log_shape(self.slope, slope)


def in_words(link: str, has_tanks: bool, has_blocks: bool, unit: str, name: str) -> dict[str, str]:
    """`unit` says what the slope is stated per."""
    prior = CurvePrior(link)
    words = {
        "slope": f"{prior.slope}, per {unit}",
        "position": f"{POSITION}; for a steep curve, the {name}50's distance from those doses' mean, in that unit",
        "control mortality": f"{MORTALITY}; 0 without controls",
    }
    if has_tanks:
        words["sd of tanks"] = f"half {prior.row_sd}"
    else:
        small, large = (CurvePrior(link, scale).row_sd for scale in (_LEAST_ROW_SCALE, _MOST_ROW_SCALE))
        words["sd of rows"] = (
            f"0 with probability 1/2; else from half {small} for small assays to half {large} for large ones, "
            f"or half {prior.row_sd} if rows share a dose"
        )
    if has_blocks:
        words["sd of blocks"] = f"half {prior.block_sd}"
    return words
