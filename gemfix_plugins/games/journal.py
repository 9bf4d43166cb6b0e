"""An append-only file of small records, of which a kill in mid-write loses only the last.

A record is its length, that length's CRC-32, its contents' CRC-32, a line of JSON and raw arrays.
"""

import json
import math
import os
import struct
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from gemfix_plugins.results.archive import FileFormatError

_LENGTH, _CHECKSUMS = struct.Struct("<Q"), struct.Struct("<II")
_DTYPES = {"bytes": "u1", "floats": "<f8"}


class Entry(NamedTuple):
    """A `note` is anything that JSON takes, and `arrays` hold bytes or floats."""

    kind: str
    note: Any
    arrays: tuple[np.ndarray, ...]


class Journal:
    """The `entries` at `path`. They stay in memory if this machine has no such folder."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path if path and path.parent.is_dir() else None
        self.entries: list[Entry] = []
        self._torn_at: int | None = None
        if self.path and self.path.exists():
            self._read(self.path)

    def append(self, kind: str, *arrays: np.ndarray, note: Any = None) -> None:
        self.entries.append(entry := Entry(kind, note, arrays))
        if self.path is None:
            return
        if self._torn_at is not None:
            os.truncate(self.path, self._torn_at)
            self._torn_at = None
        contents = _encode(entry)
        length = _LENGTH.pack(len(contents))
        # What the system has been handed outlives the process, so no batch waits for the disk.
        with self.path.open("ab") as file:
            file.write(length + _CHECKSUMS.pack(crc32(length), crc32(contents)) + contents)

    def _read(self, path: Path) -> None:
        whole, at = path.read_bytes(), 0
        while (start := at + _LENGTH.size + _CHECKSUMS.size) <= len(whole):
            length = whole[at : at + _LENGTH.size]
            of_length, of_contents = _CHECKSUMS.unpack_from(whole, at + _LENGTH.size)
            if crc32(length) != of_length:
                raise damaged(path)
            if (stop := start + _LENGTH.unpack(length)[0]) > len(whole):
                break
            if crc32(contents := whole[start:stop]) != of_contents:
                raise damaged(path)
            self.entries.append(_decode(contents))
            at = stop
        self._torn_at = at if at < len(whole) else None


def damaged(path: Path) -> FileFormatError:
    return FileFormatError(
        f"The checkpoint file {str(path)!r} is damaged. Delete it, and its part of the run is "
        "done again."
    )


def _encode(entry: Entry) -> bytes:
    layout = [("bytes" if a.dtype == np.uint8 else "floats", a.shape) for a in entry.arrays]
    cells = (
        np.asarray(a, _DTYPES[name]) for a, (name, _) in zip(entry.arrays, layout, strict=True)
    )
    line = json.dumps([entry.kind, entry.note, layout]).encode()
    return b"".join([line, b"\n", *(array.tobytes() for array in cells)])


def _decode(contents: bytes) -> Entry:
    at, arrays = contents.index(b"\n") + 1, []
    kind, note, layout = json.loads(contents[:at])
    for name, shape in layout:
        arrays.append(np.frombuffer(contents, _DTYPES[name], math.prod(shape), at).reshape(shape))
        at += arrays[-1].nbytes
    return Entry(kind, note, tuple(arrays))
