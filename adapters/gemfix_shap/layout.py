"""Where each player's numbers go in an explanation's arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.games import Game
from gemfix_plugins.results import Name
from gemfix_plugins.tabular.games import TableGames
from gemfix_plugins.tabular.rows import Rows, as_rows
from gemfix_shap.display import player_data
from gemfix_shap.masking import MaskerGame
from gemfix_shap.tables import MixedGames
from gemfix_shap.text import TextGame


@dataclass(frozen=True)
class Layout:
    """The arrays for one argument of the model, each with a first axis for rows.

    Attributes
    ----------
    players
        Each cell's player. The cells of one player share its value equally.
    feature_names
        One list for all rows, one per row, or ``None`` where a row has several axes.
    """

    players: np.ndarray
    feature_names: Any
    data: np.ndarray | None = None
    display_data: np.ndarray | None = None

    def arrange(self, numbers: Floats | Sequence[Floats]) -> np.ndarray:
        """Numbers by row and player, as numbers by row and cell. A table's come as one array."""
        if isinstance(numbers, np.ndarray):
            return numbers.reshape(self.players.shape + numbers.shape[2:]).copy()
        spread = []
        for row, players in zip(numbers, self.players, strict=True):
            sizes = np.bincount(players.ravel(), minlength=len(row)).clip(1)
            spread.append((row.T / sizes).T[players])
        return pack(spread)


def pack(rows: Sequence[Any]) -> np.ndarray:
    """One array, or an array of arrays where their shapes differ."""
    if len({np.shape(row) for row in rows}) == 1:
        return np.array(rows)
    return np.fromiter(rows, object, len(rows))


def lay_out(games: Sequence[Game], inputs: Any) -> list[Layout]:
    """One layout per argument of the model."""
    if isinstance(games, MixedGames):
        games = games.whole
    if isinstance(games, TableGames):
        return [_table_layout(games.rows, games.table.players, games.table.names)]
    first = games[0]
    players = first.players if isinstance(first, MaskerGame) else np.arange(first.n_players)
    shows_inputs = not isinstance(first, MaskerGame) or first.shows_inputs
    if shows_inputs and getattr(inputs, "shape", None) == (len(games), len(players)):
        return [_table_layout(as_rows(inputs), players, first.names)]
    layouts = []
    for rows in zip(*map(_cells_of, games), strict=True):
        cells, names, data = zip(*rows, strict=True)
        shared = not isinstance(first, TextGame) and all(own == names[0] for own in names)
        shown = None if data[0] is None else pack(data)
        layouts.append(Layout(pack(cells), names[0] if shared else list(names), shown))
    return layouts


def _table_layout(rows: Rows, players: Indices, names: Sequence[Name]) -> Layout:
    data, display = player_data(rows, players)
    in_order = np.broadcast_to(np.arange(len(names)).reshape(data.shape[1:]), data.shape)
    return Layout(in_order, _labels(names) if data.ndim == 2 else None, data, display)


def _cells_of(game: Game) -> list[tuple[Indices, list[str] | None, np.ndarray | None]]:
    """One example's players, feature names and data, for each argument."""
    if not isinstance(game, MaskerGame) or game.grouped:
        return [(np.arange(game.n_players), _labels(game.names), None)]
    parts = np.split(game.players, np.cumsum([prod(shape) for shape in game.shapes])[:-1])
    return [
        (
            players.reshape(shape),
            _labels([game.labels[player] for player in players]) if len(shape) == 1 else None,
            data if data.shape == shape else None,
        )
        for players, shape, data in zip(parts, game.shapes, game.shown(), strict=False)
    ]


def _labels(names: Sequence[Name]) -> list[str]:
    return [f"Feature {name}" if isinstance(name, int) else name for name in names]
