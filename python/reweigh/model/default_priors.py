"""Completing the user's priors with weak defaults, which gives a model its parameter blocks.

Defaults are stated for orthonormal columns, so no change of units or origin that keeps the model can alter them. Their
sizes are multiples of the family's *unit*, a sizeable change in the linear predictor.
"""

import math
from typing import NamedTuple, cast

import numpy as np

from reweigh.arrays import Floats, Mask
from reweigh.errors import InputError, suggestion, warn
from reweigh.model.basis import Basis, sparse_basis, triangular_root
from reweigh.model.blocks import AuxiliaryBlock, Coefficients, Covariance
from reweigh.model.data import Data
from reweigh.model.indicators import covariance_root
from reweigh.model.parameters import Parameters
from reweigh.model.priors import LKJ, Exponential, Normal, Prior, Priors
from reweigh.model.recipe import Recipe
from reweigh.model.terms import Term

# In units: the prior sd of the change in the linear predictor for one sd of an orthonormal column. A smaller one would
# pull on clear data, and a larger one would allow absurd effects where the data are separated.
_COEFFICIENT_SPREAD = 5.0
# Unlike the uniform LKJ(1), this falls to zero at correlations of 1 and -1.
_DEFAULT_CORRELATION = LKJ(2)
# In units: the largest prior mean for the sd of an indicator's effect. An even split of the rows gives 2.
_MOST_INDICATOR_UNITS = 2.5
# An sd's default prior has a mean this many times its first guess. The prior is wide, so its mean would be a high one.
PRIOR_MEAN_OVER_START = 3
# A column takes part in forming a constant if it gives at least this much of it in some row. Rounding gives far less.
_LEAST_SHARE_OF_CONSTANT = 1e-3


def complete(priors: Priors, data: Data, recipe: Recipe | None = None, near: Floats | None = None) -> Parameters:
    """The parameters of a model of these data, with a default for each prior that `priors` leaves out.

    Without a `recipe`, every column counts as a number, and none as an indicator. `near` holds weights that leave out
    far rows. With them, the defaults for the levels' own slopes are stated for the other rows.
    """
    _refuse_unknown_names(priors, data)
    weights = row_weights(data)
    names = data.main.coefficient_names
    stated = [_stated_for_coefficient(priors, name) for name in names]
    is_default = np.array([prior is None for prior in stated], dtype=bool)

    orthonormal = _orthonormal_basis(data, weights, is_default)
    anchor = data.family.anchor(data.observations.response, data.main.offset, weights, orthonormal.spans_constant)
    spread = _COEFFICIENT_SPREAD * anchor.unit
    default = _CoefficientDefault(
        means=anchor.centre * orthonormal.constant,
        spread=spread,
        independent=_independent_combinations(data, recipe, orthonormal, is_default, spread, weights, near),
    )
    main = _coefficient_block(data, stated, default, orthonormal, weights)
    covariances = [
        covariance_block(data, index, columns, weights, priors, anchor.unit)
        for index, term in enumerate(data.terms)
        for columns in term.correlated
    ]
    auxiliaries = _auxiliary_blocks(data, priors, anchor.unit)

    defaults = [name for name, prior in zip(names, stated, strict=True) if prior is None]
    defaults += [block.name for block in auxiliaries if _stated_for_auxiliary(priors, block.name) is None]
    for block in covariances:
        defaults += _unstated(priors, block)
    return Parameters([main], covariances, auxiliaries, anchor.unit, defaults)


def row_weights(data: Data) -> Floats:
    """Each row's share of all trials. With these, counts and the single trials behind them get the same prior."""
    trials = data.observations.trials
    weights: Floats = trials / trials.sum()
    return weights


# What the user stated.


def _refuse_unknown_names(priors: Priors, data: Data) -> None:
    if not priors.named:
        return
    known = data.parameter_names
    unknown = [name for name in priors.named if name not in known]
    if unknown:
        name = unknown[0]
        raise InputError(f"There is a prior for {name!r}, but no such parameter. {suggestion(name, known)}")


