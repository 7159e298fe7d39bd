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
from typing import Generic, TypeAlias, TypeVar

from reweigh import _core, progress
from reweigh.errors import FitError, InputError, warn
from reweigh.threads import single_threaded_blas

Job = TypeVar("Job")
Result = TypeVar("Result")
Item = TypeVar("Item")
# A job or its result, after the job's position. Results arrive in any order, so each carries its position along.
_Numbered: TypeAlias = tuple[int, Item]

# A batch for a local worker takes about this long, which dwarfs the cost of sending it. It is also how long jobs are
# timed before their pace is trusted.
_SECONDS_A_BATCH = 0.15
# Workers take about half a second to start, so shorter work is done sooner without them.
_SECONDS_WORTH_WORKERS = 1.5
# Each local worker gets at least this many batches, where there are enough jobs. With fewer, one worker may run on long
# after the others have finished. With more, sending them costs more.
_LEAST_BATCHES_A_WORKER = 4
# This many batches are submitted ahead for each local worker. A longer queue is less likely to run dry, but it holds
# more rows in memory, and leaves more jobs to run one at a time after a death.
_PENDING_A_WORKER = 3
# The size of the user's cluster is unknown. The work is cut into about this many batches, and up to this many are
# submitted ahead, so that a large cluster stays busy.
_MOST_PENDING = 512
# A batch for the user's executor has at most this many jobs, which bounds the jobs held in memory however many follow.
_LARGEST_BATCH = 200
# A worker checks this often that its parent is alive, so this is how long it may outlive the parent.
_SECONDS_BETWEEN_PARENT_CHECKS = 0.5
# There is a worker for each core already, so threads within one would only compete.
_SINGLE_THREADED_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
# A worker frees the same few megabytes after each job. Where glibc allocates, it would hand them back to the system
# each time, and fetch them again page by page. This reaches only our own workers.
_KEEPING_MEMORY_ENVIRONMENT = {"MALLOC_TRIM_THRESHOLD_": str(2**24), "MALLOC_MMAP_THRESHOLD_": str(2**23)}

# What users are told, after "failed: ", of a job for which `run_each` has no result.
LOST = "its worker process died twice, perhaps for lack of memory. Fit it by itself, or with fewer workers"


@dataclass(frozen=True)
class _Batch(Generic[Job, Result]):
    """Some jobs that are sent to a worker together.

    They are held in a callable, and not passed as arguments, because Dask searches arguments for the names of tasks.
    """

    work: Callable[[Job], Result]
    jobs: list[_Numbered[Job]]

    def __call__(self) -> list[_Numbered[Result]]:
        with single_threaded_blas(), progress.hidden():
            return [(position, self.work(job)) for position, job in self.jobs]


def require_executor(executor: object) -> None:
    if not isinstance(executor, Executor | None):
        raise InputError(
            f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}. "
            "For a Dask client, pass client.get_executor()."
        )


