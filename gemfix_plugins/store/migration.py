"""Read the checkpoint folders of release 0.3.0 as a store. Nothing in them is changed.

They have a journal for each game, and an archive for each finished result. A journal's entry is its
length, two CRC-32s, a line of JSON and raw arrays. A key there is a draw and the absent players.
"""

import json
import math
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np

from gemfix_plugins.results import archive
from gemfix_plugins.store.database import Record, Store
from gemfix_plugins.store.keys import keys_of
from gemfix_plugins.store.section import start_record

_HEADER = struct.Struct("<QII")
_DTYPES = {"bytes": "u1", "floats": "<f8"}
_DRAW_BYTES = 4


def has_journals(folder: Path) -> bool:
    patterns = ("row-*", "fit", "predictions-*", "loss", "setup-*/*", "instance-*/*")
    return any(
        any(folder.glob(f"{p}.{end}")) for p in patterns for end in ("journal", "checkpoint")
    )


def migrated(folder: Path) -> tuple[Store, list[str]]:
    """A store in memory, and its sections. One-off work has no coalitions, and is left out."""
    results = {_row(path): _result_in(path) for path in sorted(folder.rglob("row-*.checkpoint"))}
    games = {
        str(path): _from_journal(path, results) for path in sorted(folder.rglob("[!.]*.journal"))
    }
    journaled = {_row(Path(path)) for path in games}
    games |= {row: _from_result(result) for row, result in results.items() if row not in journaled}
    store = Store()
    store.write([(name, record) for name, records in games.items() for record in records])
    return store, list(games)


def _row(path: Path) -> str:
    """A row's files differ in their last part."""
    return str(path).rpartition("-")[0]


def _from_journal(path: Path, results: dict[str, dict[str, Any]]) -> list[Record]:
    entries, is_row = list(_entries(path)), path.name.startswith("row-")
    starts = [at for at, (kind, _) in enumerate(entries) if kind == "model"]
    entries = entries[max(starts, default=0) :]
    batches = [arrays for kind, arrays in entries if kind == "outputs"]
    if not batches or (batches[0][0].shape[1] == _DRAW_BYTES and not is_row):
        return []
    keys, outputs = map(np.concatenate, zip(*batches, strict=True))
    positions, absent = keys[:, :_DRAW_BYTES].copy().view("<u4").ravel(), keys[:, _DRAW_BYTES:]
    # Bits are padded to whole bytes. The last that is ever set shows how many players there are.
    designs = [arrays[0] for kind, arrays in entries if kind == "design"]
    is_used = np.unpackbits(np.bitwise_or.reduce(np.vstack([absent, *designs])))
    n_players = len(np.trim_zeros(is_used, "b"))
    names = _names(results[_row(path)]) if _row(path) in results else None
    names = names if names and len(names) == n_players else None
    keys = keys_of(absent, draws=positions) if is_row else keys_of(absent, examples=positions)
    start = start_record(n_players, names, entries[0][1][0] if starts else None)
    return [start, Record("outputs", keys=keys, outputs=outputs)]


def _from_result(result: dict[str, Any]) -> list[Record]:
    """A worker that could not see the folder left only the samples in its result."""
    if (recorded := result["recorded"]) is None:
        return []
    keys = keys_of(np.packbits(~recorded["coalitions"], axis=1))
    start = start_record(recorded["coalitions"].shape[1], _names(result))
    return [start, Record("outputs", keys=keys, outputs=recorded["outputs"])]


def _result_in(path: Path) -> dict[str, Any]:
    with archive.reporting_damage(path):
        result = archive.read(path, decode=_without_type)[1]["piece"][0]
        return {key: result[key] for key in ("names", "active", "recorded")}


def _without_type(state: dict[str, Any]) -> Any:
    """Fits may share their arrays, which no other file does. They hold no evaluations."""
    if "$type" not in state:
        return state
    fields = state["fields"]
    return fields | {"fits": None} if isinstance(fields, dict) else fields


def _names(result: dict[str, Any]) -> list[Any]:
    names, active = result["names"], result["active"]
    return names if active is None else [names[player] for player in active]


def _entries(path: Path) -> Iterator[tuple[str, list[np.ndarray]]]:
    """A kill may have cut the last one short."""
    whole, at = path.read_bytes(), 0
    while (start := at + _HEADER.size) <= len(whole):
        length, of_length, of_contents = _HEADER.unpack_from(whole, at)
        contents = whole[start : start + length]
        is_cut = len(contents) < length
        if crc32(whole[at : at + 8]) != of_length or not (is_cut or crc32(contents) == of_contents):
            raise archive.FileFormatError(f"The checkpoint file {str(path)!r} is damaged.")
        if is_cut:
            return
        offset, arrays = contents.index(b"\n") + 1, []
        kind, _, layout = json.loads(contents[:offset])
        for dtype, shape in layout:
            cells = np.frombuffer(contents, _DTYPES[dtype], math.prod(shape), offset)
            arrays.append(cells.reshape(shape))
            offset += cells.nbytes
        yield kind, arrays
        at = start + length
