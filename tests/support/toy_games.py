"""Games that several of GEM-FIX's tests play."""

import numpy as np

import gemfix_plugins as gf


def network(d, seed=0):
    rng = np.random.default_rng(seed)
    first = rng.normal(size=(d, 6)) * rng.random((d, 1)) * 0.8
    shifts, second = rng.normal(size=(2, 6))
    return lambda z: np.tanh(z @ first + shifts) @ second


def needle(present, absent):
    """A high rule on the first players, beside the last one's main effect."""
    return lambda z: (
        100 * z[:, :present].all(1) * ~z[:, present : present + absent].any(1) + z[:, -1]
    )


class Plain(gf.Game):
    """A function of coalitions, as a game."""

    def __init__(self, function, n_players):
        super().__init__(n_players)
        self.function = function

    def evaluate(self, coalitions):
        return self.function(coalitions)


class Noisy(Plain):
    """A function whose noise is known."""

    def __init__(self, function, n_players, noise):
        super().__init__(function, n_players)
        self.noise = np.array([noise])
