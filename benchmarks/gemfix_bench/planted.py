"""A game with known Möbius terms."""

from collections.abc import Sequence

import numpy as np

from gemfix_plugins.arrays import Floats, Masks


class PlantedGame:
    """Main effects and one term per given order, with weights uniform on (0, 1), plus noise."""

    def __init__(self, n_players: int, orders: Sequence[int], noise: float, seed: int) -> None:
        self.rng, self.noise = np.random.default_rng(seed), noise
        self.mains = self.rng.random(n_players)
        members = (sorted(self.rng.choice(n_players, order, replace=False)) for order in orders)
        self.terms = {tuple(map(int, players)): self.rng.random() for players in members}

    def __call__(self, coalitions: Masks) -> Floats:
        values = coalitions @ self.mains + self.rng.normal(0, self.noise, len(coalitions))
        return values + sum(w * coalitions[:, term].all(1) for term, w in self.terms.items())

    def shapley(self) -> Floats:
        values = self.mains.copy()
        for term, weight in self.terms.items():
            values[list(term)] += weight / len(term)
        return values
