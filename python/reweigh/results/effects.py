"""Draws of group effects, made on demand.

Each level has its own random stream, named by the seed, the factor and the level. So its draws are the same on every
call, whichever other levels are asked for, and a large fit never holds draws x levels.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from reweigh import _core, progress, seeds
from reweigh.arrays import Floats, Ints, blocks
from reweigh.caching import cached_property
from reweigh.inference import quadrature
from reweigh.inference.posterior import Posterior
from reweigh.model.model import Model
from reweigh.results.moments import linear_tail, withheld
from reweigh.results.summary import describe, gathered


class Effects:
    """Methods return levels x width x draws, for the factor at position `factor`."""

    def __init__(self, model: Model, posterior: Posterior) -> None:
        self.model, self.posterior, self.n_draws = model, posterior, len(posterior.points)

    @cached_property
    def scales(self) -> tuple[list[Floats], Floats]:
        """Each factor's covariance root, width x width x draws, and the auxiliary parameters x draws."""
        return self.model.scales(self.posterior.points)

    def _named(self, factor: int, effects: Floats) -> Floats:
        basis = self.model.effect_bases[factor]
        return effects if (basis == np.eye(len(basis))).all() else basis @ effects

    def _conditional(self, levels: Ints, n_nodes: int, seed: int | None) -> Floats:
        rule = quadrature.rule(n_nodes, quadrature.width_of(self.model.data))
        return self.model.kernel.effects(self.posterior.points, rule, levels.astype(np.uint32), seed)

    def fitted(self, factor: int, levels: Ints) -> Floats:
        if self.posterior.effects is not None:
            return self._named(factor, self.posterior.effects[factor][levels])
        return self._named(factor, self._conditional(levels, 1, seeds.key(self.posterior.seed, "effects")))

    def conditional_means(self, factor: int, levels: Ints) -> Floats:
        """Means given each draw of the parameters, by quadrature. Where effects were sampled, their draws."""
        if self.posterior.effects is not None:
            return self.fitted(factor, levels)
        n_nodes, width = self.posterior.n_nodes, quadrature.width_of(self.model.data)
        finer = n_nodes if n_nodes == 1 else quadrature.finer(n_nodes, width)
        return self._named(factor, self._conditional(levels, finer, None))

    def fresh(self, factor: int, keys: NDArray[np.uint64], seed: int) -> Floats:
        """For levels that the fit has not seen."""
        root, stream = self.scales[0][factor], seeds.key(seed, "new levels", self.model.data.factors[factor].name)
        standard = _core.keyed_normals(stream, keys, len(root) * self.n_draws)
        effects: Floats = np.einsum("abn,lbn->lan", root, standard.reshape(len(keys), len(root), self.n_draws))
        return effects

    def level_blocks(self, factor: int) -> Iterator[Ints]:
        """All of a factor's levels, in runs that fit in memory."""
        data = self.model.data.factors[factor]
        return (np.arange(run.start, run.stop) for run in blocks(data.n_levels, len(data.columns) * self.n_draws))

    def matrix(self, factor: int, component: int, remedy: str) -> Floats:
        """One effect's levels x draws."""
        runs = ((levels, self.fitted(factor, levels)[:, component]) for levels in self.level_blocks(factor))
        return gathered(runs, self.model.data.factors[factor].n_levels, self.n_draws, "These effects", remedy)

    def described(self, factor: int, level: float) -> Floats:
        """Width x levels x the columns of a summary."""
        data, parts = self.model.data.factors[factor], []
        tail = linear_tail(self.model)
        with progress.bar("Summarising", data.n_levels, "levels") as advance:
            for levels in self.level_blocks(factor):
                draws = self.fitted(factor, levels).reshape(-1, self.n_draws)
                parts.append(describe(draws, self.posterior, level, withheld(draws, tail)))
                advance(len(levels))
        return np.vstack(parts).reshape(data.n_levels, len(data.columns), -1).swapaxes(0, 1)

    def log_density(self) -> Floats:
        """The log density of all effects given their covariances, for each draw."""
        total = np.zeros(self.n_draws)
        for factor, root in enumerate(self.scales[0]):
            by_draw = np.moveaxis(root, 2, 0)
            inverse, n_levels = np.linalg.inv(by_draw), self.model.data.factors[factor].n_levels
            total -= n_levels * (np.linalg.slogdet(by_draw)[1] + len(root) * np.log(2 * np.pi) / 2)
            for levels in self.level_blocks(factor):
                standard = np.einsum("nab,lbn->lan", inverse, self.fitted(factor, levels))
                total -= 0.5 * np.einsum("lan,lan->n", standard, standard)
        return total
