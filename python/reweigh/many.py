"""The one way of running many fits: in this process, in local worker processes, or on the user's executor."""

import multiprocessing
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Generic, TypeVar

from reweigh import _core, progress
from reweigh.errors import InputError
from reweigh.threads import single_threaded_blas

Job = TypeVar("Job")
Result = TypeVar("Result")

# Long enough to time the jobs by, and to dwarf the cost of sending a batch.
_SECONDS_A_BATCH = 0.15
# Workers take about half a second to start, so shorter work is done sooner without them.
_SECONDS_WORTH_WORKERS = 1.5
# The size of a cluster is unknown: cut the work finely enough, and queue enough of it, to keep a large one busy.
_MOST_PENDING = 512
_LARGEST_BATCH = 200
_NO_BLAS_THREADS = {"OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


@dataclass(frozen=True)
class _Batch(Generic[Job, Result]):
    """A callable and not a list of arguments, in which Dask would look for task names."""

    work: Callable[[Job], Result]
    jobs: list[tuple[int, Job]]

    def __call__(self) -> list[tuple[int, Result]]:
        with single_threaded_blas(), progress.hidden():
            return [(position, self.work(job)) for position, job in self.jobs]


def require_executor(executor: object) -> None:
    if not isinstance(executor, Executor | None):
        raise InputError(
            f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}. "
            "For a Dask client, pass client.get_executor()."
        )


def _use_one_thread() -> None:
    _core.set_threads(1)


@contextmanager
def _local_workers(count: int) -> Iterator[Executor]:
    """loky's workers do not import the user's script again, so it needs no main guard."""
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(count, initializer=_use_one_thread, env=_NO_BLAS_THREADS)
    try:
        yield pool
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    pool.shutdown()


def _on_executor(
    executor: Executor, work: Callable[[Job], Result], jobs: Iterator[tuple[int, Job]], size: int, most_pending: int
) -> Generator[tuple[int, Result], None, None]:
    pending: set[Future[list[tuple[int, Result]]]] = set()
    try:
        while True:
            while len(pending) < most_pending and (batch := list(islice(jobs, size))):
                pending.add(executor.submit(_Batch(work, batch)))
            if not pending:
                return
            done, pending = wait(pending, return_when=FIRST_COMPLETED)
            while done:
                yield from done.pop().result()
    finally:
        for future in pending:
            future.cancel()


def _locally(
    work: Callable[[Job], Result], jobs: Iterator[tuple[int, Job]], count: int
) -> Generator[tuple[int, Result], None, None]:
    """Starts here, and moves to workers once the pace shows that they will pay."""
    began = time.perf_counter()
    # A worker of multiprocessing's Pool may not have children.
    n_workers = 1 if multiprocessing.current_process().daemon else _core.threads()
    for n_done, job in enumerate(jobs, 1):
        yield from _Batch(work, [job])()
        elapsed, n_left = time.perf_counter() - began, count - n_done
        n_workers, pace = min(n_workers, n_left), elapsed / n_done
        if n_workers > 1 and elapsed > _SECONDS_A_BATCH and n_left * pace > _SECONDS_WORTH_WORKERS:
            size = max(1, min(int(_SECONDS_A_BATCH / pace), n_left // (4 * n_workers)))
            with _local_workers(n_workers) as pool:
                yield from _on_executor(pool, work, jobs, size, 3 * n_workers)


def run_each(
    work: Callable[[Job], Result],
    jobs: Iterable[Job],
    count: int,
    keep: Callable[[int, Result], object],
    *,
    executor: Executor | None,
    unit: str,
) -> None:
    """Calls `keep` with the position and the result of each of `count` jobs, in the order that they finish.

    Jobs are taken from `jobs` only as they are needed, and no result is held. `work` must give the same result wherever
    it runs, and however often: a cluster repeats the jobs of a worker that it lost.
    """
    numbered = enumerate(jobs)
    if executor is None:
        results = _locally(work, numbered, count)
    else:
        size = min(1 + count // _MOST_PENDING, _LARGEST_BATCH)
        results = _on_executor(executor, work, numbered, size, _MOST_PENDING)
    # Closing stops the workers at once after Ctrl-C, even if a notebook keeps the traceback.
    with closing(results), single_threaded_blas(), progress.bar("Fitting", count, unit) as advance:
        for position, result in results:
            keep(position, result)
            advance(1)
