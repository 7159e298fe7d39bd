"""Memory that each thread reuses from one chunk of work to the next.

An allocator tends to return large arrays to the system as soon as a few of them are freed. Work that made new arrays
for every chunk would then spend as long on page faults as on its arithmetic. There are two remedies here: `empty` for
arrays that we fill ourselves, and `pieces` for calls that make arrays of their own.
"""

import math
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from reweigh.arrays import Floats, blocks

# More pieces take more calls. With only 4, glibc gave back the memory of a 21-row prediction after every call.
_PIECES_A_CHUNK = 8


class _Buffer:
    """Memory that is lent to one array at a time. It is free again once that array and all its views are gone."""

    def __init__(self) -> None:
        self._memory = np.empty(0)
        self._borrower: weakref.ref[Floats] | None = None

    @property
    def is_free(self) -> bool:
        return self._borrower is None or self._borrower() is None

    def lend(self, size: int) -> Floats:
        if len(self._memory) < size:
            self._memory = np.empty(size)
        # Views of a plain slice would refer to the memory itself. With a memoryview between, they refer to `borrower`.
        borrower = np.frombuffer(self._memory[:size].data)
        self._borrower = weakref.ref(borrower)
        return borrower


class _ThreadState(threading.local):
    buffers: list[_Buffer] | None = None


_this_thread = _ThreadState()


class Pool:
    """The buffers of one job, with a set for each thread that is working on it. They are freed with the pool."""

    def __init__(self) -> None:
        self._idle_sets: list[list[_Buffer]] = []

    @contextmanager
    def lending(self) -> Iterator[None]:
        """Inside, `empty` serves the calling thread from this pool."""
        try:
            buffers = self._idle_sets.pop()
        except IndexError:
            buffers = []
        outer = _this_thread.buffers
        try:
            _this_thread.buffers = buffers
            yield
        finally:
            _this_thread.buffers = outer
        self._idle_sets.append(buffers)

    def clear(self) -> None:
        self._idle_sets.clear()


def empty(*shape: int) -> Floats:
    """Like `np.empty`, but while a pool is lending, it reuses memory that no array refers to any more."""
    buffers = _this_thread.buffers
    if buffers is None:
        return np.empty(shape)
    buffer = next((each for each in buffers if each.is_free), None)
    if buffer is None:
        buffer = _Buffer()
        buffers.append(buffer)
    return buffer.lend(math.prod(shape)).reshape(shape)


def pieces(count: int, cells_each: int) -> Iterator[slice]:
    """Cuts a chunk's items into runs so small that the allocator keeps the memory of their temporaries."""
    return blocks(count, _PIECES_A_CHUNK * cells_each)
