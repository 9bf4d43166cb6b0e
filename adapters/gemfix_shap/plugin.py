"""Registers shap's maskers as games."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from gemfix_plugins import hookimpl

if TYPE_CHECKING:
    from gemfix_plugins.games import Game


@hookimpl(trylast=True)
def gemfix_games(
    host: str, remover: Any, model: Any, inputs: Any, options: Mapping[str, Any]
) -> Sequence[Game] | None:
    if host != "shap":
        return None
    from shap import maskers

    from gemfix_shap.images import ImageGame
    from gemfix_shap.masking import MaskerGame, masker_games
    from gemfix_shap.options import Options
    from gemfix_shap.tables import is_table, table_games
    from gemfix_shap.text import TextGame

    if is_table(remover):
        return table_games(remover, model, inputs, Options(**options))
    if not callable(remover):
        return None
    kinds = {maskers.Text.__call__: TextGame, maskers.Image.__call__: ImageGame}
    # Looked up by method, so that a subclass that masks in its own way is simply called.
    kind = kinds.get(type(remover).__call__, MaskerGame)
    return masker_games(kind, remover, model, inputs, Options(**options))
