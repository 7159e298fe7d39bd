"""One assay's rows as numbers, and the engine's model of them."""

import math
from dataclasses import dataclass

import numpy as np

from reweigh.arrays import Floats, Ints, Mask
from reweigh.caching import cached_property
from reweigh.model.data import Data, LinearPredictor, Observations
from reweigh.model.families.binomial import Binomial, BinomialWithMortality
from reweigh.model.terms import Term

# Under every link this predictor gives a probability below 1e-17, which leaves a control with natural mortality alone.
_CONTROL_OFFSET = -40.0


@dataclass(frozen=True)
class Assay:
    """Each row is a unit that may scatter as a whole: a tank, or a row of counts."""

    dose: Floats
    """On the scale of the fit, which is by default the logarithm. Controls are at -inf."""
    affected: Floats
    trials: Floats
    blocks: Ints
    near: tuple[float, float] = (-math.inf, math.inf)
    """The range of the doses that set the prior's centre and scale. See `far_doses`."""

    def take(self, rows: Ints | slice, near: tuple[float, float] = (-math.inf, math.inf)) -> "Assay":
        return Assay(self.dose[rows], self.affected[rows], self.trials[rows], self.blocks[rows], near)

    @cached_property
    def is_treated(self) -> Mask:
        return self.dose > -math.inf

    @cached_property
    def has_controls(self) -> bool:
        return not self.is_treated.all()

    @cached_property
    def levels(self) -> list[float]:
        """The doses tested, in order."""
        return sorted(set(self.dose[self.is_treated].tolist()))

    @cached_property
    def near_levels(self) -> list[float]:
        return [level for level in self.levels if self.near[0] <= level <= self.near[1]]

    @property
    def is_near(self) -> Mask:
        return self.is_treated & (self.dose >= self.near[0]) & (self.dose <= self.near[1])

    @cached_property
    def centre(self) -> float:
        return math.fsum(self.near_levels) / len(self.near_levels)

    @cached_property
    def spread(self) -> float:
        """The sd of the doses, but for far ones. The prior is stated in this unit, so it is free of the user's."""
        levels = self.near_levels
        return math.hypot(*(level - self.centre for level in levels)) / math.sqrt(len(levels)) or 1.0

    @property
    def has_replicates(self) -> bool:
        return int(self.is_treated.sum()) > len(self.levels)

    @property
    def can_scatter(self) -> bool:
        """One subject's outcome cannot vary more than the binomial allows."""
        return bool(self.trials[self.is_treated].max() > 1)

    @property
    def has_blocks(self) -> bool:
        treated = self.blocks[self.is_treated]
        return bool((treated != treated[0]).any())


def as_data(assays: list[Assay], spread: float, link: str) -> Data:
    """An intercept for each assay at its central dose, and then one slope, per `spread` of dose."""
    owners = np.arange(len(assays), dtype=np.uint32).repeat([len(assay.dose) for assay in assays])
    dose = np.concatenate([assay.dose - assay.centre for assay in assays]) / spread
    is_treated = dose > -math.inf
    design = np.zeros((len(assays) + 1, len(dose)))
    design[owners, np.arange(len(dose))] = is_treated
    design[-1] = np.where(is_treated, dose, 0)
    has_controls = any(assay.has_controls for assay in assays)
    observations = Observations(
        np.concatenate([assay.affected for assay in assays]),
        np.concatenate([assay.trials for assay in assays]),
        owners if has_controls else 0 * owners,
    )
    return Data(
        (BinomialWithMortality if has_controls else Binomial)(link),
        observations,
        [
            LinearPredictor(
                [f"Intercept[{index}]" for index in range(len(assays))] + ["slope"],
                design,
                np.where(is_treated, 0, _CONTROL_OFFSET),
            )
        ],
        [],
        len(assays) if has_controls else 1,
    )


def _factor(name: str, codes: Ints, data: Data) -> Term:
    """Effects shift the dose's action, so controls have none."""
    is_treated = (data.main.offset == 0).astype(np.float64)
    return Term(name, int(codes.max()) + 1, codes.astype(np.uint32), ["Intercept"], is_treated[None], [slice(0, 1)])


def row_factor(data: Data) -> Term:
    return _factor("row", np.arange(data.n_rows), data)


def block_factor(assays: list[Assay], data: Data) -> Term:
    """One assay's block 1 is not another's."""
    keys = np.concatenate([assay.blocks * len(assays) + index for index, assay in enumerate(assays)])
    return _factor("block", np.unique(keys, return_inverse=True)[1], data)