def _exit_when_orphaned(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(_SECONDS_BETWEEN_PARENT_CHECKS)
    os._exit(1)


def _start_worker(parent_pid: int) -> None:
    _core.set_threads(1)
    # A parent that is killed cannot stop its workers, so each watches for that itself.
    threading.Thread(target=_exit_when_orphaned, args=(parent_pid,), daemon=True).start()


@contextmanager
def _local_workers(count: int) -> Iterator[Executor]:
    """A pool of `count` worker processes, which are killed if the block ends with an error or Ctrl-C."""
    # Unlike the standard library's workers, loky's do not import the user's script again, so it needs no main guard.
    from loky import ProcessPoolExecutor

    environment = _SINGLE_THREADED_ENVIRONMENT | _KEEPING_MEMORY_ENVIRONMENT
    pool = ProcessPoolExecutor(count, initializer=_start_worker, initargs=(os.getpid(),), env=environment)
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
    """One pass through the jobs. Its generators all draw on `jobs`, so one can go on where another has stopped."""

    work: Callable[[Job], Result]
    jobs: Iterator[_Numbered[Job]]
    lost: list[int] = field(default_factory=list)
    """The positions of the jobs whose worker died twice."""

    def locally(self, count: int) -> Generator[_Numbered[Result], None, None]:
        """Runs `count` jobs in this process, and moves to workers once the pace shows that those would be faster."""
        # A worker of multiprocessing's Pool may not have children.
        most_workers = 1 if multiprocessing.current_process().daemon else _core.threads()
        seconds_timed = 0.0
        n_timed = 0
        for n_done, job in enumerate(self.jobs, 1):
            # Making the first job may prepare all the others, so the clock starts only once a job has been made.
            began = time.perf_counter()
            yield from _Batch(self.work, [job])()
            seconds = time.perf_counter() - began
            if n_done == 1 and seconds < _SECONDS_WORTH_WORKERS:
                continue  # Most of this time may have gone to imports, so it says little about the pace.
            seconds_timed += seconds
            n_timed += 1
            seconds_a_job = seconds_timed / n_timed
            n_left = count - n_done
            n_workers = min(most_workers, n_left)
            is_pace_known = seconds_timed > _SECONDS_A_BATCH
            if n_workers > 1 and is_pace_known and n_left * seconds_a_job > _SECONDS_WORTH_WORKERS:
                size_by_time = int(_SECONDS_A_BATCH / seconds_a_job)
                size_by_share = n_left // (_LEAST_BATCHES_A_WORKER * n_workers)
                yield from self._on_workers(n_workers, batch_size=max(1, min(size_by_time, size_by_share)))

    def on(self, executor: Executor, count: int) -> Generator[_Numbered[Result], None, None]:
        """Runs `count` jobs on the user's executor.

        If a worker dies, local workers finish the jobs that were pending. The executor is then offered the rest,
        because a Dask cluster outlives its workers. A pool that stays broken refuses them, so they too run locally.
        """
        batch_size = min(1 + count // _MOST_PENDING, _LARGEST_BATCH)
        while True:
            unfinished = yield from self._until_a_death(executor, batch_size, _MOST_PENDING)
            if not unfinished:
                return
            warn("A worker of the executor died. The fits that it could not finish are run on this machine.")
            # The copy shares this run's list of lost jobs.
            rerun = replace(self, jobs=iter(unfinished))
            yield from rerun._on_workers(min(_core.threads(), len(unfinished)), batch_size)

    def _on_workers(self, n_workers: int, batch_size: int) -> Iterator[_Numbered[Result]]:
        """Runs all remaining jobs on local workers. A death breaks their pool, so a new one is started after each."""
        while True:
            with _local_workers(n_workers) as pool:
                unfinished = yield from self._until_a_death(pool, batch_size, _PENDING_A_WORKER * n_workers)
            if not unfinished:
                return
            yield from self._one_by_one(unfinished)

    def _until_a_death(
        self, executor: Executor, batch_size: int, most_pending: int
    ) -> Generator[_Numbered[Result], None, list[_Numbered[Job]]]:
        """Submits batches and yields their results, until the jobs run out or a worker dies.

        Returns the jobs of the batches that a death left unfinished.
        """
        pending: dict[Future[list[_Numbered[Result]]], list[_Numbered[Job]]] = {}
        unfinished: list[_Numbered[Job]] = []
        try:
            while True:
                while not unfinished and len(pending) < most_pending:
                    batch = list(islice(self.jobs, batch_size))
                    if not batch:
                        break
                    pending[self._submit(executor, batch)] = batch
                if not pending:
                    return unfinished
                done = wait(pending, return_when=FIRST_COMPLETED).done
                # Taking each future out of the set frees its results as soon as they have been passed on.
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

    def _one_by_one(self, unfinished: list[_Numbered[Job]]) -> Iterator[_Numbered[Result]]:
        """Runs jobs again after a death. Only one runs at a time, so a second death shows which is the cause."""
        waiting = deque(unfinished)
        while waiting:
            with _local_workers(1) as pool:
                # A worker that dies on so small a task would die on any, and no job is to blame.
                if _is_death(pool.submit(os.getpid).exception()):
                    raise FitError("Worker processes die as they start. To fit in this process, call set_threads(1).")
                while waiting:
                    position, job = waiting.popleft()
                    future = self._submit(pool, [(position, job)])
                    if _is_death(future.exception()):
                        self.lost.append(position)
                        break
                    yield from future.result()

    def _submit(self, executor: Executor, batch: list[_Numbered[Job]]) -> Future[list[_Numbered[Result]]]:
        """Submits a batch. If a broken pool refuses it, the future holds that error, as if the batch had died."""
        try:
            return executor.submit(_Batch(self.work, batch))
        except BrokenExecutor as error:
            refused: Future[list[_Numbered[Result]]] = Future()
            refused.set_exception(error)
            return refused


def run_each(
    work: Callable[[Job], Result],
    jobs: Iterable[Job],
    count: int,
    keep: Callable[[int, Result], object],
    *,
    executor: Executor | None,
    unit: str,
) -> list[int]:
    """Runs `work` on each of `count` jobs, and calls `keep` with each position and result in the order they finish.

    Jobs are taken from `jobs` only as they are needed, and no result is held. `work` must give the same result wherever
    it runs, and however often: the jobs of a worker that died are repeated. `unit` is what the progress bar calls jobs.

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
