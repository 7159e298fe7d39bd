"""A model on a grid whose axes the user gave, as values of its named parameters."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from reweigh.arrays import Floats
from reweigh.errors import FitError, InputError
from reweigh.inference.importance.grid import Axes, read_axes
from reweigh.inference.quadrature import rules
from reweigh.model.blocks import Transform
from reweigh.model.model import Model

# An axis may start at zero, whose logarithm the kernels cannot take. This is as good as zero, and its square is finite.
_LEAST_POSITIVE = 1e-100
# A grid of likelihoods has no Monte Carlo error to hide behind, so rules must agree this closely at every cell.
_QUADRATURE_ERROR = 1e-6
# Each rule evaluates the whole grid. To need few of them, they start at 9 nodes and skip every other rung.
_GRID_LADDER = rules.LADDER[4::2]
# This limit on a rule's nodes in all allows the whole ladder for two effects a level, and up to 28 nodes for three.
_MOST_NODES = 30_000


def _require_usable(model: Model, axes: list[Floats]) -> None:
    parameters = model.parameters.all
    if any(each.transform is Transform.ATANH for each in parameters):
        raise InputError(
            "Axes cannot be given for a model with correlated effects. Use (1 + x || g), or leave them out."
        )
    for parameter, axis in zip(parameters, axes, strict=True):
        if parameter.transform is Transform.LOG and axis.min() < 0:
            raise InputError(f"The axis for {parameter.name!r} cannot be negative.")


def _logarithms(values: Floats) -> Floats:
    return np.log(np.maximum(values, _LEAST_POSITIVE))


def posterior_axes(model: Model, given: Mapping[str, Any]) -> Axes:
    """The user's axes for a grid over the posterior, checked, with the way from their values to points."""
    parameters = model.parameters
    values = read_axes(given, model.names, ordered=True)
    _require_usable(model, values)
    is_log = np.array([each.transform is Transform.LOG for each in parameters.all])
    inverse_basis = np.linalg.inv(parameters.basis)
    log_volume = np.linalg.slogdet(inverse_basis)[1]

    def place(named: Floats) -> tuple[Floats, Floats]:
        logs = _logarithms(named.T[is_log])
        points = named.copy()
        points[:, parameters.coefficient_run] = named[:, parameters.coefficient_run] @ inverse_basis.T
        points[:, is_log] = logs.T
        return points, log_volume - logs.sum(axis=0)

    return Axes(dict(zip(model.names, values, strict=True)), place, floors=np.where(is_log, 0, -math.inf))


def likelihood_on_axes(model: Model, axes: list[Floats]) -> Floats:
    """The log likelihood at every combination of values, with an axis for each parameter in the model's order.

    The model's coefficients must be their own coordinates.
    """
    _require_usable(model, axes)
    width = rules.width_of(model.data)
    coordinates = [
        _logarithms(axis) if parameter.transform is Transform.LOG else axis
        for parameter, axis in zip(model.parameters.all, axes, strict=True)
    ]

    def evaluate(n_nodes: int) -> Floats:
        values = model.kernel.log_likelihood_grid(coordinates, rules.rule(n_nodes, width))
        return values.reshape([len(axis) for axis in axes])

    def agree(values: Floats, finer_values: Floats) -> bool:
        return np.allclose(finer_values, values, rtol=_QUADRATURE_ERROR, atol=_QUADRATURE_ERROR)

    if rules.is_exact(model.data):
        return evaluate(1)
    counts = [count for count in _GRID_LADDER if count**width < _MOST_NODES]
    top = rules.climb([rules.Rung(count, (larger,)) for count, larger in pairwise(counts)], evaluate, agree)
    if not top.is_settled:
        raise FitError("Quadrature does not settle at some of these points. Shorten the axes of the sds.")
    return top.finer_values
