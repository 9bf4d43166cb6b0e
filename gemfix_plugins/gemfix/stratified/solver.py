"""From the strata's evaluations to answers, for all the games of a sample at once."""

from dataclasses import replace
from math import comb
from typing import NamedTuple

import numpy as np

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.gemfix.estimates import Answer, adding_up, with_length
from gemfix_plugins.gemfix.sparse.tuning import RESIDUAL_ROUNDINGS
from gemfix_plugins.gemfix.stratified import tuning
from gemfix_plugins.gemfix.stratified.exact import exact_lines, sparse_strata
from gemfix_plugins.gemfix.stratified.fit import StratifiedFit, Structure
from gemfix_plugins.gemfix.stratified.outputs import Outputs, Scale
from gemfix_plugins.gemfix.stratified.sample import Block, StratifiedSample, by_game
from gemfix_plugins.gemfix.stratified.values import estimate_values
from gemfix_plugins.results.result import ERROR_DRAWS
from gemfix_plugins.threads import one_blas_thread


class _Solution(NamedTuple):
    """One output of one game, in its own unit."""

    values: Floats
    std: Floats
    error_draws: Floats
    structure: Structure
    solver: str


@one_blas_thread()
def solve(sample: StratifiedSample) -> list[Answer]:
    evaluated = list(map(sample.evaluated, range(len(sample.each))))
    kinds = [Outputs.of(own.T.reshape(own.shape[-1], -1)) for own in evaluated]
    solved = {
        output: _solve_output(sample, output, [kind.distinct.get(output) for kind in kinds])
        for output in set().union(*(kind.distinct for kind in kinds))
    }
    answers = []
    for game, (kind, full, base) in enumerate(zip(kinds, *sample.ends(), strict=True)):
        each = [solved[leader][game] for leader in kind.leaders.tolist()]
        values = np.column_stack([one.values for one in each]) * kind.factors
        values = adding_up(values, full - base)
        std = np.column_stack([one.std for one in each]) * kind.factors
        std = np.hypot(std, sample.each[game].shared_std)
        draws = np.stack([one.error_draws for one in each], axis=-1) * kind.factors
        structures = [one.structure for one in each]
        fits = list(map(StratifiedFit, structures, kind.factors.tolist(), values.T))
        route = "stratified design + " + ", ".join(dict.fromkeys(one.solver for one in each))
        answer = Answer(values, std, base, route, fits, evaluated[game], None, error_draws=draws)
        answers.append(answer._replace(evaluations=sample.count_evaluations(game)))
    return answers


