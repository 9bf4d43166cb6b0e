"""Fetch a publisher's file once, and say what to do when a data set cannot be had."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

CACHE = Path.home() / ".cache" / "gemfix-plugins"


class DataError(Exception):
    """A data set could not be downloaded or read."""


def fetch(url: str, sha256: str | None) -> str:
    """The path of the cached copy. A broken or altered download is never kept."""
    import pooch

    return pooch.retrieve(url, sha256, path=CACHE / "data")


@contextmanager
def downloading(file: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise DataError(
            f"Could not download the data for {file}: {error}\n"
            f"Try again, or name a folder that holds {file} with --data."
        ) from error


@contextmanager
def reading(path: Path, expected: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, EOFError, csv.Error) as error:
        raise DataError(
            f"Could not read {path}: {error}\n"
            f"It should hold {expected}. Leave out --data to download it instead."
        ) from error
