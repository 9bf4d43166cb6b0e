"""Evaluate strata. Each gets a shared design on the players that it has, in an order of its own."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games import Game
from gemfix_plugins.games.base import require_room
from gemfix_plugins.games.strata import Strata
from gemfix_plugins.gemfix.stratified import tuning
from gemfix_plugins.gemfix.stratified.design import Design, design_for, design_of

_CELLS_PER_BATCH = 2**24
_BITS = np.arange(8, dtype=np.uint8)[::-1, None, None]


def split_for(game: Game, budget: int) -> Strata | None:
    """The game in as many strata as the solver can afford, if it is worth splitting."""
    if budget < tuning.FEWEST_EVALUATIONS:
        return None
    if len(strata := Strata.of(game, tuning.MOST_STRATA)) < tuning.FEWEST_STRATA:
        return None
    count = max(tuning.MOST_VALUES // (budget * strata.n_outputs), tuning.FEWEST_STRATA)
    return strata if len(strata) <= count else Strata.of(game, count)


Plan = list[list[int]]
"""The arguments of each call of `StratifiedSample.spend`, in turn."""


def extended(plan: Plan, budget: int, *, grow: bool) -> Plan:
    """`plan` up to `budget`: with a further design, or if it may `grow`, with its last one larger.

    One design is more precise than two of half its size, but its set-up time is cubic.
    """
    *before, last = [[0], *plan]
    if grow and plan and last[-1] + 2 <= budget <= before[-1][-1] + 2 * tuning.DENSE_PAIRS:
        return [*plan[:-1], [*last, budget]]
    return [*plan, [budget]] if budget - last[-1] >= tuning.FEWEST_EVALUATIONS else plan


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
    """

    pairs: Masks
    strata: Indices
    players: Indices
    odd: Floats
    even: Floats

    @property
    def design(self) -> Design:
        return design_of(self.pairs)

    def output(self, which: int, unit: float) -> Self:
        """One output in this unit, less the even part's value at the ends."""
        even = self.even[which]
        return replace(self, odd=self.odd[which] / unit, even=(even - even[:, :1]) / unit)

    def take(self, kept: Masks) -> Self:
        strata, players = self.strata[kept], self.players[kept]
        return type(self)(self.pairs, strata, players, self.odd[kept], self.even[kept])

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


@dataclass(frozen=True, eq=False)
class Population:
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
    """The evaluations so far.

    Attributes
    ----------
    outputs, blocks
        ``(evaluations, strata, outputs)``, and the same numbers by design.
    """

    def __init__(self, strata: Strata, rng: np.random.Generator) -> None:
        self.strata, self.covariates, self._rng = strata, strata.covariates(), rng
        self.population = Population(strata.weights, strata.unsampled, self.covariates[..., 0] > 0)
        self.blocks: list[Block] = []
        self.outputs = np.empty((0, len(strata), 0))
        self._unfinished = np.ones(len(strata), bool)

    def default_budget(self, usual: int) -> int:
        """Many strata average their errors, and so need fewer coalitions than one game does."""
        if len(self.strata) < tuning.MANY_STRATA:
            return usual
        widest = int(self.population.live.sum(1).max())
        return min(tuning.BASE_BUDGET + tuning.BUDGET_PER_PLAYER * widest, usual)

    def spend(self, *budgets: int) -> None:
        """Evaluate further designs, up to the last of `budgets` in all.

        They hold every input that the smaller `budgets` before it would have had evaluated.
        All strata go to the model together. One that needs fewer rows repeats the full coalition.
        """
        counts = [(budget - len(self.outputs)) // 2 for budget in budgets]
        placed = self._plan(counts[0])
        for reached in range(2, len(counts) + 1):
            placed = self._grow(placed, counts[:reached])
        if not placed:
            return
        height = max(each.start + 2 * each.design.count for each in placed)
        size, batches = 8 * max(_CELLS_PER_BATCH // 8 // self.population.live.size, 1), []
        for top in range(0, height, size):
            coalitions = self._coalitions(placed, top, min(size, height - top))
            batches.append(self.strata.evaluate(coalitions))
            require_room((len(self.outputs) + height) * len(self.strata), batches[0].shape[-1])
        # Held with the outputs outermost, since each is then solved by itself.
        by_output = np.empty((*batches[0].shape[:0:-1], len(self.outputs) + height))
        outputs = by_output[..., len(self.outputs) :]
        np.concatenate([self.outputs] * bool(self.blocks) + batches, out=by_output.T)
        self.outputs = by_output.T
        for design, members, players, start in placed:
            halves = outputs[..., start : start + 2 * design.count].take(members, 1) / 2
            own, opposite = halves[..., : design.count], halves[..., design.count :]
            self.blocks.append(
                Block(design.pairs, members, players, own - opposite, own + opposite)
            )

    def ends(self) -> tuple[Floats, Floats]:
        """The mean outputs of the full and of the empty coalition."""
        odd, even = np.zeros((2, *self.outputs.shape[1:]))
        for block in self.blocks:
            odd[block.strata], even[block.strata] = block.odd[..., 0].T, block.even[..., 0].T
        return self.population.weights @ (even + odd), self.population.weights @ (even - odd)

    def _plan(self, n_pairs: int) -> list[_Placed]:
        """Enumerate the strata that are narrow enough. The others repeat a design that fits."""
        live, widths, placed = self.population.live, self._widths, self._enumerate(n_pairs)
        most = int(np.clip(2 * widths.max(), tuning.DENSE_PAIRS, tuning.MOST_DENSE_PAIRS))
        repeats = -(-n_pairs // most)
        count = n_pairs if repeats == 1 else n_pairs // repeats // 4 * 4  # each starts on a byte
        widths = np.minimum(_rounded_up(widths), live.shape[1])
        for width in np.unique(widths[self._unfinished]).tolist():
            design, members = design_for(width, count), self._unfinished & (widths == width)
            placed += [self._place(design, members, 2 * count * turn) for turn in range(repeats)]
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
        if not (narrow := self._unfinished & (self._widths <= n_pairs.bit_length())).any():
            return []
        width = int(self._widths[narrow].max())
        self._unfinished &= ~narrow
        return [self._place(design_for(width, 2 ** (width - 1)), narrow, 0)]

    @property
    def _widths(self) -> Indices:
        live = self.population.live
        if self.strata.whole.noise is not None:  # an input that repeats is then worth evaluating
            return np.full(len(live), live.shape[1])
        return np.maximum(live.sum(1), 2)  # enough for a pair

    def _place(self, design: Design, members: Masks, start: int) -> _Placed:
        live_first = np.argsort(~self.population.live[members], kind="stable")[:, : design.width]
        players: np.ndarray = self._rng.permuted(live_first, axis=1).astype(np.int16)
        return _Placed(design, np.flatnonzero(members), players, start)

    def _coalitions(self, placed: list[_Placed], top: int, count: int) -> Masks:
        """Some rows of ``(evaluations, strata, players)``. They are shuffled eight to a byte."""
        packed = np.full((*self.population.live.shape, -(-count // 8)), 255, np.uint8)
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
