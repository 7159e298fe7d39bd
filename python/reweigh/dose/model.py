"""Assays as a model of the core, which holds their whole likelihood and prior.

The main predictor has an intercept for each assay at its central dose, and then one slope. The natural mortality and
the ceiling are further predictors, on the logit scale.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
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
# Sets of parameters differ by the deaths among the controls, which take a few dozen values in a screen.
_MOST_KEPT = 64


class Names(NamedTuple):
    """The names of one assay's own parameters. A model may lack the last two, which are logits."""

    intercept: str
    mortality: str
    ceiling: str

    @classmethod
    def of(cls, index: int) -> "Names":
        return cls(f"Intercept[{index}]", f"mortality[{index}]", f"ceiling[{index}]")


def logit_guess(prior: LogitBeta, assay: Assay, rows: Mask) -> tuple[float, float]:
    """The mode and sd of a share's logit, if these rows show that share alone."""
    a = prior.a + float(assay.affected @ rows)
    b = prior.b + float((assay.trials - assay.affected) @ rows)
    return math.log(a / b), math.sqrt(1 / a + 1 / b)


class _Logit(NamedTuple):
    """One assay's coefficient in a further predictor."""

    assay: int
    name: str
    guess: float


def _block(names: list[str], priors: list[Prior], centre: list[float]) -> Coefficients:
    """Coefficients that are their own coordinates."""
    identity = np.eye(len(names))
    return Coefficients(names, identity, identity, priors, np.array(centre), aliased=[])


def _logit_block(logits: tuple[_Logit, ...], prior: LogitBeta) -> Coefficients:
    return _block([each.name for each in logits], [prior] * len(logits), [each.guess for each in logits])


@lru_cache(_MOST_KEPT)
def _parameters(
    prior: CurvePrior,
    n_assays: int,
    mortalities: tuple[_Logit, ...],
    ceilings: tuple[_Logit, ...],
    sd_names: tuple[str, ...],
) -> Parameters:
    """The assays of a screen mostly have the same parameters, which take as long to build as a tenth of a fit."""
    intercepts = [Names.of(index).intercept for index in range(n_assays)]
    main = _block([*intercepts, SLOPE], [*[POSITION] * n_assays, prior.slope], [0.0] * (n_assays + 1))
    coefficients = [replace(main, parents=dict.fromkeys(intercepts, Parent(SLOPE, prior.bend)))]
    if mortalities or ceilings:
        # Under its prior, this power of a small mortality is evenly spread.
        coefficients.append(replace(_logit_block(mortalities, MORTALITY), skew=MORTALITY.a))
        coefficients.append(_logit_block(ceilings, CEILING))
    sd_priors = {BLOCK_SD: prior.block_sd, ROW_SD: prior.row_sd}
    start = [math.log(prior.unit / 2)]
    covariances = [
        Covariance(index, slice(0, 1), [name], [], [sd_priors[name]], _NO_CORRELATION, np.eye(1), start)
        for index, name in enumerate(sd_names)
    ]
    return Parameters(coefficients, covariances, [], prior.unit, defaults=[])


@dataclass(frozen=True)
class CurveModels:
    """The models of one assay, or of several that share a slope. They differ in their terms."""

    assays: list[Assay]
    spread: float
    """The unit of dose that the slope is stated per."""
    prior: CurvePrior
    has_ceiling: bool = False
    has_effects: bool = True
    """Without, neither rows nor blocks have any."""

    def _joined(self, column: str) -> Floats:
        return np.concatenate([getattr(assay, column) for assay in self.assays])

    @cached_property
    def _owners(self) -> Ints:
        """Each row's assay."""
        return np.arange(len(self.assays)).repeat([len(assay.dose) for assay in self.assays])

    @cached_property
    def _is_dosed(self) -> Floats:
        return self._joined("is_treated").astype(np.float64)

    def _main(self, block: Coefficients) -> LinearPredictor:
        dose = np.concatenate([assay.dose - assay.centre for assay in self.assays]) / self.spread
        design = np.zeros((len(block.names), len(dose)))
        design[self._owners, np.arange(len(dose))] = self._is_dosed
        design[block.names.index(SLOPE)] = np.where(self._is_dosed, dose, 0)
        return LinearPredictor(block.names, design, np.zeros(len(dose)))

    def _logit_predictor(self, logits: tuple[_Logit, ...], elsewhere: float) -> LinearPredictor:
        """The logit of the assays without a coefficient is `elsewhere`, which is infinite."""
        design = (self._owners == np.array([each.assay for each in logits])[:, None]).astype(np.float64)
        return LinearPredictor([each.name for each in logits], design, np.where(design.any(axis=0), 0, elsewhere))

    def _mortalities(self) -> Iterator[_Logit]:
        """Without controls, an assay's natural mortality is 0."""
        for index, assay in enumerate(self.assays):
            if assay.has_controls:
                yield _Logit(index, Names.of(index).mortality, logit_guess(MORTALITY, assay, ~assay.is_treated)[0])

    def _ceilings(self) -> Iterator[_Logit]:
        for index, assay in enumerate(self.assays if self.has_ceiling else []):
            upper_half = assay.dose >= assay.doses[len(assay.doses) // 2]
            yield _Logit(index, Names.of(index).ceiling, logit_guess(CEILING, assay, upper_half)[0])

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

    @property
    def with_blocks(self) -> bool:
        """Whether blocks have effects of their own."""
        return self.has_effects and any(assay.has_blocks for assay in self.assays)

    def row_choices(self, has_tanks: bool) -> list[bool]:
        """Whether rows have effects of their own, in each of the models to average. The fullest comes first."""
        # A ceiling leaves the slope so vague that NUTS cannot cope. Beside one term, quadrature can.
        if not self.has_effects or (self.has_ceiling and self.with_blocks):
            return [False]
        if has_tanks:
            return [True]
        return [True, False] if any(assay.can_scatter for assay in self.assays) else [False]

    def model(self, *, with_rows: bool, with_blocks: bool = False) -> Model:
        """The model in which rows, blocks, both or neither have effects of their own."""
        terms = {}
        if with_blocks:
            terms[BLOCK_SD] = self._block_term()
        if with_rows:
            terms[ROW_SD] = self._row_term()
        mortalities = tuple(self._mortalities())
        ceilings = tuple(self._ceilings())
        parameters = _parameters(self.prior, len(self.assays), mortalities, ceilings, tuple(terms))

        family = Binomial(self.prior.link)
        observations = Observations(self._joined("affected"), self._joined("trials"))
        predictors = [self._main(parameters.main)]
        if mortalities or ceilings:
            family = BinomialCurve(self.prior.link)
            observations = replace(observations, known=self._is_dosed)
            predictors += [self._logit_predictor(mortalities, -math.inf), self._logit_predictor(ceilings, math.inf)]
        return Model(Data(family, observations, predictors, list(terms.values())), parameters)
