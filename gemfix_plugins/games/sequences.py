"""The games of one call."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from gemfix_plugins.arrays import Indices
from gemfix_plugins.games.base import Game

AnyGame = TypeVar("AnyGame", bound=Game)


class Games(Sequence[AnyGame]):
    """A sequence that builds its games when asked can override these, and so build fewer."""

    @staticmethod
    def of(games: Sequence[Game]) -> "Games[Any]":
        return games if isinstance(games, Games) else _Listed(games)

    def count_active(self) -> Indices:
        """How many players each game has that can change anything."""
        return np.array([game.active.sum() for game in self], np.intp)

    def representatives(self) -> Sequence[AnyGame]:
        """Games that between them need all one-off work, with the model checked."""
        if len(self):
            self[0].noise  # noqa: B018  (checks the model here, where a warning is seen)
        return self


class _Listed(Games[Game]):
    def __init__(self, games: Sequence[Game]) -> None:
        self._games = games

    def __len__(self) -> int:
        return len(self._games)

    def __getitem__(self, index: Any) -> Any:
        return self._games[index]
