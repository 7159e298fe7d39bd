"""The one way of running many fits: in this process, in local worker processes, or on the user's executor."""

import multiprocessing
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Generic, TypeVar

from reweigh import _core, progress
from reweigh.errors import FitError, InputError, warn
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
# How long a worker may outlive its parent.
_SECONDS_BETWEEN_LOOKS = 0.5
LOST = "its worker process died twice, perhaps for lack of memory. Fit it by itself, or with fewer workers"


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


def _exit_without(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    os._exit(1)


def _start_worker(parent: int) -> None:
    _core.set_threads(1)
    # A parent that is killed cannot stop its workers, so each watches for that itself.
    threading.Thread(target=_exit_without, args=(parent,), daemon=True).start()


@contextmanager
def _local_workers(count: int) -> Iterator[Executor]:
    """loky's workers do not import the user's script again, so it needs no main guard."""
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(count, initializer=_start_worker, initargs=(os.getpid(),), env=_NO_BLAS_THREADS)
    try:
        yield pool
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    pool.shutdown()


def _is_death(error: BaseException | None) -> bool:
    """Whether a batch ended because its worker died. Dask is optional, so its error is known by name."""
    return isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker"


@dataclass(frozen=True)
class _Run(Generic[Job, Result]):
    """Its methods take jobs from `jobs`, and yield their positions and results."""

    work: Callable[[Job], Result]
    jobs: Iterator[tuple[int, Job]]
    lost: list[int] = field(default_factory=list)
    """The positions of the jobs whose worker died twice."""

    def _submitted(self, executor: Executor, batch: list[tuple[int, Job]]) -> Future[list[tuple[int, Result]]]:
        """A pool refuses work once it has broken. That is reported as it is for the work that it had accepted."""
        try:
            return executor.submit(_Batch(self.work, batch))
        except BrokenExecutor as error:
            refused: Future[list[tuple[int, Result]]] = Future()
            refused.set_exception(error)
            return refused

    def _until_broken(
        self, executor: Executor, size: int, most_pending: int
    ) -> Generator[tuple[int, Result], None, list[tuple[int, Job]]]:
        """Returns the jobs that were under way or queued when a worker died. It takes no more after that."""
        pending: dict[Future[list[tuple[int, Result]]], list[tuple[int, Job]]] = {}
        unfinished: list[tuple[int, Job]] = []
        try:
            while True:
                while not unfinished and len(pending) < most_pending and (batch := list(islice(self.jobs, size))):
                    pending[self._submitted(executor, batch)] = batch
                if not pending:
                    return unfinished
                done = wait(pending, return_when=FIRST_COMPLETED).done
                while done:
                    future = done.pop()
                    batch = pending.pop(future)
                    if _is_death(future.exception()):
                        unfinished += batch
                    else:
                        yield from future.result()
        finally:
            for future in pending:
                future.cancel()

    def _one_by_one(self, unfinished: list[tuple[int, Job]]) -> Iterator[tuple[int, Result]]:
        """With one job under way at a time, a second death shows which job is the cause."""
        waiting = deque(unfinished)
        while waiting:
            with _local_workers(1) as pool:
                if _is_death(pool.submit(os.getpid).exception()):
                    raise FitError("Worker processes die as they start. To fit in this process, call set_threads(1).")
                while waiting:
                    position, job = waiting.popleft()
                    future = self._submitted(pool, [(position, job)])
                    if _is_death(future.exception()):
                        self.lost.append(position)
                        break
                    yield from future.result()

    def _on_workers(self, n_workers: int, size: int) -> Iterator[tuple[int, Result]]:
        while True:
            with _local_workers(n_workers) as pool:
                unfinished = yield from self._until_broken(pool, size, 3 * n_workers)
            if not unfinished:
                return
            yield from self._one_by_one(unfinished)

    def locally(self, count: int) -> Generator[tuple[int, Result], None, None]:
        """Starts here, and moves to workers once the pace shows that they will pay."""
        # A worker of multiprocessing's Pool may not have children.
        n_workers = 1 if multiprocessing.current_process().daemon else _core.threads()
        elapsed, n_timed = 0.0, 0
        for n_done, job in enumerate(self.jobs, 1):
            # Making the first job may prepare all the others, so only the work is timed.
            began = time.perf_counter()
            yield from _Batch(self.work, [job])()
            seconds = time.perf_counter() - began
            if n_done == 1 and seconds < _SECONDS_WORTH_WORKERS:
                continue  # Most of this time may have gone to imports.
            elapsed += seconds
            n_timed += 1
            n_left, pace = count - n_done, elapsed / n_timed
            n_workers = min(n_workers, n_left)
            if n_workers > 1 and elapsed > _SECONDS_A_BATCH and n_left * pace > _SECONDS_WORTH_WORKERS:
                size = max(1, min(int(_SECONDS_A_BATCH / pace), n_left // (4 * n_workers)))
                yield from self._on_workers(n_workers, size)

    def on(self, executor: Executor, count: int) -> Generator[tuple[int, Result], None, None]:
        """The user's pool cannot be restarted once it has broken, so local workers finish what it leaves."""
        size = min(1 + count // _MOST_PENDING, _LARGEST_BATCH)
        while unfinished := (yield from self._until_broken(executor, size, _MOST_PENDING)):
            warn("A worker of the executor died. The fits that it could not finish are run on this machine.")
            again = replace(self, jobs=iter(unfinished))
            yield from again._on_workers(min(_core.threads(), len(unfinished)), size)


def run_each(
    work: Callable[[Job], Result],
    jobs: Iterable[Job],
    count: int,
    keep: Callable[[int, Result], object],
    *,
    executor: Executor | None,
    unit: str,
) -> list[int]:
    """Calls `keep` with the position and the result of each of `count` jobs, in the order that they finish.

    Jobs are taken from `jobs` only as they are needed, and no result is held. `work` must give the same result wherever
    it runs, and however often: the jobs of a worker that died are repeated.

    Returns the positions of the jobs that have no result, because their worker died again. `LOST` says so to users.
    """
    run = _Run(work, enumerate(jobs))
    results = run.locally(count) if executor is None else run.on(executor, count)
    # Closing stops the workers at once after Ctrl-C, even if a notebook keeps the traceback.
    with closing(results), single_threaded_blas(), progress.bar("Fitting", count, unit) as advance:
        for position, result in results:
            keep(position, result)
            advance(1)
    return run.lost
