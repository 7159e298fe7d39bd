import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from types import SimpleNamespace

import loky
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from pandas.testing import assert_frame_equal

import reweigh as rw
from reweigh import _core
from reweigh.batch import each, executors
from reweigh.dose import api as dose_api

N_ASSAYS = 120


def assays():
    assay, step = np.indices((N_ASSAYS, 6)).reshape(2, -1)
    dead = np.random.default_rng(0).binomial(20, np.take([0.05, 0.1, 0.25, 0.5, 0.8, 0.95], step))
    return pd.DataFrame({"assay": assay, "dose": np.take([0, 1, 2, 4, 8, 16], step), "dead": dead})


def curves(executor=None):
    return rw.dose_response(assays(), trials=20, by="assay", seed=1, executor=executor).summary()


def models(executor=None):
    options = {"family": "binomial", "trials": 20, "seed": 1, "executor": executor}
    return rw.fit_each("dead ~ 1 + (1 | dose)", assays()[:60], "assay", **options)


@pytest.fixture(scope="module")
def expected():
    with ThreadPoolExecutor(1) as pool:
        return curves(pool), models(pool)


@pytest.fixture
def two_threads():
    before = _core.threads()
    rw.set_threads(2)
    yield
    rw.set_threads(before)


@pytest.fixture
def eager_workers(two_threads, monkeypatch):
    """Makes even a short run worth two worker processes, for real fits, which `slow_here` cannot wrap."""
    monkeypatch.setattr(executors, "_SECONDS_A_BATCH", 0.0)
    monkeypatch.setattr(executors, "_SECONDS_WORTH_WORKERS", 0.0)


def slow_here(work):
    """Makes `work` so slow in this process that 20 jobs move to workers after the first two."""
    parent = os.getpid()

    def slow(job):
        if os.getpid() == parent:
            time.sleep(0.2)
        return work(job)

    return slow


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


def run(work, jobs, count, executor=None):
    found = {}
    executors.run_each(work, jobs, count, found.__setitem__, executor=executor, unit="jobs")
    return [found[position] for position in range(count)]


def test_short_work_stays_in_this_process():
    assert run(lambda _: os.getpid(), [None], 1) == [os.getpid()]


def test_long_work_moves_to_workers_with_one_thread_each(two_threads):
    places = run(slow_here(lambda job: (job, os.getpid(), _core.threads())), range(20), 20)
    assert [job for job, _, _ in places] == list(range(20))
    assert all(pid != os.getpid() and threads == 1 for _, pid, threads in places[2:])
    assert not [child for child in multiprocessing.active_children() if "Loky" in child.name]


def test_a_slow_start_does_not_shrink_the_batches(two_threads, monkeypatch):
    clock = SimpleNamespace(seconds=0.0)
    batch_sizes = []

    def jobs():
        clock.seconds += 5
        yield from [0.5] + [0.001] * 9999

    def work(seconds):
        clock.seconds += seconds

    class RecordingPool(Executor):
        def submit(self, batch):
            future = Future()
            future.set_result(batch())
            batch_sizes.append(len(future.result()))
            return future

    monkeypatch.setattr(executors, "time", SimpleNamespace(perf_counter=lambda: clock.seconds))
    monkeypatch.setattr(loky, "ProcessPoolExecutor", lambda *_, **__: RecordingPool())
    run(work, jobs(), 10_000)
    # The last batch has what is left over.
    assert list(set(batch_sizes[:-1])) == [pytest.approx(150, abs=1)]


def test_local_workers_and_threads_give_the_same_results(eager_workers, expected):
    assert_frame_equal(curves(), expected[0], check_exact=True)
    with ThreadPoolExecutor(3) as pool:
        assert_frame_equal(curves(pool), expected[0], check_exact=True)


def test_jobs_are_made_only_as_they_are_needed():
    count = 300_000
    made = []
    n_waiting = []

    def jobs():
        for job in range(count):
            made.append(job)
            yield job

    def keep(position, result):
        n_kept = len(n_waiting)
        n_waiting.append(len(made) - n_kept)

    with ThreadPoolExecutor(2) as pool:
        executors.run_each(abs, jobs(), count, keep, executor=pool, unit="jobs")
    assert len(n_waiting) == count
    # At most 512 batches are pending, each of at most 200 jobs.
    assert max(n_waiting) <= 512 * 200


def test_an_error_in_a_worker_reaches_the_caller(two_threads):
    with pytest.raises(ZeroDivisionError):
        run(slow_here(lambda job: 1 / (job - 5)), range(20), 20)


