"""Records under the names of their sections, in memory or in one SQLite file. None is changed."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.results.archive import FileFormatError, require_known_version
from gemfix_plugins.store.keys import Keys
from gemfix_plugins.threads import lock_for

FILE_NAME = "evaluations.sqlite"
VERSION = 1

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS records (
    id INTEGER PRIMARY KEY, section TEXT, kind TEXT, checksum INTEGER,
    header BLOB, keys BLOB, outputs BLOB
);
CREATE INDEX IF NOT EXISTS by_section ON records (section);
PRAGMA user_version = {VERSION};
COMMIT;
"""
_INSERT = "INSERT INTO records VALUES (NULL, ?, ?, ?, ?, ?, ?)"
_SELECT = "SELECT kind, checksum, header, keys, outputs FROM records WHERE section = ? ORDER BY id"
_LOCK_SECONDS = 600  # workers take turns, and a network drive may be slow


class Record(NamedTuple):
    """A `note` is anything that JSON takes."""

    kind: str
    note: Any = None
    keys: Keys = np.empty((0, 0), np.uint8)
    outputs: Floats = np.empty(0)


Records = list[tuple[str, Record]]
"""Each after the name of its section."""


class Store:
    """In memory, for one call.

    Attributes
    ----------
    checked
        The sections that this call need not check again, and the model rows that each check took.
    """

    def __init__(self) -> None:
        self.checked: dict[str, int] = {}
        self._sections: dict[str, list[Record]] = {}

    def read(self, section: str) -> list[Record]:
        return list(self._sections.get(section, ()))

    def write(self, records: Records) -> None:
        """All of them or none."""
        for section, record in records:
            self._sections.setdefault(section, []).append(record)

    def stale(self, difference: str) -> ValueError:
        """The error for a model whose answers show this `difference` from those here."""
        return ValueError(
            f"Cannot resume, since the game no longer answers as it did: {difference}. Pass the "
            "game and the whole result that belong together, or leave resume out."
        )


class Database(Store):
    """In the file at `path`, which several threads and processes may share.

    On a machine without that file, a copy keeps its records in memory until `hand_over`.
    """

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self._unsent: Records | None = None
        with self._connected() as connection:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            require_known_version(path, version, VERSION)
            if not version:
                connection.executescript(_SCHEMA)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _unsent=None if state["path"].exists() else [])

    def read(self, section: str) -> list[Record]:
        if self._unsent is not None:
            return super().read(section)
        with self._connected() as connection:
            rows = connection.execute(_SELECT, [section]).fetchall()
        if any(checksum != _checksum(kind, *blobs) for kind, checksum, *blobs in rows):
            raise damaged(self.path)
        return [_decode(kind, *blobs) for kind, _, *blobs in rows]

    def write(self, records: Records) -> None:
        if self._unsent is not None:
            self._unsent.extend(records)
            super().write(records)
        elif records:
            with self._connected() as connection, connection:
                connection.executemany(_INSERT, (_encode(*pair) for pair in records))

    def sections(self, kind: str) -> list[str]:
        """Those that have a record of this kind, the oldest first."""
        query = "SELECT section FROM records WHERE kind = ? GROUP BY section ORDER BY min(id)"
        with self._connected() as connection:
            return [section for (section,) in connection.execute(query, [kind])]

    def receive(self, sections: dict[str, list[Record]]) -> None:
        """On a worker, before a task: what the file holds of the sections that it needs."""
        if self._unsent is not None:
            self._sections |= sections

    def hand_over(self, sections: Iterable[str]) -> Records:
        """On a worker, after that task: the records that did not reach the file."""
        for section in sections:
            self._sections.pop(section, None)
        with lock_for(self):
            unsent = list(self._unsent or ())
            if self._unsent:
                del self._unsent[: len(unsent)]
        return unsent

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        """A connection for each use, since none may cross a thread or a fork."""
        try:
            with closing(sqlite3.connect(self.path, _LOCK_SECONDS)) as connection:
                yield connection
        except sqlite3.OperationalError as error:
            raise OSError(f"Cannot use the checkpoint {str(self.path)!r}: {error}.") from error
        except sqlite3.DatabaseError as error:
            raise damaged(self.path) from error


def damaged(path: Path) -> FileFormatError:
    return FileFormatError(
        f"The checkpoint file {str(path)!r} is damaged. Delete it, and its work is done again."
    )


def _encode(section: str, record: Record) -> tuple[Any, ...]:
    kind, note, keys, outputs = record
    header = json.dumps({"note": note, "keys": keys.shape, "outputs": outputs.shape}).encode()
    blobs = header, keys.tobytes(), np.asarray(outputs, "<f8").tobytes()
    return section, kind, _checksum(kind, *blobs), *blobs


def _decode(kind: str, header: bytes, keys: bytes, outputs: bytes) -> Record:
    fields = json.loads(header)
    return Record(
        kind,
        fields["note"],
        np.frombuffer(keys, np.uint8).reshape(fields["keys"]),
        np.frombuffer(outputs, "<f8").reshape(fields["outputs"]),
    )


def _checksum(kind: str, *blobs: bytes) -> int:
    """SQLite notices damage to its own structure, but not to what it holds."""
    checksum = crc32(kind.encode())
    for blob in blobs:
        checksum = crc32(blob, checksum)
    return checksum
