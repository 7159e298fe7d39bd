"""Array types, and limits on the sizes of arrays: those that users ask for, and the chunks that work is cut into."""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from reweigh.errors import InputError

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Codes: TypeAlias = NDArray[np.uint32]
Mask: TypeAlias = NDArray[np.bool_]

# A matrix of this many numbers takes 4 GB. A larger one is refused with advice, before it can exhaust the memory.
MOST_MATRIX_CELLS = 500_000_000
# A chunk of this many numbers takes 2 MB. That stays in a processor's cache, and outweighs the cost of Python's calls.
BLOCK_CELLS = 250_000
_GIGABYTES_A_CELL = 8e-9
# Smaller requests are too frequent to try out first, and a process without this much to spare cannot work anyway.
_LEAST_TRIED_CELLS = 10_000_000


def require_memory(n_cells: int) -> None:
    """Raises MemoryError if the system would not grant room for this many numbers. No page is touched.

    Call it before a kernel allocates by itself, because Rust answers a refusal by aborting the interpreter.
    """
    if n_cells >= _LEAST_TRIED_CELLS:
        np.empty(n_cells)


def require_within_limit(n_rows: int, n_columns: int, what: str, remedy: str) -> None:
    """Refuses a matrix past the limit. `what` names it in the message, and `remedy` ends that."""
    n_cells = n_rows * n_columns
    if n_cells > MOST_MATRIX_CELLS:
        raise InputError(
            f"{what} would be {n_rows:,} x {n_columns:,} numbers ({n_cells * _GIGABYTES_A_CELL:,.1f} GB), "
            f"and the limit is {MOST_MATRIX_CELLS * _GIGABYTES_A_CELL:.0f} GB. {remedy}"
        )


def require_room(n_rows: int, n_columns: int, what: str, remedy: str) -> None:
    """Refuses a matrix past the limit, or past the memory that is left, before any of it is made."""
    require_within_limit(n_rows, n_columns, what, remedy)
    require_memory(n_rows * n_columns)


def blocks(count: int, cells_each: int) -> Iterator[slice]:
    """Cuts `count` items into runs whose cells fit in a processor's cache."""
    size = max(1, BLOCK_CELLS // max(cells_each, 1))
    return (slice(first, min(first + size, count)) for first in range(0, count, size))
