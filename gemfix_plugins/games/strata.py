"""A game as the weighted mean of cheaper ones, each of which gets coalitions of its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games.base import Game


class Strata(Sequence[tuple[float, Game]]):
    """What `Game.split` returns, as one object. Arrays here cover the active players only.

    Attributes
    ----------
    weights
        Each part's share of the whole.
    unsampled
        If the parts are a sample, the share of what each stands for that was left out of it.
    offsets
        ``(parts, players, outputs)``: what to add to the Shapley values of what `evaluate` gives,
        and to take off its base value, so that the sample stands for the whole.
    offset_std
        The standard error of the offsets' mean.
    """

    def __init__(self, whole: Game, weights: Floats, games: Sequence[Game] = ()) -> None:
        self.whole, self.weights, self._games = whole, weights, games
        self.unsampled = np.zeros(len(weights))
        self.offsets = np.zeros((len(weights), int(whole.active.sum()), 1))
        self.offset_std: Floats | float = 0.0

    @staticmethod
    def of(whole: Game, count: int) -> "Strata":
        split = whole.split(count)
        if isinstance(split, Strata):
            return split
        weights, games = zip(*split, strict=True)
        return Strata(whole, np.array(weights), games)

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, index: Any) -> Any:
        return self.weights[index], self._games[index]

    def evaluate(self, coalitions: Masks) -> Floats:
        """From ``(n, parts, players)`` to ``(n, parts, outputs)``."""
        each = zip(self._games, coalitions.swapaxes(0, 1), strict=True)
        values = np.stack([game(self.whole.widen(own)) for game, own in each], axis=1)
        self.whole.has_output_axis = self._games[0].has_output_axis
        return values

    def covariates(self) -> Floats:
        """``(parts, players, traits)``: numbers that a player's effect in each part may follow.

        The first is the share of the part in which the player can change anything.
        """
        return np.ones((*self.offsets.shape[:2], 1))


class RowGroups(Strata):
    """The rows of a game that is their weighted mean, dealt out in turn to `count` groups.

    `whole` has ``among(rows)``, the same game on some of its rows.
    """

    whole: Any

    def __init__(self, whole: Game, row_weights: Floats, count: int) -> None:
        members = np.arange(len(row_weights)) % count == np.arange(count)[:, None]
        totals = members @ row_weights
        super().__init__(whole, totals / totals.sum())
        self.means: Floats = members * row_weights / totals[:, None]

    def __getitem__(self, index: Any) -> Any:
        return self.weights[index], self.whole.among(np.flatnonzero(self.means[index]))

    def traits_from(self, differs: Masks, gaps: Floats) -> Floats:
        """From whether each row's players differ from the input's, and by how much."""
        return np.stack([self.means @ differs, self.means @ gaps], axis=-1)


def unit_gaps(gaps: Floats) -> Floats:
    """Each column with a mean square of one. Infinite, missing and equal cells have no gap."""
    gaps = np.where(np.isfinite(gaps), gaps, 0)
    lengths = np.hypot.reduce(gaps)
    return gaps / np.where(lengths > 0, lengths, 1) * np.sqrt(len(gaps))
