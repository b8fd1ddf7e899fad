"""A real Ray cluster of several nodes on this machine's loopback, for the benchmark and the tests."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock


@contextmanager
def local_cluster(*nodes: dict[str, Any]) -> Iterator[Any]:
    """Each node is a dict of `add_node`'s options. Ray reads its settings on import, so enter this first."""
    with ExitStack() as stack:
        settings = {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Listen on loopback alone.
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_TMPDIR": stack.enter_context(TemporaryDirectory(dir="/tmp")),  # Socket names must be short.
            "RAY_worker_niceness": "0",  # At the usual 15, workers starve on a busy machine.
            "RAY_enable_worker_prestart": "0",
            "RAY_prestart_worker_first_driver": "0",
        }
        stack.enter_context(mock.patch.dict(os.environ, settings))
        import ray
        from ray.cluster_utils import Cluster

        cluster = Cluster(shutdown_at_exit=False)
        stack.callback(cluster.shutdown)
        stack.callback(ray.shutdown)
        # Whatever the settings say, that server starts and asks the clouds' metadata addresses where it runs.
        with mock.patch("ray._private.node.Node.start_api_server"):
            for options in nodes:
                cluster.add_node(
                    include_dashboard=False, no_monitor=True, include_log_monitor=False, **options
                )
        yield cluster
