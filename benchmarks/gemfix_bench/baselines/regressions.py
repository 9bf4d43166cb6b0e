"""The regressions of the GEM-FIX paper that no package offers.

Each takes the coalitions that the game proposes, or else draws them as KernelSHAP does.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import lstsq

from gemfix_bench.methods import Estimate, Method, hookimpl
from gemfix_bench.problems import Problem
from gemfix_bench.session import Refused
from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games.coalitions import all_coalitions
from gemfix_plugins.gemfix.paper import draw_coalitions

RIDGE = 1e-3
MOST_PLAYERS_IN_PRIMAL = 13


@hookimpl
def gemfix_baselines() -> dict[str, Method]:
    return {
        "Bivariate SHAP": regression(lambda *evaluations: bivariate(*evaluations)[:, -1]),
        "SHAP-L2": regression(partial(kernel_regression, ridge=RIDGE), on_request=True),
        "GEM-FIX-LR": regression(mobius_regression, on_request=True),
    }


def regression(solve: Callable[[Masks, Floats], Floats], *, on_request: bool = False) -> Method:
    """A method from ``solve(coalitions, values)``, which gets the empty and the full coalition."""

    def estimate(problem: Problem, budget: int, seed: int) -> Estimate:
        game, rng = problem.game, np.random.default_rng(seed)
        if (proposed := game.propose(budget - 2, rng)) is None:
            coalitions = draw_coalitions(int(game.active.sum()), budget, rng)
        else:
            nobody = np.zeros(game.n_players, bool)
            coalitions = np.vstack([nobody, ~nobody, proposed])[:, game.active]
        values = np.zeros(game.n_players)
        values[game.active] = solve(coalitions, game(game.widen(coalitions))[:, 0])
        return Estimate(values)

    return Method(estimate, sources=[__name__], on_request=on_request)


def kernel_regression(coalitions: Masks, values: Floats, ridge: float = 0) -> Floats:
    """Problem (6) with a ridge, for each column of `values`. The results add up exactly.

    The coalitions of one size share the weight that equation (7) gives to that size in all.
    """
    n_players, sizes = coalitions.shape[1], coalitions.sum(1)
    gains = values - values[sizes.argmin()]
    even = gains[sizes.argmax()] / n_players
    inner = (sizes > 0) & (sizes < n_players)
    sizes = sizes[inner]
    weights = (n_players - 1) / (sizes * (n_players - sizes) * np.bincount(sizes)[sizes])
    # Centred rows see only the departures from an even split, which sum to zero.
    centred = coalitions[inner] - sizes[:, None] / n_players
    gram = centred.T * weights @ centred + ridge * np.eye(n_players)
    moments = centred.T * weights @ (gains[inner] - np.multiply.outer(sizes, even))
    return even + lstsq(gram, moments, cond=1e-10)[0]


def bivariate(coalitions: Masks, values: Floats) -> Floats:
    """Bivariate SHAP (Masoomi et al., 2021) by kernel regression, as ``(d, d + 1)``.

    Entry (i, j) is player i's Shapley value in the game that is zero unless j is present. The last
    column holds the plain Shapley values, on which the method is scored.
    """
    return kernel_regression(coalitions, np.c_[values[:, None] * coalitions, values])


def mobius_regression(coalitions: Masks, values: Floats) -> Floats:
    """Problem (9): the shortest vector of all 2^d Möbius coefficients that fits the values."""
    n_players = coalitions.shape[1]
    if n_players > MOST_PLAYERS_IN_PRIMAL:
        raise Refused(f"has 2^d unknowns, so it stops at {MOST_PLAYERS_IN_PRIMAL} players")
    terms = all_coalitions(n_players)[1:]
    contains = ~(~coalitions @ terms.T)
    gains = values - values[coalitions.sum(1).argmin()]
    mobius = lstsq(contains.astype(float), gains, cond=1e-10, lapack_driver="gelsy")[0]
    return mobius / terms.sum(1) @ terms
