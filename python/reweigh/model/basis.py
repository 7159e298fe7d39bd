"""Bases for designs. An orthonormal one frees the arithmetic, and the default priors, from units and origins.

A design is columns x rows. Lengths and angles are taken under weights on the rows, which sum to 1.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from reweigh import _core
from reweigh.arrays import Floats

# A column is aliased if the earlier ones leave less than this share of its length unexplained. Rounding leaves less,
# and a real column that lies far from its origin, such as a power of the year, leaves more.
_ALIASED_BELOW = 1e-11
# Cross products square the condition number. Past this one, they would leave fewer than ten digits.
_WORST_CONDITION = 300
# The columns span a constant if they miss less than this share of its square, which allows for rounding error.
_CONSTANT_TOLERANCE = 1e-8
# A chunk of this many rows stays in the processor's cache.
_CHUNK_ROWS = 2048
# Each chunk updates a square matrix of the columns. With this many rows for each column, that is a small part of the
# chunk's work.
_LEAST_ROWS_A_COLUMN = 4
# Skipping the zeros of fewer columns than this saves too little to give up orthonormal coordinates for.
_LEAST_SPARSE_COLUMNS = 16


def row_chunks(n_rows: int, n_columns: int) -> list[slice]:
    """Cuts the rows of a tall matrix into chunks for `triangular_root`, or for its cross products."""
    size = max(_CHUNK_ROWS, _LEAST_ROWS_A_COLUMN * n_columns)
    return [slice(first, first + size) for first in range(0, n_rows, size)]


def triangular_root(chunks: Iterable[Floats]) -> Floats:
    """The R of a tall matrix's QR decomposition, from chunks of its rows."""
    remaining = iter(chunks)
    upper = np.asarray(np.linalg.qr(next(remaining), mode="r"))
    for chunk in remaining:
        upper = np.asarray(np.linalg.qr(np.vstack([upper, chunk]), mode="r"))
    return upper


@dataclass(frozen=True)
class Basis:
    """Coordinates in which a design's columns are orthogonal and have a root mean square of 1."""

    to_coefficients: Floats
    """It turns the coordinates into the coefficients of the design's own columns."""
    aliased: list[int]
    """Columns that the data cannot tell from earlier ones. Their coordinates do not move the linear predictor."""
    constant: Floats
    """The coordinates of the projection of a column of ones."""

    @classmethod
    def of(cls, columns: Floats, weights: Floats, order: list[int] | None = None) -> "Basis":
        """Each coordinate multiplies its own column, less what the columns before it in `order` explain."""
        if order is None:
            order = list(range(len(columns)))
        ordered = _by_cholesky(columns, weights, order) or _by_qr(columns, weights, order)
        back = np.argsort(order)
        aliased = [order[index] for index in ordered.aliased]
        return cls(ordered.to_coefficients[back][:, back], aliased, ordered.constant[back])

    @property
    def spans_constant(self) -> bool:
        """Whether some coefficients move all rows alike, as an intercept does."""
        return bool(self.constant @ self.constant > 1 - _CONSTANT_TOLERANCE)

    @property
    def unaliased(self) -> Floats:
        """The columns of `to_coefficients` for the coordinates that move the linear predictor."""
        return np.delete(self.to_coefficients, self.aliased, axis=1)


