"""KernelSHAP's choice of coalitions."""

import numpy as np

from gemfix_plugins.arrays import Masks
from gemfix_plugins.games.coalitions import (
    all_coalitions,
    draw_pairs,
    with_complements,
    with_more_pairs,
)

_SIZE_EXPONENT = 1


def draw_coalitions(
    n_players: int, budget: int, rng: np.random.Generator, earlier: Masks | None = None
) -> Masks:
    """Distinct complementary pairs within the budget, with sizes weighted as in equation (7)."""
    if 2**n_players <= budget:
        return all_coalitions(n_players)
    if earlier is not None:
        return with_more_pairs(earlier, budget, rng, _SIZE_EXPONENT)
    drawn = draw_pairs(n_players, budget // 2 - 1, rng, _SIZE_EXPONENT)
    return with_complements(np.vstack([np.zeros(n_players, bool), drawn]))
