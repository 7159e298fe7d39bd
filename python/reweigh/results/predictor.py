"""Draws of the linear predictor for some rows, a block of rows at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from reweigh import _core, progress, threads
from reweigh.arrays import Floats, Ints, blocks
from reweigh.model.data import Data, Observations
from reweigh.model.grouping import Placement
from reweigh.results.effects import Effects

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class GroupRows:
    """Some rows' part in one factor."""

    design: Floats
    placement: Placement


class Predictor:
    """`groups` has an entry for each factor, or none if the effects are left out. Arrays are rows x draws."""

    def __init__(self, effects: Effects, design: Floats, offset: Floats, groups: list[GroupRows], seed: int) -> None:
        self.effects, self.design, self.offset, self.groups, self.seed = effects, design, offset, groups, seed
        self.coefficients = effects.posterior.parameters[: len(design)]
        self._last: dict[int, tuple[int, Floats]] = {}

    @classmethod
    def of_fitted_rows(cls, effects: Effects, data: Data | None = None) -> "Predictor":
        """`data` may give other rows in the same levels."""
        data = data or effects.model.data
        groups = [
            GroupRows(each.design, Placement(each.codes.astype(np.int64), np.arange(each.n_levels), []))
            for each in data.factors
        ]
        return cls(effects, data.design, data.offset, groups, effects.posterior.seed)

    def by_blocks(self, work: Callable[[Ints], _Result], title: str) -> Iterator[tuple[Ints, _Result]]:
        """All rows in blocks, each with its result. A level's rows are together, so its effects are made only once."""
        largest = max(self.groups, key=lambda group: len(group.placement.fitted), default=None)
        order = np.arange(len(self.offset)) if largest is None else np.argsort(largest.placement.codes, kind="stable")
        runs = [order[run] for run in blocks(len(order), self.effects.n_draws)]
        with progress.bar(title, len(order), "rows") as advance:
            for rows, result in zip(runs, threads.each(work, runs), strict=True):
                yield rows, result
                advance(len(rows))

    def _level_effects(self, factor: int, levels: Ints) -> Floats:
        """`levels` is ascending. A large level spans many blocks, so the last one is kept for the next call."""
        placement, (last, kept) = self.groups[factor].placement, self._last.get(factor, (-1, np.empty(0)))
        effects = np.empty((len(levels), len(self.groups[factor].design), self.effects.n_draws))
        is_needed = levels != last
        if not is_needed.all():
            effects[~is_needed] = kept
        if (seen := is_needed & (placement.fitted[levels] >= 0)).any():
            effects[seen] = self.effects.fitted(factor, placement.fitted[levels[seen]])
        if (unseen := is_needed & ~seen).any():
            effects[unseen] = self.effects.fresh(factor, placement.stream_keys(levels[unseen]), self.seed)
        self._last[factor] = int(levels[-1]), effects[-1].copy()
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
        auxiliary = np.ascontiguousarray(self.effects.scales[1].T[draws])
        _core.row_log_likelihoods(self.effects.model.data.family.kernel, observations, auxiliary, eta)
        return eta

    def fitted_log_likelihood(self, rows: Ints) -> Floats:
        """For a predictor of the fitted rows."""
        return self.log_likelihood(self.effects.model.data.observations.take(rows), self.eta(rows))

    def total_log_likelihood(self) -> Floats:
        """Of all fitted rows, for each draw."""
        parts = self.by_blocks(lambda rows: self.fitted_log_likelihood(rows).sum(axis=0), "Weighing")
        return np.asarray(sum(part for _, part in parts))
