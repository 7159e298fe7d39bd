"""Orthonormal bases for designs. They free the arithmetic, and the default priors, from units and origins."""

from dataclasses import dataclass

import numpy as np

from reweigh.arrays import Floats

# A column is aliased if the earlier ones leave less than this share of it unexplained.
ALIASED_BELOW = 1e-11
_ROWS_AT_ONCE = 2048


def triangle(columns: Floats, weights: Floats) -> Floats:
    """R with R'R = columns diag(weights) columns', by QR on blocks of rows that fit in the cache."""
    step, roots, found = max(_ROWS_AT_ONCE, 4 * len(columns)), np.sqrt(weights), []
    for first in range(0, columns.shape[1], step):
        found.append(np.linalg.qr((columns[:, first : first + step] * roots[first : first + step]).T, mode="r"))
    return found[0] if len(found) == 1 else np.linalg.qr(np.vstack(found), mode="r")


def independent_columns(matrix: Floats) -> tuple[list[int], Floats]:
    """Gram-Schmidt: the columns that earlier ones do not span, and an orthonormal basis for them, as rows."""
    kept, basis = [], np.empty((0, len(matrix)))
    for index, column in enumerate(matrix.T):
        rest = column - (basis @ column) @ basis
        rest -= (basis @ rest) @ basis
        if (length := np.linalg.norm(rest)) > ALIASED_BELOW * np.linalg.norm(column):
            kept.append(index)
            basis = np.vstack([basis, rest / length])
    return kept, basis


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
        size = len(order)
        upper = triangle(np.concatenate([columns[order], np.ones((1, columns.shape[1]))]), weights)
        lengths, diagonal = np.sqrt(np.einsum("ij,ij->j", upper, upper))[:size], upper.diagonal()[:size]
        if len(diagonal) == size and (np.abs(diagonal) > ALIASED_BELOW * lengths).all():
            aliased, rows = [], upper[:size] * np.sign(diagonal)[:, None]
        else:
            kept, orthonormal = independent_columns(upper[:, :size])
            aliased = [order[index] for index in range(size) if index not in kept]
            rows = np.eye(size, size + 1) * np.where(lengths > 0, lengths, 1)[:, None]
            rows[kept] = orthonormal @ upper
            rows = np.triu(rows)
        back = np.argsort(order)
        return cls(np.linalg.inv(rows[:, :size])[back][:, back], aliased, rows[back, size])

    @property
    def spans_constant(self) -> bool:
        return bool(self.constant @ self.constant > 1 - 1e-9)
