"""Keep one run's work on every Dask worker, also those that join or restart during the run.

Scattered data would die with its worker, and would draw all the tasks to the worker that has it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any

import cloudpickle
from distributed import Client, WorkerPlugin, get_worker

from gemfix_plugins.threads import lock_for


class _Parcel(WorkerPlugin):
    def __init__(self, pickled: bytes) -> None:
        self.pickled = pickled

    @cached_property
    def work(self) -> Callable[[Any], Any]:
        """Opened by the first task, since a worker is deaf while it sets up a plugin."""
        return cloudpickle.loads(self.pickled)


@contextmanager
def delivered(client: Client, key: str, pickled: bytes) -> Iterator[Callable[[Any], Any]]:
    """A stand-in that calls each worker's own copy of the `pickled` work."""
    try:
        client.register_plugin(_Parcel(pickled), name=key)
        yield partial(_call, key)
    finally:
        with suppress(Exception):  # a worker that is just dying or starting must not cost the run
            client.unregister_worker_plugin(key)


def _call(key: str, task: Any) -> Any:
    parcel: Any = get_worker().plugins[key]
    with lock_for(parcel):
        work = parcel.work
    return work(task)
