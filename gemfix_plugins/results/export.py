"""A result as shapiq's ``InteractionValues``."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gemfix_plugins.extras import from_extra
from gemfix_plugins.results.index_values import FitIndex, every_set


def to_shapiq(source: FitIndex, covered: Sequence[int], result: Any) -> Any:
    """Every set is given, since shapiq takes one that is missing for zero."""
    interaction_values = from_extra("shapiq", "InteractionValues", "shapiq")
    values: dict[tuple[int, ...], float] = {}
    orders = range(1, min(source.max_order, result.n_players) + 1)
    for sets in [every_set(result.n_players, order) for order in orders]:
        values |= dict.fromkeys(map(tuple, sets.tolist()), 0.0)
    for order in orders[: len(covered)]:
        sets = every_set(len(covered), order)
        players = map(tuple, np.array(covered)[sets].tolist())
        values |= zip(players, source.values_of(sets).tolist(), strict=True)
    base = result.base_value
    if source.name == "FBII":  # its constant is fitted, so that the polynomial has the game's mean
        base += source.mean_gain() - sum(value / 2 ** len(key) for key, value in values.items())
    return interaction_values(
        {(): base} | values,
        index=source.name,
        max_order=source.max_order,
        min_order=0,
        n_players=result.n_players,
        baseline_value=base,
        estimated=not result.exact,
        estimation_budget=result.evaluations,
    )