def test_a_script_needs_no_main_guard_and_a_pool_worker_no_children(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import multiprocessing, os, time, reweigh\n"
        "from reweigh.batch import executors\n"
        "reweigh.set_threads(2)\n"
        "def work(job):\n"
        "    time.sleep(0.2 if job < 2 else 0)\n"
        "    return os.getpid()\n"
        "def uses_workers():\n"
        "    pids = set()\n"
        "    keep = lambda _, pid: pids.add(pid)\n"
        "    executors.run_each(work, range(20), 20, keep, executor=None, unit='')\n"
        "    return len(pids) > 1\n"
        "print(uses_workers())\n"
        "with multiprocessing.get_context('fork').Pool(1) as pool:\n"
        "    print(pool.apply(uses_workers))\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=100, check=True)
    assert done.stdout.split() == ["True", "False"]


def test_a_worker_fits_curves_without_the_large_libraries():
    script = (
        "import sys, numpy as np, reweigh.batch.executors\n"
        "from reweigh.dose.curves import Assay, Settings, fit_curve\n"
        "dose = np.array([-np.inf, 0, 1, 2])\n"
        "assay = Assay(dose, np.array([1.0, 3, 9, 17]), np.full(4, 20.0), np.zeros(4, int))\n"
        "curve = fit_curve(Settings('probit', False, 1000), (assay, 1))\n"
        "print(type(curve).__name__, *{'pandas', 'scipy'} & set(sys.modules))\n"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=100, check=True)
    assert done.stdout.split() == ["Curve"]


def test_a_dask_cluster_gives_the_same_results(client, expected):
    assert_frame_equal(curves(client.get_executor()), expected[0], check_exact=True)
    assert_frame_equal(models(client.get_executor()), expected[1], check_exact=True)
    with pytest.raises(rw.InputError, match="get_executor"):
        curves(client)


class Doomed(Executor):
    """Passes work on, but the first worker to take up one of the tasks is killed in it."""

    def __init__(self, executor, marker):
        self.executor = executor
        self.marker = marker
        self.n_tasks = 0

    def submit(self, task):
        self.n_tasks += 1
        marker = self.marker  # The task is pickled, so it must not refer to this executor.

        def fatal():
            if not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return task()

        return self.executor.submit(fatal if self.n_tasks == N_ASSAYS // 2 else task)


def test_a_worker_that_is_killed_during_the_run_changes_nothing(client, expected, tmp_path):
    executor = Doomed(client.get_executor(), tmp_path / "killed")
    assert_frame_equal(curves(executor), expected[0], check_exact=True)
    assert executor.marker.exists()


def dying(work, is_fatal, marker=None):
    """Makes `work` kill its worker process on some jobs: always, or with a `marker` only the first time."""
    parent = os.getpid()

    def fatal(*arguments):
        if os.getpid() != parent and is_fatal(arguments[-1]) and not (marker and marker.exists()):
            if marker:
                marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return work(*arguments)

    return fatal


def test_a_local_worker_that_is_killed_once_loses_nothing(two_threads, tmp_path):
    kept = []
    work = slow_here(dying(abs, lambda job: job == -20, tmp_path / "killed"))
    lost = executors.run_each(work, range(0, -40, -1), 40, lambda *pair: kept.append(pair), executor=None, unit="jobs")
    assert (tmp_path / "killed").exists()
    assert lost == []
    assert sorted(kept) == [(position, position) for position in range(40)]


def test_local_workers_finish_what_a_broken_pool_leaves(tmp_path):
    work = dying(abs, lambda job: job == 5, tmp_path / "killed")
    with loky.ProcessPoolExecutor(1) as pool, pytest.warns(rw.DataWarning, match="worker of the executor died"):
        assert run(work, range(600), 600, pool) == list(range(600))


def test_an_assay_that_kills_its_worker_again_fails_alone(eager_workers, expected, monkeypatch):
    fatal = assays().query("assay == 7").dead.tolist()
    work = dying(dose_api.fit_curve, lambda job: job[0].affected.tolist() == fatal)
    monkeypatch.setattr(dose_api, "fit_curve", work)
    summary = curves()
    assert summary.status[7].startswith("failed: its worker process died twice")
    assert_frame_equal(summary.drop(7), expected[0].drop(7), check_exact=True)


def test_a_group_that_kills_its_worker_again_fails_alone(eager_workers, monkeypatch):
    monkeypatch.setattr(each, "_fit_group", dying(each._fit_group, lambda job: len(job.table) == 3))
    with pytest.warns(rw.DataWarning, match="1 of 3 groups"):
        table = rw.fit_each("y ~ 1", {"g": list("aabbccc"), "y": [1, 2, 3, 4, 5, 6, 7]}, "g", family="poisson", seed=1)
    assert table.status.tolist() == ["ok", "ok", f"failed: {executors.LOST}"]


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_workers_die_with_a_killed_parent():
    script = (
        "import os, time, reweigh\n"
        "from reweigh.batch import executors\n"
        "reweigh.set_threads(2)\n"
        "parent = os.getpid()\n"
        "def work(job):\n"
        "    time.sleep(0.2)\n"
        "    if os.getpid() != parent:\n"
        "        print('working', flush=True)\n"
        "        time.sleep(100)\n"
        "executors.run_each(work, range(20), 20, lambda *_: None, executor=None, unit='')\n"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    deadline = time.monotonic() + 30
    while any(map(is_running, children)) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert len(children) >= 2
    assert not any(map(is_running, children))
