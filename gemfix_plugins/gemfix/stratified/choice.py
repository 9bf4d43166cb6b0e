"""Choose a design's coalitions greedily, to shrink the variance of the Shapley values."""

import numpy as np

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games.coalitions import draw_pairs, pair_keys
from gemfix_plugins.gemfix.stratified import tuning
from gemfix_plugins.gemfix.stratified.kernel import Kernel

_TIE_BREAK = 1e-6  # symmetric candidates gain alike, and rounding should not choose among them


def choose_pairs(start: Masks, count: int) -> Masks:
    """One side of each of `count` complementary pairs: those of `start`, and then new ones.

    All sizes get equal shares. A free choice would favour a few sizes, and leave a bias that no
    mean over strata removes.
    """
    rng, width = np.random.default_rng(0), start.shape[1]
    drawn = draw_pairs(width, count - 1, rng)
    if width > tuning.WIDEST_CHOSEN and len(start) == 1:
        return np.vstack([start, drawn])
    offered = rng.permutation(draw_pairs(width, tuning.OFFERED_PER_PICK * count, rng))
    offered = offered[~np.isin(pair_keys(offered), pair_keys(start))]
    sizes, held = drawn.sum(1), np.bincount(start.sum(1), minlength=width)
    wanted = rng.permutation(sizes[_ranks(sizes) >= held[sizes]])[: count - len(start)]
    if width > tuning.WIDEST_CHOSEN:
        sizes = offered.sum(1)
        return np.vstack([start, offered[_ranks(sizes) < np.bincount(wanted, None, width)[sizes]]])
    n_rounds = -(-(len(wanted) + 1) // tuning.PICKS_PER_ROUND)
    offered_in, wanted_in = _rounds(offered.sum(1), n_rounds), _rounds(wanted, n_rounds)
    chosen = start
    for turn in range(n_rounds):
        candidates = offered[offered_in == turn]
        picks = _pick(chosen, candidates, wanted[wanted_in == turn])
        chosen = np.vstack([chosen, candidates[picks]])
    return chosen


def _rounds(sizes: Indices, n_rounds: int) -> Indices:
    """Assign the coalitions of each size to the rounds in turn."""
    return (_ranks(sizes) + sizes) % n_rounds


def _ranks(sizes: Indices) -> Indices:
    """How many coalitions of its size come before each."""
    order = np.argsort(sizes, kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(sizes)) - np.searchsorted(sizes[order], sizes[order])
    return places


def _pick(chosen: Masks, candidates: Masks, wanted: Indices) -> list[int]:
    """The best candidate of each wanted size, by a pivoted Cholesky factorisation."""
    gram, covariance = _posterior(chosen, candidates)
    sizes, variances = candidates.sum(1), gram.diagonal() + tuning.NUGGET
    factor = np.zeros((len(wanted), len(gram)))
    picks: list[int] = []
    for step, size in enumerate(wanted):
        open_ = np.flatnonzero(sizes == size)
        left = covariance[open_] - factor[:step, open_].T @ covariance[picks]
        gains = np.square(left).sum(1) / variances[open_] * (1 + _TIE_BREAK * open_)
        pick = int(open_[gains.argmax()])
        deviation = np.sqrt(variances[pick])
        factor[step] = (gram[pick] - factor[:step, pick] @ factor[:step]) / deviation
        covariance[pick] = left[gains.argmax()] / deviation
        variances -= factor[step] ** 2
        sizes[pick] = -1
        picks.append(pick)
    return picks


def _posterior(chosen: Masks, candidates: Masks) -> tuple[Floats, Floats]:
    """The candidates' covariance with each other and with the Shapley values, given `chosen`."""
    kernel, known, offered = Kernel(chosen.shape[1]), 2.0 * chosen - 1, 2.0 * candidates - 1

    def with_values(coalitions: Masks) -> Floats:
        table = kernel.covariance(coalitions.sum(1), 1, "shapley")
        return np.where(coalitions, table[:, 1:], table[:, :1])

    between = kernel.gram(known, offered, 1)
    gram = kernel.gram(known, known, 1) + tuning.NUGGET * np.eye(len(known))
    weights = np.linalg.solve(gram, between).T
    return (
        kernel.gram(offered, offered, 1) - weights @ between,
        with_values(candidates) - weights @ with_values(chosen),
    )
