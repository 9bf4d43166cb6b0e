"""Strata that a line or a few Möbius terms give exactly."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games.coalitions import drop_repeats
from gemfix_plugins.gemfix.listing import members
from gemfix_plugins.gemfix.sparse import exact_model
from gemfix_plugins.gemfix.stratified import tuning
from gemfix_plugins.gemfix.stratified.sample import Block
from gemfix_plugins.results.closed_form import MobiusSum

_PAIRS_COMPARED = 128
_OFF_GRID = 1e-2
_LEAST_PIVOT = 1e-4  # of a design of zeros and ones that has full rank


@dataclass(frozen=True, eq=False)
class SparseStrata:
    """The games of the `solved` strata: `weights` is ``(strata, terms)``, and zero for the rest.

    If none is solved, `terms` are those that a search found in some of them.
    """

    terms: Masks
    weights: Floats
    solved: Masks

    @classmethod
    def none(cls, n_strata: int, n_players: int) -> "SparseStrata":
        terms = np.zeros((0, n_players), bool)
        return cls(terms, np.zeros((n_strata, 0)), np.zeros(n_strata, bool))

    def shapley(self) -> Floats:
        return self.weights / self.terms.sum(1) @ self.terms

    def of(self, sets: Sequence[tuple[int, ...]]) -> Floats:
        """``(strata, sets)``: the weights of some sets, which are zero if they are no terms."""
        places = {members(term): at for at, term in enumerate(self.terms)}
        return np.pad(self.weights, [(0, 0), (0, 1)])[:, [places.get(each, -1) for each in sets]]


def exact_lines(block: Block, tolerance: Floats) -> tuple[Masks, Floats]:
    """The strata whose odd part is a line, as it is without terms past pairs, and its slopes."""
    design = block.design
    if design.complete or design.count < design.width or design.to_slopes is None:
        return np.zeros(len(block.strata), bool), np.zeros(block.players.shape)
    slopes = block.odd @ design.to_slopes
    is_line = np.abs(block.odd - slopes @ design.signs.T / 2).max(1) <= tolerance
    if design.count < design.width + min(tuning.SPARE_PAIRS, design.width - 1):
        # With no pairs to spare, the evidence is an even part that is flat, and not as a vote's is.
        is_line &= np.abs(block.even).max(1) <= tolerance
        is_line &= np.ptp(np.abs(block.odd), axis=1) > tolerance
    return is_line, slopes


def sparse_strata(blocks: list[Block], live: Masks, tolerance: float) -> SparseStrata:
    """Strata share most terms, so a few searches serve all.

    The stratum whose sums tie least goes first. A dense model nearly always has one with no ties,
    which is refused at no cost. Either every sampled stratum is solved or none is: one that has
    merely not met a term that others have would pass for exact, and bias the mean.
    """
    n_strata, n_players = live.shape
    if not (ranked := _hardest_first(blocks, tolerance)):
        return SparseStrata.none(n_strata, n_players)
    terms, solved, searches = np.eye(n_players, dtype=bool), np.zeros(n_strata, bool), 0
    waiting, weights = deque(ranked), np.zeros((n_strata, n_players))
    while waiting:
        block, row = waiting.popleft()
        players, stratum = block.players[row], block.strata[row]
        coalitions = block.design.coalitions
        values = np.r_[block.even[row] + block.odd[row], block.even[row] - block.odd[row]]
        possible = ~terms[:, ~live[stratum]].any(1)
        if (fit := _least_squares(coalitions, values, terms[possible][:, players])) is None:
            break
        if fit.largest_residual <= tolerance:
            weights[stratum, possible], solved[stratum] = fit.weights, True
            continue
        if searches == tuning.SEARCHED_STRATA or not (model := exact_model(coalitions, values)):
            break
        found = np.zeros((len(model.terms), n_players), bool)
        found[:, players] = model.terms
        terms, searches = drop_repeats(np.vstack([terms, found])), searches + 1
        waiting, weights = deque(ranked), np.zeros((n_strata, len(terms)))
    else:
        used = weights.any(0)
        return SparseStrata(terms[used], weights[:, used], solved)
    found = terms[n_players:]
    return SparseStrata(found, np.zeros((n_strata, len(found))), np.zeros(n_strata, bool))


def _hardest_first(blocks: list[Block], tolerance: float) -> list[tuple[Block, int]]:
    """The sampled strata, or none if their sums do not tie as those of a few terms do."""
    if not (blocks := [block for block in blocks if not block.design.complete]):
        return []
    count = min(_PAIRS_COMPARED, *(block.design.count for block in blocks))
    gaps = np.vstack([np.diff(np.sort(block.even[:, :count])) for block in blocks])
    order = np.argsort((gaps <= tolerance).sum(1), kind="stable")
    steps = gaps[order[0]][gaps[order[0]] > tolerance]
    if len(steps) == gaps.shape[1]:
        return []
    if len(steps) > tuning.FEW_LEVELS:
        multiples = steps / steps.min()
        if np.abs(multiples - np.rint(multiples)).max() < _OFF_GRID:
            return []  # they tie because they lie on a grid, as a forest's votes do
    strata = [(block, row) for block in blocks for row in range(len(block.strata))]
    return [strata[at] for at in order]


class _Fit(NamedTuple):
    weights: Floats
    largest_residual: float


def _least_squares(coalitions: Masks, values: Floats, terms: Masks) -> _Fit | None:
    """On known terms, if there is one solution and there are rows to spare."""
    if len(values) <= len(terms) + 2 * tuning.SPARE_PAIRS:
        return None
    design = MobiusSum(terms, np.zeros(len(terms))).inside(coalitions).astype(float)
    targets = values - values[len(values) // 2]
    factor, weights, failed = lapack.dposv(design.T @ design, targets @ design)
    if failed or factor.diagonal().min() < _LEAST_PIVOT:
        return None
    return _Fit(weights, np.abs(targets - design @ weights).max())
