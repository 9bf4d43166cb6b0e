"""Registers lime's four explainers as ways to remove features."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from gemfix_plugins import hookimpl
from gemfix_plugins.extras import from_extra

if TYPE_CHECKING:
    from gemfix_plugins.games import Game


@hookimpl(trylast=True)
def gemfix_games(
    host: str, remover: Any, model: Any, inputs: Any, options: Mapping[str, Any]
) -> Sequence[Game] | None:
    if host != "lime":
        return None
    return from_extra("gemfix_lime.games", "pose", "lime")(remover, model, inputs, options)
