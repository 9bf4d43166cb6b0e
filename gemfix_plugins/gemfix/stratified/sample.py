"""Evaluate strata. Each gets a shared design on the players that it has, in an order of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games.base import require_room
from gemfix_plugins.games.strata import Strata
from gemfix_plugins.gemfix.stratified import tuning
from gemfix_plugins.gemfix.stratified.design import Design, design_for, design_of
from gemfix_plugins.gemfix.tuning import FEWEST_EVALUATIONS

_CELLS_PER_BATCH = 2**24
_BITS = np.arange(8, dtype=np.uint8)[::-1, None, None]


Plan = list[list[int]]
"""The arguments of each call of `StratifiedSample.spend`, in turn."""


def extended(plan: Plan, budget: int, *, grow: bool) -> Plan:
    """`plan` up to `budget`: with a further design, or if it may `grow`, with its last one larger.

    One design is more precise than two of half its size, but its set-up time is cubic.
    """
    *before, last = [[0], *plan]
    if grow and plan and last[-1] + 2 <= budget <= before[-1][-1] + 2 * tuning.DENSE_PAIRS:
        return [*plan[:-1], [*last, budget]]
    return [*plan, [budget]] if budget - last[-1] >= FEWEST_EVALUATIONS else plan


@dataclass(frozen=True, eq=False)
class Block:
    """Some strata on the design that has these `pairs`.

    Attributes
    ----------
    players
        ``(strata, width)``: the player in each of the design's columns. A stratum with too few
        fills up with players that change nothing in it.
    odd, even
        ``(strata, pairs)``: half the difference of each pair's values, and half their sum.
        Until `output` chooses one, they have a first axis for the outputs.
    n_strata, noise
        Of the whole game, as in `Design`.
    """

    pairs: Masks
    strata: Indices
    players: Indices
    odd: Floats
    even: Floats
    n_strata: int
    noise: float = 0.0

    @property
    def design(self) -> Design:
        return design_of(self.pairs, self.noise, self.n_strata)

    def output(self, which: int, units: Floats) -> Self:
        """One output in each stratum's unit, less the even part's value at the ends."""
        even, unit = self.even[which], units[self.strata, None]
        return replace(self, odd=self.odd[which] / unit, even=(even - even[:, :1]) / unit)

    def take(self, kept: Masks | slice, first: int = 0) -> Self:
        """Some of the strata, numbered from the `first`."""
        strata, players = self.strata[kept] - first, self.players[kept]
        return type(self)(
            self.pairs, strata, players, self.odd[kept], self.even[kept], self.n_strata, self.noise
        )

    def in_precision(self, dtype: type) -> Self:
        return replace(self, odd=self.odd.astype(dtype), even=self.even.astype(dtype))

    def part(self, parity: int) -> Floats:
        return self.odd if parity else self.even

    def columns(self, n_players: int) -> Indices:
        """``(all players, strata)``: each one's column of the design, or -1 if it has none."""
        columns = np.full((n_players, len(self.strata)), -1)
        columns[self.players, np.arange(len(self.strata))[:, None]] = np.arange(self.design.width)
        return columns

    @property
    def cells(self) -> tuple[Indices, Indices]:
        """Where the design's columns are in an array ``(all strata, all players)``."""
        return self.strata[:, None], self.players


def by_game(blocks: list[Block], n_games: int, n_strata: int) -> list[list[Block]]:
    """Each game's own, from blocks that number the strata of all games in turn."""
    each: list[list[Block]] = [[] for _ in range(n_games)]
    for block in blocks:
        edges = block.strata.searchsorted(np.arange(n_games + 1) * n_strata).tolist()
        for game, own in enumerate(each):
            if edges[game] < edges[game + 1]:
                own.append(block.take(slice(edges[game], edges[game + 1]), game * n_strata))
    return each


