"""Keep solves on one BLAS thread: faster at these sizes, and the same on every machine load."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A context manager, or a decorator: ``@one_blas_thread()``. Keep model calls outside it."""
    with _controller().limit(limits=1, user_api="blas"):
        yield
