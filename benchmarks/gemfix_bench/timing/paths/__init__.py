"""The public paths. Each is a function that sets up a small or a large `Case`."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

EVALUATIONS = 512
Work = Callable[[], object]


class Case(NamedTuple):
    """`ours` prepares the work to time for the name of a back end. `host` is the host's own."""

    size: str
    ours: Callable[[str], Work]
    peer: str = ""
    host: Work | None = None

    @classmethod
    def of_call(cls, size: str, call: Callable[[str], object], peer: str, host: Work) -> "Case":
        """A case in which the whole of `call` is timed."""
        return cls(size, partial(partial, call), peer, host)
