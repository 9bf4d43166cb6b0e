"""A game as the weighted mean of cheaper ones, each of which gets coalitions of its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games.base import Game, require_room, stored_in


class Strata(Sequence[tuple[float, Game]]):
    """What `Game.split` returns, as one object. Arrays here cover the active players only.

    Attributes
    ----------
    weights
        Each stratum's share of the whole.
    unsampled
        If the strata are a sample, the share of what each stands for that was left out of it.
    offsets
        ``(strata, players, outputs)``: what to add to the Shapley values of what `evaluate` gives,
        and to take off its base value, so that the sample stands for the whole.
    offset_std
        The standard error of the offsets' mean.
    n_outputs
        How many outputs there are, if that is known before any evaluation.
    """

    def __init__(self, whole: Game, weights: Floats, games: Sequence[Game] = ()) -> None:
        self.whole, self.weights, self._games = whole, weights, games
        self.unsampled = np.zeros(len(weights))
        self.offsets = np.zeros((len(weights), int(whole.active.sum()), 1))
        self.offset_std: Floats | float = 0.0
        self.n_outputs = 1

    @staticmethod
    def of(whole: Game, count: int) -> "Strata":
        split = whole.split(count)
        if isinstance(split, Strata):
            return split
        weights, games = zip(*split, strict=True)
        if (stored := whole.store_section) and len(games) > 1:
            games = tuple(
                stored_in(stored.store, f"{stored.name}, part {at} of {len(games)}", part)
                for at, part in enumerate(games)
            )
        return Strata(whole, np.array(weights), games)

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, index: Any) -> Any:
        return self.weights[index], self._games[index]

    def evaluate(self, coalitions: Masks) -> Floats:
        """From ``(n, strata, players)`` to ``(n, strata, outputs)``."""
        each = zip(self._games, coalitions.swapaxes(0, 1), strict=True)
        return np.stack([game(self.whole.widen(own)) for game, own in each], axis=1)

    def earlier(self) -> list[Any]:
        """The plans that earlier runs have paid for, as `follow` was given them."""
        runs = self.whole.run_history
        return runs.plans(self._layout) if runs else []

    def follow(self, plan: Any) -> None:
        """Say which design the next evaluations belong to, in any form that JSON takes."""
        if runs := self.whole.run_history:
            runs.add_plan(self._layout, plan)

    @property
    def _layout(self) -> list[int]:
        return [len(self), len(getattr(self.whole, "draws", ()))]

    def covariates(self) -> Floats:
        """``(strata, players, covariates)``: what a player's effect in each stratum may follow.

        The first is the share of the stratum in which the player can change anything.
        """
        return np.ones((*self.offsets.shape[:2], 1))


class DrawStrata(Strata):
    """The draws of a `ModelGame`, assigned in turn to `count` strata, which share model calls."""

    whole: Any

    def __init__(self, whole: Any, count: int) -> None:
        members = np.arange(len(whole.draws)) % count == np.arange(count)[:, None]
        totals = members @ whole.weights
        super().__init__(whole, totals / totals.sum())
        self.means: Floats = members * whole.weights / totals[:, None]
        self.n_outputs = whole.behaviour.prediction.size
        if sample := whole.sample:
            self.unsampled = self.means @ sample.unsampled
            self.offsets = np.tensordot(self.means, sample.effects[:, whole.active], 1)
            self.offset_std = np.abs(sample.effect_std[whole.active])

    def __getitem__(self, index: Any) -> Any:
        return self.weights[index], self.whole.among(np.flatnonzero(self.means[index]))

    def evaluate(self, coalitions: Masks) -> Floats:
        require_room(len(coalitions) * len(self), self.n_outputs)
        by_draw = map(self.whole.by_draw, self.whole.batches(coalitions))
        if len(self) == len(self.whole.draws):
            return np.concatenate(list(by_draw))
        return np.concatenate([np.tensordot(v, self.means, (1, 1)).mT for v in by_draw])

    def covariates(self) -> Floats:
        return np.stack([self.means @ self.whole.differs, self.means @ self.whole.gaps()], axis=-1)
