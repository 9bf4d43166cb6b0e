"""The Shapley interaction index of every pair, from the even parts of the strata."""

from dataclasses import replace
from math import comb
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gemfix.stratified import tuning
from gemfix_plugins.gemfix.stratified.exact import SparseStrata
from gemfix_plugins.gemfix.stratified.sample import Block, SamplingFrame
from gemfix_plugins.results.closed_form import MobiusSum

_CELLS_AT_ONCE = 2**19
_LOG_SCALES = (-12.0, 3.0)  # where the prior's scale is sought, around that of the estimates


class Pairs(NamedTuple):
    """The estimates, their variance before and after shrinking, and what that `kept` and `took`."""

    values: Floats
    noise: Floats
    variances: Floats
    kept: Floats
    took: Floats


def estimate_pairs(blocks: list[Block], frame: SamplingFrame, relevance: Floats) -> Pairs:
    """Nearly unbiased estimates, then shrunk. `relevance` is each player's mean squared value.

    What the sampled strata have in common is a control variate for the next pass. Only what it
    leaves has an error, and a bias that no mean over strata would remove.
    """
    sampled, shape = [b for b in blocks if not b.design.complete], prior_shape(relevance)
    weights = np.zeros(len(frame.weights))
    for block in sampled:
        weights[block.strata] = frame.weights[block.strata]
    both_live = (frame.live.T * weights) @ frame.live
    scarcity = max((comb(b.design.width, 2) / b.design.count for b in sampled), default=0)
    inflation = float(np.interp(scarcity, (0, 1), tuning.PAIR_INFLATION))
    found = shrunk(*_indices(sampled, frame), shape, inflation)
    # Where pairs outnumber coalitions, a full step would feed its own noise back.
    seen = sum(len(b.strata) * b.design.count / comb(b.design.width, 2) for b in sampled)
    for _ in range(tuning.PAIR_PASSES * bool(sampled)):
        control = found.values * (seen / (1 + seen)) ** tuning.PAIR_DAMPING
        common = control / np.where(both_live > 0, both_live, np.inf)
        left, noise = _indices([_less_pairs(block, common, frame) for block in sampled], frame)
        found = shrunk(control + left, noise, shape, inflation)
    exact, _ = _indices([b for b in blocks if b.design.complete], frame)
    return found._replace(values=found.values + _mirrored(exact))


def _indices(blocks: list[Block], frame: SamplingFrame) -> tuple[Floats, Floats]:
    """What these strata add to every pair, and its variance."""
    total, noise = np.zeros((2, frame.live.shape[1], frame.live.shape[1]))
    for block in blocks:
        design, weights = block.design, frame.weights[block.strata]
        mapping, duals = design.index_map(2), design.duals(block.even, 0)
        live = frame.live[block.strata].astype(float)
        total += _summed(block, weights[:, None].astype(duals.dtype) * duals, mapping.table, live)
        if design.pair_bias_table is not None:
            total += _summed(block, weights[:, None] * block.even, design.pair_bias_table, live)
        noise += (live.T * weights**2 * (duals**2 @ mapping.leverages)) @ live
    return total, noise


