"""Completing the user's priors with weak defaults.

Defaults are stated for orthonormal columns, so no change of units or origin that keeps the model can alter them.
"""

import math
from typing import cast

import numpy as np

from reweigh.arrays import Floats
from reweigh.errors import InputError, suggestion, warn
from reweigh.model.basis import Basis, keeping_sparsity
from reweigh.model.blocks import AuxiliaryBlock, Coefficients, Covariance
from reweigh.model.data import Data
from reweigh.model.indicators import covariance_factor, standardiser
from reweigh.model.parameters import Parameters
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


def covariance_block(
    data: Data, index: int, columns: slice, weights: Floats, priors: Priors, unit: float
) -> tuple[Covariance, list[str]]:
    """The block for some correlated columns of the term at `index`, and the names in it that get defaults."""
    term = data.terms[index]
    design = term.design[columns]
    size = len(design)
    sd_names = term.sd_names(columns)
    correlation_names = term.correlation_names(columns)
    sds = [priors.given(name, "sd", "positive") for name in sd_names]
    correlation = _stated_correlation(priors, correlation_names)
    defaults = [name for name, prior in zip(sd_names, sds, strict=True) if prior is None]
    if correlation is None:
        defaults += correlation_names
    if size > 1 and defaults == sd_names + correlation_names:
        orthonormal = _constant_first(design, weights, term.columns[columns])
        for name in (term.effect_names[columns][at] for at in orthonormal.aliased):
            warn(f"The data cannot tell {name!r} from the factor's other effects, so its sd is up to the prior.")
        basis, units = orthonormal.to_coefficients, [unit] * size
    else:
        basis, units = np.eye(size), [unit / (math.sqrt(column**2 @ weights) or 1) for column in design]
    units = [min(each, _most_unit(column, unit)) for each, column in zip(units, basis.T @ design, strict=True)]
    completed = [prior or Exponential(1 / each) for prior, each in zip(sds, units, strict=True)]
    start = [math.log(each / 3) for each in units]
    correlation = correlation or DEFAULT_CORRELATION
    return Covariance(index, columns, sd_names, correlation_names, completed, correlation, basis, start), defaults


def complete(priors: Priors, data: Data, recipe: Recipe | None = None, near: Floats | None = None) -> Parameters:
    """Without a `recipe`, every column counts as a number.

    `near` holds weights that leave out far rows. The levels' own slopes are then stated for the other rows.
    """
    names, observations = data.main.coefficient_names, data.observations
    known = data.parameter_names if priors.named else []
    for name in (name for name in priors.named if name not in known):
        raise InputError(f"There is a prior for {name!r}, but no such parameter. {suggestion(name, known)}")
    given = {name: priors.given(name, "intercept" if name == "Intercept" else "coefficients", "real") for name in names}
    is_default = np.array([prior is None for prior in given.values()], dtype=bool)

    # By trials, so that counts and the single trials behind them get the same prior.
    weights = observations.trials / observations.trials.sum()
    # The intercept comes first, so that the other columns are centred. Columns with stated priors come last.
    order = sorted(range(len(names)), key=lambda index: (names[index] != "Intercept", not is_default[index]))
    basis = Basis.of(data.main.design, weights, order)
    centre, unit = data.family.anchor(observations.response, data.main.offset, weights, basis.spans_constant)
    means = centre * basis.constant
    spread = COEFFICIENT_SPREAD * unit
    standard = np.eye(len(names))
    # A normal response's likelihood has a peak for even one row, so a wide prior invents nothing there.
    if recipe is not None and is_default.any() and not data.family.is_quadratic:
        factor = covariance_factor(recipe, data.main.design, basis, weights, spread, weights if near is None else near)
        standard = standard if factor is None else standardiser(factor, is_default, np.array(names) == "Intercept")
    coefficients = [given[name] or Normal(mean, spread) for name, mean in zip(names, standard @ means, strict=True)]

    covariances = [
        covariance_block(data, index, columns, weights, priors, unit)
        for index, term in enumerate(data.terms)
        for columns in term.correlated
    ]
    given |= {each.name: priors.given(each.name, each.name, "positive") for each in data.family.auxiliary}
    defaults = [name for name, prior in given.items() if prior is None]
    defaults += [name for _, block_defaults in covariances for name in block_defaults]
    # A normal response is condensed instead, which leaves no zeros.
    sparse = None if data.family.is_condensable else keeping_sparsity(data.main.design, weights, basis)
    working = basis.to_coefficients if sparse is None else sparse
    to_orthonormal = np.eye(len(names)) if sparse is None else np.linalg.solve(basis.to_coefficients, sparse)
    main = Coefficients(
        names,
        basis=working,
        combinations=np.where(is_default[:, None], standard @ to_orthonormal, working),
        priors=coefficients,
        centre=means if sparse is None else np.linalg.solve(to_orthonormal, means),
        aliased=basis.aliased,
    )
    auxiliaries = [
        AuxiliaryBlock(each.name, each, given[each.name] or default.prior, default.start)
        for each, default in zip(data.family.auxiliary, data.family.defaults(unit), strict=True)
    ]
    return Parameters([main], [block for block, _ in covariances], auxiliaries, unit, defaults)
