"""The prior of a dose-response curve.

The predictor is a + b z, where z is the dose less its mean, over its sd. Those two leave out any `far_doses`.

Independent priors on a and b give the LD50, -a / b, a density that grows with |b|. That favours steep curves, and small
assays then get intervals that are too narrow. So the priors are on b and on a curve's position u. A curve's steepness v
stands for b:

    b = s sinh(v),    a = u s cosh(v).

For a steep curve u is minus the LD50 and v the logarithm of the slope. For a flat one they are the intercept and the
slope, so the slope can pass through zero. In the core, b is the parent of a: it sets the scale of a's prior.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from reweigh.arrays import Floats
from reweigh.dose.assay import Assay
from reweigh.dose.draws import Settings
from reweigh.dose.links import LINKS
from reweigh.model.priors import LogitBeta, StudentT

# All tails are heavy enough that clear data can overrule them.
_DF = 4
# In logits for one sd of dose. A curve with this slope rises from 10% to 90% over the whole range of the doses.
_BEND = 1.5
# One with this slope does so between two neighbours in a series of five doses.
_SLOPE_SCALE = 6
# In logits: the scale of the prior on the sd of tanks.
_TANK_SCALE = 1.5
# For rows that each have their own dose, it grows with the subjects, between these ends. See `CurvePrior.of`.
_LEAST_ROW_SCALE = 0.4
_MOST_ROW_SCALE = 0.8
_SUBJECTS_A_LOGIT = 300
# The LD50 probably lies among the doses, which reach about 1.4 sds from their mean, but it may lie well beyond.
POSITION = StudentT(_DF, 0, 2)
# Natural mortality is usually small.
MORTALITY = LogitBeta(0.5, 1)
CEILING = LogitBeta(1, 1)
# The prior probability that there is a ceiling. At 0.1, a quarter of ordinary LD90s would lose their upper end.
CEILING_WEIGHT = 0.01
# Below this posterior weight the ceiling is left out, as in Occam's window (Madigan and Raftery 1994). Near 0.025, the
# slightest change in its weight would decide whether an interval has an upper end.
LEAST_CEILING_WEIGHT = 0.05


class Line(NamedTuple):
    """Curves' predictors, a + b z."""

    intercept: Floats
    slope: Floats


class Shape(NamedTuple):
    """The same curves in the prior's terms, u and v."""

    position: Floats
    steepness: Floats


def quick_sinh(values: Floats) -> Floats:
    """Twice as fast as NumPy's without AVX-512. Near zero, only its absolute error is small."""
    half = 0.5 * np.exp(values)
    return half - 0.25 / half


@cache
def _student(scale: float) -> StudentT:
    """Each assay of a screen asks for the same few, and making one checks its arguments."""
    return StudentT(_DF, 0, scale)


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

    @property
    def slope(self) -> StudentT:
        return _student(_SLOPE_SCALE * self.unit)

    @property
    def block_sd(self) -> StudentT:
        return _student(self.unit)

    @property
    def row_sd(self) -> StudentT:
        return _student(self.row_scale * self.unit)

    def line(self, position: Floats, steepness: Floats) -> Line:
        sinh = quick_sinh(steepness)
        return Line(position * (self.bend * np.sqrt(1 + np.square(sinh))), self.bend * sinh)

    def shape(self, intercept: Floats, slope: Floats) -> Shape:
        return Shape(intercept / np.hypot(self.bend, slope), np.arcsinh(slope / self.bend))


def in_words(link: str, has_tanks: bool, has_blocks: bool, unit: str, name: str) -> dict[str, str]:
    """`unit` says what the slope is stated per."""
    prior = CurvePrior(link)
    words = {
        "slope": f"{prior.slope}, per {unit}",
        "position": f"{POSITION}; for a steep curve, the {name}50's distance from those doses' mean, in that unit",
        "control mortality": f"Beta({MORTALITY.a:g}, {MORTALITY.b:g}); 0 without controls",
        "ceiling": (
            f"1 with probability {1 - CEILING_WEIGHT:g}; else Beta({CEILING.a:g}, {CEILING.b:g}), "
            f"which is left out below a posterior weight of {LEAST_CEILING_WEIGHT:g}"
        ),
    }
    if has_tanks:
        words["sd of tanks"] = f"half {prior.row_sd}"
    else:
        small = CurvePrior(link, _LEAST_ROW_SCALE).row_sd
        large = CurvePrior(link, _MOST_ROW_SCALE).row_sd
        words["sd of rows"] = (
            f"0 with probability 1/2; else from half {small} for small assays to half {large} for large ones, "
            f"or half {prior.row_sd} if rows share a dose"
        )
    if has_blocks:
        words["sd of blocks"] = f"half {prior.block_sd}"
    return words
