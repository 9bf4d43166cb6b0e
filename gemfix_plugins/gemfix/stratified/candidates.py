"""Which sets of players may be terms worth listing."""

from typing import Any

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.games.coalitions import all_coalitions
from gemfix_plugins.gemfix.stratified import tuning
from gemfix_plugins.gemfix.stratified.kernel import harmonic_table
from gemfix_plugins.gemfix.stratified.mobius import Players
from gemfix_plugins.gemfix.stratified.sample import Block, SamplingFrame


def rounding_in_term(rounding: float, order: Any) -> Any:
    """How large rounding alone can make a coefficient, which sums 2^order values."""
    return 2 * rounding * 2.0 ** (np.minimum(order, 16) / 2)


def strongest_pairs(pairs: Floats, rounding: float) -> list[Players]:
    """The strongest few, and more if they are nearly as strong."""
    first, second = np.nonzero(np.triu(np.abs(pairs) > rounding_in_term(rounding, 2)))
    sizes = np.abs(pairs[first, second])
    count = np.sum(sizes > tuning.STRONG_SHARE * sizes.max(initial=0))
    strongest = np.argsort(-sizes)[: np.clip(count, *tuning.CANDIDATE_PAIRS)]
    return list(zip(first[strongest].tolist(), second[strongest].tolist(), strict=True))


def from_enumeration(
    block: Block, frame: SamplingFrame, rounding: float, few: int
) -> list[Players]:
    """Every term of the enumerated strata if they have `few`, or else the largest by order."""
    width, count = block.design.width, len(block.strata)
    # Reversed, position i of a stratum's values is the coalition with the bits of i.
    table = np.c_[block.even + block.odd, (block.even - block.odd)[:, ::-1]][:, ::-1].astype(float)
    for bit in 2 ** np.arange(width):
        halves = table.reshape(count, -1, 2, bit)
        halves[:, :, 1] -= halves[:, :, 0]
    subsets = all_coalitions(width)
    orders = subsets.sum(1)
    rows, places = np.nonzero((orders > 1) & (np.abs(table) > rounding_in_term(rounding, orders)))
    # Sums of random whole numbers name a set whatever the order of its members.
    names = np.random.default_rng(0).integers(2**47, size=frame.live.shape[1]).astype(float)
    keys = (names[block.players] @ subsets.T)[rows, places]
    _, first, same = np.unique(keys, return_index=True, return_inverse=True)
    means = np.bincount(same, frame.weights[block.strata[rows]] * table[rows, places])
    if len(first) > few:
        room = int(np.ceil(tuning.CANDIDATE_PAIRS[1] * frame.weights[block.strata].sum()))
        largest = np.argsort(-np.abs(means) / orders[places[first]] ** 2)
        first = first[largest[:room]]
    return [tuple(sorted(block.players[rows[at], subsets[places[at]]].tolist())) for at in first]


def extensions(
    blocks: list[Block], frame: SamplingFrame, pairs: list[Players], relevance: Floats
) -> list[Players]:
    """A beam search: add one player at a time to the best sets, while that stands out.

    A term shows in the derivatives of all its subsets, so they lead to it. It may stand out in the
    mean game, or only stratum by stratum, and must then be fitted so as not to hide the others.
    """
    duals = [[block.design.duals(block.part(p), p) for p in (0, 1)] for block in blocks]
    found: list[Players] = []
    newest: list[Players] = [
        (p,) for p in np.argsort(-relevance)[: tuning.CANDIDATE_PAIRS[0]].tolist()
    ]
    while newest and (order := len(newest[0]) + 1) in tuning.CANDIDATES_BY_ORDER:
        scores, energies, variances = np.sum(
            [_scores(*each, frame, newest) for each in zip(blocks, duals, strict=True)], axis=0
        )
        chance = 2 * np.log(scores.size) + tuning.CHANCE_MARGIN
        strengths = np.maximum(scores**2 / chance, energies / tuning.UNEVEN_ENERGY)
        rows, players = np.nonzero(strengths > variances)
        best = np.argsort(variances[rows, players] - strengths[rows, players])
        grown = (tuple(sorted((*newest[rows[at]], int(players[at])))) for at in best)
        newest = list(dict.fromkeys(grown))[: tuning.CANDIDATES_BY_ORDER[order]]
        newest = list(dict.fromkeys(newest + pairs * (order == 2)))
        found += newest
    return found


def _scores(block: Block, duals: list[Floats], frame: SamplingFrame, sets: list[Players]) -> Floats:
    """``(3, sets, players)``: sums over the strata of a score, of its square and of its variance.

    The score is the duals' sum against the `harmonic_table` of a set and one further player.
    """
    design, order, n_players = block.design, len(sets[0]), frame.live.shape[1]
    columns, own = block.columns(n_players), duals[(order + 1) % 2]
    table = harmonic_table(design.width, design.sizes, order + 1).astype(own.dtype)
    tables = np.array([table[:, :-1].ravel(), table[:, 1:].ravel()])
    sides = np.array([~design.pairs, design.pairs], own.dtype)
    live, found = frame.live[block.cells], np.zeros((3, len(sets), n_players))
    for at, players in enumerate(sets):
        weights = frame.weights[block.strata] * frame.live[block.strata][:, players].all(1)
        pulls = own * tables.take(design.places(columns[list(players)]), 1)
        shares = weights[:, None] * live
        scores, variances = shares * (pulls @ sides).sum(0), shares**2 * (pulls**2 @ sides).sum(0)
        for total, sums in zip(found, (scores, scores**2, variances), strict=True):
            total[at] = np.bincount(block.players.ravel(), sums.ravel(), n_players)
        found[:, at, list(players)] = 0
    return found
