"""CPU time, with the model's share told apart."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import process_time
from typing import Any


@dataclass
class Timed:
    """A model that adds up its own time."""

    model: Callable[[Any], Any]
    seconds: float = 0.0

    def __call__(self, inputs: Any) -> Any:
        started = process_time()
        outputs = self.model(inputs)
        self.seconds += process_time() - started
        return outputs

    def outside(self, work: Callable[[], object]) -> float:
        """The seconds that `work` spends anywhere but in this model."""
        self.seconds = 0.0
        return seconds_of(work) - self.seconds


def seconds_of(work: Callable[[], object]) -> float:
    """With the time of any process that `work` starts and waits for."""

    def now() -> float:
        times = os.times()
        return process_time() + times.children_user + times.children_system

    with uninterrupted():
        started = now()
        work()
        return now() - started


@contextmanager
def uninterrupted() -> Iterator[None]:
    """As in ``timeit``: with the hosts loaded, one garbage collection outlasts most calls."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
