import logging

import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="package")
def client():
    """Two worker processes. With a host and TCP, nothing probes for an outside address."""
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        # Even without a dashboard the scheduler serves its health, by default on a fixed port.
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
    )
    with cluster, Client(cluster) as client:
        yield client
