"""Write a file so that a crash or a full disk leaves the old one whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

Location = str | os.PathLike[str]


def open_folder(folder: Location) -> Path:
    """The folder's absolute path, once it exists."""
    path = Path(folder).expanduser().absolute()
    path.mkdir(parents=True, exist_ok=True)
    return path


@contextmanager
def replacing(path: Location) -> Iterator[BinaryIO]:
    """A new file, which takes the place and the permissions of `path` once it is on the disk."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {os.fspath(path)!r}: create its folder first.")
    draft = target.with_name(f".{uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
