"""Draws of the linear predictor for some rows, a chunk of rows at a time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from reweigh import _core, progress, threads
from reweigh.arrays import Floats, Ints, blocks
from reweigh.formula.grouping import Placement
from reweigh.model.data import Observations
from reweigh.results import buffers
from reweigh.results.effects import Effects

_Result = TypeVar("_Result")
# A batch has enough chunks that threads seldom wait for each other at its end. A chunk's draws take 2 MB.
_CHUNKS_A_THREAD = 24


@dataclass(frozen=True)
class TermRows:
    """Some rows' part in one term."""

    design: Floats
    """Width x rows: what multiplies each effect."""
    placement: Placement


@dataclass(frozen=True)
class Chunk:
    """Rows whose draws are made together."""

    rows: Ints
    drawn_ahead: Mapping[int, Floats] = field(default_factory=dict)
    """Width x draws of integrated effects, by fitted level. They only save time: any others are drawn when needed."""

    def take(self, positions: Ints) -> "Chunk":
        return Chunk(self.rows[positions], self.drawn_ahead)


@dataclass(frozen=True)
class TermPart:
    """What one of a term's columns adds to the predictor of some rows."""

    effects: Floats
    """Effects x draws."""
    picks: Ints
    """Each row's position in `effects`."""
    multipliers: Floats | None
    """None if all are 1, as for an intercept."""

    def values(self, rows: slice = slice(None)) -> Floats:
        """Rows x draws."""
        values = self.effects.take(self.picks[rows], axis=0)
        if self.multipliers is not None:
            values *= self.multipliers[rows, None]
        return values

    def add_to(self, eta: Floats) -> None:
        for piece in buffers.pieces(*eta.shape):
            eta[piece] += self.values(piece)


