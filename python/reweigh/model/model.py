"""A model: its data and its parameters together, and what a point means."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from reweigh import _core
from reweigh.arrays import Floats
from reweigh.caching import cached_property
from reweigh.model.blocks import rotated
from reweigh.model.condensing import condensed
from reweigh.model.data import Data
from reweigh.model.kernel import in_coordinates, kernel_of
from reweigh.model.parameters import Parameters
from reweigh.model.priors import Prior


class ScaleValues(NamedTuple):
    """What the scales' coordinates mean to the likelihood, at some points."""

    roots: list[Floats]
    """For each term, a root of one level's covariance, as width x width x points."""
    auxiliary: Floats
    """Auxiliary parameters x points."""


class PriorTable(NamedTuple):
    """The core's account of the prior at some points."""

    log_prior: Floats
    """The density of the coefficients' coordinates and of the kernels' sds, correlations and auxiliaries."""
    log_jacobian: Floats
    """What to add to that for the density of the point itself."""
    scale_values: Floats
    """Values x points: the entries of each term's root, and then the auxiliary parameters."""


@dataclass(frozen=True)
class Model:
    """Where a method takes `points`, that is points x coordinates."""

    data: Data
    parameters: Parameters

    def __getstate__(self) -> dict[str, Any]:
        """The kernel cannot be pickled, and is rebuilt when it is next needed."""
        return {"data": self.data, "parameters": self.parameters}

    @property
    def names(self) -> list[str]:
        return self.parameters.names

    def with_priors(self, changes: Mapping[str, Prior]) -> "Model":
        return Model(self.data, self.parameters.with_priors(changes))

    @cached_property
    def kernel(self) -> _core.Model:
        """The core's model, for the likelihood as a whole. Its rows need not be the data's."""
        return kernel_of(condensed(in_coordinates(self.data, self.parameters)), self.parameters)

    def kernel_by_rows(self) -> _core.Model:
        """The core's model with the data's own rows."""
        return kernel_of(in_coordinates(self.data, self.parameters), self.parameters)

    def prior_table(self, points: Floats) -> PriorTable:
        return PriorTable(*self.kernel.prior_table(points))

    def _kernel_scales(self, table: PriorTable) -> ScaleValues:
        """With the roots of the kernels' effects."""
        values = table.scale_values
        roots = []
        for term in self.data.terms:
            roots.append(values[: term.width**2].reshape(term.width, term.width, values.shape[1]))
            values = values[term.width**2 :]
        return ScaleValues(roots, values)

    def scale_values(self, points: Floats) -> ScaleValues:
        """With the roots of the named effects."""
        roots, auxiliary = self._kernel_scales(self.prior_table(points))
        named = [rotated(self.parameters.effect_basis(term), root) for term, root in enumerate(roots)]
        return ScaleValues(named, auxiliary)

    def named_values(self, points: Floats) -> Floats:
        """Named parameters x points."""
        parameters = self.parameters
        named = np.empty((len(self.names), len(points)))
        named[parameters.coefficient_run] = parameters.basis @ points[:, parameters.coefficient_run].T
        if not parameters.scales:
            return named
        roots, auxiliary = self._kernel_scales(self.prior_table(points))
        for block in parameters.covariances:
            named[parameters.run_of(block)] = block.named_values(roots[block.term][block.columns, block.columns])
        for auxiliary_block, values in zip(parameters.auxiliaries, auxiliary, strict=True):
            named[parameters.run_of(auxiliary_block)] = values
        return named

    def log_prior(self, points: Floats) -> Floats:
        """The log prior density of the named parameters."""
        table = self.prior_table(points)
        roots = self._kernel_scales(table).roots
        density: Floats = table.log_prior - np.linalg.slogdet(self.parameters.basis)[1]
        for block in self.parameters.covariances:
            density += block.log_jacobian(roots[block.term][block.columns, block.columns])
        return density
