"""KernelSHAP's choice of coalitions."""

import numpy as np

from gemfix_plugins.arrays import Masks
from gemfix_plugins.games.coalitions import all_coalitions, draw_pairs, with_complements

_SIZE_EXPONENT = 1


def draw_coalitions(n_players: int, budget: int, rng: np.random.Generator) -> Masks:
    """Distinct complementary pairs within the budget, with sizes weighted as in equation (7)."""
    if 2**n_players <= budget:
        return all_coalitions(n_players)
    drawn = draw_pairs(n_players, budget // 2 - 1, rng, _SIZE_EXPONENT)
    return with_complements(np.vstack([np.zeros(n_players, bool), drawn]))
