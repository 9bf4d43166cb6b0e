"""What threads have to agree on: the BLAS setting, and whose turn it is with a shared object."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock, RLock
from weakref import WeakValueDictionary

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_lock, _limit, _users = Lock(), ExitStack(), 0
_turns: WeakValueDictionary[int, RLock] = WeakValueDictionary()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A context manager, or a decorator: ``@one_blas_thread()``. Keep model calls outside it.

    One thread is faster at these sizes, and gives the same numbers on every machine load. The
    setting belongs to the process, so the first thread in sets it and the last restores it.
    """
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()


def lock_for(shared: object) -> RLock:
    """The lock of any object, for ``with``. It is kept apart, so the object still pickles."""
    with _lock:
        return _turns.setdefault(id(shared), RLock())
