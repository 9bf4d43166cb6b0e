"""Shapley values of each output, by the most exact route that its evaluations allow."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gemfix.evaluations import Evaluations, leading_outputs
from gemfix_plugins.gemfix.gp import (
    Observed,
    Points,
    Posterior,
    Prior,
    Rules,
    capacity,
    learn,
    rough_slopes,
)
from gemfix_plugins.gemfix.gp.algebra import cholesky, solve_factored
from gemfix_plugins.gemfix.remainder import regress_remainder
from gemfix_plugins.gemfix.sparse import SEARCHED_ROWS, SparseModel, quick_model, rounding_error
from gemfix_plugins.results.closed_form import MobiusSum, PointSum, coalition_weights

ROWS_TO_LEARN_FROM = 512
MOST_PRECISE_OUTPUTS = 3
_SPARE_ROWS = 8


class Estimate(NamedTuple):
    """For one output, or with a last axis for several."""

    values: Floats
    std: Floats
    base: Any


def estimate_outputs(known: Evaluations, guides: dict[int, Prior]) -> Estimate:
    """`guides` are priors from earlier evaluations, by output."""
    leaders, factors = leading_outputs(known.outputs)
    found = dict(_each_output(known, np.unique(leaders).tolist(), guides))
    values, std, base = (
        np.array(column).T for column in zip(*map(found.get, leaders), strict=True)
    )
    anchors = known.outputs[0]
    values, base = values * factors, anchors + (base - anchors[leaders]) * factors

    # Evaluated ends hold exactly, whatever rounding the solve has left.
    sizes = known.coalitions.sum(1)
    base = next(iter(known.outputs[sizes == 0]), base)
    for full in known.outputs[sizes == known.n_players]:
        values = adding_up(values, full - base)
    return Estimate(values, std * np.abs(factors), base)


def _each_output(
    known: Evaluations, outputs: list[int], guides: dict[int, Prior]
) -> Iterator[tuple[int, Estimate]]:
    searching = known.errors is None  # a sampled background's error would dwarf a search's gain
    for k in outputs:
        one, model = known.output(k), None
        exact = _enumerated(one) or least_squares(one)
        if searching and not exact:
            model = quick_model(one.coalitions[:SEARCHED_ROWS], one.values[:SEARCHED_ROWS])
        if model and model.exact:
            exact = _sparse(one, model)
        elif model:
            searching = False  # the other outputs would fail as slowly
        yield k, exact or _learned(one, guides.get(k), model, len(outputs))


def adding_up(values: Floats, totals: Floats) -> Floats:
    """`values` with what they lack of `totals` shared out by size."""
    shares = np.abs(values) + ~values.any(0)
    return values + shares / shares.sum(0) * (totals - values.sum(0))


def _enumerated(known: Evaluations) -> Estimate | None:
    if not known.complete:
        return None
    sizes = known.coalitions.sum(1)
    base, std = known.values[sizes.argmin()], np.zeros(known.n_players)
    if not known.n_players:
        return Estimate(std, std, base)
    if known.uncertain:
        weights = np.r_[coalition_weights("shapley", known.n_players - 1), 0]
        std = known.spread(
            np.where(known.coalitions, weights[sizes - 1, None], -weights[sizes, None])
        )
    return Estimate(PointSum(known.coalitions, known.values - base).shapley(), std, base)


def least_squares(known: Evaluations) -> Estimate | None:
    """Least squares, if it leaves nothing over. Pair terms cancel from the odd part."""
    observed = known.observed()
    design, targets = observed.points.signs, observed.targets
    if not known.paired:
        design = np.c_[design, np.ones(len(design))]
    # With no rows to spare, the even part is the only evidence.
    spare = 0 if known.looks_additive else min(_SPARE_ROWS, known.n_players - 1)
    if len(design) < design.shape[1] + spare:
        return None
    # A trace of ridge, refined away, gives the shortest slopes if some players never part.
    ridge = 1e-10 * len(design)
    factor = cholesky(design.T @ design + ridge * np.eye(design.shape[1]))
    slopes = np.zeros(len(factor))
    for _ in range(3):
        slopes += solve_factored(factor, (targets - design @ slopes) @ design)
    if np.abs(targets - design @ slopes).max() > 8 * rounding_error(known.values) / observed.unit:
        return None
    values = 2 * observed.unit * slopes[: known.n_players]
    base = (
        known.values[1]
        if known.paired
        else observed.centre + observed.unit * slopes[-1] - values.sum() / 2
    )
    unknown = ridge * solve_factored(factor, np.eye(len(factor))).diagonal()[: known.n_players]
    doubt = np.sqrt(unknown * (unknown > 1e-3)) * np.abs(values).max()
    return Estimate(values, np.hypot(doubt, _linear_spread(known)), base)


def _sparse(known: Evaluations, model: SparseModel) -> Estimate | None:
    game = MobiusSum(model.terms, model.weights)
    missed = known.values - model.intercept - game.at(known.coalitions)
    if np.abs(missed).max() > 64 * rounding_error(known.values):
        return None
    return Estimate(game.shapley(), _linear_spread(known), model.intercept)


def _linear_spread(known: Evaluations) -> Floats:
    """The error of a fit that leaves only rounding."""
    std = np.full(known.n_players, rounding_error(known.values))
    if not known.uncertain:
        return std
    signs = known.observed(whole=True).points.signs
    return np.hypot(std, known.spread(2 * np.linalg.pinv(signs - signs.mean(0)).T))


def _learned(
    known: Evaluations, guide: Prior | None, model: SparseModel | None, n_outputs: int
) -> Estimate:
    """Outputs share one allowance of time: many learn from fewer rows, in single precision."""
    rows = max(int(ROWS_TO_LEARN_FROM / n_outputs**0.5), 128)
    precision = float if n_outputs <= MOST_PRECISE_OUTPUTS else np.float32
    observed = known.observed()
    head = replace(observed.head(capacity(known.n_players)), precision=precision)
    if guide is None and len(head.targets) < 2 * known.n_players:
        guide = learn(head, rough_slopes(head), rows=rows)  # a line alone says too little
    rules = [_rules(model, head)] if model and not model.exact else []
    posterior = Posterior(learn(head, rough_slopes(head, guide), rules, rows), head)
    values, std = posterior.shapley, posterior.shapley_std
    if len(head.values) < len(known.values):
        values, std = regress_remainder(posterior, observed)
    if observed.follows_size:
        values = np.full_like(values, values.mean())  # nothing tells the players apart
    std = np.hypot(std, known.spread(head.on_values(posterior.shapley_weights)))
    return Estimate(values, std, known.values[1] if known.paired else posterior.base_value)


def _rules(model: SparseModel, observed: Observed) -> Rules:
    """The rules as a kernel, less those on so few coalitions that they may be chance."""
    literals = model.terms.astype(float) - model.absent
    orders = np.abs(literals).sum(1)
    holds = np.sum(Points.of(observed.coalitions).signs @ literals.T == orders, axis=0)
    # The odd part of a shorter rule is a line, which the prior has already.
    kept = (orders > 2 * observed.paired) & (holds >= _SPARE_ROWS)
    variances = 30 * (model.weights[kept] / observed.unit) ** 2
    return Rules(literals[kept], variances, observed.paired)
