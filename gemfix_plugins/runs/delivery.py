"""A worker's copy of the work, unpickled once for all of its tasks."""

from collections.abc import Callable
from threading import Lock
from typing import Any

import cloudpickle

Work = Callable[[Any], Any]

_KEPT_OPEN = 2  # so that two threads' runs can share the processes
_opened: dict[str, Work] = {}
_lock = Lock()


def call_cached(key: str, fetch: Callable[[], Any], task: Any) -> Any:
    """Do `task` with the work under `key`. If this process lacks it, `fetch` gives its pickle."""
    with _lock:
        if (work := _opened.get(key)) is None:
            if len(_opened) == _KEPT_OPEN:
                forget(next(iter(_opened)))
            work = _opened[key] = cloudpickle.loads(fetch())
    return work(task)


def forget(key: str) -> None:
    _opened.pop(key, None)
