"""Where each player's numbers go in an explanation's arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.games import Game
from gemfix_plugins.games.rows import ArrayRows
from gemfix_plugins.games.tabular import TableGames
from gemfix_plugins.results import Name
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
    n_axes
        The number of axes of one row.
    feature_names
        One list for all rows, one per row, or ``None`` where a row has several axes.
    """

    players: Any
    n_axes: int
    feature_names: Any
    data: Any = None
    display_data: Any = None

    def arrange(self, numbers: Floats | Sequence[Floats]) -> Any:
        """Numbers by row and player, as numbers by row and cell."""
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


def lay_out(games: Sequence[Game]) -> list[Layout]:
    """One layout per argument of the model."""
    if isinstance(games, MixedGames):
        games = games.whole
    if isinstance(games, TableGames):
        return [_table_layout(games)]
    by_argument = zip(*map(_row_layouts, games), strict=True)
    return [_stack(rows, own_names=isinstance(games[0], TextGame)) for rows in by_argument]


def _table_layout(games: TableGames) -> Layout:
    data, display = player_data(games.rows, games.table.players)
    players = np.broadcast_to(np.arange(data[0].size).reshape(data.shape[1:]), data.shape)
    return Layout(players, data[0].ndim, _labels(games.table.names, data[0].ndim), data, display)


def _row_layouts(game: Game) -> list[Layout]:
    """One row's layouts, without the axis for rows."""
    in_order = np.arange(game.n_players)
    if not isinstance(game, MaskerGame):
        return [Layout(in_order, 1, _labels(game.names, 1))]
    if game.grouped:
        cells = np.concatenate([np.ravel(shown) for shown in game.shown()])
        shown = player_data(ArrayRows(cells[None]), game.players)
        data = (None if table is None else table[0] for table in shown)
        return [Layout(in_order, 1, _labels(game.names, 1), *data)]
    parts = np.split(game.players, np.cumsum([prod(shape) for shape in game.shapes])[:-1])
    layouts = []
    for players, shape, shown in zip(parts, game.shapes, game.shown(), strict=False):
        data = np.asarray(shown) if np.shape(shown) == shape else None
        names = _labels([game.labels[p] for p in players], 1) if len(shape) == 1 else None
        layouts.append(Layout(players.reshape(shape), len(shape), names, data))
    return layouts


def _stack(rows: Sequence[Layout], *, own_names: bool) -> Layout:
    first, names = rows[0], [row.feature_names for row in rows]
    columns = [row.data for row in rows], [row.display_data for row in rows]
    data = (None if column[0] is None else pack(column) for column in columns)
    shared = not own_names and all(own == first.feature_names for own in names)
    players = pack([row.players for row in rows])
    return Layout(players, first.n_axes, first.feature_names if shared else names, *data)


def _labels(names: Sequence[Name], n_axes: int) -> list[str] | None:
    labels = [f"Feature {name}" if isinstance(name, int) else name for name in names]
    return labels if n_axes == 1 else None
