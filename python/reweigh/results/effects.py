"""Draws of group effects, made on demand.

Each level has its own random stream, named by the seed, the term and the level. So its draws are the same on every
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
from reweigh.results import buffers
from reweigh.results.moments import linear_tail, withheld
from reweigh.results.summary import describe, gathered


@dataclass(frozen=True)
class StoredEffects:
    """An integrated term's effects, made ahead for a fit that has no rows to draw them from."""

    draws: Floats
    """Levels x width x draws, in the kernels' basis."""
    means: Floats
    """Levels x width: the named effects' posterior means."""


class Effects:
    """A fit's effects. Methods take a term by its position, and return levels x width x draws unless they say not."""

    def __init__(self, model: Model, posterior: Posterior, stored: StoredEffects | None = None) -> None:
        self.model = model
        self.posterior = posterior
        self.n_draws = len(posterior.points)
        self._stored = stored

    @property
    def are_on_demand(self) -> bool:
        """Whether the effects were integrated out, and are drawn from the fitted rows. The model then has one term."""
        return bool(self.model.data.terms) and self.posterior.effects is None and self._stored is None

    @cached_property
    def scales(self) -> ScaleValues:
        """Each term's covariance root, width x width x draws, and the auxiliary parameters x draws."""
        return self.model.scale_values(self.posterior.points)

    def _named(self, term: int, effects: Floats) -> Floats:
        """Turns effects in the kernels' basis into the named ones."""
        basis = self.model.parameters.effect_basis(term)
        if (basis == np.eye(len(basis))).all():
            return effects
        return np.matmul(basis, effects, out=buffers.empty(*effects.shape))

    def _conditional(self, levels: Ints, n_nodes: int, seed: int | None) -> Floats:
        """An integrated term's effects given each draw of the parameters: draws, or without a `seed`, means."""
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
        """An integrated term's draws, in the kernels' basis."""
        if self._stored is not None:
            return self._stored.draws[levels]
        return self._conditional(levels, n_nodes=1, seed=seeds.key(self.posterior.seed, "effects"))

    def fitted(self, term: int, levels: Ints) -> Floats:
        """Draws for levels that the fit has seen."""
        if self.posterior.effects is not None:
            return self._named(term, self.posterior.effects[term][levels])
        return self._named(term, self._drawn(levels))

    def fresh(self, term: int, keys: NDArray[np.uint64], seed: int) -> Floats:
        """Draws for levels that the fit has not seen. Each of the `keys` names one level's random stream."""
        root = self.scales.roots[term]
        width = len(root)
        stream = seeds.key(seed, "new levels", self.model.data.terms[term].name)
        standard = _core.keyed_normals(stream, keys, width * self.n_draws).reshape(len(keys), width, self.n_draws)
        return self.model.data.terms[term].structure.new_effects(root, standard)

    def _conditional_means(self, term: int, levels: Ints) -> Floats:
        """Means given each draw of the parameters, by quadrature. Where effects were sampled, their draws."""
        if self.posterior.effects is not None:
            return self.fitted(term, levels)
        n_nodes = self.posterior.n_nodes
        if n_nodes != 1:
            n_nodes = rules.finer(n_nodes, rules.width_of(self.model.data))
        return self._named(term, self._conditional(levels, n_nodes, seed=None))

    def _level_chunks(self, term: int) -> Iterator[Ints]:
        """All of a term's levels, in runs that fit in memory."""
        n_levels = self.model.data.terms[term].n_levels
        width = self.model.data.terms[term].width
        return (np.arange(run.start, run.stop) for run in blocks(n_levels, width * self.n_draws))

    def means(self, term: int) -> Floats:
        """Levels x width: the posterior means."""
        if self._stored is not None:
            return self._stored.means
        parts = [self._conditional_means(term, levels).mean(axis=2) for levels in self._level_chunks(term)]
        return np.concatenate(parts)

    def stored(self) -> StoredEffects | None:
        """All that would be made on demand. None if the model has no effects, or if the posterior holds them."""
        if not self.are_on_demand:
            return self._stored
        only = self.model.data.terms[0]
        remedy = "Save the fit with its data, which needs no such draws, or fit it with fewer draws."
        require_room(self.n_draws, only.n_levels * only.width, "The effects' draws in a file without the data", remedy)
        draws = np.empty((only.n_levels, only.width, self.n_draws))
        with progress.bar("Drawing effects", only.n_levels, "levels") as advance:
            for levels in self._level_chunks(0):
                draws[levels] = self._drawn(levels)
                advance(len(levels))
        return StoredEffects(draws, self.means(0))

    def matrix(self, term: int, column: int, remedy: str) -> Floats:
        """Levels x draws, for one of a term's columns. `remedy` ends the refusal of a matrix that is too large."""
        parts = ((levels, self.fitted(term, levels)[:, column]) for levels in self._level_chunks(term))
        return gathered(parts, self.model.data.terms[term].n_levels, self.n_draws, "These effects", remedy)

    def described(self, term: int, level: float) -> Floats:
        """Width x levels x the columns of a summary, whose interval has the probability `level`."""
        n_levels = self.model.data.terms[term].n_levels
        width = self.model.data.terms[term].width
        tail = linear_tail(self.model)
        parts = []
        with progress.bar("Summarising", n_levels, "levels") as advance, buffers.Pool().lending():
            for levels in self._level_chunks(term):
                draws = self.fitted(term, levels).reshape(-1, self.n_draws)
                parts.append(describe(draws, self.posterior, level, withheld(draws, tail)))
                advance(len(levels))
        return np.vstack(parts).reshape(n_levels, width, -1).swapaxes(0, 1)

    def log_density(self) -> Floats:
        """The log density of all effects given their covariances, for each draw."""
        total = np.zeros(self.n_draws)
        with buffers.Pool().lending():
            for term, root in enumerate(self.scales.roots):
                chunks = (self.fitted(term, levels) for levels in self._level_chunks(term))
                total += self.model.data.terms[term].structure.log_density(root, chunks)
        return total