def _stated_for_coefficient(priors: Priors, name: str) -> Prior | None:
    return priors.given(name, "intercept" if name == "Intercept" else "coefficients", "real")


def _stated_for_sd(priors: Priors, name: str) -> Prior | None:
    return priors.given(name, "sd", "positive")


def _stated_for_auxiliary(priors: Priors, name: str) -> Prior | None:
    return priors.given(name, kind=name, support="positive")


def _stated_for_correlations(priors: Priors, names: list[str]) -> LKJ | None:
    """The prior stated for a correlation matrix. One that is named for a single correlation holds for all."""
    named = {priors.given(name, "correlation", "correlation") for name in names if name in priors.named}
    if len(named) > 1:
        raise InputError(f"{', '.join(names)} form one correlation matrix, so they share one LKJ prior.")
    return cast(LKJ | None, named.pop() if named else priors.correlation)


def _unstated(priors: Priors, block: Covariance) -> list[str]:
    """The names of the block's sds and correlations that have no stated prior."""
    names = [name for name in block.sd_names if _stated_for_sd(priors, name) is None]
    if _stated_for_correlations(priors, block.correlation_names) is None:
        names += block.correlation_names
    return names


# The coefficients.


class _CoefficientDefault(NamedTuple):
    """The normal default prior of the main predictor's orthonormal coordinates."""

    means: Floats
    spread: float
    independent: Floats
    """Each row is a combination of the coordinates. They are independent, and each has the sd `spread`."""


def _orthonormal_basis(data: Data, weights: Floats, is_default: Mask) -> Basis:
    """The basis in which the main predictor's default is stated.

    The intercept comes first, so that the other columns are centred. Columns with stated priors come last.
    """
    names = data.main.coefficient_names
    order = sorted(range(len(names)), key=lambda index: (names[index] != "Intercept", not is_default[index]))
    return Basis.of(data.main.design, weights, order)


def _independent_combinations(
    data: Data,
    recipe: Recipe | None,
    orthonormal: Basis,
    is_default: Mask,
    spread: float,
    weights: Floats,
    near: Floats | None,
) -> Floats:
    """Rows that combine the orthonormal coordinates into independent ones. Only indicators make them dependent."""
    names = data.main.coefficient_names
    # A normal response's likelihood has a peak for even one row, so a rare level's wide prior invents nothing there.
    if recipe is None or data.family.is_quadratic or not is_default.any():
        return np.eye(len(names))
    root = covariance_root(recipe, data.main.design, orthonormal, spread, weights, near)
    if root is None:
        return np.eye(len(names))
    return _whitening(root, is_default, is_intercept=np.array(names) == "Intercept")


def _whitening(root: Floats, is_default: Mask, is_intercept: Mask) -> Floats:
    """Rows that turn coordinates with the covariance root' root into independent ones with an sd of 1.

    Each row uses only the coordinates before it. Those with stated priors go first, so that the defaults are
    conditional on them. A stated intercept goes last, since it says nothing of the differences between levels.
    """
    ranks = np.where(is_default, 1, np.where(is_intercept, 2, 0))
    order = np.argsort(ranks, kind="stable")
    back = np.argsort(order)
    upper = triangular_root([root[:, order]])
    lower = upper.T * np.sign(upper.diagonal())
    return np.asarray(np.linalg.inv(lower), np.float64)[back][:, back]


