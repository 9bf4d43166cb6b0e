"""Keep a long run's results in a temporary file, so that memory does not grow with their fits."""

import mmap
import pickle
from collections.abc import Sequence
from hashlib import sha256
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import numpy as np

from gemfix_plugins.results import Result, Results

MOST_ROWS_IN_MEMORY = 2048
_STACKED = ("values", "std", "base_value")
_SMALLEST_VIEW = 2**10  # bytes: a smaller array takes less memory than a view of it
_SMALLEST_SHARED = 2**17  # from here on, an array is likely to be a design that chunks share
_ALIGNMENT = 64


class Chunk(NamedTuple):
    """Where some results' pickle and their arrays are in the file, and their `fields`."""

    spans: list[slice]
    fields: dict[str, Any]
    n_rows: int


class Spool:
    """A file without a name, which goes when the last result that reads it does.

    Results that are `alike` in their players and outputs are read back only when asked for.
    """

    def __init__(self, *, alike: bool) -> None:
        self._file, self._alike = TemporaryFile(), alike  # noqa: SIM115  (`close` ends its use)
        self._shared: dict[bytes, slice] = {}

    def add(self, results: list[Result]) -> Chunk:
        spans: list[slice] = []

        def is_kept_inside(buffer: pickle.PickleBuffer) -> bool:
            if not (is_small := buffer.raw().nbytes < _SMALLEST_VIEW):
                spans.append(self._write(buffer.raw()))
            return is_small

        rest = pickle.dumps(results, protocol=5, buffer_callback=is_kept_inside)
        fields = {name: Results(results).stacked(name) for name in _STACKED if self._alike}
        return Chunk([self._write(memoryview(rest)), *spans], fields, len(results))

    def results(self, chunks: list[Chunk]) -> Results:
        self._file.flush()
        items = _Spooled(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ), chunks)
        if not self._alike:
            return Results(list(items))
        columns = {name: [chunk.fields.pop(name) for chunk in chunks] for name in _STACKED}
        known = {name: own for name, own in columns.items() if all(x is not None for x in own)}
        return Results(items, {name: np.concatenate(own) for name, own in known.items()})

    def close(self) -> None:
        self._file.close()

    def _write(self, contents: memoryview) -> slice:
        digest = sha256(contents).digest() if contents.nbytes >= _SMALLEST_SHARED else None
        if digest in self._shared:
            return self._shared[digest]
        start = self._file.seek(-self._file.tell() % _ALIGNMENT, 1)
        span = slice(start, start + self._file.write(contents))
        return span if digest is None else self._shared.setdefault(digest, span)


class _Spooled(Sequence[Result]):
    def __init__(self, file: mmap.mmap, chunks: list[Chunk]) -> None:
        self._file, self._chunks = memoryview(file), chunks
        self._starts = np.cumsum([0, *(chunk.n_rows for chunk in chunks)])
        self._latest: tuple[int, list[Result]] = -1, []

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    def __getitem__(self, index: Any) -> Any:
        row = range(len(self))[index]
        at, (loaded, results) = int(self._starts.searchsorted(row, "right")) - 1, self._latest
        if at != loaded:
            rest, *buffers = (self._file[span] for span in self._chunks[at].spans)
            self._latest = at, (results := pickle.loads(rest, buffers=buffers))
        return results[row - self._starts[at]]
