"""Sparse models of a game: exact where the evaluations prove one, and the best found otherwise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from typing import TypeVar

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games.coalitions import as_masks
from gemfix_plugins.gemfix.sparse import tuning
from gemfix_plugins.gemfix.sparse.checks import has_structure, is_uneven, is_whole, trusted_terms
from gemfix_plugins.gemfix.sparse.least_squares import LeastSquares
from gemfix_plugins.gemfix.sparse.proof import is_beyond_chance, proven_fit
from gemfix_plugins.gemfix.sparse.rules import Literals, mobius_terms
from gemfix_plugins.gemfix.sparse.screening import (
    entropy,
    exact_within,
    may_be_sparse,
    rounding_error,
    saturates,
    without_repeats,
)
from gemfix_plugins.gemfix.sparse.search import Plan, search
from gemfix_plugins.threads import one_blas_thread

EXACT_PLANS = (
    Plan(limit=tuning.EXACT_RULES, favour_small=True),
    Plan(limit=tuning.EXACT_RULES, absences=True),
)
SPARSE_PLAN = Plan(limit=tuning.NOISY_RULES)
DENSE_PLAN = Plan(limit=tuning.DENSE_RULES, patience=1, price=tuning.DENSE_PRICE)


@dataclass(frozen=True, eq=False)
class SparseModel:
    """``v(S)`` is about `intercept` plus the weights of the terms inside S.

    Attributes
    ----------
    terms, weights, std
        One row per term, main effects included, with its weight and standard error.
    exact
        Whether the model predicts each evaluation from the others, to rounding, and no slightly
        different set of terms does.
    dense
        Whether what is left over is more than plain noise. A weight then stands in for the terms
        left out as well, and is no Möbius coefficient.
    absent
        If set, the players that each term needs to be absent. The terms are then rules.
    """

    intercept: float
    terms: Masks
    weights: Floats
    std: Floats
    residual_std: float
    exact: bool
    dense: bool = False
    absent: Masks | None = None


Found = TypeVar("Found", SparseModel, SparseModel | None)


def _at_unit_scale(find: Callable[[Masks, Floats], Found]) -> Callable[[Masks, Floats], Found]:
    """Search values scaled by a power of two, which is exact and keeps their squares in range."""

    @wraps(find)
    def scaled(coalitions: Masks, values: Floats) -> Found:
        unit = 2.0 ** int(np.frexp(np.ptp(values))[1])
        with one_blas_thread():
            model = find(coalitions, values / unit)
        if model is None:
            return model
        sized = ("intercept", "weights", "std", "residual_std")
        return replace(model, **{name: getattr(model, name) * unit for name in sized})

    return scaled


@_at_unit_scale
def find_terms(coalitions: Masks, values: Floats) -> SparseModel:
    """The few terms that a sparse description of the evaluations needs."""
    if model := exact_model(coalitions, values):
        return model
    coalitions, values = without_repeats(coalitions, values) or (coalitions, values)
    literals = Literals(coalitions, absences=False)
    terms, perfect = search(coalitions, values, SPARSE_PLAN)
    # Enough terms fit any game of few values, such as a rare event, and mean nothing.
    lucky = (
        sum(len(term) > 1 for term in terms) > 2
        and entropy(values) < 1
        and not (perfect and is_beyond_chance(literals, terms, values))
    )
    if lucky:
        terms, perfect = [term for term in terms if len(term) == 1], False
    fit = LeastSquares(literals, terms, values)
    terms = trusted_terms(coalitions, fit)
    structured = not perfect and has_structure(coalitions, fit.residual)
    dense = structured or (not perfect and is_uneven(coalitions, fit.residual))
    if structured and not lucky:
        weaker, _ = search(coalitions, values, DENSE_PLAN)
        terms += [term for term in weaker if term not in terms and is_whole(coalitions, term)]
    fit = LeastSquares(literals, terms, values)
    return SparseModel(
        intercept=float(fit.weights[0]),
        terms=as_masks(fit.rules[1:], coalitions.shape[1]),
        weights=fit.weights[1:],
        std=fit.std[1:],
        residual_std=fit.residual_std,
        exact=False,
        dense=dense,
    )


@_at_unit_scale
def exact_model(coalitions: Masks, values: Floats) -> SparseModel | None:
    """An exact model if one is found. Most dense or noisy games are refused without a search."""
    model = _by_plans(coalitions, values, EXACT_PLANS)
    return model if model and model.exact else None


@_at_unit_scale
def quick_model(coalitions: Masks, values: Floats) -> SparseModel | None:
    """After a short search, an exact model or the best rules, such as the leaves of trees."""
    coalitions, values = coalitions[: tuning.SEARCHED_ROWS], values[: tuning.SEARCHED_ROWS]
    if saturates(values):
        return None
    limit = int(np.clip(len(values) // tuning.EVALUATIONS_PER_TERM, *tuning.QUICK_TERMS))
    terms = Plan(limit=limit, rows=tuning.QUICK_TERM_ROWS, favour_small=True)
    limit = int(np.clip(len(values) // tuning.EVALUATIONS_PER_LEAF, *tuning.QUICK_LEAVES))
    leaves = Plan(
        limit=limit,
        patience=1,
        longest=tuning.LONGEST_LEAF,
        rows=tuning.QUICK_LEAF_ROWS,
        absences=True,
    )
    return _by_plans(coalitions, values, [terms, leaves])


def _by_plans(coalitions: Masks, values: Floats, plans: Sequence[Plan]) -> SparseModel | None:
    distinct = without_repeats(coalitions, values)
    if distinct is None or not may_be_sparse(*distinct):
        return None
    coalitions, values = distinct
    literals, n_players = Literals(coalitions, absences=True), coalitions.shape[1]
    for plan in plans:
        rules, perfect = search(coalitions, values, plan)
        if perfect and (fit := proven_fit(literals, rules, values)):
            return _expanded(fit, n_players, rounding_error(values))
    fit = LeastSquares(literals, rules, values)
    present, absent = np.split(as_masks(fit.rules[1:], 2 * n_players), 2, axis=1)
    weights, std = fit.weights, fit.std[1:]
    return SparseModel(weights[0], present, weights[1:], std, fit.residual_std, False, True, absent)


def exact_weights(coalitions: Masks, values: Floats, terms: Masks) -> Floats | None:
    """The weights of terms that are already known, if rows are to spare and nothing is left."""
    if len(values) <= len(terms) + tuning.SPARE_ROWS:
        return None
    rules = [tuple(np.flatnonzero(term).tolist()) for term in terms]
    unit = np.ptp(values) or 1
    fit = LeastSquares(Literals(coalitions, absences=False), rules, values / unit)
    if len(fit.rules) <= len(rules) or unit * np.abs(fit.residual).max() > exact_within(values):
        return None
    weights = dict(zip(fit.rules, unit * fit.weights, strict=True))
    return np.array([weights[rule] for rule in rules])


def _expanded(fit: LeastSquares, n_players: int, rounding: float) -> SparseModel:
    found = mobius_terms(fit.rules, fit.weights, n_players)
    intercept = found.pop(())
    # Terms that cancel between rules leave rounding behind. A main effect is real however small.
    own = {rule for rule in fit.rules if len(rule) == 1}
    kept = {term: w for term, w in found.items() if abs(w) > 4 * rounding or term in own}
    weights = np.array(list(kept.values()))
    terms = as_masks(list(kept), n_players)
    return SparseModel(intercept, terms, weights, np.zeros_like(weights), fit.residual_std, True)
