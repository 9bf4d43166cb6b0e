"""A fit as the parts that files hold: the strata's posterior means, and corrections to them.

The corrections are Möbius terms. They give the sum the fit's own listed terms, pairs and values.
"""

from collections.abc import Sequence

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.games.coalitions import as_masks
from gemfix_plugins.gemfix.stratified.mobius import Players
from gemfix_plugins.gemfix.stratified.sample import Block, SamplingFrame
from gemfix_plugins.results.closed_form import MobiusSum
from gemfix_plugins.results.strata_sum import StrataSum

_NO_LIKENESS = 1e-18  # a factor of the kernel that leaves only an enumerated coalition itself
_THIRD_PLAYERS = 16


def posterior_part(block: Block, frame: SamplingFrame) -> StrataSum:
    """The weighted sum of the strata's posterior means, in the block's own precision."""
    design = block.design
    even, odd = (design.duals(block.part(parity).astype(float), parity) for parity in (0, 1))
    unlike, share = (_NO_LIKENESS, 1) if design.complete else (design.kernel.unlike, 0.5)
    duals = share * frame.weights[block.strata, None] * np.c_[even + odd, even - odd]
    weights = duals.astype(block.even.dtype)
    return StrataSum(design.coalitions, block.players, weights, unlike, 1.0, frame.live.shape[1])


def corrections(
    listed: Sequence[Players], to_terms: Floats, to_pairs: Floats, relevance: Floats, floor: float
) -> MobiusSum:
    """A game with these coefficients on the `listed` sets, and these Shapley interaction indices.

    A pair's own term would change both, so a listed pair's index is put right by triples, which
    join it to the most relevant players. Corrections below `floor` are rounding, and left out.
    """
    n_players = len(relevance)
    terms = MobiusSum(as_masks(listed, n_players), to_terms)
    missing = to_pairs - terms.pairs()
    pairs = [players for players in listed if len(players) == 2 and abs(missing[players]) > floor]
    thirds = np.argsort(-relevance)[:_THIRD_PLAYERS].tolist()
    grown = {
        tuple(sorted((*pair, third))) for pair in pairs for third in thirds if third not in pair
    }
    triples = as_masks(sorted(grown - set(listed)), n_players)
    first, second = (
        np.array([players for players in listed if len(players) == 2], int).reshape(-1, 2).T
    )
    halves = (triples[:, first] & triples[:, second]).T / 2
    drift = MobiusSum(triples, np.linalg.lstsq(halves, missing[first, second])[0].astype(float))

    missing = np.triu(missing - drift.pairs(), 1)
    first, second = np.nonzero(np.abs(missing) > floor)
    others = np.zeros((len(first), n_players), bool)
    others[np.arange(len(first)), [first, second]] = True
    return MobiusSum(
        np.vstack([terms.terms, triples, others]),
        np.r_[terms.weights, drift.weights, missing[first, second]],
    )
