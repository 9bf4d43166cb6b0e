"""Hand one run's work to Dask workers, also to those that join or restart during the run.

The work waits on the scheduler, and each worker fetches it for its first task. A broadcast would
fail if any worker died during it, and scattered data would die with its worker.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from distributed import Client, get_client

from gemfix_plugins.runs.delivery import Work, call_cached, forget


@contextmanager
def published(client: Client, key: str, pickled: bytes) -> Iterator[Work]:
    """A stand-in that calls each worker's own copy of the `pickled` work."""
    client.publish_dataset(pickled, name=key)
    try:
        yield partial(_call, key)
    finally:
        with suppress(Exception):  # a worker that is just dying or starting must not cost the run
            client.unpublish_dataset(key)
            client.run(forget, key, on_error="ignore")


def _call(key: str, task: Any) -> Any:
    return call_cached(key, lambda: get_client().get_dataset(key), task)
