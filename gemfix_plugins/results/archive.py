"""The container of saved files: a zip of one JSON document and one .npy file per number type.

``docs/files.md`` is the specification. Nothing in a file is ever executed.
"""

import io
import json
import math
import os
import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from functools import cache
from hashlib import sha256
from itertools import chain
from typing import Any

import numpy as np

from gemfix_plugins.files import Location, replacing
from gemfix_plugins.limits import MAX_FILE_BYTES, MAX_SAVED_BYTES

FORMAT = "gemfix-plugins"
VERSION = 2

_MANIFEST = "manifest.json"
_CHECKSUMS = "sha256.json"
_NUMBER_KINDS = "biuf"
_BYTES_PER_OBJECT = 64
_SAFE_SHARE = 0.8  # of the limit, in advice that rests on a few rows
# Files are written uncompressed. This much growth lets a small one that was zipped anew load.
_MOST_GROWTH = 2**24
_SIGNS_OF_DAMAGE = (
    *(ArithmeticError, AttributeError, EOFError, LookupError, RuntimeError, TypeError, ValueError),
    *(OSError, zipfile.BadZipFile, zlib.error),
)


class FileFormatError(ValueError):
    """A file is damaged, too large, of another kind, or from a newer release."""


@contextmanager
def reporting_damage(path: Location) -> Iterator[None]:
    """Turn whatever goes wrong while making sense of a file into one `FileFormatError`."""
    try:
        yield
    except FileFormatError:
        raise
    except _SIGNS_OF_DAMAGE as error:
        raise FileFormatError(
            f"{os.fspath(path)!r} is damaged, or is not a file saved by {FORMAT} "
            f"({type(error).__name__}: {str(error)[:200]}). Copy or save it again."
        ) from error


def write(path: Location, kind: str, state: Any) -> None:
    """Write `state` at exactly `path`, which holds the old file until the new one is whole.

    `state` nests dicts, lists, tuples, iterators, dataclasses, JSON scalars and numeric arrays.
    """
    packer = _Packer()
    document = {"format": FORMAT, "version": VERSION, "kind": kind, "state": packer.pack(state)}
    manifest = json.dumps(document).encode()
    checksums = {}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, contents in chain([(_MANIFEST, manifest)], packer.members()):
            archive.writestr(zipfile.ZipInfo(name), contents)
            checksums[name] = sha256(contents).hexdigest()
        archive.writestr(zipfile.ZipInfo(_CHECKSUMS), json.dumps(checksums))


def require_room(some_rows: Sequence[Any], n_rows: int) -> None:
    """Refuse `n_rows` like these states before they are worked out, and say how many would fit."""
    packer, sizes = _Packer(), [0]
    for state in some_rows:
        packer.pack(state)
        sizes.append(packer.n_bytes)
    # The first row also holds what all of them share.
    each = np.diff(sizes)[len(some_rows) > 1 :]
    if len(each) and (size := int(sizes[1] + each.mean() * (n_rows - 1))) > MAX_SAVED_BYTES:
        fitting = max(int(_SAFE_SHARE * (MAX_SAVED_BYTES - sizes[1]) / each.max()), 1)
        raise FileFormatError(
            f"The limit is {MAX_SAVED_BYTES:,} bytes in a file, and {n_rows:,} rows would take "
            f"about {size:,}. Save them in parts, as in results[:{fitting}].save(path)."
        )


def read(path: Location, decode: Callable[[dict[str, Any]], Any] | None = None) -> tuple[str, Any]:
    """The kind and the state that `write` was given, in lists and dicts.

    `decode` may replace each JSON object of an older layout, before any array is read.
    """
    _require_within_limit(size := os.path.getsize(path), MAX_FILE_BYTES + _MOST_GROWTH)
    with open(path, "rb") as file, reporting_damage(path), zipfile.ZipFile(file) as archive:
        if (claimed := sum(entry.file_size for entry in archive.infolist())) > size + _MOST_GROWTH:
            raise ValueError(f"it claims to unpack to {claimed:,} bytes")
        members = {name: _contents(archive, name) for name in dict.fromkeys(archive.namelist())}
        document = json.loads(members[_MANIFEST], object_hook=decode)
        if document["format"] != FORMAT or document["version"] < 1:
            raise ValueError("its manifest names another format")
        require_known_version(path, document["version"], VERSION)
        # zip's own checksums notice damage, but an editor renews them.
        for name, checksum in json.loads(members.get(_CHECKSUMS, "{}")).items():
            if sha256(members[name]).hexdigest() != checksum:
                raise ValueError(f"{name} was changed after it was saved")
        return document["kind"], _Unpacker(members).unpack(document["state"])


def require_known_version(path: Location, version: int, newest: int) -> None:
    if version > newest:
        raise FileFormatError(
            f"{os.fspath(path)!r} has format version {version}, which is newer than this release "
            f"reads ({newest}): pip install --upgrade {FORMAT}"
        )


