"""Where each player's numbers go in an explanation's arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.results import Name
from gemfix_plugins.tabular.rows import Rows
from gemfix_shap.display import player_data

_STANDARD_ERRORS_IN_BOUND = NormalDist().inv_cdf(0.975)


class Cells(NamedTuple):
    """One argument of one example: each cell's player, name and content."""

    players: Indices
    names: Sequence[Any] | None
    data: np.ndarray | None
    is_text: bool = False


@dataclass(frozen=True)
class Layout:
    """The arrays for one argument of the model, each with a first axis for rows.

    Attributes
    ----------
    players
        Each cell's player. The cells of one player share its value equally.
    feature_names
        One list for all rows, one per row, or ``None`` where a row has several axes.
    is_table
        Whether every row has one cell per player, in order.
    clustering
        A masker's tree of the features, for shap's bar plot.
    instance_names
        The rows' own index, unless it only counts them.
    """

    players: np.ndarray
    feature_names: Any
    data: np.ndarray | None = None
    display_data: np.ndarray | None = None
    is_table: bool = False
    clustering: np.ndarray | None = None
    instance_names: np.ndarray | None = None

    def arrange(self, numbers: Floats | Sequence[Floats]) -> np.ndarray:
        """Numbers by row and player, as numbers by row and cell."""
        if self.is_table:
            return np.array(numbers).reshape(self.players.shape + numbers[0].shape[1:])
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


def bounds(values: Any, std: Any) -> dict[str, Any]:
    """95% intervals, under shap's names for them."""
    margin = _STANDARD_ERRORS_IN_BOUND * std
    return {"lower_bounds": values - margin, "upper_bounds": values + margin}


def table_layout(rows: Rows, players: Indices, names: Sequence[Name]) -> Layout:
    data, display = player_data(rows, players)
    in_order = np.broadcast_to(np.arange(len(names)).reshape(data.shape[1:]), data.shape)
    return Layout(in_order, _labels(names) if data.ndim == 2 else None, data, display, True)


def argument_layout(rows: Rows, players: Indices, names: Sequence[Name]) -> Layout:
    """For one of several tables, whose columns belong to `players`."""
    data, display = player_data(rows, np.arange(rows.n_columns))
    labels = _labels([names[player] for player in players]) if data.ndim == 2 else None
    return Layout(
        np.broadcast_to(players.reshape(rows.row_shape), data.shape), labels, data, display
    )


def example_layouts(examples: Sequence[Sequence[Cells]]) -> list[Layout]:
    """One layout per argument of the model."""
    layouts = []
    for rows in zip(*examples, strict=True):
        names = [None if row.names is None else _labels(row.names) for row in rows]
        shared = not rows[0].is_text and all(own == names[0] for own in names)
        data = None if rows[0].data is None else pack([row.data for row in rows])
        display = _on_one_line(data) if rows[0].is_text and data is not None else None
        players = pack([row.players for row in rows])
        layouts.append(Layout(players, names[0] if shared else names, data, display))
    return layouts


def _on_one_line(texts: np.ndarray) -> np.ndarray | None:
    """shap's bars print a piece beside its name, where a line break would garble both."""
    if not any("\n" in str(piece) for pieces in texts for piece in pieces):
        return None
    return pack([np.array([" ".join(str(piece).split()) for piece in pieces]) for pieces in texts])


def _labels(names: Sequence[Any]) -> list[str]:
    return [f"Feature {name}" if isinstance(name, int) else str(name) for name in names]