def sparse_basis(columns: Floats, weights: Floats, orthonormal: Basis) -> Floats | None:
    """A matrix that turns coordinates into coefficients, and keeps the zeros of columns such as a category's.

    Orthonormal coordinates would fill those zeros in. Here the sparse columns are only rescaled, and come last, where
    the kernels skip their zeros. The result is None if too few columns are sparse, or if they are nearly collinear.
    """
    if len(columns) < _LEAST_SPARSE_COLUMNS or orthonormal.aliased:
        return None
    is_sparse = np.array([np.count_nonzero(column) * _core.SPARSENESS <= len(column) for column in columns])
    sparse = np.flatnonzero(is_sparse)
    if len(sparse) < _LEAST_SPARSE_COLUMNS:
        return None
    dense = np.flatnonzero(~is_sparse)
    basis = np.zeros_like(orthonormal.to_coefficients)
    basis[dense, : len(dense)] = Basis.of(columns[dense], weights).to_coefficients
    for coordinate, index in enumerate(sparse, len(dense)):
        basis[index, coordinate] = (np.square(columns[index]) @ weights) ** -0.5
    condition = np.abs(np.linalg.solve(basis, orthonormal.to_coefficients)).max()
    return basis if condition < _WORST_CONDITION else None


def _weighted_chunks(columns: Floats, weights: Floats) -> Iterator[Floats]:
    """The columns and then a column of ones, times the weights' square roots, for a chunk of rows at a time."""
    roots = np.sqrt(weights)
    for rows in row_chunks(len(weights), len(columns)):
        chunk = np.empty((len(columns) + 1, len(roots[rows])))
        np.multiply(columns[:, rows], roots[rows], out=chunk[:-1])
        chunk[-1] = roots[rows]
        yield chunk


def _by_cholesky(columns: Floats, weights: Floats, order: list[int]) -> Basis | None:
    """The basis of the reordered columns, or None unless they are far from collinear. It is much faster than QR."""
    products = reduce(np.add, (chunk @ chunk.T for chunk in _weighted_chunks(columns, weights)))[:, order]
    with_each_other = products[order]
    with_ones = products[-1]
    try:
        inverse = np.linalg.inv(np.linalg.cholesky(with_each_other).T)
    except np.linalg.LinAlgError:
        return None
    lengths = np.sqrt(with_each_other.diagonal())
    condition = np.abs(inverse.T * lengths).max(initial=0)
    return Basis(inverse, [], with_ones @ inverse) if condition < _WORST_CONDITION else None


def _by_qr(columns: Floats, weights: Floats, order: list[int]) -> Basis:
    """The basis of the reordered columns, however collinear they are."""
    size = len(order)
    # The last column of `upper`, and of `to_coordinates`, belongs to the column of ones.
    upper = triangular_root(chunk[[*order, size]].T for chunk in _weighted_chunks(columns, weights))
    lengths = np.linalg.norm(upper[:, :size], axis=0)
    unexplained = upper.diagonal()[:size]
    if len(unexplained) == size and (np.abs(unexplained) > _ALIASED_BELOW * lengths).all():
        aliased = []
        to_coordinates = upper[:size] * np.sign(unexplained)[:, None]
    else:
        kept, orthonormal = _independent_columns(upper[:, :size])
        aliased = sorted(set(range(size)) - set(kept))
        # An aliased column's coordinate is its own coefficient, scaled by the column's length.
        to_coordinates = np.eye(size, size + 1) * np.where(lengths > 0, lengths, 1)[:, None]
        to_coordinates[kept] = orthonormal @ upper
        to_coordinates = np.triu(to_coordinates)
    to_coefficients = np.asarray(np.linalg.inv(to_coordinates[:, :size]), np.float64)
    return Basis(to_coefficients, aliased, to_coordinates[:, size])


def _independent_columns(matrix: Floats) -> tuple[list[int], Floats]:
    """By Gram-Schmidt, the columns that earlier ones do not span, and an orthonormal basis for them, as rows."""
    kept: list[int] = []
    basis = np.empty((min(matrix.shape), len(matrix)))
    for index, column in enumerate(matrix.T):
        found = basis[: len(kept)]
        rest = column - (found @ column) @ found
        # A second pass removes the rounding error of the first.
        rest -= (found @ rest) @ found
        length = np.linalg.norm(rest)
        if length > _ALIASED_BELOW * np.linalg.norm(column):
            basis[len(kept)] = rest / length
            kept.append(index)
    return kept, basis[: len(kept)]
