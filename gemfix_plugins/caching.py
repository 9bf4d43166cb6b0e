"""A cached property that threads do not queue for."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from typing import Any, TypeVar

Value = TypeVar("Value")


class unlocked_cached_property(cached_property[Value]):
    """For work that calls the model. In Python 3.11 all instances would wait for one lock."""

    def __init__(self, function: Callable[[Any], Value]) -> None:
        super().__init__(function)
        self.lock = nullcontext()
