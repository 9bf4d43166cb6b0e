"""Sparse models of a game: exact where the evaluations prove one, and the best found otherwise."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, TypeVar

import numpy as np

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games.coalitions import as_masks
from gemfix_plugins.gemfix.sparse import tuning
from gemfix_plugins.gemfix.sparse.checks import has_structure, is_uneven, is_whole, trusted_terms
from gemfix_plugins.gemfix.sparse.least_squares import LeastSquares
from gemfix_plugins.gemfix.sparse.proof import proven_fit
from gemfix_plugins.gemfix.sparse.rules import Literals, mobius_terms
from gemfix_plugins.gemfix.sparse.screening import (
    entropy,
    rounding_error,
    saturates,
    tied_share,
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

Found = TypeVar("Found", "SparseModel", "SparseModel | None")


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
    perfect
        Whether rules that could not be proven exact still left only rounding.
    """

    intercept: float
    terms: Masks
    weights: Floats
    std: Floats
    residual_std: float
    exact: bool
    dense: bool = False
    absent: Masks | None = None
    perfect: bool = False

    @property
    def orders(self) -> Indices:
        return (self.terms if self.absent is None else self.terms | self.absent).sum(1)

    def scaled(self, factor: float) -> "SparseModel":
        """The model of the values times `factor`."""
        return replace(
            self,
            intercept=self.intercept * factor,
            weights=self.weights * factor,
            std=self.std * abs(factor),
            residual_std=self.residual_std * abs(factor),
        )


def _at_unit_scale(find: Callable[..., Found]) -> Callable[..., Found]:
    """Search values scaled by a power of two, which is exact and keeps their squares in range."""

    @wraps(find)
    @one_blas_thread()
    def scaled(coalitions: Masks, values: Floats, *more: Any) -> Any:
        unit = 2.0 ** int(np.frexp(np.ptp(values))[1])
        model = find(coalitions, values / unit, *more)
        return model and model.scaled(unit)

    return scaled


@_at_unit_scale
def find_terms(
    coalitions: Masks, values: Floats, earlier: SparseModel | None = None
) -> SparseModel:
    """The few terms that a sparse description of the evaluations needs.

    `earlier` is an inexact `quick_model`. The search for an exact one is then not made again.
    """
    if earlier is None and (model := exact_model(coalitions, values)):
        return model
    coalitions, values = without_repeats(coalitions, values) or (coalitions, values)
    literals = Literals(coalitions, absences=False)
    if earlier and earlier.perfect and not np.any(earlier.absent):
        terms, perfect = [tuple(np.flatnonzero(term).tolist()) for term in earlier.terms], True
    else:
        terms, perfect = search(coalitions, values, SPARSE_PLAN)
        if perfect and (proven := proven_fit(Literals(coalitions, absences=True), terms, values)):
            return _expanded(proven, coalitions.shape[1], rounding_error(values))
    # Enough terms fit any game of few values, such as a rare event, and mean nothing.
    many = sum(len(term) > 1 for term in terms) > tuning.MOST_LUCKY_TERMS
    lucky = many and entropy(values) < tuning.FEW_VALUES_ENTROPY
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
    model = _by_plans(coalitions, values, *EXACT_PLANS)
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
        rows=tuning.QUICK_LEAF_ROWS,
        absences=True,
        patience=1,
        longest=tuning.LONGEST_LEAF,
    )
    return _by_plans(coalitions, values, terms, leaves)


def _by_plans(coalitions: Masks, values: Floats, terms: Plan, leaves: Plan) -> SparseModel | None:
    distinct = without_repeats(coalitions, values)
    if distinct is None or (ties := tied_share(*distinct)) < tuning.TIED_SHARE:
        return None
    coalitions, values = distinct
    literals, n_players = Literals(coalitions, absences=True), coalitions.shape[1]
    leafy = ties > tuning.LEAF_TIED_SHARE or len(values) >= tuning.LEAF_EVALUATIONS
    for plan in (terms, leaves) if leafy else (terms,):
        rules, perfect = search(coalitions, values, plan)
        if perfect and (fit := proven_fit(literals, rules, values)):
            return _expanded(fit, n_players, rounding_error(values))
    fit = LeastSquares(literals, rules, values)
    present, absent = np.split(as_masks(fit.rules[1:], 2 * n_players), 2, axis=1)
    weights, std = fit.weights, fit.std[1:]
    model = SparseModel(weights[0], present, weights[1:], std, fit.residual_std, exact=False)
    return replace(model, dense=True, absent=absent, perfect=perfect)


def _expanded(fit: LeastSquares, n_players: int, rounding: float) -> SparseModel:
    found = mobius_terms(fit.rules, fit.weights, n_players)
    intercept = found.pop(())
    # Terms that cancel between rules leave rounding behind. A main effect is real however small.
    own = {rule for rule in fit.rules if len(rule) == 1}
    kept = {term: w for term, w in found.items() if abs(w) > 4 * rounding or term in own}
    weights = np.array(list(kept.values()))
    terms = as_masks(list(kept), n_players)
    return SparseModel(intercept, terms, weights, np.zeros_like(weights), fit.residual_std, True)