@dataclass(frozen=True, eq=False)
class SamplingFrame:
    """What is known of the strata before any evaluation.

    Attributes
    ----------
    weights, unsampled
        As in `Strata`.
    live
        ``(strata, players)``: whether a player can change anything in a stratum.
    """

    weights: Floats
    unsampled: Floats
    live: Masks

    def sampling_error(self, by_stratum: Floats) -> Floats:
        """Of a weighted mean over the strata, if they are a sample of the background."""
        shares = self.weights * self.unsampled
        if not shares.any():
            return np.zeros(by_stratum.shape[1:])
        deviations = by_stratum - np.average(by_stratum, 0, shares)
        scales = np.sqrt(shares * self.weights * len(shares) / (len(shares) - 1))
        return np.hypot.reduce(deviations.T * scales, axis=-1).T


class _Placed(NamedTuple):
    """A block that is yet to be evaluated, from row `start` on."""

    design: Design
    strata: Indices
    players: Indices
    start: int


class StratifiedSample:
    """The evaluations so far, of games with the same strata and players. None depends on another.

    `cost` is the evaluations of a budget that one coalition in every stratum takes.

    Attributes
    ----------
    covariates, frames
        Each game's.
    live, blocks
        Of the strata of all games, numbered in turn.
    """

    def __init__(self, each: Sequence[Strata], rng: np.random.Generator, cost: float = 1) -> None:
        self.each, self._rng, self._cost = each, rng, cost
        self.covariates = np.array([strata.covariates() for strata in each], float)
        live = self.covariates[..., 0] > 0
        self.frames = list(
            map(SamplingFrame, *zip(*((s.weights, s.unsampled) for s in each), strict=True), live)
        )
        self.live = live.reshape(-1, live.shape[-1])
        self.blocks: list[Block] = []
        self._outputs: list[Floats] = []  # of each `spend`, as (outputs, strata, evaluations)
        self._heights: list[Indices] = []  # and how many of those evaluations each game has
        self._spent, self._unfinished = 0, np.ones(len(self.live), bool)
        # An input that repeats is worth evaluating only if the model answers at random.
        is_random = np.repeat([strata.whole.noise is not None for strata in each], len(each[0]))
        self._widths = np.maximum(np.where(is_random, live.shape[-1], self.live.sum(1)), 2)

    def evaluated(self, game: int) -> Floats:
        """``(evaluations, strata, outputs)``."""
        own, both = self._strata_of(game), zip(self._outputs, self._heights, strict=True)
        parts = [outputs[:, own, : heights[game]] for outputs, heights in both]
        return (np.concatenate(parts, axis=-1) if len(parts) > 1 else parts[0]).T

    def count_evaluations(self, game: int) -> int:
        """The full coalition is the same in all strata, so it counts once."""
        return 1 + int((sum(heights[game] for heights in self._heights) - 1) * self._cost)

    def spend(self, *budgets: int) -> None:
        """Evaluate further designs, up to the last of `budgets` for each stratum in all.

        They hold every input that the smaller `budgets` before it would have had evaluated.
        All strata go to the model together. One that needs fewer rows repeats the full coalition.
        """
        counts = [(budget - self._spent) // 2 for budget in budgets]
        self._spent += 2 * counts[-1]
        placed = self._plan(counts[0])
        for reached in range(2, len(counts) + 1):
            placed = self._grow(placed, counts[:reached])
        if not placed:
            return
        heights = np.zeros(len(self.live), np.intp)
        for design, members, _, start in placed:
            heights[members] = np.maximum(heights[members], start + 2 * design.count)
        self._heights.append(heights.reshape(len(self.each), -1).max(1))
        self._outputs.append(outputs := self._evaluate(placed, int(heights.max())))
        for design, members, players, start in placed:
            halves = outputs[..., start : start + 2 * design.count].take(members, 1) / 2
            own, opposite = halves[..., : design.count], halves[..., design.count :]
            self.blocks.append(
                Block(
                    design.pairs,
                    members,
                    players,
                    own - opposite,
                    own + opposite,
                    len(self.each[0]),
                )
            )

    def ends(self) -> tuple[Floats, Floats]:
        """``(games, outputs)``: the mean outputs of the full and of the empty coalition."""
        odd, even = np.zeros((2, len(self.live), len(self._outputs[0])))
        for block in self.blocks:
            odd[block.strata], even[block.strata] = block.odd[..., 0].T, block.even[..., 0].T
        weights, shape = self.each[0].weights, (len(self.each), -1, odd.shape[1])
        return weights @ (even + odd).reshape(shape), weights @ (even - odd).reshape(shape)

    def _strata_of(self, game: int) -> slice:
        return slice(game * len(self.each[0]), (game + 1) * len(self.each[0]))

    def _evaluate(self, placed: list[_Placed], height: int) -> Floats:
        """With the outputs outermost, since each is then solved by itself."""
        size, batches = 8 * max(_CELLS_PER_BATCH // 8 // self.live.size, 1), []
        for top in range(0, height, size):
            coalitions = self._coalitions(placed, top, min(size, height - top))
            own = [coalitions[:, self._strata_of(game)] for game in range(len(self.each))]
            batches.append(np.concatenate(self.each[0].evaluate_all(self.each, own), axis=1).T)
            require_room(self._spent * len(self.each[0]), len(batches[0]))
        return np.ascontiguousarray(np.concatenate(batches, axis=-1))

    def _plan(self, n_pairs: int) -> list[_Placed]:
        """Enumerate the strata that are narrow enough. The others repeat a design that fits."""
        placed, n_players = self._enumerate(n_pairs), self.live.shape[1]
        most = int(np.clip(2 * n_players, tuning.DENSE_PAIRS, tuning.MOST_DENSE_PAIRS))
        repeats = -(-n_pairs // most)
        count = n_pairs if repeats == 1 else n_pairs // repeats // 4 * 4  # each starts on a byte
        widths = np.minimum(_rounded_up(self._widths), n_players)
        for turn in range(repeats):
            keys = self._rng.random((len(self.each[0]), n_players))
            for width in np.unique(widths[self._unfinished]).tolist():
                members = np.flatnonzero(self._unfinished & (widths == width))
                players = self._players(members, width, keys)
                placed.append(_Placed(design_for(width, count), members, players, 2 * count * turn))
        return placed

    def _grow(self, placed: list[_Placed], counts: list[int]) -> list[_Placed]:
        """The same designs with more pairs, each stratum's players in the order that they had."""
        grown = [each for each in placed if each.design.complete] + self._enumerate(counts[-1])
        for design, members, players, start in placed:
            if (left := self._unfinished[members]).any():
                larger = design_for(design.width, *counts)
                grown.append(_Placed(larger, members[left], players[left], start))
        return grown

    def _enumerate(self, n_pairs: int) -> list[_Placed]:
        narrow, placed = self._unfinished & (self._widths <= n_pairs.bit_length()), []
        self._unfinished &= ~narrow
        for width in np.unique(self._widths[narrow]).tolist():
            members = np.flatnonzero(narrow & (self._widths == width))
            design = design_for(width, 2 ** (width - 1))
            placed.append(_Placed(design, members, self._players(members, width), 0))
        return placed

    def _players(self, members: Indices, width: int, keys: Floats | None = None) -> Indices:
        """Each stratum's live players, filled up to `width`, in the order that its `keys` give."""
        players = np.argsort(~self.live[members], kind="stable")[:, :width].astype(np.int16)
        if keys is None:
            return players
        return np.take_along_axis(players, keys[:, :width].argsort(1)[members % len(keys)], 1)

    def _coalitions(self, placed: list[_Placed], top: int, count: int) -> Masks:
        """Some rows of ``(evaluations, strata, players)``. They are shuffled eight to a byte."""
        packed = np.full((*self.live.shape, -(-count // 8)), 255, np.uint8)
        for design, members, players, start in placed:
            first, skipped = max(start - top, 0) // 8, max(top - start, 0) // 8
            own = design.packed[:, skipped : skipped + max(packed.shape[-1] - first, 0)]
            packed[members[:, None], players, first : first + own.shape[1]] = own
        by_row = np.ascontiguousarray(packed.transpose(2, 0, 1))[:, None] >> _BITS
        by_row &= 1
        return by_row.view(bool).reshape(-1, *packed.shape[:2])[:count]


def _rounded_up(widths: Indices) -> Indices:
    """To a few leading bits, so that strata of similar widths share a design."""
    steps = 2 ** np.maximum(np.frexp(widths - 1)[1] - tuning.WIDTH_BITS, 0)
    return -(-widths // steps) * steps
