"""Sparse models of a game: exact where the evaluations prove one, and the best found otherwise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.gemfix.sparse.evaluations import may_be_sparse, rounding_error, without_repeats
from gemfix_plugins.gemfix.sparse.least_squares import LeastSquares
from gemfix_plugins.gemfix.sparse.proof import proven_fit
from gemfix_plugins.gemfix.sparse.rules import Literals, Rule, mobius_terms
from gemfix_plugins.gemfix.sparse.search import Effort, search
from gemfix_plugins.threads import one_blas_thread

APPROXIMATE = Effort(limit=48, widths=(32, 32))
EXACT = [Effort(limit=100, widths=(32, 32)), Effort(limit=100, widths=(32, 32), absences=True)]


@dataclass(frozen=True, eq=False)
class SparseModel:
    """``v(S)`` is about `intercept` plus the weights of the terms inside S.

    Attributes
    ----------
    terms, weights, std
        One row per term, main effects included, with its weight and standard error. Unless the
        game is sparse, a weight also stands in for terms left out: it is no Möbius coefficient.
    exact
        Whether the model predicts each evaluation from the others, to rounding, and no slightly
        different set of terms does.
    """

    intercept: float
    terms: Masks
    weights: Floats
    std: Floats
    residual_std: float
    exact: bool


@one_blas_thread()
def find_terms(coalitions: Masks, values: Floats) -> SparseModel:
    """The few terms that a sparse description of the evaluations needs."""
    if model := exact_model(coalitions, values):
        return model
    coalitions, values = without_repeats(coalitions, values) or (coalitions, values)
    terms, _ = search(coalitions, values, APPROXIMATE)
    whole = [term for term in terms if len(term) == 1 or _is_whole(coalitions, term)]
    fit = LeastSquares(Literals(coalitions, absences=False), whole, values)
    return SparseModel(
        intercept=float(fit.weights[0]),
        terms=_masks(fit.rules[1:], coalitions.shape[1]),
        weights=fit.weights[1:],
        std=fit.std[1:],
        residual_std=fit.residual_std,
        exact=False,
    )


@one_blas_thread()
def exact_model(coalitions: Masks, values: Floats) -> SparseModel | None:
    """An exact model if one is found. Most dense or noisy games are refused without a search."""
    distinct = without_repeats(coalitions, values)
    if distinct is None or not may_be_sparse(*distinct):
        return None
    coalitions, values = distinct
    for effort in EXACT:
        rules, perfect = search(coalitions, values, effort)
        if perfect and (fit := proven_fit(Literals(coalitions, absences=True), rules, values)):
            return _expanded(fit, coalitions.shape[1], rounding_error(values))
    return None


def _expanded(fit: LeastSquares, n_players: int, rounding: float) -> SparseModel:
    found = mobius_terms(fit.rules, fit.weights, n_players)
    intercept = found.pop(())
    # Terms that cancel between rules leave rounding behind.
    kept = {
        term: weight
        for term, weight in found.items()
        if abs(weight) > 4 * rounding or (len(term) == 1)
    }
    weights = np.array(list(kept.values()))
    terms = _masks(list(kept), n_players)
    return SparseModel(intercept, terms, weights, np.zeros_like(weights), fit.residual_std, True)


def _is_whole(coalitions: Masks, term: Rule) -> bool:
    """Whether a term is likely to name all its members.

    A member can be missed if it is present wherever the others are. The share of outsiders for
    which that holds estimates how often it happens.
    """
    companions = coalitions[coalitions[:, term].all(1)].all(0).sum() - len(term)
    return bool(2 * companions * len(term) <= coalitions.shape[1] - len(term))


def _masks(terms: Sequence[Rule], n_players: int) -> Masks:
    masks = np.zeros((len(terms), n_players), bool)
    for mask, term in zip(masks, terms, strict=True):
        mask[list(term)] = True
    return masks
