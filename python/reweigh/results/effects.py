"""Draws of group effects, made on demand.

Each level has its own random stream, named by the seed, the factor and the level. So its draws are the same on every
call, whichever other levels are asked for, and a large fit never holds draws x levels.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from reweigh import _core, progress, seeds
from reweigh.arrays import Floats, Ints, blocks, require_room
from reweigh.caching import cached_property
from reweigh.errors import FitError
from reweigh.inference.posterior import Posterior
from reweigh.inference.quadrature import rules
from reweigh.model.model import Model, ScaleValues
from reweigh.results.moments import linear_tail, withheld
from reweigh.results.summary import describe, gathered


@dataclass(frozen=True)
class StoredEffects:
    """An integrated factor's effects, made ahead for a fit that has no rows to draw them from."""

    draws: Floats
    """Levels x width x draws, in the kernels' basis."""
    means: Floats
    """Levels x width: the named effects' posterior means."""


class Effects:
    """Methods return levels x width x draws, for the factor at position `factor`."""

    def __init__(self, model: Model, posterior: Posterior, stored: StoredEffects | None = None) -> None:
        self.model = model
        self.posterior = posterior
        self.n_draws = len(posterior.points)
        self._stored = stored

    @property
    def are_on_demand(self) -> bool:
        return bool(self.model.data.terms) and self.posterior.effects is None and self._stored is None

    @cached_property
    def scales(self) -> ScaleValues:
        """Each factor's covariance root, width x width x draws, and the auxiliary parameters x draws."""
        return self.model.scale_values(self.posterior.points)

    def _named(self, factor: int, effects: Floats) -> Floats:
        basis = self.model.parameters.effect_basis(factor)
        return effects if (basis == np.eye(len(basis))).all() else basis @ effects

    def _conditional(self, levels: Ints, n_nodes: int, seed: int | None) -> Floats:
        rule = rules.rule(n_nodes, rules.width_of(self.model.data))
        effects = self.model.kernel.effects(self.posterior.points, rule, levels.astype(np.uint32), seed)
        # The core's rejection sampler gives NaN where it accepts no candidate.
        if np.isnan(effects).any():
            raise FitError(
                f"The effects of {self.model.data.terms[0].name!r} could not be drawn for some draws of the "
                "parameters. Fit the model with method='nuts', which samples the effects with the parameters.",
                self.posterior.diagnostics,
            )
        return effects

    def _drawn(self, levels: Ints) -> Floats:
        """An integrated factor's draws, in the kernels' basis."""
        if self._stored is not None:
            return self._stored.draws[levels]
        return self._conditional(levels, 1, seeds.key(self.posterior.seed, "effects"))

    def fitted(self, factor: int, levels: Ints) -> Floats:
        if self.posterior.effects is not None:
            return self._named(factor, self.posterior.effects[factor][levels])
        return self._named(factor, self._drawn(levels))

    def conditional_means(self, factor: int, levels: Ints) -> Floats:
        """Means given each draw of the parameters, by quadrature. Where effects were sampled, their draws."""
        if self.posterior.effects is not None:
            return self.fitted(factor, levels)
        n_nodes, width = self.posterior.n_nodes, rules.width_of(self.model.data)
        finer = n_nodes if n_nodes == 1 else rules.finer(n_nodes, width)
        return self._named(factor, self._conditional(levels, finer, None))

    def means(self, factor: int) -> Floats:
        """Levels x width."""
        if self._stored is not None:
            return self._stored.means
        runs = (self.conditional_means(factor, levels) for levels in self.level_blocks(factor))
        return np.concatenate([run.mean(axis=2) for run in runs])

    def stored(self) -> StoredEffects | None:
        """All that would be made on demand. None if the model has no effects, or if the posterior holds them."""
        if not self.are_on_demand:
            return self._stored
        factor = self.model.data.terms[0]
        width = len(factor.columns)
        remedy = "Save the fit with its data, which needs no such draws, or fit it with fewer draws."
        require_room(self.n_draws, factor.n_levels * width, "The effects' draws in a file without the data", remedy)
        draws = np.empty((factor.n_levels, width, self.n_draws))
        with progress.bar("Drawing effects", factor.n_levels, "levels") as advance:
            for levels in self.level_blocks(0):
                draws[levels] = self._drawn(levels)
                advance(len(levels))
        return StoredEffects(draws, self.means(0))

    def fresh(self, factor: int, keys: NDArray[np.uint64], seed: int) -> Floats:
        """For levels that the fit has not seen."""
        root, stream = self.scales.roots[factor], seeds.key(seed, "new levels", self.model.data.terms[factor].name)
        standard = _core.keyed_normals(stream, keys, len(root) * self.n_draws)
        structure = self.model.data.terms[factor].structure
        return structure.new_effects(root, standard.reshape(len(keys), len(root), self.n_draws))

    def level_blocks(self, factor: int) -> Iterator[Ints]:
        """All of a factor's levels, in runs that fit in memory."""
        data = self.model.data.terms[factor]
        return (np.arange(run.start, run.stop) for run in blocks(data.n_levels, len(data.columns) * self.n_draws))

    def matrix(self, factor: int, component: int, remedy: str) -> Floats:
        """One effect's levels x draws."""
        runs = ((levels, self.fitted(factor, levels)[:, component]) for levels in self.level_blocks(factor))
        return gathered(runs, self.model.data.terms[factor].n_levels, self.n_draws, "These effects", remedy)

    def described(self, factor: int, level: float) -> Floats:
        """Width x levels x the columns of a summary."""
        data, parts = self.model.data.terms[factor], []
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
        for factor, (term, root) in enumerate(zip(self.model.data.terms, self.scales.roots, strict=True)):
            total += term.structure.log_density(root, (self.fitted(factor, run) for run in self.level_blocks(factor)))
        return total
