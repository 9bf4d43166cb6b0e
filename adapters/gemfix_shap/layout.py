"""Where each player's numbers go in an explanation's arrays, and the data shown beside them."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.games import Game
from gemfix_plugins.games.rows import ArrayRows, FrameRows, Rows
from gemfix_plugins.games.tabular import TableGames
from gemfix_plugins.results import Name
from gemfix_shap.masking import MaskerGame
from gemfix_shap.tables import MixedGames


@dataclass(frozen=True)
class Layout:
    """The arrays for one argument of the model, each with a first axis for rows.

    Attributes
    ----------
    players
        Each cell's player. The cells of one player share its value equally.
    feature_names
        One list for all rows, one per row, or ``None`` where a row has several axes.
    n_axes
        The number of axes of one row.
    """

    players: Any
    data: Any
    feature_names: Any
    n_axes: int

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
    return [_stack(rows) for rows in zip(*map(_row_layouts, games), strict=True)]


def _table_layout(games: TableGames) -> Layout:
    data = _table_data(games.rows, games.table.players)
    players = np.broadcast_to(np.arange(data[0].size).reshape(data.shape[1:]), data.shape)
    return Layout(players, data, _labels(games.table.names, data[0].ndim), data[0].ndim)


def _row_layouts(game: Game) -> list[Layout]:
    """One row's layouts, without the axis for rows."""
    in_order = np.arange(game.n_players)
    if not isinstance(game, MaskerGame):
        return [Layout(in_order, None, _labels(game.names, 1), 1)]
    if game.grouped:
        cells = np.concatenate([np.ravel(shown) for shown in game.shown()])
        data = _table_data(ArrayRows(cells[None]), game.players)[0]
        return [Layout(in_order, data, _labels(game.names, 1), 1)]
    parts = np.split(game.players, np.cumsum([prod(shape) for shape in game.shapes])[:-1])
    layouts = []
    for players, shape, shown in zip(parts, game.shapes, game.shown(), strict=False):
        data = np.asarray(shown) if np.shape(shown) == shape else None
        names = _labels([game.labels[p] for p in players], 1) if len(shape) == 1 else None
        layouts.append(Layout(players.reshape(shape), data, names, len(shape)))
    return layouts


def _stack(rows: Sequence[Layout]) -> Layout:
    first, names = rows[0], [row.feature_names for row in rows]
    data = None if first.data is None else pack([row.data for row in rows])
    shared = all(own == first.feature_names for own in names)
    players = pack([row.players for row in rows])
    return Layout(players, data, first.feature_names if shared else names, first.n_axes)


def _labels(names: Sequence[Name], n_axes: int) -> list[str] | None:
    labels = [f"Feature {name}" if isinstance(name, int) else name for name in names]
    return labels if n_axes == 1 else None


def _table_data(rows: Rows, players: Indices) -> np.ndarray:
    """The rows with one entry per player, in a form that all of shap's plots take."""
    grouped = len(np.unique(players)) < len(players)
    if not grouped and not isinstance(rows, FrameRows) and rows.data.dtype != object:
        return rows.data.copy() if isinstance(rows, ArrayRows) else rows.data.toarray()
    frame = rows.to_frame()
    members = pd.Series(players).groupby(players).indices.values()
    columns = [_player_data(frame.iloc[:, positions]) for positions in members]
    numeric = all(column.dtype != object for column in columns)
    data = np.stack(columns, axis=1, dtype=None if numeric else object)
    return data if grouped else data.reshape(len(rows), *rows.row_shape)


def _player_data(cells: pd.DataFrame) -> np.ndarray:
    """Numbers with NaN for gaps, or else text. A one-hot group shows its hot column's name."""
    numeric = all(map(is_numeric_dtype, cells.dtypes))
    if numeric and cells.shape[1] == 1:
        column = cells.iloc[:, 0]
        return column.to_numpy(float, na_value=np.nan) if column.hasnans else column.to_numpy()
    if numeric and cells.isin([0, 1]).all(axis=None) and (cells.sum(axis=1) <= 1).all():
        options = np.array([*map(str, cells.columns), "none"], object)
        return options[np.c_[cells.to_numpy(bool), np.ones(len(cells), bool)].argmax(1)]
    first, *others = (_as_text(column) for _, column in cells.items())
    return sum((", " + other for other in others), first)


def _as_text(column: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(column)  # a gap has the code -1
    return np.array([*map(str, distinct), "nan"], object)[codes]
