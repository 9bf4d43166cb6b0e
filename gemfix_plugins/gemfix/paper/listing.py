"""Algorithm 1's list of interactions, by best-first search in place of a loop over subsets."""

from heapq import heappop, heappush, heappushpop
from math import inf
from time import monotonic

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.gemfix.paper.theorems import mobius_coefficients
from gemfix_plugins.results import Term

MAX_TERMS = 1024
MAX_VISITS = 10_000


def significant_terms(
    coalitions: Masks, alpha: Floats, threshold: float, time_limit: float | None
) -> list[Term]:
    """The largest Möbius coefficients of order two and up that exceed `threshold`.

    No superset of A can exceed the larger of the positive and the negative α above A. Sets are
    visited in the order of that bound, and each is extended by later players only.
    """
    deadline = monotonic() + (inf if time_limit is None else time_limit)
    members = np.ascontiguousarray(coalitions.T)
    by_sign = np.maximum([alpha, -alpha], 0)
    frontier: list[tuple[float, tuple[int, ...]]] = [(-inf, ())]
    best: list[tuple[float, Term]] = []
    for _ in range(MAX_VISITS):
        floor = best[0][0] if len(best) == MAX_TERMS else threshold
        if not frontier or -frontier[0][0] <= floor or monotonic() >= deadline:
            break
        players = heappop(frontier)[1]
        first = players[-1] + 1 if players else 0
        rows = members[list(players)].all(0)
        gains, losses = mobius_coefficients(coalitions[rows, first:], by_sign[:, rows])
        bounds = np.maximum(gains, losses)
        for step in np.flatnonzero(bounds > floor).tolist():
            term = Term((*players, first + step), float(gains[step] - losses[step]))
            heappush(frontier, (-float(bounds[step]), term.players))
            if players and abs(term.value) > floor:
                keep = heappushpop if len(best) == MAX_TERMS else heappush
                keep(best, (abs(term.value), term))
    return [term for _, term in sorted(best, reverse=True)]