def _require_within_limit(size: int, limit: int) -> None:
    if size > limit:
        raise FileFormatError(
            f"The limit is {limit:,} bytes in a file, got {size:,}. Save fewer rows at a time."
        )


def _contents(archive: zipfile.ZipFile, name: str) -> bytes:
    entry = archive.getinfo(name)
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} has an unexpected compression")
    with archive.open(entry) as member:
        return member.read(entry.file_size)


class _Packer:
    """Turns state into strict JSON. Arrays join one pool per type, so many small ones stay fast."""

    def __init__(self) -> None:
        self._arrays: dict[str, list[np.ndarray]] = defaultdict(list)
        self._sizes: Counter[str] = Counter()
        self._references: dict[int, tuple[np.ndarray, dict[str, Any]]] = {}
        self.n_bytes = 0

    def pack(self, state: Any) -> Any:
        self.n_bytes += _BYTES_PER_OBJECT
        if state is None or isinstance(state, str | int):
            return state
        if isinstance(state, float):
            return state if math.isfinite(state) else {"$float": str(state)}
        if is_dataclass(state):
            return self.pack({f.name: getattr(state, f.name) for f in fields(state) if f.init})
        if isinstance(state, list | tuple | Iterator):
            return [self.pack(entry) for entry in state]
        if isinstance(state, Mapping):
            if all(isinstance(key, str) and not key.startswith("$") for key in state):
                return {key: self.pack(entry) for key, entry in state.items()}
            return {"$pairs": self.pack(list(state.items()))}
        if isinstance(state, np.ndarray | np.generic) and state.dtype.kind in _NUMBER_KINDS:
            return self._pool(state) if isinstance(state, np.ndarray) else self.pack(state.item())
        raise TypeError(f"Cannot save {state!r:.80}: only text, numbers and numeric arrays.")

    def _pool(self, array: np.ndarray) -> dict[str, Any]:
        """An array that comes again, such as a design that rows share, is written once."""
        if id(array) in self._references:
            return self._references[id(array)][1]
        self.n_bytes += array.nbytes
        _require_within_limit(self.n_bytes, MAX_SAVED_BYTES)
        dtype = array.dtype.name
        reference = {"$array": dtype, "start": self._sizes[dtype], "shape": array.shape}
        self._arrays[dtype].append(array.astype(dtype, copy=False).ravel())
        self._sizes[dtype] += array.size
        self._references[id(array)] = array, reference  # which keeps its id from being reused
        return reference

    def members(self) -> Iterator[tuple[str, bytes]]:
        for dtype, arrays in self._arrays.items():
            parts = [np.packbits(np.concatenate(arrays))] if dtype == "bool" else arrays
            header = np.lib.format.header_data_from_array_1_0(parts[0])
            header["shape"], stream = (sum(map(len, parts)),), io.BytesIO()
            np.lib.format.write_array_header_1_0(stream, header)
            stream.writelines(part.data for part in parts)
            yield f"{dtype}.npy", stream.getvalue()


class _Unpacker:
    """Undoes `_Packer`. It builds no more numbers than the file holds."""

    def __init__(self, members: Mapping[str, bytes]) -> None:
        self._members = members
        self._pools: dict[str, np.ndarray] = {}
        self._taken: Counter[str] = Counter()
        self._array = cache(self._read_array)

    def unpack(self, state: Any) -> Any:
        if isinstance(state, list):
            return [self.unpack(entry) for entry in state]
        if not isinstance(state, dict):
            return state
        if "$array" in state:
            return self._array(state["$array"], state["start"], tuple(state["shape"]))
        if "$float" in state:
            return float(state["$float"])
        if "$pairs" in state:
            return dict(self.unpack(state["$pairs"]))
        return {key: self.unpack(entry) for key, entry in state.items()}

    def _read_array(self, dtype: str, start: int, shape: tuple[int, ...]) -> np.ndarray:
        if dtype not in self._pools:
            self._pools[dtype] = self._load(dtype)
        pool, size = self._pools[dtype], math.prod(np.broadcast_shapes(shape))
        self._taken[dtype] += size
        if start < 0 or self._taken[dtype] > len(pool):
            raise ValueError(f"its arrays need more {dtype} numbers than it holds")
        return pool[start : start + size].reshape(shape).copy()

    def _load(self, dtype: str) -> np.ndarray:
        # numpy's own reader would first allocate whatever size the header claims.
        contents = self._members[f"{dtype}.npy"]
        stream = io.BytesIO(contents)
        np.lib.format.read_magic(stream)
        (length,), _, stored = np.lib.format.read_array_header_1_0(stream)
        if stored.kind not in _NUMBER_KINDS:
            raise ValueError(f"{dtype}.npy does not hold numbers")
        pool = np.frombuffer(contents, stored, length, offset=stream.tell())
        return np.unpackbits(pool).view(bool) if dtype == "bool" else pool
