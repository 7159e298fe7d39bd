"""Assays as a model of the core, which holds their whole likelihood and prior.

The main predictor has an intercept for each assay at its central dose, and then one slope. The natural mortality and
the ceiling are further predictors, on the logit scale.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from reweigh.arrays import Floats, Ints, Mask
from reweigh.caching import cached_property
from reweigh.dose.assay import Assay
from reweigh.dose.prior import CEILING, MORTALITY, POSITION, CurvePrior
from reweigh.model.blocks import Coefficients, Covariance, Parent
from reweigh.model.data import Data, LinearPredictor, Observations
from reweigh.model.families.binomial import Binomial, BinomialCurve
from reweigh.model.model import Model
from reweigh.model.parameters import Parameters
from reweigh.model.priors import LKJ, LogitBeta, Prior
from reweigh.model.terms import Term

SLOPE = "slope"
ROW_SD = "sd(row)"
BLOCK_SD = "sd(block)"
# A single effect has no correlations, so this is never used.
_NO_CORRELATION = LKJ(1)


class Names(NamedTuple):
    """The names of one assay's own parameters. A model may lack the last two, which are logits."""

    intercept: str
    mortality: str
    ceiling: str

    @classmethod
    def of(cls, index: int) -> "Names":
        return cls(f"Intercept[{index}]", f"mortality[{index}]", f"ceiling[{index}]")


def _block(names: list[str], priors: list[Prior], centre: list[float]) -> Coefficients:
    """Coefficients that are their own coordinates."""
    identity = np.eye(len(names))
    return Coefficients(names, identity, identity, priors, np.array(centre), aliased=[])


def logit_guess(prior: LogitBeta, assay: Assay, rows: Mask) -> tuple[float, float]:
    """The mode and sd of a share's logit, if these rows show that share alone."""
    a = prior.a + float(assay.affected @ rows)
    b = prior.b + float((assay.trials - assay.affected) @ rows)
    return math.log(a / b), math.sqrt(1 / a + 1 / b)


@dataclass(frozen=True)
class CurveModels:
    """The models of one assay, or of several that share a slope. They differ in their terms."""

    assays: list[Assay]
    spread: float
    """The unit of dose that the slope is stated per."""
    prior: CurvePrior
    has_ceiling: bool = False

    def _joined(self, column: str) -> Floats:
        return np.concatenate([getattr(assay, column) for assay in self.assays])

    @cached_property
    def _owners(self) -> Ints:
        """Each row's assay."""
        return np.arange(len(self.assays)).repeat([len(assay.dose) for assay in self.assays])

    @cached_property
    def _is_dosed(self) -> Floats:
        return self._joined("is_treated").astype(np.float64)

    def _main(self) -> tuple[LinearPredictor, Coefficients]:
        count = len(self.assays)
        dose = np.concatenate([assay.dose - assay.centre for assay in self.assays]) / self.spread
        design = np.zeros((count + 1, len(dose)))
        design[self._owners, np.arange(len(dose))] = self._is_dosed
        design[count] = np.where(self._is_dosed, dose, 0)
        names = [*(Names.of(index).intercept for index in range(count)), SLOPE]
        block = _block(names, [*[POSITION] * count, self.prior.slope], [0.0] * len(names))
        parents = dict.fromkeys(names[:count], Parent(SLOPE, self.prior.bend))
        return LinearPredictor(names, design, np.zeros(len(dose))), replace(block, parents=parents)

    def _logit_predictor(self, names: dict[int, str], elsewhere: float) -> LinearPredictor:
        """One coefficient for each of some assays. The other assays' logit is `elsewhere`, which is infinite."""
        design = (self._owners == np.array(list(names))[:, None]).astype(np.float64)
        return LinearPredictor(list(names.values()), design, np.where(design.any(axis=0), 0, elsewhere))

    def _mortality(self) -> tuple[LinearPredictor, Coefficients]:
        """Without controls, an assay's natural mortality is 0."""
        names = {}
        centre = []
        for index, assay in enumerate(self.assays):
            if assay.has_controls:
                names[index] = Names.of(index).mortality
                centre.append(logit_guess(MORTALITY, assay, ~assay.is_treated)[0])
        block = _block(list(names.values()), [MORTALITY] * len(names), centre)
        # Under its prior, this power of a small mortality is evenly spread.
        return self._logit_predictor(names, -math.inf), replace(block, skew=MORTALITY.a)

    def _ceiling(self) -> tuple[LinearPredictor, Coefficients]:
        names = {}
        centre = []
        for index, assay in enumerate(self.assays if self.has_ceiling else []):
            upper_half = assay.dose >= assay.doses[len(assay.doses) // 2]
            names[index] = Names.of(index).ceiling
            centre.append(logit_guess(CEILING, assay, upper_half)[0])
        return self._logit_predictor(names, math.inf), _block(list(names.values()), [CEILING] * len(names), centre)

    def _term(self, name: str, codes: Ints) -> Term:
        """Effects shift the dose's action, so controls have none."""
        n_levels = int(codes.max()) + 1
        return Term(name, n_levels, codes.astype(np.uint32), ["Intercept"], self._is_dosed[None], [slice(0, 1)])

    def _row_term(self) -> Term:
        term = self._term("row", np.arange(len(self._owners)))
        return replace(term, has_steps=True) if any(assay.shows_large_sd for assay in self.assays) else term

    def _block_term(self) -> Term:
        """One assay's block 1 is not another's."""
        keys = np.concatenate([assay.blocks for assay in self.assays]) * len(self.assays) + self._owners
        return self._term("block", np.unique(keys, return_inverse=True)[1])

    def row_choices(self, has_tanks: bool) -> list[bool]:
        """Whether rows have effects of their own, in each of the models to average. The fullest comes first."""
        if has_tanks:
            return [True]
        if not any(assay.can_scatter for assay in self.assays):
            return [False]
        # With one row a dose, a ceiling and scatter are rival accounts of the same departures from the curve.
        if self.has_ceiling and not any(assay.has_replicates for assay in self.assays):
            return [False]
        return [True, False]

    def model(self, *, with_rows: bool, with_blocks: bool = False) -> Model:
        """The model in which rows, blocks, both or neither have effects of their own."""
        prior = self.prior
        observations = Observations(self._joined("affected"), self._joined("trials"))
        family: Binomial = Binomial(prior.link)
        parts = [self._main()]
        if self.has_ceiling or any(assay.has_controls for assay in self.assays):
            observations = replace(observations, known=self._is_dosed)
            family = BinomialCurve(prior.link)
            parts += [self._mortality(), self._ceiling()]

        terms = []
        if with_blocks:
            terms.append((self._block_term(), BLOCK_SD, prior.block_sd))
        if with_rows:
            terms.append((self._row_term(), ROW_SD, prior.row_sd))
        start = [math.log(prior.unit / 2)]
        covariances = [
            Covariance(index, slice(0, 1), [name], [], [sd_prior], _NO_CORRELATION, np.eye(1), start)
            for index, (_, name, sd_prior) in enumerate(terms)
        ]
        data = Data(family, observations, [predictor for predictor, _ in parts], [term for term, _, _ in terms])
        return Model(data, Parameters([block for _, block in parts], covariances, [], prior.unit, defaults=[]))
