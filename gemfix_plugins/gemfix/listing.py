"""Which terms are worth a closer look, and which of those are listed."""

from collections.abc import Iterable

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.gemfix import tuning
from gemfix_plugins.gemfix.gp import Rules
from gemfix_plugins.gemfix.sparse import SparseModel, rounding_error
from gemfix_plugins.results import Term
from gemfix_plugins.results.closed_form import ClosedForm


def _has_usual_order(model: SparseModel) -> Masks:
    orders = model.terms.sum(1)
    return (orders > 1) & (orders <= tuning.HIGHEST_DENSE_ORDER)


def standing_out(model: SparseModel, unit: float) -> Rules:
    """The kernel that lets the model's terms have weights of their own."""
    wanted = _has_usual_order(model)
    return Rules(model.terms[wanted].astype(float), (model.weights[wanted] / unit) ** 2)


def candidates(model: SparseModel, game: ClosedForm | None) -> list[tuple[int, ...]]:
    """The model's terms, and the strongest pairs of the `game`."""
    found = set(map(members, model.terms[_has_usual_order(model)]))
    if game:
        pairs = np.triu_indices(game.n_players, 1)
        strongest = np.argsort(-np.abs(game.pairs()[pairs]))[: tuning.STRONGEST_PAIRS]
        found |= set(map(tuple, np.transpose(pairs)[strongest].tolist()))
    return sorted(found)


def beyond_steps(terms: Iterable[Term], values: Floats) -> list[Term]:
    """In a game of few values, such as a vote, no coefficient is a small fraction of a step."""
    step = np.diff(np.unique(values)).min(initial=np.inf)
    return [term for term in terms if abs(term.value) > step / 2]


def members(term: Masks) -> tuple[int, ...]:
    return tuple(np.flatnonzero(term).tolist())


def rounding_in_terms(values: Floats, orders: Floats | int) -> Floats:
    """How large rounding alone can make a coefficient, which sums 2^order values."""
    return 2 * rounding_error(values) * 2.0 ** (np.minimum(orders, 16) / 2)


def significant(terms: Iterable[Term], values: Floats, *, noisy: bool = False) -> list[Term]:
    threshold = tuning.NOISY_SIGNIFICANCE if noisy else tuning.SIGNIFICANCE
    return [
        term
        for term in terms
        if len(term.players) > 1
        and abs(term.value) > threshold * term.std + rounding_in_terms(values, len(term.players))
    ]
