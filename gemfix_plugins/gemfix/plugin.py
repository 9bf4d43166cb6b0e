"""Registers GEM-FIX."""

from collections.abc import Callable

from gemfix_plugins import hookimpl
from gemfix_plugins.backend import Backend
from gemfix_plugins.gemfix import GemFix


@hookimpl
def gemfix_backends() -> dict[str, Callable[[], Backend]]:
    return {"gemfix": GemFix}