def _solve_output(
    sample: StratifiedSample, output: int, scales: list[Scale | None]
) -> dict[int, _Solution]:
    """By game, for those that have a scale. The others need no fit of this output."""
    n_games, n_strata, _ = shape = sample.covariates.shape[:3]
    weights, live = sample.each[0].weights, sample.live
    units, spreads, roundings = np.array([scale or Scale(1, 0, 0) for scale in scales]).T
    is_unwanted = np.repeat([scale is None for scale in scales], n_strata)
    blocks = [block.output(output, units.repeat(n_strata)) for block in sample.blocks]
    blocks, tolerances = _without(blocks, is_unwanted), RESIDUAL_ROUNDINGS * roundings
    noises = [strata.whole.noise for strata in sample.each]
    noise = np.array([0 if own is None else own[output] for own in noises]) / units

    largest = _largest(blocks, len(live))
    own_blocks = by_game(largest, n_games, n_strata)
    sparse = [
        sparse_strata([] if noise[game] else own, sample.frames[game].live, tolerances[game])
        for game, own in enumerate(own_blocks)
    ]
    slopes = np.vstack([own.shapley() for own in sparse])
    is_sparse = np.concatenate([own.solved for own in sparse])
    solved = is_sparse.copy()
    for block in _without(largest, is_sparse | (noise > 0).repeat(n_strata)):
        is_line, lines = exact_lines(block, tolerances[block.strata // n_strata])
        slopes[block.take(is_line).cells] = lines[is_line]
        solved[block.strata[is_line]] = True
    estimate = estimate_values(
        _without(blocks, solved), sample.covariates, np.outer(noise**2, 1 / weights).ravel()
    )
    values, variances = (estimate.values + slopes * live).reshape(shape), estimate.variances
    slopes += estimate.slopes

    variances, errors = variances.reshape(shape), estimate.errors.reshape(shape)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (ERROR_DRAWS, n_strata))
    means, stds, draws = weights @ values, np.sqrt(weights**2 @ variances), signs * weights @ errors
    longest = np.array([own.terms.sum(1).max(initial=1) * own.solved.any() for own in sparse])
    is_estimated = np.count_nonzero(variances, (1, 2)) > 0
    unseen = _unseen_rules(blocks, weights, longest, is_estimated) * spreads
    kept = by_game([_less_line(b, slopes) for b in _without(largest, is_sparse)], *shape[:2])
    solutions = {}
    for game in np.flatnonzero(~is_unwanted[::n_strata]).tolist():
        frame = sample.frames[game]
        std = np.hypot(stds[game], np.hypot(roundings[game], unseen[game]))
        std = np.hypot(std, frame.sampling_error(values[game]))
        own = [
            block.in_precision(np.float32 if is_estimated[game] else float) for block in kept[game]
        ]
        facts = np.mean(values[game] ** 2, axis=0), roundings[game], noise[game], unseen[game]
        solutions[game] = _Solution(
            means[game],
            std,
            with_length(draws[game].T, std),
            Structure(frame, sparse[game], own, *facts),
            "Gaussian process" if is_estimated[game] else "exact strata",
        )
    return solutions


def _without(blocks: list[Block], left_out: Masks) -> list[Block]:
    if not left_out.any():
        return blocks
    return [b.take(~left_out[b.strata]) for b in blocks if not left_out[b.strata].all()]


def _largest(blocks: list[Block], n_strata: int) -> list[Block]:
    """Each stratum in just one block: the one that says most about it."""
    kept, seen = [], np.zeros(n_strata, bool)
    for block in sorted(blocks, key=lambda b: (not b.design.complete, -b.design.count)):
        kept += _without([block], seen) if seen[block.strata].any() else [block]
        seen[block.strata] = True
    return kept


def _less_line(block: Block, slopes: Floats) -> Block:
    return replace(block, odd=block.odd - slopes[block.cells] @ block.design.signs.T / 2)


def _unseen_rules(
    blocks: list[Block], weights: Floats, longest: Indices, is_estimated: Masks
) -> Floats:
    """Each game's standard error from rules as large as its range that no coalition has met.

    One kind holds in every stratum. One is as long as the `longest` term that an exact fit has
    found, and holds in any of them. The last is a rare event in a single stratum: only an exact
    fit with pairs to spare rules that out.
    """
    evaluations, sampled = np.zeros(len(longest) * len(weights)), np.tile(weights, len(longest))
    for block in blocks:
        evaluations[block.strata] += 2 * block.design.count
        sampled[block.strata] *= not block.design.complete
    evaluations, sampled = np.reshape([evaluations, sampled], (2, len(longest), -1))
    everywhere = sampled.sum(1) * _rule_error(tuning.ORDINARY_RULE, evaluations.sum(1))
    anywhere = sampled * np.array([*map(_rule_error, longest.clip(1).tolist(), list(evaluations))])
    chances = np.where(is_estimated[:, None], 1 / evaluations.clip(1), 0)
    rare = sampled * np.maximum(chances, _rule_error(tuning.SHORT_RULE, evaluations) / 2)
    return np.linalg.norm(np.c_[everywhere, anywhere, rare.max(1)], axis=1)


def _rule_error(order: int, evaluations: Floats) -> Floats:
    """For a rule that needs half of its members present, and the others absent."""
    ways = comb(order, order // 2)
    missed = np.exp(-evaluations / ((order + 1) * ways))
    return 2 / (order * ways) * np.sqrt(missed) * (missed > tuning.RULE_MISSED)
