"""Completing the user's priors with weak defaults.

Defaults are stated for orthonormal columns, so no change of units or origin that keeps the model can alter them.
"""

import math
from typing import cast

import numpy as np

from reweigh.arrays import Floats
from reweigh.errors import InputError, suggestion, warn
from reweigh.model.basis import Basis, keeping_sparsity
from reweigh.model.data import Data, Factor
from reweigh.model.indicators import covariance_factor, standardiser
from reweigh.model.joint_prior import BlockPrior, JointPrior
from reweigh.model.priors import LKJ, Exponential, Normal, Priors
from reweigh.model.recipe import Recipe

# In the family's units: the prior sd of the change in the linear predictor for one sd of an orthonormal column.
COEFFICIENT_SPREAD = 5.0
DEFAULT_CORRELATION = LKJ(2)
# In units: the most that the prior mean of a step's sd between groups can be. An even split of the rows gives 2.
_MOST_STEP_UNITS = 2.5


def _stated_correlation(priors: Priors, names: list[str]) -> LKJ | None:
    """A prior named for one correlation holds for the whole matrix."""
    stated = {priors.given(name, "correlation", "correlation") for name in names if name in priors.named}
    if len(stated) > 1:
        raise InputError(f"{', '.join(names)} form one correlation matrix, so they share one LKJ prior.")
    return cast(LKJ | None, stated.pop() if stated else priors.correlation)


def _constant_first(columns: Floats, weights: Floats, names: list[str]) -> Basis:
    """A slope is centred by the columns before it. In (0 + x + f | g), those of f must therefore come before x."""
    basis = Basis.of(columns, weights, list(range(len(names))))
    if names[0] == "Intercept" or not basis.spans_constant:
        return basis
    shares = np.abs(basis.to_coefficients @ basis.constant) * np.abs(columns).max(axis=1)
    return Basis.of(columns, weights, np.argsort(shares < 1e-3, kind="stable").tolist())


def _most_unit(column: Floats, unit: float) -> float:
    """A rare indicator has a tiny spread, but the step from 0 to 1 varies between groups no more than others do."""
    low, high = column.min(), column.max()
    is_step = low < high and ((column == low) | (column == high)).all()
    return _MOST_STEP_UNITS * unit / float(high - low) if is_step else math.inf


def block_prior(
    factor: Factor, block: slice, weights: Floats, priors: Priors, unit: float
) -> tuple[BlockPrior, list[str]]:
    """Also returns the names of the parameters that get defaults."""
    columns, names = factor.design[block], factor.scale_names(block)
    size = len(columns)
    sds = [priors.given(name, "sd", "positive") for name in names[:size]]
    correlation = _stated_correlation(priors, names[size:])
    stated = sds + [correlation] * (len(names) - size)
    defaults = [name for name, prior in zip(names, stated, strict=True) if prior is None]
    if size > 1 and defaults == names:
        orthonormal = _constant_first(columns, weights, factor.columns[block])
        for name in (factor.effect_names[block][index] for index in orthonormal.aliased):
            warn(f"The data cannot tell {name!r} from the factor's other effects, so its sd is up to the prior.")
        basis, units = orthonormal.to_coefficients, [unit] * size
    else:
        basis, units = np.eye(size), [unit / (math.sqrt(column**2 @ weights) or 1) for column in columns]
    units = [min(each, _most_unit(column, unit)) for each, column in zip(units, basis.T @ columns, strict=True)]
    completed = [prior or Exponential(1 / each) for prior, each in zip(sds, units, strict=True)]
    start = [math.log(each / 3) for each in units]
    return BlockPrior(completed, correlation or DEFAULT_CORRELATION, basis, start), defaults


def complete(priors: Priors, data: Data, recipe: Recipe | None = None, near: Floats | None = None) -> JointPrior:
    """Without a `recipe`, every column counts as a number.

    `near` holds weights that leave out far rows. The levels' own slopes are then stated for the other rows.
    """
    names, observations = data.coefficient_names, data.observations
    known = data.parameter_names if priors.named else []
    for name in (name for name in priors.named if name not in known):
        raise InputError(f"There is a prior for {name!r}, but no such parameter. {suggestion(name, known)}")
    given = {name: priors.given(name, "intercept" if name == "Intercept" else "coefficients", "real") for name in names}
    is_default = np.array([prior is None for prior in given.values()], dtype=bool)

    # By trials, so that counts and the single trials behind them get the same prior.
    weights = observations.trials / observations.trials.sum()
    # The intercept comes first, so that the other columns are centred. Columns with stated priors come last.
    order = sorted(range(len(names)), key=lambda index: (names[index] != "Intercept", not is_default[index]))
    basis = Basis.of(data.design, weights, order)
    centre, unit = data.family.centre_and_unit(observations.response, data.offset, weights, basis.spans_constant)
    means = centre * basis.constant
    spread = COEFFICIENT_SPREAD * unit
    standard = np.eye(len(names))
    # A normal response's likelihood has a peak for even one row, so a wide prior invents nothing there.
    if recipe is not None and is_default.any() and not data.family.is_normal:
        factor = covariance_factor(recipe, data.design, basis, weights, spread, weights if near is None else near)
        standard = standard if factor is None else standardiser(factor, is_default, np.array(names) == "Intercept")
    coefficients = [given[name] or Normal(mean, spread) for name, mean in zip(names, standard @ means, strict=True)]

    blocks = [[block_prior(each, block, weights, priors, unit) for block in each.blocks] for each in data.factors]
    auxiliaries = list(zip(data.auxiliary_names, data.family.auxiliary * data.n_strata, strict=True))
    given |= {name: priors.given(name, each.name, each.support) for name, each in auxiliaries}
    defaults = [name for name, prior in given.items() if prior is None]
    defaults += [name for factor in blocks for _, block_defaults in factor for name in block_defaults]
    # A normal response is condensed instead, which leaves no zeros.
    sparse = None if data.family.is_normal else keeping_sparsity(data.design, weights, basis)
    working = basis.to_coefficients if sparse is None else sparse
    to_orthonormal = np.eye(len(names)) if sparse is None else np.linalg.solve(basis.to_coefficients, sparse)
    return JointPrior(
        basis=working,
        aliased=basis.aliased,
        combinations=np.where(is_default[:, None], standard @ to_orthonormal, working),
        coefficients=coefficients,
        blocks=[[prior for prior, _ in factor] for factor in blocks],
        auxiliary=[given[name] or each.default_prior(unit) for name, each in auxiliaries],
        unit=unit,
        centre=means if sparse is None else np.linalg.solve(to_orthonormal, means),
        defaults=defaults,
    )
