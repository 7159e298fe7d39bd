"""Array types, and the limit on how large a matrix users may ask for."""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from reweigh.errors import InputError

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Codes: TypeAlias = NDArray[np.uint32]
Mask: TypeAlias = NDArray[np.bool_]

MOST_MATRIX_CELLS = 500_000_000
BLOCK_CELLS = 250_000
# Smaller requests are too frequent to try out first, and a process without this much to spare cannot work anyway.
_LEAST_TRIED_CELLS = 10_000_000


def require_memory(n_cells: int) -> None:
    """Raises MemoryError if the system would not grant room for this many numbers. No page is touched.

    Call it before a kernel allocates by itself, because Rust answers a refusal by aborting the interpreter.
    """
    if n_cells >= _LEAST_TRIED_CELLS:
        np.empty(n_cells)


def require_within_limit(n_rows: int, n_columns: int, what: str, remedy: str) -> None:
    if n_rows * n_columns > MOST_MATRIX_CELLS:
        raise InputError(
            f"{what} would be {n_rows:,} x {n_columns:,} numbers ({n_rows * n_columns * 8e-9:,.1f} GB), "
            f"and the limit is {MOST_MATRIX_CELLS * 8e-9:.0f} GB. {remedy}"
        )


def require_room(n_rows: int, n_columns: int, what: str, remedy: str) -> None:
    """Refuses a matrix past the limit, or past the memory that is left, before any of it is made."""
    require_within_limit(n_rows, n_columns, what, remedy)
    require_memory(n_rows * n_columns)


def blocks(count: int, cells_each: int) -> Iterator[slice]:
    """Cuts `count` items into runs whose cells fit in a processor's cache."""
    step = max(1, BLOCK_CELLS // max(cells_each, 1))
    return (slice(first, min(first + step, count)) for first in range(0, count, step))
