"""Coalitions with their values, and how far those values can be trusted."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games import Game
from gemfix_plugins.games.coalitions import drop_repeats, merge_repeats, pair_keys
from gemfix_plugins.gemfix.gp import Observed
from gemfix_plugins.gemfix.sparse import rounding_error
from gemfix_plugins.results import Recorded


@dataclass(frozen=True, eq=False)
class Evaluations(Recorded):
    """Evaluations as solvers read them.

    They are `paired` if each coalition is followed by its complement, the full one first.
    `neighbours` are as in `Game`.
    """

    paired: bool = field(default=False, kw_only=True)
    neighbours: Indices | None = field(default=None, kw_only=True)

    @classmethod
    def of(cls, game: Game, coalitions: Masks, *, paired: bool = False) -> Self:
        outputs, errors = game.with_errors(game.widen(coalitions))
        noise = None if game.noise is None else np.broadcast_to(game.noise, outputs.shape)
        return cls(coalitions, outputs, noise, errors, paired=paired, neighbours=game.neighbours)

    @classmethod
    def from_recorded(cls, recorded: Recorded) -> Self:
        own, opposite = recorded.coalitions[::2], recorded.coalitions[1::2]
        return cls(**vars(recorded), paired=bool(own[0].all()) and np.array_equal(own, ~opposite))

    @classmethod
    def from_design(cls, coalitions: Masks, outputs: Floats, rng: np.random.Generator) -> Self:
        """From any design. Repeats are averaged, and their scatter is taken for noise."""
        distinct, means, places = merge_repeats(coalitions, outputs)
        noise = None
        if (scatter := outputs - means[places]).any():
            level = np.hypot.reduce(scatter) / np.sqrt(len(outputs) - len(means))
            noise = level / np.sqrt(np.bincount(places))[:, None]
        # Pairs stay together in a random order, ends first, so that any head is a fair design.
        pairs, pair = np.unique(pair_keys(distinct), return_inverse=True)
        sizes = distinct.sum(1)
        ranks = np.where(sizes % distinct.shape[1] == 0, -1, rng.permutation(len(pairs))[pair])
        paired = 2 * len(pairs) == len(distinct) and ranks.min() < 0
        return cls(distinct, means, noise, paired=bool(paired)).take(np.lexsort((-sizes, ranks)))

    @property
    def recorded(self) -> Recorded:
        return Recorded(**self._arrays)

    @property
    def n_players(self) -> int:
        return self.coalitions.shape[1]

    @property
    def complete(self) -> bool:
        return len(self.coalitions) == 2**self.n_players

    @property
    def values(self) -> Floats:
        """The first output."""
        return self.outputs[:, 0]

    @property
    def uncertain(self) -> bool:
        return self.noise is not None or self.errors is not None

    @property
    def looks_additive(self) -> bool:
        """Whether each pair's values have the same sum, and not merely because this is a vote."""
        if not self.paired or not np.ptp(np.abs(self.outputs[::2] - self.outputs[1::2]), 0).any():
            return False
        swings = np.ptp(self.outputs[::2] + self.outputs[1::2], axis=0)
        return all(swings <= [4 * rounding_error(values) for values in self.outputs.T])

    def observed(self, *, whole: bool = False) -> Observed:
        """The first output for the Gaussian process: its odd part if possible, unless `whole`."""
        return Observed(
            self.coalitions, self.values, self.paired and not whole, neighbours=self.neighbours
        )

    def take(self, rows: Indices | slice) -> Self:
        return replace(self, **{name: array[rows] for name, array in self._arrays.items()})

    def output(self, which: int) -> Self:
        chosen: dict[str, Any] = {
            name: array[..., [which]]
            for name, array in self._arrays.items()
            if name != "coalitions"
        }
        return replace(self, **chosen)

    def joined(self, *others: Self) -> Self:
        both: dict[str, Any] = {
            name: np.concatenate([array, *(other._arrays[name] for other in others)])
            for name, array in self._arrays.items()
        }
        return replace(self, **both)

    def standard_error(self, weights: ArrayLike) -> Floats:
        """The standard error that noise and sampling give to ``values[:n] @ weights``."""
        weights = np.asarray(weights)
        rows, total = slice(len(weights)), np.zeros(weights.shape[1])
        if self.noise is not None:
            total = np.hypot.reduce(np.abs(self.noise[rows] * weights))
        if self.errors is not None:
            draws = self.errors[rows, :, 0].T @ weights
            total = np.hypot(total, np.hypot.reduce(np.abs(draws)) / np.sqrt(len(draws)))
        return total

    @property
    def _arrays(self) -> dict[str, Any]:
        names = ("coalitions", "outputs", "noise", "errors")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


def proposed_by(game: Game, budget: int, rng: np.random.Generator) -> Masks | None:
    """The full and the empty coalition, then those of the game's own sampler if it has one."""
    if (proposed := game.propose(budget - 2, rng)) is None:
        return None
    ends = np.repeat([[True], [False]], game.active.sum(), axis=1)
    return drop_repeats(np.vstack([ends, proposed[:, game.active]]))


def leading_outputs(outputs: Floats) -> tuple[Indices, Floats]:
    """For each output, the first one that it only shifts and scales, and by what factor.

    The two probabilities of a binary classifier then need one fit.
    """
    centred = outputs - outputs[0]
    lengths = np.hypot.reduce(centred) + np.finfo(float).tiny
    cosines = (centred / lengths).T @ (centred / lengths)
    leaders = ((np.abs(cosines) > 1 - 1e-12) | np.eye(len(cosines), dtype=bool)).argmax(0)
    signs = np.where(cosines[leaders, np.arange(len(leaders))] < 0, -1, 1)
    return leaders, signs * lengths / lengths[leaders]
