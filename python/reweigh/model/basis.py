"""Bases for designs. Orthonormal ones free the arithmetic, and the default priors, from units and origins."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from reweigh import _core
from reweigh.arrays import Floats

# A column is aliased if the earlier ones leave less than this share of it unexplained.
ALIASED_BELOW = 1e-11
# Cross products square the condition number. Past this one, they would leave fewer than ten digits.
_WORST_CONDITION = 300
_ROWS_AT_ONCE = 2048
_LEAST_SPARSE = 16


def row_runs(n_rows: int, n_columns: int) -> list[slice]:
    """Short enough for the cache, but long beside a square matrix of these columns, which each run has to update."""
    step = max(_ROWS_AT_ONCE, 4 * n_columns)
    return [slice(first, first + step) for first in range(0, n_rows, step)]


def _weighted_blocks(columns: Floats, weights: Floats) -> Iterator[Floats]:
    """The columns and then a column of ones, times the weights' roots, for a run of rows at a time."""
    roots = np.sqrt(weights)
    for rows in row_runs(len(weights), len(columns)):
        block = np.empty((len(columns) + 1, len(roots[rows])))
        np.multiply(columns[:, rows], roots[rows], out=block[:-1])
        block[-1] = roots[rows]
        yield block


def triangular_root(blocks: Iterable[Floats]) -> Floats:
    """The R of a tall matrix's QR decomposition, from runs of its rows."""
    upper: list[Floats] = []
    for block in blocks:
        upper = [np.asarray(np.linalg.qr(np.vstack([*upper, block]), mode="r"))]
    return upper[0]


def independent_columns(matrix: Floats) -> tuple[list[int], Floats]:
    """Gram-Schmidt: the columns that earlier ones do not span, and an orthonormal basis for them, as rows."""
    kept: list[int] = []
    basis = np.empty((min(matrix.shape), len(matrix)))
    for index, column in enumerate(matrix.T):
        found = basis[: len(kept)]
        rest = column - (found @ column) @ found
        rest -= (found @ rest) @ found
        if (length := np.linalg.norm(rest)) > ALIASED_BELOW * np.linalg.norm(column):
            basis[len(kept)] = rest / length
            kept.append(index)
    return kept, basis[: len(kept)]


@dataclass(frozen=True)
class Basis:
    """Coordinates in which the columns are orthogonal and have a root mean square of 1."""

    to_coefficients: Floats
    aliased: list[int]
    """Columns that the data cannot tell from earlier ones. Their coordinates do not move the linear predictor."""
    constant: Floats
    """The coordinates of the projection of a column of ones."""

    @classmethod
    def of(cls, columns: Floats, weights: Floats, order: list[int]) -> "Basis":
        """Each coordinate is its column, less what the columns before it in `order` explain. Weights sum to 1."""
        ordered, back = _by_cholesky(columns, weights, order) or _by_qr(columns, weights, order), np.argsort(order)
        aliased = [order[index] for index in ordered.aliased]
        return cls(ordered.to_coefficients[back][:, back], aliased, ordered.constant[back])

    @property
    def spans_constant(self) -> bool:
        return bool(self.constant @ self.constant > 1 - 1e-8)


def keeping_sparsity(columns: Floats, weights: Floats, orthonormal: Basis) -> Floats | None:
    """For a design with many columns that are mostly zero, such as a factor's: what turns other coordinates into the
    coefficients. They leave those columns apart, and put them last, where the kernels skip their zeros."""
    if len(columns) < _LEAST_SPARSE or orthonormal.aliased:
        return None
    is_sparse = np.array([np.count_nonzero(column) * _core.SPARSENESS <= len(column) for column in columns])
    dense, sparse = np.flatnonzero(~is_sparse), np.flatnonzero(is_sparse)
    if len(sparse) < _LEAST_SPARSE:
        return None
    basis = np.zeros_like(orthonormal.to_coefficients)
    basis[dense, : len(dense)] = Basis.of(columns[dense], weights, list(range(len(dense)))).to_coefficients
    basis[sparse, np.arange(len(dense), len(basis))] = [(np.square(columns[at]) @ weights) ** -0.5 for at in sparse]
    is_stable = np.abs(np.linalg.solve(basis, orthonormal.to_coefficients)).max() < _WORST_CONDITION
    return basis if is_stable else None


def _by_cholesky(columns: Floats, weights: Floats, order: list[int]) -> Basis | None:
    """Many times faster than QR, but only for columns that are far from collinear."""
    products = reduce(np.add, (block @ block.T for block in _weighted_blocks(columns, weights)))[:, order]
    try:
        inverse = np.linalg.inv(np.linalg.cholesky(products[order]).T)
    except np.linalg.LinAlgError:
        return None
    condition = np.abs(inverse.T * np.sqrt(products[order].diagonal())).max(initial=0)
    return Basis(inverse, [], products[-1] @ inverse) if condition < _WORST_CONDITION else None


def _by_qr(columns: Floats, weights: Floats, order: list[int]) -> Basis:
    size = len(order)
    upper = triangular_root(block[[*order, size]].T for block in _weighted_blocks(columns, weights))
    lengths, diagonal = np.linalg.norm(upper[:, :size], axis=0), upper.diagonal()[:size]
    if len(diagonal) == size and (np.abs(diagonal) > ALIASED_BELOW * lengths).all():
        aliased, rows = [], upper[:size] * np.sign(diagonal)[:, None]
    else:
        # An aliased column's coordinate is its own coefficient, scaled by the column's size.
        kept, orthonormal = independent_columns(upper[:, :size])
        aliased = sorted(set(range(size)) - set(kept))
        rows = np.eye(size, size + 1) * np.where(lengths > 0, lengths, 1)[:, None]
        rows[kept] = orthonormal @ upper
        rows = np.triu(rows)
    return Basis(np.asarray(np.linalg.inv(rows[:, :size]), np.float64), aliased, rows[:, size])
