"""Import what needs an optional host, or say which extra brings it."""

from importlib import import_module
from typing import Any


def from_extra(module: str, name: str, extra: str) -> Any:
    """``from module import name``, where `module` needs the packages of `extra`."""
    try:
        return getattr(import_module(module), name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{name} needs {error.name}: pip install 'gemfix-plugins[{extra}]'", name=error.name
        ) from error
