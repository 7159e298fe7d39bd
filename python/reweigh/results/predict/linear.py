"""Draws of the linear predictor for some rows, a block of rows at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from reweigh import _core, progress, threads
from reweigh.arrays import Floats, Ints, blocks
from reweigh.formula.grouping import Placement
from reweigh.model.data import Observations
from reweigh.results.effects import Effects

_Result = TypeVar("_Result")
# Enough that threads seldom wait for each other at the end of a batch. A block's draws take 2 MB.
_BLOCKS_A_THREAD = 24
# glibc keeps freed memory up to twice the largest block that it has seen freed (see mallopt). Without this one, it
# would return every block's arrays to the system, and fetching them again takes twice as long as the work.
np.empty(4_000_000)


@dataclass(frozen=True)
class GroupRows:
    """Some rows' part in one factor."""

    design: Floats
    placement: Placement


class PredictorDraws:
    """`groups` has an entry for each factor, or none if the effects are left out. Arrays are rows x draws."""

    def __init__(self, effects: Effects, design: Floats, offset: Floats, groups: list[GroupRows], seed: int) -> None:
        self.effects, self.design, self.offset, self.groups, self.seed = effects, design, offset, groups, seed
        parameters = effects.model.parameters
        self.coefficients = effects.posterior.parameters[parameters.run_of(parameters.main)]
        self._ahead: dict[int, Floats] = {}

    @classmethod
    def of_fitted_rows(cls, effects: Effects) -> "PredictorDraws":
        data = effects.model.data
        groups = [
            GroupRows(each.design, Placement(each.codes.astype(np.int64), np.arange(each.n_levels), []))
            for each in data.terms
        ]
        return cls(effects, data.main.design, data.main.offset, groups, effects.posterior.seed)

    def by_blocks(
        self, work: Callable[[Ints], _Result], title: str, *, passes: int = 1, other: "PredictorDraws | None" = None
    ) -> Iterator[tuple[Ints, _Result]]:
        """All rows in blocks, each with its result. A level's rows are together, so its effects are made only once.

        Ctrl-C waits for the blocks that are running, so work that makes many `passes` over its draws gets fewer rows.
        Work may also use an `other` predictor, of the same number of rows or of one.
        """
        largest = max(self.groups, key=lambda group: len(group.placement.fitted), default=None)
        order = np.arange(len(self.offset)) if largest is None else np.argsort(largest.placement.codes, kind="stable")
        runs = [order[run] for run in blocks(len(order), passes * self.effects.n_draws)]
        predictors, size = [self] if other is None else [self, other], _BLOCKS_A_THREAD * _core.threads()
        with progress.bar(title, len(order), "rows") as advance:
            for batch in (runs[first : first + size] for first in range(0, len(runs), size)):
                for predictor in predictors:
                    predictor._draw_ahead(np.concatenate(batch))
                # The threads have ended before anything is yielded, because the caller may never come back.
                yield from zip(batch, threads.each(work, batch), strict=True)
                advance(sum(map(len, batch)))
        for predictor in predictors:
            predictor._ahead = {}

    def _draw_ahead(self, rows: Ints) -> None:
        """Draws these rows' integrated effects on the calling thread, and keeps those that the last rows shared.

        A level takes time in proportion to its fitted rows, and each thread with a block of it would repeat that.
        """
        if not self.groups or not self.effects.are_on_demand:
            return
        placement, last = self.groups[0].placement, self._ahead
        levels = np.unique(placement.fitted[placement.codes.take(rows, mode="clip")]).tolist()
        ahead = {level: last[level].copy() for level in levels if level in last}
        if new := [level for level in levels if level >= 0 and level not in last]:
            ahead.update(zip(new, self.effects.fitted(0, np.array(new)), strict=True))
        self._ahead = ahead

    def _fitted_effects(self, factor: int, levels: Ints) -> Floats:
        ahead = self._ahead
        if ahead.keys() >= set(levels.tolist()):
            return np.array([ahead[level] for level in levels.tolist()])
        return self.effects.fitted(factor, levels)

    def _level_effects(self, factor: int, levels: Ints) -> Floats:
        placement = self.groups[factor].placement
        fitted = placement.fitted[levels]
        if (is_seen := fitted >= 0).all():
            return self._fitted_effects(factor, fitted)
        effects = np.empty((len(levels), len(self.groups[factor].design), self.effects.n_draws))
        effects[~is_seen] = self.effects.fresh(factor, placement.stream_keys(levels[~is_seen]), self.seed)
        if is_seen.any():
            effects[is_seen] = self._fitted_effects(factor, fitted[is_seen])
        return effects

    def group_parts(self, factor: int, rows: Ints) -> Iterator[Floats]:
        """What each of a factor's effects adds."""
        group = self.groups[factor]
        levels, positions = np.unique(group.placement.codes[rows], return_inverse=True)
        effects = self._level_effects(factor, levels)
        for component, column in enumerate(group.design[:, rows]):
            part = effects[:, component].take(positions, axis=0)
            yield part if (column == 1).all() else np.multiply(part, column[:, None], out=part)

    def eta(self, rows: Ints, without: int | None = None) -> Floats:
        """The linear predictor, less the effects of the factor `without`."""
        eta = self.design[:, rows].T @ self.coefficients
        if self.offset[rows].any():
            eta += self.offset[rows, None]
        for factor in range(len(self.groups)):
            for part in self.group_parts(factor, rows) if factor != without else ():
                eta += part
        return eta

    def log_likelihood(self, observations: Observations, eta: Floats, draws: Ints | slice = slice(None)) -> Floats:
        """Overwrites `eta`, which belongs to these draws, with the log likelihood of each row's observation."""
        auxiliary = np.ascontiguousarray(self.effects.scales.auxiliary.T[draws])
        _core.row_log_likelihoods(self.effects.model.data.family.kernel, observations, auxiliary, eta)
        return eta

    def fitted_log_likelihood(self, rows: Ints) -> Floats:
        """For a predictor of the fitted rows."""
        return self.log_likelihood(self.effects.model.data.observations.take(rows), self.eta(rows))

    def total_log_likelihood(self) -> Floats:
        """Of all fitted rows, for each draw."""
        parts = self.by_blocks(lambda rows: self.fitted_log_likelihood(rows).sum(axis=0), "Weighing")
        return np.asarray(sum(part for _, part in parts))
