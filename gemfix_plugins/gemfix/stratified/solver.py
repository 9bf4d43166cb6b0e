"""From the strata's evaluations to an answer."""

from dataclasses import replace
from math import comb
from typing import NamedTuple

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.gemfix.estimates import Answer, adding_up
from gemfix_plugins.gemfix.evaluations import leading_outputs
from gemfix_plugins.gemfix.sparse import exact_within, rounding_error
from gemfix_plugins.gemfix.stratified import tuning
from gemfix_plugins.gemfix.stratified.exact import exact_lines, sparse_strata
from gemfix_plugins.gemfix.stratified.fit import StratifiedFit, Structure
from gemfix_plugins.gemfix.stratified.sample import Block, StratifiedSample
from gemfix_plugins.gemfix.stratified.values import estimate_values
from gemfix_plugins.threads import one_blas_thread

_INSPECTED_VALUES = 256


class _Solution(NamedTuple):
    """One output's values by stratum and the error of their mean, in multiples of `unit`."""

    unit: float
    values: Floats
    std: Floats
    structure: Structure
    solver: str


@one_blas_thread()
def solve(sample: StratifiedSample) -> Answer:
    strata, population, outputs = sample.strata, sample.population, sample.outputs
    flat = outputs.T.reshape(outputs.shape[-1], -1)
    inspected = flat[:, :: flat.shape[1] // _INSPECTED_VALUES | 1]
    leaders, _ = leading_outputs(inspected.T)
    factors = np.ones(len(leaders))
    if len(np.unique(leaders)) < len(leaders):  # outputs may part where they were not inspected
        leaders, factors = leading_outputs(flat.T)
    some = np.c_[flat.min(1), flat.max(1), inspected]
    solutions = {k: _solve_output(sample, k, some[k]) for k in np.unique(leaders).tolist()}
    offsets = np.broadcast_to(strata.offsets, (*population.live.shape, len(leaders)))
    values, std = np.zeros((2, *offsets.shape[1:]))
    scales = factors * [solutions[leader].unit for leader in leaders]
    for k, (leader, scale) in enumerate(zip(leaders, scales, strict=True)):
        by_stratum = scale * solutions[leader].values + offsets[..., k]
        values[:, k] = population.weights @ by_stratum
        std[:, k] = np.hypot(scale * solutions[leader].std, population.sampling_error(by_stratum))

    full, empty = sample.ends()
    base = empty - population.weights @ offsets.sum(1)
    values = adding_up(values, full - base)
    fits = [
        StratifiedFit(solutions[leader].structure, float(scale), own)
        for leader, scale, own in zip(leaders, scales, values.T, strict=True)
    ]
    solvers = ", ".join(dict.fromkeys(solution.solver for solution in solutions.values()))
    route = f"stratified design + {solvers}"
    return Answer(values, np.hypot(std, strata.offset_std), base, route, fits, outputs, None)


def _solve_output(sample: StratifiedSample, output: int, some: Floats) -> _Solution:
    """`some` of the output's values, its extremes among them, show its range and its precision."""
    population = sample.population
    unit = 2.0 ** int(np.frexp(spread := np.ptp(some))[1])
    rounding, tolerance = rounding_error(some) / unit, exact_within(some) / unit
    blocks = [block.output(output, unit) for block in sample.blocks]
    noise = sample.strata.whole.noise
    noise = np.zeros(1) if noise is None else noise[output] / unit

    largest = _largest(blocks, len(population.live))
    sparse = sparse_strata([] if noise.any() else largest, population.live, tolerance)
    slopes, solved = sparse.shapley(), sparse.solved.copy()
    for block in [] if noise.any() else _without(largest, solved):
        is_line, lines = exact_lines(block, tolerance)
        slopes[block.take(is_line).cells] = lines[is_line]
        solved[block.strata[is_line]] = True
    values, rough_slopes, variances = estimate_values(
        _without(blocks, solved), sample.covariates, noise**2 / population.weights
    )
    values += slopes * population.live
    slopes += rough_slopes

    std = np.sqrt(population.weights**2 @ variances)
    longest = int(sparse.terms.sum(1).max(initial=1)) if sparse.solved.any() else 1
    unseen = _unseen_rules(blocks, population.weights, longest) * spread / unit
    std = np.hypot(std, np.hypot(rounding, unseen))
    precision = np.float32 if variances.any() else float
    kept = [_less_line(b, slopes, precision) for b in _without(largest, sparse.solved)]
    structure = Structure(
        population, sparse, kept, np.mean(values**2, axis=0), rounding, noise.item()
    )
    solver = "Gaussian process" if variances.any() else "exact strata"
    return _Solution(unit, values, std, structure, solver)


def _without(blocks: list[Block], left_out: Masks) -> list[Block]:
    if not left_out.any():
        return blocks
    return [b.take(~left_out[b.strata]) for b in blocks if not left_out[b.strata].all()]


def _largest(blocks: list[Block], n_strata: int) -> list[Block]:
    """Each stratum in just one block: the one that says most about it."""
    kept, seen = [], np.zeros(n_strata, bool)
    for block in sorted(blocks, key=lambda b: (not b.design.complete, -b.design.count)):
        kept += _without([block], seen)
        seen[block.strata] = True
    return kept


def _less_line(block: Block, slopes: Floats, precision: type) -> Block:
    odd = block.odd - slopes[block.cells] @ block.design.signs.T / 2
    return replace(block, odd=odd.astype(precision), even=block.even.astype(precision))


def _unseen_rules(blocks: list[Block], weights: Floats, order: int) -> float:
    """The standard error from rules as large as the game's range that no coalition has met.

    One kind holds in every stratum. The other has the `order` of the longest term that an exact
    fit has found, and holds in single strata.
    """
    evaluations, sampled = np.zeros(len(weights)), weights.copy()
    for block in blocks:
        evaluations[block.strata] += 2 * block.design.count
        sampled[block.strata] *= not block.design.complete
    everywhere = sampled.sum() * _rule_error(tuning.ORDINARY_RULE, evaluations.sum())
    return float(np.hypot.reduce(np.r_[everywhere, sampled * _rule_error(order, evaluations)]))


def _rule_error(order: int, evaluations: Floats) -> Floats:
    """For a rule that needs half of its members present, and the others absent."""
    ways = comb(order, order // 2)
    missed = np.exp(-evaluations / ((order + 1) * ways))
    return 2 / (order * ways) * np.sqrt(missed) * (missed > tuning.RULE_MISSED)
