"""Do tasks on joblib's workers. The work, with its model and data, reaches each worker once."""

from collections.abc import Callable, Generator, Iterable
from typing import Any
from uuid import uuid4

import cloudpickle
import numpy as np
from joblib import Parallel, delayed
from joblib.parallel import get_active_backend

from gemfix_plugins.threads import lock_for

_KEPT_OPEN = 2  # so that two runs can share the workers
_opened: dict[str, Callable[..., Any]] = {}


def in_workers(
    work: Callable[..., Any], tasks: Iterable[tuple[int, tuple[Any, ...]]], n_jobs: int | None
) -> Generator[tuple[int, Any], None, None]:
    """For each numbered tuple of arguments, its number and what `work` returns, as they finish."""
    key, parcel = uuid4().hex, _pack(work)
    # Arguments stay in their tuple. joblib would scatter large ones to a single Dask worker, and
    # they would die with it.
    calls = (delayed(_do)(key, parcel, number, arguments) for number, arguments in tasks)
    return Parallel(n_jobs, return_as="generator_unordered")(calls)


def _pack(work: Callable[..., Any]) -> Any:
    """`work` in the form that joblib's active back end does not send again with each task."""
    backend, _ = get_active_backend()
    if getattr(backend, "supports_sharedmem", False):
        return work
    try:
        pickled = cloudpickle.dumps(work)
    except Exception as error:
        raise TypeError(
            f"The model or masker cannot be sent to workers ({error}). Leave n_jobs out, or use "
            "threads: with joblib.parallel_config(backend='threading')."
        ) from error
    if hasattr(backend, "client"):  # Dask's scheduler can make a task's result again, if it is lost
        return backend.client.submit(bytes, pickled, pure=False)
    return np.frombuffer(pickled, np.uint8)  # joblib maps a large array into every process


def _do(key: str, parcel: Any, number: int, arguments: tuple[Any, ...]) -> tuple[int, Any]:
    work = parcel if callable(parcel) else _open(key, parcel)
    return number, work(*arguments)


def _open(key: str, parcel: Any) -> Callable[..., Any]:
    with lock_for(_opened):
        if key not in _opened:
            if len(_opened) == _KEPT_OPEN:
                del _opened[next(iter(_opened))]
            _opened[key] = cloudpickle.loads(parcel)
        return _opened[key]
