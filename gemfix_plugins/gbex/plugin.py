"""Registers GBEx."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from gemfix_plugins import gbex
from gemfix_plugins.hookspecs import hookimpl

if TYPE_CHECKING:
    from gemfix_plugins.backend import Backend


@hookimpl
def gemfix_backends() -> dict[str, Callable[[], Backend]]:
    return {"gbex": lambda: gbex.GBEx()}
