"""What reaches a Dask worker, and what happens when a cluster has no worker or disappears."""

import pickle
import warnings
from functools import partial

import pytest
from distributed import Client, LocalCluster, Security

from erg_graphdb.database.credentials import ConnectionConfig
from erg_graphdb.errors import ErgError, ErgWarning
from erg_graphdb.inference.tiling import workers

CONFIG = ConnectionConfig("bolt://127.0.0.1:7687", "neo4j", "hunter2")
# A job that returns the password that its worker received, and never connects.
JOB = partial(getattr, CONFIG, "password")


@pytest.fixture
def start_cluster(monkeypatch):
    """The workers are threads."""
    monkeypatch.setattr(workers, "_POLL_SECONDS", 0.05)
    defaults = {"processes": False, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    return lambda **options: LocalCluster(threads_per_worker=1, **defaults | options)


@pytest.mark.parametrize(("protocol", "expected"), [("tcp://", None), ("tls://", "hunter2")])
def test_the_password_is_sent_only_over_tls(start_cluster, protocol, expected):
    security = Security.temporary() if protocol == "tls://" else None
    with (
        start_cluster(n_workers=1, protocol=protocol, security=security) as cluster,
        Client(cluster, security=security) as client,
        workers.open_solver(client) as solve,
    ):
        assert list(solve([JOB] * 4)) == [expected] * 4
    assert b"hunter2" not in pickle.dumps(CONFIG)


def test_a_cluster_without_workers_is_reported_and_awaited(start_cluster):
    with (
        start_cluster(n_workers=0, protocol="tcp://") as cluster,
        workers.open_solver(cluster.scheduler_address) as solve,
        warnings.catch_warnings(action="always", category=ErgWarning),
    ):
        warnings.showwarning = lambda message, *_: "no worker" in str(message) and cluster.scale(1)
        assert list(solve([JOB])) == [None]


@pytest.mark.parametrize("is_waiting", [False, True])
def test_a_lost_scheduler_is_one_error(start_cluster, is_waiting):
    with (
        start_cluster(n_workers=0, protocol="tcp://") as cluster,
        Client(cluster.scheduler_address, timeout=1) as client,
        workers.open_solver(client) as solve,
        warnings.catch_warnings(action="always", category=ErgWarning),
    ):
        if is_waiting:
            warnings.showwarning = lambda *_: cluster.close()
        else:
            cluster.close()
        with pytest.raises(ErgError, match="Dask scheduler was lost"):
            list(solve([JOB]))
