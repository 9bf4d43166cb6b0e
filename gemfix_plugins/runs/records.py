"""This package's dataclasses as text and numbers, so that a checkpoint needs no pickle.

Unlike a saved result, a record keeps a fit as it stands, with its search for interactions still to
come. It names private classes, so only the release that wrote it can read it.
"""

from dataclasses import fields, is_dataclass, replace
from pkgutil import resolve_name
from typing import Any

import numpy as np

from gemfix_plugins.results import KnownFit, Result

_PACKAGE = "gemfix_plugins."
_CONTAINERS: dict[str, Any] = {"list": list, "tuple": tuple, "dict": dict}


def flatten(root: Any) -> list[Any]:
    """An entry for each object, after those that it holds. A shared object is entered once."""
    entries: list[Any] = []
    seen: dict[int, tuple[int, Any]] = {}  # the object is kept, so that its id stays its own

    def enter(value: Any) -> Any:
        if value is None or isinstance(value, str | int | float | np.generic):
            return value
        if id(value) not in seen:
            if isinstance(value, np.ndarray):
                entries.append(value)
            else:
                kind, parts = _take_apart(value)
                entries.append([kind, *map(enter, parts)])
            seen[id(value)] = len(entries) - 1, value
        return [seen[id(value)][0]]

    enter(root)
    return entries


def restore(entries: list[Any]) -> Any:
    built: list[Any] = []
    for entry in entries:
        if isinstance(entry, list):
            kind, *parts = entry
            entry = _put_together(kind, [built[p[0]] if isinstance(p, list) else p for p in parts])
        built.append(entry)
    return built[-1]


def _is_record(kind: Any) -> bool:
    return kind.__module__.startswith(_PACKAGE) and (is_dataclass(kind) or hasattr(kind, "_fields"))


def _take_apart(value: Any) -> tuple[str, list[Any]]:
    kind = type(value)
    if kind in _CONTAINERS.values():
        return kind.__name__, list(value.items() if kind is dict else value)
    if not _is_record(kind):
        raise TypeError(f"A checkpoint cannot hold a {kind.__name__}.")
    if kind is Result:  # another package's fit is kept by what it finds
        fits = (f if _is_record(type(f)) else KnownFit(f.game, list(f.terms)) for f in value.fits)
        value = replace(value, fits=tuple(fits))
    names = [f.name for f in fields(kind) if f.init] if is_dataclass(kind) else kind._fields
    parts = [part for name in names for part in (name, getattr(value, name))]
    return f"{kind.__module__}:{kind.__qualname__}", parts


def _put_together(kind: str, parts: list[Any]) -> Any:
    if kind in _CONTAINERS:
        return _CONTAINERS[kind](parts)
    if not kind.startswith(_PACKAGE) or not _is_record(record := resolve_name(kind)):
        raise ValueError(f"{kind!r} is not one of this package's records")
    return record(**dict(zip(parts[::2], parts[1::2], strict=True)))
