"""Fewer rows with the same likelihood, for a normal response.

That likelihood depends on the residuals' sum of squares alone, which no rotation of the rows can change. Rows that
share all their levels are rotated so that the effects touch only a few of them, and then all the rest so that the
coefficients do. The number of rows that each stands for is kept as its trials.
"""

from dataclasses import replace

import numpy as np

from reweigh.arrays import Floats, Ints
from reweigh.model.basis import row_runs, triangular_root
from reweigh.model.data import Data, LinearPredictor, Observations

# With fewer rows than this, condensing them takes longer than it saves.
_LEAST_ROWS = 1000


def _cells(data: Data) -> Ints:
    """Numbers each row's combination of levels."""
    cells = np.zeros(data.n_rows, np.int64)
    for index, factor in enumerate(data.terms):
        cells = cells * factor.n_levels + factor.codes
        if index:
            cells = np.unique(cells, return_inverse=True)[1]
    return cells


def _distinct(columns: list[Floats]) -> tuple[list[Floats], list[int]]:
    """Factors often share a column, such as that of their intercepts. Also gives each column's place among these."""
    firsts = [next(at for at, other in enumerate(columns) if np.array_equal(other, column)) for column in columns]
    kept = sorted(set(firsts))
    return [columns[at] for at in kept], [kept.index(first) for first in firsts]


def _reduce_cells(columns: Floats, n_pivots: int, cells: Ints) -> Floats:
    """Gram-Schmidt in all cells at once: columns x pivots x cells. It leaves the residuals in the other columns."""
    upper = np.zeros((len(columns), n_pivots, cells.max() + 1))
    for pivot in range(n_pivots):
        lengths = upper[pivot, pivot] = np.sqrt(np.bincount(cells, np.square(columns[pivot])))
        unit = columns[pivot] / np.where(lengths > 0, lengths, 1)[cells]
        for later in range(pivot + 1, len(columns)):
            upper[later, pivot] = np.bincount(cells, unit * columns[later])
            columns[later] -= unit * upper[later, pivot][cells]
    return upper


def condensed(data: Data) -> Data:
    """The data as it is, if it cannot be condensed to half its rows."""
    if not data.family.is_condensable or data.n_strata > 1 or data.n_rows < _LEAST_ROWS:
        return data
    cells, (pivots, places) = _cells(data), _distinct([column for each in data.terms for column in each.design])
    n_cells = int(cells.max()) + 1
    if 2 * (n_cells * len(pivots) + len(data.main.design) + 1) > data.n_rows:
        return data
    columns = np.vstack([*pivots, data.main.design, data.observations.response - data.main.offset])
    by_cell = _reduce_cells(columns, len(pivots), cells).reshape(len(columns), -1)
    rest = triangular_root(columns[len(pivots) :].T[run] for run in row_runs(data.n_rows, len(columns)))
    rows = np.hstack([by_cell, np.vstack([np.zeros((len(pivots), len(rest))), rest.T])])
    # A row of the data for each new one, whose levels it takes. No effect touches the last few, so any will do.
    examples = np.zeros(n_cells, np.int64)
    examples[cells] = np.arange(data.n_rows)
    examples = np.resize(examples, rows.shape[1])
    designs = np.split(rows[places], np.cumsum([len(factor.columns) for factor in data.terms]))
    factors = [replace(each, codes=each.codes[examples], design=designs[at]) for at, each in enumerate(data.terms)]
    counts = np.full(len(examples), data.n_rows / len(examples))
    observations = Observations(rows[-1], counts, np.zeros(len(examples), np.uint32))
    main = LinearPredictor(data.main.coefficient_names, rows[len(pivots) : -1], np.zeros(len(examples)))
    return replace(data, observations=observations, predictors=[main], terms=factors)
