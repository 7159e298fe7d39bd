"""One model's whole prior: the user's choices, with weak defaults for the rest.

Defaults are stated for orthonormal columns, so no change of units or origin that keeps the model can alter them.
"""

import math
from dataclasses import dataclass
from typing import cast

import numpy as np

from reweigh.arrays import Floats
from reweigh.errors import InputError, suggestion
from reweigh.model.basis import Basis
from reweigh.model.data import Data, Factor
from reweigh.model.priors import LKJ, Exponential, Normal, Prior, Priors

# In the family's units: the prior sd of the change in the linear predictor for one sd of an orthonormal column.
COEFFICIENT_SPREAD = 5.0
DEFAULT_CORRELATION = LKJ(2)


@dataclass(frozen=True)
class BlockPrior:
    """The prior of a block of correlated effects. It holds for the effects in `basis`."""

    sds: list[Prior]
    correlation: LKJ
    basis: Floats
    """Upper triangular. It turns those effects into the named ones."""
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
        return (
            total
            - sum(prior.log_mass_above_zero() for prior in positive)
            + float(np.linalg.slogdet(self.combinations)[1])
        )


def _block_prior(
    factor: Factor, block: slice, weights: Floats, priors: Priors, unit: float
) -> tuple[BlockPrior, list[str]]:
    columns, names = factor.design[block], factor.scale_names(block)
    size = len(columns)
    sds = [priors.given(name, "sd", "positive") for name in names[:size]]
    correlations = [priors.given(name, "correlation", "correlation") for name in names[size:]]
    defaults = [name for name, prior in zip(names, sds + correlations, strict=True) if prior is None]
    if size > 1 and len(defaults) == len(names):
        basis = Basis.of(columns, weights, list(range(size))).to_coefficients
        return BlockPrior(
            [Exponential(1 / unit)] * size, DEFAULT_CORRELATION, basis, [math.log(unit / 3)] * size
        ), defaults
    stated = {priors.named[name] for name in names[size:] if name in priors.named} or {priors.correlation}
    if len(stated) > 1:
        raise InputError(f"{', '.join(names[size:])} form one correlation matrix, so they share one LKJ prior.")
    units = [unit / (math.sqrt(column**2 @ weights) or 1) for column in columns]
    completed = [prior or Exponential(1 / each) for prior, each in zip(sds, units, strict=True)]
    correlation = cast(LKJ, stated.pop() or DEFAULT_CORRELATION)
    return BlockPrior(completed, correlation, np.eye(size), [math.log(each / 3) for each in units]), defaults


def complete(priors: Priors, data: Data) -> JointPrior:
    names, observations = data.coefficient_names, data.observations
    for name in priors.named:
        if name not in data.parameter_names:
            raise InputError(
                f"There is a prior for {name!r}, but no such parameter. {suggestion(name, data.parameter_names)}"
            )
    # By trials, so that counts and the single trials behind them get the same prior.
    weights = observations.trials / observations.trials.sum()
    given = [priors.given(name, "intercept" if name == "Intercept" else "coefficients", "real") for name in names]
    # Defaults are centred on the intercept, and must not depend on the columns whose priors the user chose.
    order = sorted(range(len(names)), key=lambda index: (names[index] != "Intercept", given[index] is not None))
    basis = Basis.of(data.design, weights, order)
    informative = observations.trials > 0
    centre, unit = data.family.centre_and_unit(
        observations.response[informative], data.offset[informative], basis.spans_constant
    )
    means = centre * basis.constant
    is_default = np.array([prior is None for prior in given], dtype=bool)
    blocks = [
        [_block_prior(factor, block, weights, priors, unit) for block in factor.blocks] for factor in data.factors
    ]
    auxiliaries = list(zip(data.auxiliary_names, data.family.auxiliary * data.n_strata, strict=True))
    stated = {name: priors.given(name, each.name, each.support) for name, each in auxiliaries}
    return JointPrior(
        basis=basis.to_coefficients,
        aliased=basis.aliased,
        combinations=np.where(is_default[:, None], np.eye(len(names)), basis.to_coefficients),
        coefficients=[
            prior or Normal(mean, COEFFICIENT_SPREAD * unit) for prior, mean in zip(given, means.tolist(), strict=True)
        ],
        blocks=[[prior for prior, _ in factor] for factor in blocks],
        auxiliary=[stated[name] or each.default_prior(unit) for name, each in auxiliaries],
        unit=unit,
        centre=means,
        defaults=[name for name, prior in (*zip(names, given, strict=True), *stated.items()) if prior is None]
        + [name for factor in blocks for _, defaults in factor for name in defaults],
    )
