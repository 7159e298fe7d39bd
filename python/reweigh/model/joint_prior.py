"""One model's whole prior, in the form that the kernels take."""

from dataclasses import dataclass

import numpy as np

from reweigh.arrays import Floats
from reweigh.model.priors import LKJ, Prior


@dataclass(frozen=True)
class BlockPrior:
    """The prior of a block of correlated effects. It holds for the effects in `basis`."""

    sds: list[Prior]
    correlation: LKJ
    basis: Floats
    """It turns those effects into the named ones."""
    start: list[float]
    """A first guess at the logarithms of the sds."""


@dataclass(frozen=True)
class JointPrior:
    """The kernels work on coordinates that `basis` turns into the coefficients."""

    basis: Floats
    aliased: list[int]
    combinations: Floats
    """Each row is a combination of the coordinates, with its own independent prior in `coefficients`."""
    coefficients: list[Prior]
    blocks: list[list[BlockPrior]]
    auxiliary: list[Prior]
    unit: float
    """A sizeable change in the linear predictor."""
    centre: Floats
    """A first guess at the coordinates."""
    defaults: list[str]
    """The parameters that the user gave no prior for."""

    def log_normaliser(self) -> float:
        positive = [sd for factor in self.blocks for block in factor for sd in block.sds] + self.auxiliary
        total = sum(prior.log_normaliser() for prior in self.coefficients + positive)
        total -= sum(prior.log_mass_above_zero() for prior in positive)
        return total + float(np.linalg.slogdet(self.combinations)[1])
