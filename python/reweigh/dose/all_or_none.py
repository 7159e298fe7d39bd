"""The likelihood of rows in which all subjects were affected or none, when the rows' sd is large.

As a function of its effect, such a row's likelihood is then a step, which Gauss-Hermite nodes cannot follow. So the
integral is turned round. Each subject has a tolerance with distribution F, and is affected if the row's predictor
exceeds it. All are affected with probability E[Phi((predictor - the largest tolerance) / sd)], which is smooth in that
tolerance. For none, it is the same with the smallest.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from reweigh.arrays import Floats, Mask, blocks
from reweigh.dose.assay import Assay
from reweigh.dose.links import LINKS, Link

# In logits. From here up, the nodes below give a row's log likelihood to 0.001. Below it, the kernel's rule serves.
LEAST_SD = 2.0
_N_NODES = 12


def _is_all_or_none(assay: Assay) -> Mask:
    rows: Mask = assay.is_treated & ((assay.affected == 0) | (assay.affected == assay.trials))
    return rows


def shows_large_sd(assay: Assay) -> bool:
    """Whether rows with none affected and rows with all overlap in dose, which no curve can explain by itself."""
    rows = assay.is_treated & (assay.trials > 1)
    with_none = assay.dose[rows & (assay.affected == 0)]
    with_all = assay.dose[rows & (assay.affected == assay.trials)]
    return bool(len(with_none) and len(with_all) and with_none[-1] >= with_all[0])


def other_rows(assay: Assay) -> Assay:
    """The assay with no subjects left in those rows, so that its doses and its prior stay the same."""
    is_other = ~_is_all_or_none(assay)
    return replace(assay, affected=assay.affected * is_other, trials=assay.trials * is_other)


@dataclass(frozen=True)
class AllOrNone:
    link: Link
    kinds: Floats
    """The distinct rows x (standardised dose, number affected, number tested, how many such rows there are)."""

    @classmethod
    def of(cls, assay: Assay, link: str) -> "AllOrNone":
        rows = np.column_stack([(assay.dose - assay.centre) / assay.spread, assay.affected, assay.trials])
        return cls(LINKS[link], np.column_stack(np.unique(rows[_is_all_or_none(assay)], axis=0, return_counts=True)))

    def log_likelihood(self, points: Floats) -> Floats:
        """At the kernel's points: the intercept, the slope, the log of the sd, and any mortality's logit."""
        return np.concatenate([self._at(points[block]) for block in blocks(len(points), _N_NODES)])

    def _at(self, points: Floats) -> Floats:
        from scipy.special import expit, ndtr

        nodes, weights = np.polynomial.hermite_e.hermegauss(_N_NODES)
        weights /= math.sqrt(2 * math.pi)
        shares = ndtr(nodes)[:, None]
        intercept, slope, log_sd, *logit = points.T
        sd = np.exp(log_sd)
        mortality = expit(logit[0]) if logit else 0.0
        total = np.zeros(len(points))
        for dose, affected, trials, count in self.kinds.tolist():
            predictor = intercept + slope * dose
            if affected:
                # All may die naturally. Otherwise the largest tolerance is that of the subjects who would not.
                natural = mortality**trials
                unaffected = -np.expm1(np.log(natural + (1 - natural) * shares) / trials) / (1 - mortality)
                largest = self.link.predictor(np.minimum(unaffected, 1))
                total += count * np.log(natural + (1 - natural) * (weights @ ndtr((predictor - largest) / sd)))
            else:
                smallest = self.link.predictor(shares ** (1 / trials))
                total += count * (trials * np.log1p(-mortality) + np.log(weights @ ndtr((smallest - predictor) / sd)))
        return total
