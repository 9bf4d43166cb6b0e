"""The few Möbius terms that give every stratum of a sample exactly, if there are such."""

from collections.abc import Callable

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games.coalitions import drop_repeats
from gemfix_plugins.gemfix.sparse import SparseModel, exact_weights, rounding_error
from gemfix_plugins.gemfix.stratified import tuning
from gemfix_plugins.gemfix.stratified.design import StratifiedSample
from gemfix_plugins.results.closed_form import MobiusSum


def has_many_ties(sample: StratifiedSample) -> bool:
    """Whether most pairs' sums recur within their stratum, as they do with a handful of terms."""
    values = sample.outputs[: 2 * tuning.PAIRS_COMPARED, :, 0]
    sums = np.sort(values[::2] + values[1::2], axis=0)
    return bool(
        np.mean(np.diff(sums, axis=0) <= 2 * rounding_error(sums.ravel())) > tuning.TIED_SHARE
    )


def exact_strata(
    sample: StratifiedSample, search: Callable[[Masks, Floats], SparseModel | None]
) -> list[MobiusSum]:
    """Each stratum's game, or none. Strata share most terms, so only a few need a search."""
    terms, searches, games = np.eye(sample.pairs.shape[1], dtype=bool), 0, []
    for stratum in sample.strata():
        weights = exact_weights(stratum.coalitions, stratum.values, terms)
        if weights is not None:
            games.append(MobiusSum(terms, weights))
            continue
        model = (
            search(stratum.coalitions, stratum.values)
            if searches < tuning.SEARCHED_STRATA
            else None
        )
        if not (model and model.exact):
            return []
        games.append(MobiusSum(model.terms, model.weights))
        terms, searches = drop_repeats(np.vstack([terms, model.terms])), searches + 1
    return games
