"""How many threads work, sharing work between them, and keeping BLAS's own threads out of their way."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from reweigh import _core, forking
from reweigh.errors import whole_number

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
# A larger number is more likely a mistake than a machine.
_MOST_THREADS = 1024


def set_threads(n: int) -> None:
    """Sets the number of threads, and of worker processes for many fits. The default is one for each core.

    Results do not depend on it.
    """
    _core.set_threads(whole_number("the number of threads", n, 1, _MOST_THREADS))


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """Holds BLAS to one thread. That limit is process-wide, so it lasts until its last holder has released it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._restore = ExitStack()
        # The id of a Python thread, once for each of its holds.
        self._holders: list[int] = []

    def hold(self) -> None:
        with self._lock:
            if not self._holders:
                for library in _blas().lib_controllers:
                    self._restore.callback(library.set_num_threads, library.num_threads)
                    library.set_num_threads(1)
            self._holders.append(threading.get_ident())

    def release(self) -> None:
        with self._lock:
            self._holders.remove(threading.get_ident())
            if not self._holders:
                self._restore.close()

    def forget_other_threads(self) -> None:
        """Drops the holds of other threads in a forked child, where they do not exist and would never release them."""
        self._lock = threading.Lock()
        self._holders = [holder for holder in self._holders if holder == threading.get_ident()]
        if not self._holders:
            self._restore.close()


_limit = _BlasLimit()
forking.in_child(_limit.forget_other_threads)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Holds BLAS to one thread inside. Its threads spin after each product, on cores that the kernels need next."""
    _limit.hold()
    try:
        yield
    finally:
        _limit.release()


def each(work: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    """Like `map`, but on all threads, for work that is mostly NumPy's and the kernels'."""
    n_threads = min(_core.threads(), len(items))
    with single_threaded_blas():
        if n_threads <= 1:
            return list(map(work, items))
        # All cores are busy with items, so a kernel that one of them calls should not start threads of its own.
        pool = ThreadPoolExecutor(n_threads, initializer=_core.work_alone)
        try:
            futures = [pool.submit(copy_context().run, work, item) for item in items]
            return [future.result() for future in futures]
        finally:
            pool.shutdown(cancel_futures=True)
