"""One drawn design, which each stratum of a game gets with the players in another order."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games import Game
from gemfix_plugins.games.base import require_room
from gemfix_plugins.games.coalitions import unseen_pairs, with_complements
from gemfix_plugins.games.strata import Strata
from gemfix_plugins.gemfix.evaluations import Evaluations
from gemfix_plugins.gemfix.stratified import tuning

_CELLS_PER_BATCH = 2**24


def split_for(game: Game, budget: int) -> Strata | None:
    """The game in as many strata as the solver can afford, if it is worth splitting."""
    if budget < tuning.FEWEST_EVALUATIONS:
        return None
    large = budget >= tuning.LARGE_BUDGET
    count = tuning.STRATA_AT_LARGE_BUDGETS if large else tuning.MOST_VALUES // budget
    strata = Strata.of(game, max(count, tuning.FEWEST_STRATA))
    return strata if len(strata) >= tuning.FEWEST_STRATA else None


@dataclass(frozen=True, eq=False)
class StratifiedSample:
    """Each stratum's values, ``(evaluations, strata, outputs)``, at each pair and its complement.

    Attributes
    ----------
    pairs, orders
        Stratum g evaluates ``pairs[:, orders[g]]``. The first pair is the full coalition's.
    weights, unsampled
        As in `Strata`.
    offsets
        The weighted mean of `Strata.offsets`.
    noise
        The whole game's, per output.
    """

    pairs: Masks
    orders: Indices
    outputs: Floats
    weights: Floats
    unsampled: Floats
    offsets: Floats
    noise: Floats | None

    @classmethod
    def empty(cls, strata: Strata, rng: np.random.Generator) -> Self:
        n_strata, n_players, _ = strata.offsets.shape
        orders = rng.permuted(np.tile(np.arange(n_players, dtype=np.int16), (n_strata, 1)), axis=1)
        offsets = np.tensordot(strata.weights, strata.offsets, 1)
        pairs, none = np.ones((1, n_players), bool), np.empty((0, n_strata, 0))
        return cls(
            pairs, orders, none, strata.weights, strata.unsampled, offsets, strata.whole.noise
        )

    def spend(self, strata: Strata, budget: int, rng: np.random.Generator) -> Self:
        """With further pairs, up to `budget` evaluations in all."""
        drawn = unseen_pairs(self.pairs, budget // 2 - len(self.pairs), rng, 0)
        pairs = np.vstack([self.pairs, drawn])
        new = with_complements(pairs)[len(self.outputs) :]
        size, outputs = max(_CELLS_PER_BATCH // self.orders.size, 1), []
        for start in range(0, len(new), size):
            outputs.append(strata.evaluate(new[start : start + size].take(self.orders, 1)))
            require_room(budget * len(strata), outputs[0].shape[-1])
        earlier = [self.outputs] if len(self.outputs) else []
        offsets = np.broadcast_to(self.offsets, (pairs.shape[1], outputs[0].shape[-1]))
        return replace(
            self, pairs=pairs, outputs=np.concatenate(earlier + outputs), offsets=offsets
        )

    def strata(self) -> Iterator[Evaluations]:
        """Each stratum by itself, built only when it is reached."""
        each = zip(self.weights, self.orders, self.outputs.swapaxes(0, 1), strict=True)
        for weight, order, outputs in each:
            noise = None
            if self.noise is not None:
                noise = np.broadcast_to(self.noise / weight**0.5, outputs.shape)
            yield Evaluations(with_complements(self.pairs[:, order]), outputs, True, noise)

    def output(self, which: int | list[int]) -> Self:
        """One output is a view, so that a result holds its outputs once."""
        chosen = which if isinstance(which, list) else slice(which, which + 1)
        outputs, offsets = self.outputs[..., chosen], self.offsets[:, chosen]
        noise = None if self.noise is None else self.noise[chosen]
        return replace(self, outputs=outputs, offsets=offsets, noise=noise)

    def sampling_error(self, by_stratum: Floats) -> Floats:
        """Of a weighted mean over the strata, if they are a sample of the background."""
        shares = self.weights * self.unsampled
        if not shares.any():
            return np.zeros(by_stratum.shape[1:])
        deviations = by_stratum - np.average(by_stratum, 0, shares)
        scales = np.sqrt(shares * self.weights * len(shares) / (len(shares) - 1))
        return np.hypot.reduce(deviations.T * scales, axis=-1).T
