"""A game as the weighted mean of cheaper ones, each of which gets coalitions of its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games.base import Game, require_room, stored_in
from gemfix_plugins.games.evaluation import outputs_by_draw


class Strata(Sequence[tuple[float, Game]]):
    """What `Game.split` returns, as one object. Arrays here cover the active players only.

    Attributes
    ----------
    weights
        Each stratum's share of the whole.
    unsampled
        If the strata are a sample, the share of what each stands for that was left out of it.
    shared_std
        The standard error that each player's value has from anything that all strata share.
    n_outputs
        How many outputs there are, if that is known before any evaluation.
    """

    def __init__(self, whole: Game, weights: Floats, games: Sequence[Game] = ()) -> None:
        self.whole, self.weights, self._games = whole, weights, games
        self.unsampled = np.zeros(len(weights))
        self.shared_std: Floats | float = 0.0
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

    @staticmethod
    def evaluate_all(each: Sequence[Any], coalitions: Sequence[Masks]) -> list[Floats]:
        """`evaluate` for the strata of several games of this kind."""
        return [strata.evaluate(own) for strata, own in zip(each, coalitions, strict=True)]

    def covariates(self) -> Floats:
        """``(strata, players, covariates)``: what a player's effect in each stratum may follow.

        The first is the share of the stratum in which the player can change anything.
        """
        return np.ones((len(self), int(self.whole.active.sum()), 1))


class DrawStrata(Strata):
    """The draws of a `ModelGame`, assigned in turn to `count` strata, which share model calls."""

    whole: Any

    def __init__(self, whole: Any, count: int) -> None:
        self._strata = np.arange(len(whole.draws)) % count
        totals = np.bincount(self._strata, whole.weights)
        super().__init__(whole, totals / totals.sum())
        self._shares = whole.weights / totals[self._strata]
        self.n_outputs = whole.behaviour.prediction.size
        if sample := whole.sample:
            self.unsampled = self._means(sample.unsampled)
            self.shared_std = np.abs(sample.effect_std[whole.active])

    def __getitem__(self, index: Any) -> Any:
        stratum = range(len(self))[index]
        return self.weights[stratum], self.whole.among(np.flatnonzero(self._strata == stratum))

    def evaluate(self, coalitions: Masks) -> Floats:
        return self.evaluate_all([self], [coalitions])[0]

    @staticmethod
    def evaluate_all(each: Sequence[Any], coalitions: Sequence[Masks]) -> list[Floats]:
        require_room(len(coalitions[0]) * len(each[0]), each[0].n_outputs)
        games = [strata.whole for strata in each]
        batches = [game.batches(own) for game, own in zip(games, coalitions, strict=True)]
        found: list[list[Floats]] = [[] for _ in each]
        for turn in range(max(map(len, batches))):
            left = [at for at, own in enumerate(batches) if turn < len(own)]
            asked = [batches[at][turn] for at in left]
            outputs = outputs_by_draw([games[at] for at in left], asked)
            for at, own, by_draw in zip(left, asked, outputs, strict=True):
                found[at].append(each[at].values_from(own, by_draw))
        return list(map(np.concatenate, found))

    def values_from(self, coalitions: Masks, by_draw: Floats) -> Floats:
        """From ``(n, draws, outputs)`` to ``(n, strata, outputs)``."""
        values = self._means(by_draw.swapaxes(0, 1)).swapaxes(0, 1)
        if (sample := self.whole.sample) and sample.effects.any():
            effects = self._means(sample.effects[:, self.whole.active])
            return values - np.einsum("nsp,spk->nsk", ~coalitions, effects)
        return values

    def covariates(self) -> Floats:
        whole, differs = self.whole, self.whole.differs[..., None]
        columns = [differs, whole.gaps()[..., None]]
        if whole.population:
            columns.append(differs * whole.population.covariates[whole.draws][:, whole.active, 1:])
        return self._means(np.concatenate(columns, axis=-1))

    def _means(self, by_draw: Floats) -> Floats:
        """Along the first axis."""
        if len(self) == len(by_draw):
            return by_draw
        averaging = csr_array((self._shares, (self._strata, np.arange(len(by_draw)))))
        return (averaging @ by_draw.reshape(len(by_draw), -1)).reshape(-1, *by_draw.shape[1:])
