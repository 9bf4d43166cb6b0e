"""The few Möbius terms that give every part of a panel exactly, if there are such."""

from collections.abc import Callable

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games.coalitions import drop_repeats
from gemfix_plugins.gemfix.sparse import SparseModel, exact_weights, rounding_error
from gemfix_plugins.gemfix.stratified.design import Panel
from gemfix_plugins.results.closed_form import MobiusSum

SEARCHED_PARTS = 6
_TIED_SHARE = 0.5
_PAIRS_COMPARED = 128  # among many more, the sums of a small forest tie as well


def has_many_ties(panel: Panel) -> bool:
    """Whether most pairs' sums recur within their part, as they do with a handful of terms."""
    values = panel.outputs[: 2 * _PAIRS_COMPARED, :, 0]
    sums = np.sort(values[::2] + values[1::2], axis=0)
    return bool(np.mean(np.diff(sums, axis=0) <= 2 * rounding_error(sums.ravel())) > _TIED_SHARE)


def exact_parts(
    panel: Panel, search: Callable[[Masks, Floats], SparseModel | None]
) -> list[MobiusSum]:
    """Each part's game, or none. Parts share most terms, so only a few need a search."""
    terms, searches, games = np.eye(panel.pairs.shape[1], dtype=bool), 0, []
    for part in panel.parts():
        weights = exact_weights(part.coalitions, part.values, terms)
        if weights is not None:
            games.append(MobiusSum(terms, weights))
            continue
        model = search(part.coalitions, part.values) if searches < SEARCHED_PARTS else None
        if not (model and model.exact):
            return []
        games.append(MobiusSum(model.terms, model.weights))
        terms, searches = drop_repeats(np.vstack([terms, model.terms])), searches + 1
    return games