def _less_pairs(block: Block, pairs: Floats, frame: SamplingFrame) -> Block:
    """The even part of a game of pairs is minus half the sum of those that a coalition splits."""
    even, sides = block.even.copy(), block.pairs.astype(block.even.dtype)
    pairs, others = pairs.astype(even.dtype), 1 - sides
    live, step = frame.live[block.cells], max(_CELLS_AT_ONCE // sides.size, 1)
    for some in (slice(at, at + step) for at in range(0, len(even), step)):
        players, kept = block.players[some], live[some]
        own = pairs[players[..., None], players[:, None]] * (kept[..., None] & kept[:, None])
        even[some] += np.vecdot(sides @ own, others) / 2
    return replace(block, even=even)


def prior_shape(relevance: Floats) -> Floats:
    """A pair's prior variance, up to a scale."""
    shares = (
        relevance / (relevance.mean() or 1) + tuning.RELEVANCE_FLOOR
    ) ** tuning.RELEVANCE_POWER
    return np.outer(shares, shares)


def shrunk(sampled: Floats, noise: Floats, shape: Floats, inflation: float) -> Pairs:
    """The `sampled` estimates, which have this `noise`, drawn towards zero."""
    noisy, kept = np.triu(noise > 0, 1), np.ones_like(noise)
    if noisy.any():
        kept[noisy] = _shrinkage(sampled[noisy], noise[noisy], shape[noisy])
    found = kept * sampled, noise, inflation * kept * noise, kept, (1 - kept) * sampled
    return Pairs(*map(_mirrored, found))


def sampling_variance(blocks: list[Block], frame: SamplingFrame, sparse: SparseStrata) -> Floats:
    """Of the pairs, if the strata sample the background, by the method of random groups."""
    scales, n_players = frame.weights * np.sqrt(frame.unsampled), frame.live.shape[1]
    if (count := min(int(np.count_nonzero(scales)), tuning.RANDOM_GROUPS)) < 2:
        return np.zeros((n_players, n_players))
    groups, live = np.cumsum(scales > 0) % count, frame.live.astype(float)
    sums, squares, crossed = np.zeros((3, n_players, n_players))
    shares = np.bincount(groups, scales) / scales.sum()
    for group, share in enumerate(shares):
        weights = scales * (groups == group)
        total = MobiusSum(sparse.terms, weights @ sparse.weights).pairs()
        for block in (block.take(weights[block.strata] > 0) for block in blocks):
            if len(block.strata):
                design = block.design
                duals = weights[block.strata, None] * design.duals(block.even, 0)
                total += _summed(block, duals, design.index_map(2).table, live[block.strata])
        sums, squares, crossed = sums + total, squares + total**2, crossed + share * total
    scatter = squares - 2 * sums * crossed + sums**2 * (shares @ shares)
    return _mirrored(np.maximum(scatter, 0) * count / (count - 1))


def _mirrored(table: Floats) -> Floats:
    upper = np.triu(table, 1)
    return upper + upper.T


def _summed(block: Block, duals: Floats, table: Floats, live: Floats) -> Floats:
    """Every pair's index, summed over the strata in which both players are `live`."""
    n_players, signs = live.shape[1], block.design.signs.astype(duals.dtype)
    count, width = signs.shape
    # A weight by count is a constant, plus a multiple of each sign and of their product.
    neither, one, both = table.T / 4
    singles = (duals * (both - neither)) @ signs + duals @ (neither + 2 * one + both)[:, None] / 2
    products = (duals * (neither - 2 * one + both)).astype(signs.dtype)
    total, step = np.zeros(n_players**2), max(_CELLS_AT_ONCE // (count * width), 1)
    for some in (slice(at, at + step) for at in range(0, len(duals), step)):
        pairs = (signs.T * products[some, None]).reshape(-1, count) @ signs
        pairs = pairs.reshape(-1, width, width) + (singles[some, None] + singles[some, :, None])
        players = block.players[some].astype(np.intp)
        kept = np.take_along_axis(live[some], players, 1)
        pairs *= kept[:, None] * kept[..., None]
        np.add.at(total, (players[:, None] * n_players + players[..., None]).ravel(), pairs.ravel())
    return total.reshape(n_players, n_players)


def _shrinkage(estimates: Floats, noise: Floats, shape: Floats) -> Floats:
    """Empirical Bayes: the prior variances have this `shape`, and the likeliest scale."""
    squares = estimates**2
    shape = shape * (squares.sum() + noise.sum()) / shape.sum()

    def deviance(log_scale: float) -> float:
        variances = np.exp(log_scale) * shape + noise
        # The last term keeps the scale off zero, where every pair would be zero for certain.
        return float(np.sum(np.log(variances) + squares / variances) - log_scale)

    best = minimize_scalar(deviance, bounds=_LOG_SCALES, options={"xatol": 0.05})
    prior = np.maximum(np.exp(best.x) * shape, squares - tuning.CLEAR_SIGNAL**2 * noise)
    return prior / (prior + noise)
