"""Keep solves on one BLAS thread: faster at these sizes, and the same on every machine load."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_lock, _limit, _users = Lock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A context manager, or a decorator: ``@one_blas_thread()``. Keep model calls outside it.

    The setting belongs to the process, so the first thread in sets it and the last restores it.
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
