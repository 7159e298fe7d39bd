"""How many threads work, sharing blocks between them, and keeping BLAS's own threads out of their way."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from reweigh import _core
from reweigh.errors import whole_number

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_lock, _limit, _holders = threading.Lock(), ExitStack(), 0


def set_threads(n: int) -> None:
    """Sets the number of threads, and of worker processes for many fits. The default is one for each core.

    Results do not depend on it.
    """
    _core.set_threads(whole_number("the number of threads", n, 1, 1024))


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """BLAS threads spin after each product, on the cores that the kernels need next.

    The limit is process-wide, so it lasts until the last Python thread that wants it has left.
    """
    global _holders
    with _lock:
        if _holders == 0:
            for library in _blas().lib_controllers:
                _limit.callback(library.set_num_threads, library.num_threads)
                library.set_num_threads(1)
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _limit.close()


def each(work: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    """Like `map`, but on all threads, for work that is mostly NumPy's and the kernels'."""
    n_threads = min(_core.threads(), len(items))
    with single_threaded_blas():
        if n_threads <= 1:
            return list(map(work, items))
        pool = ThreadPoolExecutor(n_threads, initializer=_core.work_alone)
        try:
            futures = [pool.submit(copy_context().run, work, item) for item in items]
            return [future.result() for future in futures]
        finally:
            pool.shutdown(cancel_futures=True)
