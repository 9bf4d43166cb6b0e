"""Keep one run's work on every Dask worker, also those that join or restart during the run.

Scattered data would die with its worker, and would draw all the tasks to the worker that has it.
"""

import ctypes
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any

import cloudpickle
from distributed import Client, Worker, WorkerPlugin, get_worker

from gemfix_plugins.threads import lock_for

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


class _Parcel(WorkerPlugin):
    def __init__(self, pickled: bytes) -> None:
        self.pickled = pickled

    @cached_property
    def work(self) -> Callable[[Any], Any]:
        """Opened by the first task, since a worker is deaf while it sets up a plugin."""
        return cloudpickle.loads(self.pickled)

    def setup(self, worker: Worker) -> None:
        _reuse_memory(worker, True)

    def teardown(self, worker: Worker) -> None:
        _reuse_memory(worker, False)


def _reuse_memory(worker: Worker, wanted: bool) -> None:
    """Dask's nanny has glibc hand every freed array back, which halves the speed of a solve.

    For the length of a run the thresholds are the highest that glibc would reach by itself.
    """
    eager = os.environ.get("MALLOC_TRIM_THRESHOLD_")
    if worker.nanny and eager and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 2**26 if wanted else int(eager))
        mallopt(_M_MMAP_THRESHOLD, 2**25 if wanted else 2**17)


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
