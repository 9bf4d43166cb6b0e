"""Do tasks on joblib's workers. The work, with its model and data, reaches each worker once."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any
from uuid import uuid4

import cloudpickle
import numpy as np
from joblib import Parallel, delayed
from joblib.parallel import get_active_backend

from gemfix_plugins.runs.delivery import Work, call_cached

Tasks = Iterable[tuple[Any, Any]]
Outcomes = Generator[tuple[Any, Any], None, None]
Share = Callable[[Tasks], Outcomes]
"""For each labelled task, its label and what the work makes of it, in the order they finish."""


def in_workers(work: Work, tasks: Tasks, n_jobs: int | None) -> Outcomes:
    with workers(work, n_jobs) as share:
        yield from share(tasks)


@contextmanager
def workers(work: Work, n_jobs: int | None) -> Iterator[Share]:
    """For several rounds of tasks, for all of which the workers keep `work`."""

    def share(tasks: Tasks) -> Outcomes:
        # A task stays in its tuple. joblib would scatter a large argument to one Dask worker, and
        # it would die with that worker.
        calls = (delayed(_do)(stand_in, task) for task in tasks)
        streams = get_active_backend()[0].supports_return_generator  # "multiprocessing" does not
        order = "generator_unordered" if streams else "list"
        # joblib's own batches would fail as a whole, and on Dask take their size from past calls.
        yield from Parallel(n_jobs, batch_size=1, return_as=order)(calls)

    with _delivered(work) as stand_in:
        yield share


def _do(work: Work, task: tuple[Any, Any]) -> tuple[Any, Any]:
    return task[0], work(task[1])


def _delivered(work: Work) -> AbstractContextManager[Work]:
    """A stand-in for `work` that is cheap to send with each task on joblib's active back end."""
    backend, _ = get_active_backend()
    if getattr(backend, "supports_sharedmem", False):
        return nullcontext(work)
    try:
        key, pickled = f"gemfix-{uuid4().hex}", cloudpickle.dumps(work)
    except Exception as error:
        raise TypeError(
            f"The model or masker cannot be sent to workers ({error}). Leave n_jobs out, or use "
            "threads: with joblib.parallel_config(backend='threading')."
        ) from error
    if hasattr(backend, "client"):
        from gemfix_plugins.runs.cluster import published

        return published(backend.client, key, pickled)
    # joblib writes a large array to shared memory once, and sends only its name.
    return nullcontext(partial(_open_and_call, key, np.frombuffer(pickled, np.uint8)))


def _open_and_call(key: str, pickled: np.ndarray, task: Any) -> Any:
    return call_cached(key, lambda: pickled, task)
