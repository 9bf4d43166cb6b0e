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
    from gemfix_shap.options import Options
    from gemfix_shap.posing import masker_games
    from gemfix_shap.tables import is_table, table_games

    if is_table(remover):
        return table_games(remover, model, inputs, Options(**options))
    if not callable(remover):
        return None
    return masker_games(remover, model, inputs, Options(**options))