@dataclass(frozen=True)
class PredictorDraws:
    """The draws of a linear predictor, which are made on demand. Methods return rows x draws."""

    effects: Effects
    design: Floats
    """Coefficients x rows."""
    offset: Floats
    terms: list[TermRows]
    """One for each of the model's terms, or none if the effects are left out."""
    seed: int
    """It decides the effects of unseen levels."""

    @classmethod
    def of_fitted_rows(cls, effects: Effects) -> "PredictorDraws":
        data = effects.model.data
        terms = [
            TermRows(term.design, Placement(term.codes.astype(np.int64), np.arange(term.n_levels), []))
            for term in data.terms
        ]
        return cls(effects, data.main.design, data.main.offset, terms, effects.posterior.seed)

    @property
    def coefficients(self) -> Floats:
        """Coefficients x draws."""
        parameters = self.effects.model.parameters
        return self.effects.posterior.parameters[parameters.run_of(parameters.main)]

    def by_blocks(
        self, work: Callable[[Chunk], _Result], title: str, *, passes: int = 1, other: "PredictorDraws | None" = None
    ) -> Iterator[tuple[Ints, _Result]]:
        """Does `work` on all rows in chunks, on all threads. Yields each chunk's rows with its result.

        Ctrl-C waits for the chunks that are running, so work that makes many `passes` over its draws gets fewer rows.
        Work may also use an `other` predictor of the same fit, which has the same number of rows or one.
        """
        predictors = [self] if other is None else [self, other]
        pool = buffers.Pool()

        def work_in_buffers(chunk: Chunk) -> _Result:
            with pool.lending():
                return work(chunk)

        drawn: dict[int, Floats] = {}
        try:
            with progress.bar(title, len(self.offset), "rows") as advance:
                for batch in self._batches(passes):
                    rows = np.concatenate(batch)
                    levels = {level for each in predictors for level in each._integrated_levels(rows)}
                    # A level can span two batches. It is copied, because a view would keep all the old draws alive.
                    drawn = {level: drawn[level].copy() for level in levels & drawn.keys()}
                    drawn |= _draw_ahead(self.effects, sorted(levels - drawn.keys()))
                    chunks = (Chunk(run, drawn) for run in batch)
                    # The threads have ended before anything is yielded, because the caller may never come back.
                    yield from zip(batch, threads.each(work_in_buffers, list(chunks)), strict=True)
                    advance(len(rows))
        finally:
            # A notebook keeps the traceback of an error, and with it this frame.
            pool.clear()

    def _batches(self, passes: int) -> Iterator[list[Ints]]:
        """All rows in chunks, as many chunks at a time as the threads share between them.

        The rows are sorted by the term with the most levels, so that each of its effects is made only once.
        """
        largest = max(self.terms, key=lambda term: len(term.placement.fitted), default=None)
        order = np.arange(len(self.offset)) if largest is None else np.argsort(largest.placement.codes, kind="stable")
        chunks = [order[run] for run in blocks(len(order), passes * self.effects.n_draws)]
        size = _CHUNKS_A_THREAD * _core.threads()
        return (chunks[first : first + size] for first in range(0, len(chunks), size))

    def _integrated_levels(self, rows: Ints) -> list[int]:
        """The fitted levels of these rows whose effects have to be drawn. Only a model with one term has any."""
        if not self.terms or not self.effects.are_on_demand:
            return []
        placement = self.terms[0].placement
        # Clipping lets a predictor of one row stand beside every row of a longer one.
        levels = np.unique(placement.fitted[placement.codes.take(rows, mode="clip")])
        return [level for level in levels.tolist() if level >= 0]

    def _fitted_effects(self, term: int, levels: Ints, chunk: Chunk) -> Floats:
        """Levels x width x draws, for positions among the fitted levels."""
        if not chunk.drawn_ahead.keys() >= set(levels.tolist()):
            return self.effects.fitted(term, levels)
        drawn = [chunk.drawn_ahead[level] for level in levels.tolist()]
        width, n_draws = drawn[0].shape
        joined = np.concatenate(drawn, out=buffers.empty(len(levels) * width, n_draws))
        return joined.reshape(len(levels), width, n_draws)

    def _level_effects(self, term: int, levels: Ints, chunk: Chunk) -> Floats:
        """Levels x width x draws, for positions among these rows' own levels, seen or unseen."""
        placement = self.terms[term].placement
        fitted = placement.fitted[levels]
        is_seen = fitted >= 0
        if is_seen.all():
            return self._fitted_effects(term, fitted, chunk)
        effects = buffers.empty(len(levels), len(self.terms[term].design), self.effects.n_draws)
        unseen = np.flatnonzero(~is_seen)
        keys = placement.stream_keys(levels[unseen])
        for piece in buffers.pieces(len(unseen), effects[0].size):
            effects[unseen[piece]] = self.effects.fresh(term, keys[piece], self.seed)
        if is_seen.any():
            effects[is_seen] = self._fitted_effects(term, fitted[is_seen], chunk)
        return effects

    def term_parts(self, term: int, chunk: Chunk) -> list[TermPart]:
        """What each of a term's columns adds to the predictor of these rows."""
        design = self.terms[term].design[:, chunk.rows]
        levels, positions = np.unique(self.terms[term].placement.codes[chunk.rows], return_inverse=True)
        # All parts pick from one array, because `take` would first copy a slice of it.
        effects = self._level_effects(term, levels, chunk).reshape(-1, self.effects.n_draws)
        return [
            TermPart(effects, positions * len(design) + column, None if (multipliers == 1).all() else multipliers)
            for column, multipliers in enumerate(design)
        ]

    def eta(self, chunk: Chunk, without: int | None = None) -> Floats:
        """The linear predictor, less the effects of the term at position `without`."""
        rows = chunk.rows
        eta = buffers.empty(len(rows), self.effects.n_draws)
        np.matmul(self.design[:, rows].T, self.coefficients, out=eta)
        if self.offset[rows].any():
            eta += self.offset[rows, None]
        for term in range(len(self.terms)):
            if term != without:
                for part in self.term_parts(term, chunk):
                    part.add_to(eta)
        return eta

    def log_likelihood(self, observations: Observations, eta: Floats, draws: Ints | slice = slice(None)) -> Floats:
        """Overwrites `eta`, which belongs to these draws, with the log likelihood of each row's observation."""
        auxiliary = np.ascontiguousarray(self.effects.scales.auxiliary.T[draws])
        _core.row_log_likelihoods(self.effects.model.data.family.kernel, observations, auxiliary, eta)
        return eta

    def fitted_log_likelihood(self, chunk: Chunk) -> Floats:
        """The log likelihood of each row's own observation. This must be a predictor `of_fitted_rows`."""
        return self.log_likelihood(self.effects.model.data.observations.take(chunk.rows), self.eta(chunk))

    def total_log_likelihood(self) -> Floats:
        """The log likelihood of all fitted rows together, for each draw."""
        parts = self.by_blocks(lambda chunk: self.fitted_log_likelihood(chunk).sum(axis=0), "Weighing")
        return np.asarray(sum(part for _, part in parts))


def _draw_ahead(effects: Effects, levels: list[int]) -> dict[int, Floats]:
    """Draws some levels' integrated effects, before the threads start.

    A level takes time in proportion to its fitted rows, and each thread with a chunk of it would repeat that.
    """
    if not levels:
        return {}
    return dict(zip(levels, effects.fitted(0, np.array(levels)), strict=True))
