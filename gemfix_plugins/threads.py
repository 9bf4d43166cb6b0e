"""What threads have to agree on: the BLAS setting, and whose turn it is with a shared object."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock, RLock
from typing import Any
from weakref import WeakValueDictionary

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from threadpoolctl import OpenBLASController, ThreadpoolController

_controller = cache(ThreadpoolController)
_lock, _users = Lock(), 0
_limit: Any = None
_turns: WeakValueDictionary[int, RLock] = WeakValueDictionary()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A context manager, or a decorator: ``@one_blas_thread()``. Keep model calls outside it.

    One thread is faster at these sizes, and gives the same numbers on every machine load.
    """
    # MKL and builds on OpenMP have a setting for each thread, which the second limit covers.
    with _process_wide_limit(), _controller().limit(limits=1, user_api="blas"):
        yield


@contextmanager
def _process_wide_limit() -> Iterator[None]:
    """OpenBLAS's own pool has one setting, so the first thread in sets it and the last lifts it."""
    global _users, _limit
    with _lock:
        if not _users:
            with _control():
                _limit = _controller().select(threading_layer="pthreads").limit(limits=1)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                with _control():
                    _limit.restore_original_limits()


@contextmanager
def _control() -> Iterator[None]:
    """threadpoolctl otherwise ignores every thread but the one that last set a limit."""
    OpenBLASController.clear_controlling_thread(force=True)
    yield
    OpenBLASController.clear_controlling_thread()


def lock_for(shared: object) -> RLock:
    """The lock of any object, for ``with``. It is kept apart, so the object still pickles."""
    with _lock:
        return _turns.setdefault(id(shared), RLock())