def _coefficient_block(
    data: Data, stated: list[Prior | None], default: _CoefficientDefault, orthonormal: Basis, weights: Floats
) -> Coefficients:
    """The main predictor's block. Its coordinates are the orthonormal ones, unless many columns are sparse."""
    # A normal response is condensed instead, which leaves no zeros to skip.
    sparse = None if data.family.is_condensable else sparse_basis(data.main.design, weights, orthonormal)
    if sparse is None:
        basis = orthonormal.to_coefficients
        to_orthonormal = np.eye(len(basis))
        centre = default.means
    else:
        basis = sparse
        to_orthonormal = np.asarray(np.linalg.solve(orthonormal.to_coefficients, sparse), np.float64)
        centre = np.asarray(np.linalg.solve(to_orthonormal, default.means), np.float64)
    # A stated prior is about the named coefficient, which is that row of the basis.
    is_default = np.array([prior is None for prior in stated], dtype=bool)
    combinations = np.where(is_default[:, None], default.independent @ to_orthonormal, basis)
    means = default.independent @ default.means
    priors = [prior or Normal(mean, default.spread) for prior, mean in zip(stated, means, strict=True)]
    return Coefficients(data.main.coefficient_names, basis, combinations, priors, centre, orthonormal.aliased)


# The scales.


def covariance_block(
    data: Data, term_index: int, columns: slice, weights: Floats, priors: Priors, unit: float
) -> Covariance:
    """The block for one run of a term's correlated columns.

    If none of its priors is stated, the defaults hold for the effects of orthonormal columns. Otherwise all its priors
    hold for the effects as they are named.
    """
    term = data.terms[term_index]
    design = term.design[columns]
    sd_names = term.sd_names(columns)
    correlation_names = term.correlation_names(columns)
    stated_sds = [_stated_for_sd(priors, name) for name in sd_names]
    stated_correlation = _stated_for_correlations(priors, correlation_names)

    if len(design) > 1 and stated_correlation is None and not any(stated_sds):
        basis = _orthonormal_effects(term, columns, weights)
        default_means = [unit] * len(design)
    else:
        basis = np.eye(len(design))
        default_means = [unit / (math.sqrt(column**2 @ weights) or 1) for column in design]
    limits = [_largest_mean_sd(column, unit) for column in basis.T @ design]
    default_means = list(map(min, default_means, limits))

    return Covariance(
        term_index,
        columns,
        sd_names,
        correlation_names,
        sd_priors=[prior or Exponential(1 / mean) for prior, mean in zip(stated_sds, default_means, strict=True)],
        correlation_prior=stated_correlation or _DEFAULT_CORRELATION,
        basis=basis,
        start=[math.log(mean / PRIOR_MEAN_OVER_START) for mean in default_means],
    )


def _orthonormal_effects(term: Term, columns: slice, weights: Floats) -> Floats:
    """What turns the effects of orthonormal columns into the named ones. It warns of any that the data cannot see."""
    design = term.design[columns]
    basis = Basis.of(design, weights)
    if term.columns[columns][0] != "Intercept" and basis.spans_constant:
        # A slope is centred by the columns before it. In (0 + x + f | g), those of f must therefore come before x.
        shares = np.abs(basis.to_coefficients @ basis.constant) * np.abs(design).max(axis=1)
        constant_first = np.argsort(shares < _LEAST_SHARE_OF_CONSTANT, kind="stable")
        basis = Basis.of(design, weights, constant_first.tolist())
    for index in basis.aliased:
        name = term.effect_names[columns][index]
        warn(f"The data cannot tell {name!r} from the factor's other effects, so its sd is up to the prior.")
    return basis.to_coefficients


def _largest_mean_sd(column: Floats, unit: float) -> float:
    """The limit on the prior mean of the sd of a column's effects. Only a column with two values has one.

    A rare indicator has a tiny spread, but the effect of going from one of its values to the other varies between
    groups no more than a common indicator's does.
    """
    low = column.min()
    high = column.max()
    has_two_values = low < high and ((column == low) | (column == high)).all()
    return _MOST_INDICATOR_UNITS * unit / float(high - low) if has_two_values else math.inf


def _auxiliary_blocks(data: Data, priors: Priors, unit: float) -> list[AuxiliaryBlock]:
    family = data.family
    return [
        AuxiliaryBlock(kind.name, kind, _stated_for_auxiliary(priors, kind.name) or default.prior, default.start)
        for kind, default in zip(family.auxiliary, family.defaults(unit), strict=True)
    ]
