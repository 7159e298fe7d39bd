"""--scheduler."""

from unittest.mock import Mock

import pytest
from cli.lines import LD50


def test_a_scheduler_that_does_not_answer_gives_a_message(run, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("distributed"), "Client", Mock(side_effect=OSError("Timed out")))
    assert "Cannot reach a Dask scheduler" in run(f"{LD50} --scheduler mocked", status=1).stderr


def test_a_dask_cluster_gives_the_local_results(run):
    distributed = pytest.importorskip("distributed")
    lines = [LD50, "fit cbpp.csv 'incidence ~ 1' --family binomial --trials size --by period"]
    on_loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **on_loopback) as cluster:
        for line in lines:
            n_tasks = cluster.scheduler.n_tasks
            assert run(f"{line} --scheduler {cluster.scheduler_address}").stdout == run(line).stdout
            assert cluster.scheduler.n_tasks > n_tasks
