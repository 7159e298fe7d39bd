"""Fewer rows with the same likelihood, for a normal response.

That likelihood depends on the residuals' sum of squares alone, which no rotation of the rows can change. A *cell* is a
set of rows that share their level in every term. Each cell is rotated so that the effects touch only a few of its rows.
The other rows of all cells are then rotated together, so that the coefficients touch only a few of them, and one more
holds what is left of the response. All rows after those are zero, and are dropped.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reweigh.arrays import Floats, Ints
from reweigh.model.basis import row_chunks, triangular_root
from reweigh.model.data import Data, LinearPredictor, Observations
from reweigh.model.terms import Term

# With fewer rows than this, condensing them takes longer than it saves.
_LEAST_ROWS = 1000


class _EffectColumns(NamedTuple):
    """The columns that effects multiply. Terms often share one, such as that of their intercepts."""

    distinct: list[Floats]
    by_term: list[list[int]]
    """Where each term's columns lie among the distinct ones."""


def condensed(data: Data) -> Data:
    """Data with the same likelihood and at most half the rows; or else the data as they are."""
    is_one_sum_of_squares = data.family.is_condensable and len(data.predictors) == 1
    if not is_one_sum_of_squares or data.n_rows < _LEAST_ROWS:
        return data
    cells = _cells(data)
    effect_columns = _effect_columns(data.terms)
    n_cells = int(cells.max()) + 1
    n_effect_columns = len(effect_columns.distinct)
    n_rows_left = n_cells * n_effect_columns + len(data.main.design) + 1
    if n_rows_left > data.n_rows / 2:
        return data

    columns = np.vstack([*effect_columns.distinct, data.main.design, data.observations.response - data.main.offset])
    rotated = _rotated(columns, n_effect_columns, cells)
    n_rows = rotated.shape[1]
    examples = _example_rows(cells, n_cells, n_rows)
    terms = [
        replace(term, codes=term.codes[examples], design=rotated[places])
        for term, places in zip(data.terms, effect_columns.by_term, strict=True)
    ]
    main = LinearPredictor(data.main.coefficient_names, design=rotated[n_effect_columns:-1], offset=np.zeros(n_rows))
    # The likelihood's normaliser needs the original number of rows, so the new ones share that out as their trials.
    trials = np.full(n_rows, data.n_rows / n_rows)
    observations = Observations(response=rotated[-1], trials=trials)
    return replace(data, observations=observations, predictors=[main], terms=terms)


def _cells(data: Data) -> Ints:
    """Numbers each row's combination of levels."""
    if not data.terms:
        return np.zeros(data.n_rows, np.int64)
    cells = data.terms[0].codes.astype(np.int64)
    for term in data.terms[1:]:
        _, cells = np.unique(cells * term.n_levels + term.codes, return_inverse=True)
    return cells


def _effect_columns(terms: list[Term]) -> _EffectColumns:
    distinct: list[Floats] = []

    def place_of(column: Floats) -> int:
        for place, other in enumerate(distinct):
            if np.array_equal(other, column):
                return place
        distinct.append(column)
        return len(distinct) - 1

    by_term = [[place_of(column) for column in term.design] for term in terms]
    return _EffectColumns(distinct, by_term)


def _rotated(columns: Floats, n_effect_columns: int, cells: Ints) -> Floats:
    """Columns x the rows that are not zero after both rotations. It overwrites `columns`.

    The effects' columns come first. Each of them gives one row for each cell, and the rows without effects follow.
    """
    with_effects = _reduce_cells(columns, n_effect_columns, cells).reshape(len(columns), -1)
    residuals = columns[n_effect_columns:].T
    upper = triangular_root(residuals[rows] for rows in row_chunks(len(cells), len(columns)))
    without_effects = np.vstack([np.zeros((n_effect_columns, len(upper))), upper.T])
    return np.hstack([with_effects, without_effects])


def _reduce_cells(columns: Floats, n_pivots: int, cells: Ints) -> Floats:
    """Gram-Schmidt on the first `n_pivots` columns, in all cells at once.

    Returns each cell's R, as columns x pivots x cells, and leaves the residuals in the later columns.
    """
    upper = np.zeros((len(columns), n_pivots, cells.max() + 1))
    for pivot in range(n_pivots):
        lengths = np.sqrt(np.bincount(cells, np.square(columns[pivot])))
        upper[pivot, pivot] = lengths
        normalised = columns[pivot] / np.where(lengths > 0, lengths, 1)[cells]
        for later in range(pivot + 1, len(columns)):
            upper[later, pivot] = np.bincount(cells, normalised * columns[later])
            columns[later] -= normalised * upper[later, pivot][cells]
    return upper


def _example_rows(cells: Ints, n_cells: int, n_rotated: int) -> Ints:
    """For each rotated row, an original row of the same cell, whose levels it takes.

    The rotated rows go through the cells in turn. No effect touches the last few, so any levels will do for those.
    """
    by_cell = np.zeros(n_cells, np.int64)
    by_cell[cells] = np.arange(len(cells))
    return np.resize(by_cell, n_rotated)
