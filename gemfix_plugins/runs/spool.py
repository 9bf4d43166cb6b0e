"""Keep a long run's results in a temporary file, so that memory does not grow with their fits."""

import mmap
import pickle
from collections.abc import Callable
from tempfile import TemporaryFile
from typing import Any

ROWS_PER_FILE = 2048
_SMALLEST_BYTES = 2048  # a smaller array is likelier to be read, and saves less than a page
_ALIGNMENT = 64


def spooling(count: int) -> Callable[[dict[range, Any], range], None]:
    """For `Run.in_chunks`, on `count` rows."""
    waiting: list[range] = []

    def keep(done: dict[range, Any], rows: range) -> None:
        waiting.append(rows)
        if count > ROWS_PER_FILE <= sum(map(len, waiting)):
            done.update(spooled({own: done[own] for own in waiting}))
            waiting.clear()

    return keep


def spooled(outcomes: Any) -> Any:
    """A copy whose large arrays are views of a file without a name, which goes when they do."""
    spans: list[slice] = []
    with TemporaryFile() as file:

        def write(buffer: pickle.PickleBuffer) -> bool:
            if (contents := buffer.raw()).nbytes < _SMALLEST_BYTES:
                return True
            start = file.seek(-file.tell() % _ALIGNMENT, 1)
            spans.append(slice(start, start + file.write(contents)))
            return False

        rest = pickle.dumps(outcomes, protocol=5, buffer_callback=write)
        if not spans:
            return outcomes
        file.flush()
        mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    return pickle.loads(rest, buffers=[mapped[span] for span in spans])
