"""Registers GEM-FIX."""

from collections.abc import Callable

from gemfix_plugins.backend import Backend
from gemfix_plugins.gemfix import GemFix
from gemfix_plugins.hookspecs import hookimpl


@hookimpl
def gemfix_backends() -> dict[str, Callable[[], Backend]]:
    return {"gemfix": GemFix}
