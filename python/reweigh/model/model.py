"""A model: data and prior together, and the meaning of a point in its unconstrained coordinates.

A point holds the coefficients in the prior's basis; then, block by block, the logarithms of the sds and
the inverse hyperbolic tangents of the partial correlations; and last the auxiliary parameters' logarithms or logits.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reweigh import _core, threads
from reweigh.arrays import Floats, blocks
from reweigh.caching import cached_property
from reweigh.model.condensing import condensed
from reweigh.model.data import Data, Factor
from reweigh.model.joint_prior import BlockPrior, JointPrior
from reweigh.model.priors import Prior

# An sd starts near its own scale. On the log scale, one that may be near zero has a long left tail.
SD_SKEW = 0.85


def _nests(factors: list[Factor]) -> list[int]:
    """Numbers the factors, with the same number for those nested in one another."""

    def is_within(fine: Factor, coarse: Factor) -> bool:
        parents = np.empty(fine.n_levels, dtype=np.uint32)
        parents[fine.codes] = coarse.codes
        return bool((parents[fine.codes] == coarse.codes).all())

    nests, coarsest = [0] * len(factors), dict[int, Factor]()
    for index in sorted(range(len(factors)), key=lambda index: -factors[index].n_levels):
        nests[index] = next((nest for nest, last in coarsest.items() if is_within(last, factors[index])), len(coarsest))
        coarsest[nests[index]] = factors[index]
    return nests


def _rotated(basis: Floats, roots: Floats) -> Floats:
    return (basis @ roots.reshape(len(basis), -1)).reshape(roots.shape)


def _sds(roots: Floats) -> Floats:
    sds: Floats = np.sqrt(np.einsum("abn,abn->an", roots, roots))
    return sds


@dataclass(frozen=True)
class Model:
    data: Data
    prior: JointPrior

    def __getstate__(self) -> dict[str, Any]:
        """The kernel cannot be pickled, and is rebuilt when it is next needed."""
        return {"data": self.data, "prior": self.prior}

    @cached_property
    def names(self) -> list[str]:
        return self.data.parameter_names

    @property
    def n_coefficients(self) -> int:
        return len(self.data.coefficient_names)

    def blocks(self) -> Iterator[tuple[int, slice, BlockPrior, slice]]:
        """Each block's factor, its columns in that factor, its prior, and its run of a point's coordinates."""
        first = self.n_coefficients
        for index, (factor, priors) in enumerate(zip(self.data.factors, self.prior.blocks, strict=True)):
            for columns, prior in zip(factor.blocks, priors, strict=True):
                count = len(prior.sds) * (len(prior.sds) + 1) // 2
                yield index, columns, prior, slice(first, first + count)
                first += count

    def single_priors(self) -> dict[int, Prior]:
        """All but those of correlations, by the parameters' positions."""
        priors = dict(enumerate(self.prior.coefficients))
        for _, _, block, coordinates in self.blocks():
            priors.update(enumerate(block.sds, coordinates.start))
        priors.update(enumerate(self.prior.auxiliary, len(self.names) - len(self.prior.auxiliary)))
        return priors

    def stated_priors(self) -> dict[int, Prior]:
        """Those of the `single_priors` that the user gave."""
        defaults = set(self.prior.defaults)
        return {index: prior for index, prior in self.single_priors().items() if self.names[index] not in defaults}

    def with_priors(self, changes: Mapping[int, Prior]) -> "Model":
        """The same model, in the same coordinates, with some of the `single_priors` changed."""

        def changed(priors: list[Prior], first: int) -> list[Prior]:
            return [changes.get(index, prior) for index, prior in enumerate(priors, first)]

        blocks: list[list[BlockPrior]] = [[] for _ in self.data.factors]
        for factor, _, block, coordinates in self.blocks():
            blocks[factor].append(replace(block, sds=changed(block.sds, coordinates.start)))
        coefficients = changed(self.prior.coefficients, 0)
        auxiliary = changed(self.prior.auxiliary, len(self.names) - len(self.prior.auxiliary))
        return Model(self.data, replace(self.prior, coefficients=coefficients, blocks=blocks, auxiliary=auxiliary))

    @cached_property
    def effect_bases(self) -> list[Floats]:
        """For each factor, what turns the kernels' effects into the named ones."""
        bases = [np.zeros((len(factor.columns),) * 2) for factor in self.data.factors]
        for factor, columns, prior, _ in self.blocks():
            bases[factor][columns, columns] = prior.basis
        return bases

    def rotated_design(self) -> Floats:
        design, columns = self.data.design, np.empty(self.data.design.shape)
        runs = list(blocks(self.data.n_rows, min(len(design), 50)))
        threads.each(lambda rows: np.matmul(self.prior.basis.T, design[:, rows], out=columns[:, rows]), runs)
        columns[self.prior.aliased] = 0
        return columns

    @cached_property
    def kernel(self) -> _core.Model:
        """For the likelihood as a whole. Its rows need not be the data's."""
        return self._kernel_of(condensed(self._rotated_data()))

    def kernel_by_rows(self) -> _core.Model:
        return self._kernel_of(self._rotated_data())

    def _rotated_data(self) -> Data:
        pairs = zip(self.data.factors, self.effect_bases, strict=True)
        factors = [replace(factor, design=basis.T @ factor.design) for factor, basis in pairs]
        return replace(self.data, design=self.rotated_design(), factors=factors)

    def _kernel_of(self, data: Data) -> _core.Model:
        prior, factors = self.prior, []
        for factor, nest, block_priors in zip(data.factors, _nests(data.factors), prior.blocks, strict=True):
            specs = [([sd.kernel() for sd in block.sds], block.correlation.eta) for block in block_priors]
            factors.append((factor.codes, factor.n_levels, nest, factor.design, specs))
        priors = (
            np.ascontiguousarray(prior.combinations),
            [each.kernel() for each in prior.coefficients],
            [each.kernel() for each in prior.auxiliary],
            prior.log_normaliser(),
        )
        return _core.Model(data.family.kernel, data.observations, data.offset, data.design, factors, priors)

    def scale_start(self) -> Floats:
        start = np.zeros(len(self.names))
        for _, _, prior, coordinates in self.blocks():
            start[coordinates][: len(prior.sds)] = prior.start
        auxiliary = [each.start(self.prior.unit) for each in self.data.family.auxiliary] * self.data.n_strata
        start[len(start) - len(auxiliary) :] = auxiliary
        return start[self.n_coefficients :]

    def skews(self) -> Floats:
        """For each coordinate, the Box-Cox power of its exponential that is likely to be most nearly normal."""
        skews = np.zeros(len(self.names))
        for _, _, prior, coordinates in self.blocks():
            skews[coordinates][: len(prior.sds)] = SD_SKEW
        auxiliary = [each.skew for each in self.data.family.auxiliary] * self.data.n_strata
        skews[len(skews) - len(auxiliary) :] = auxiliary
        return skews

    def _split(self, values: Floats) -> tuple[list[Floats], Floats]:
        """From the kernel's values x points: each factor's root in its prior's basis, and the auxiliaries."""
        roots = []
        for basis in self.effect_bases:
            roots.append(values[: basis.size].reshape(*basis.shape, values.shape[1]))
            values = values[basis.size :]
        return roots, values

    def scales(self, points: Floats) -> tuple[list[Floats], Floats]:
        """Each factor's root of its named effects' covariance, width x width x points; and auxiliaries x points."""
        roots, auxiliary = self._split(self.kernel.prior_table(points)[2])
        return list(map(_rotated, self.effect_bases, roots)), auxiliary

    def parameters(self, points: Floats) -> Floats:
        """Named parameters x points."""
        named = np.empty((len(self.names), len(points)))
        named[: self.n_coefficients] = self.prior.basis @ points[:, : self.n_coefficients].T
        if len(named) > self.n_coefficients:
            roots, auxiliary = self.scales(points)
            for factor, columns, _, coordinates in self.blocks():
                root = roots[factor][columns, columns]
                sds = _sds(root)
                pairs = [(root[a] * root[b]).sum(0) / (sds[a] * sds[b]) for a in range(len(sds)) for b in range(a)]
                named[coordinates] = [*sds, *pairs]
            named[len(named) - len(auxiliary) :] = auxiliary
        return named

    def log_prior(self, points: Floats) -> Floats:
        """The log prior density of the named parameters."""
        density, _, values = self.kernel.prior_table(points)
        density -= np.linalg.slogdet(self.prior.basis)[1]
        roots = self._split(values)[0]
        for factor, columns, prior, _ in self.blocks():
            # Through the covariance matrix of q effects. Its Jacobian in the sds and correlations is 2^q prod(sd)^q,
            # and a change of basis B multiplies its volume by det(B)^(q + 1).
            size, root = len(prior.sds), roots[factor][columns, columns]
            density += size * np.log(_sds(_rotated(prior.basis, root)) / _sds(root)).sum(axis=0)
            density -= (size + 1) * np.linalg.slogdet(prior.basis)[1]
        return density
