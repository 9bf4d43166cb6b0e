"""Calls that mostly wait, as a client for a service does: several at once, or one input each."""

import asyncio
import inspect
import os
from collections.abc import Awaitable, Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from dataclasses import dataclass
from functools import cache
from itertools import islice
from numbers import Integral
from threading import Thread
from typing import Any

from joblib import effective_n_jobs

from gemfix_plugins.threads import lock_for

Batches = Iterable[tuple[slice, Any]]
Returns = Generator[tuple[slice, Any], None, None]


@dataclass(frozen=True)
class PerInput:
    """A function of one input, such as one text, as a model. It may be an ``async def``.

    A function whose parameter is annotated as ``str`` is taken for one without this.

    Examples
    --------
    >>> PerInput(len)(["a", "text"])
    [1, 4]
    """

    function: Callable[[Any], Any]

    def __call__(self, inputs: Iterable[Any]) -> list[Any]:
        plain = (str(one) if isinstance(one, str) else one for one in inputs)  # no NumPy strings
        return [_settled(self.function(one)) for one in plain]


@dataclass(frozen=True)
class Awaited:
    """An ``async def`` as a plain function."""

    function: Callable[..., Any]

    def __call__(self, *inputs: Any) -> Any:
        return _settled(self.function(*inputs))


def as_batch_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """A plain function of a batch, for one that may be asynchronous or take a single string."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # compiled code
        return function
    if parameters and parameters[0].annotation in (str, "str"):
        return PerInput(function)
    is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
    return Awaited(function) if is_async else function


def require_n_jobs(n_jobs: int | None) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or not n_jobs):
        raise ValueError(
            f"n_jobs must be a number of workers, or -1 for every core, got {n_jobs!r}."
        )


def count_threads(n_jobs: int | None) -> int:
    """One, unless the user has asked for more. A joblib configuration alone does not ask."""
    require_n_jobs(n_jobs)
    if n_jobs is None:
        return 1
    return int(n_jobs) if n_jobs > 0 else effective_n_jobs(n_jobs)


def as_finished(function: Callable[[Any], Any], batches: Batches, threads: int) -> Returns:
    """Each batch's rows with what `function` returns for it, from so many calls at a time.

    After an exception no call starts. Those under way are paid for, so they are still given.
    """
    if threads == 1:
        yield from ((rows, function(inputs)) for rows, inputs in batches)
        return
    waiting, pool = iter(batches), ThreadPoolExecutor(threads)
    running: dict[Future[Any], slice] = {}
    errors: list[BaseException] = []
    try:
        while True:
            for rows, inputs in islice(waiting, 0 if errors else threads - len(running)):
                running[pool.submit(copy_context().run, function, inputs)] = rows
            if not running:
                break
            for call in wait(running, return_when=FIRST_COMPLETED).done:
                rows = running.pop(call)
                if (error := call.exception()) is None:
                    yield rows, call.result()
                else:
                    errors.append(error)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    if errors:
        raise errors[0]


def _settled(returned: Any) -> Any:
    if not inspect.isawaitable(returned):
        return returned
    with lock_for(_event_loop):
        loop = _event_loop(os.getpid())
    return asyncio.run_coroutine_threadsafe(_await(returned), loop).result()


async def _await(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


@cache
def _event_loop(process: int) -> asyncio.AbstractEventLoop:
    """One for good, since a client's connections belong to a loop. A notebook's own is busy."""
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, name="gemfix-async", daemon=True).start()
    return loop
