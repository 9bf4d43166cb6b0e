"""Our back ends and their peers, behind one signature. Peers run from their own packages."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import shap

from gemfix_plugins import Backend, get_backend
from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games import Game

Method = Callable[[Game, int, int], tuple[Floats, Floats | None]]
"""From a game, a budget and a seed to Shapley values, and standard errors if there are any."""

KERNEL_SHAP = "KernelSHAP"
_SHAPIQ_PEERS: dict[str, dict[str, Any]] = {
    "UnbiasedKernelSHAP": {"pairing_trick": True},
    "LeverageSHAP": {},
    "RegressionMSR": {"index": "SV"},
    "OddSHAP": {},
}


def backend_method(algorithm: str | Backend) -> Method:
    def solve(game: Game, budget: int, seed: int) -> tuple[Floats, Floats | None]:
        result = get_backend(algorithm, budget=budget, seed=seed).solve(game).single()
        return result.values, result.std

    return solve


def shap_peers() -> dict[str, Method]:
    return {
        KERNEL_SHAP: partial(_on_active_players, _kernel),
        "Permutation": partial(_on_active_players, _permutation),
    }


def shapiq_peers() -> dict[str, Method]:
    """Those that the installed shapiq has; most came with 1.8, which needs Python 3.12."""
    from shapiq import approximator

    def run(name: str, value: Callable, count: int, budget: int, seed: int) -> Floats:
        peer = getattr(approximator, name)(count, random_state=seed, **_SHAPIQ_PEERS[name])
        return peer.approximate(budget, value).get_n_order_values(1)

    return {
        name: partial(_on_active_players, partial(run, name))
        for name in _SHAPIQ_PEERS
        if hasattr(approximator, name)
    }


@contextmanager
def global_seed(seed: int) -> Iterator[None]:
    """shap draws from NumPy's global state, so seed that and put it back afterwards."""
    state = np.random.get_state()  # noqa: NPY002
    np.random.seed(seed)  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(state)  # noqa: NPY002


def _on_active_players(
    peer: Callable[..., Floats], game: Game, budget: int, seed: int
) -> tuple[Floats, None]:
    """Peers, like our back ends, are spared the players that are known to change nothing."""

    def value(coalitions: Masks) -> Floats:
        return game(game.widen(np.atleast_2d(coalitions) > 0.5))[:, 0]

    values = np.zeros(game.n_players)
    with global_seed(seed):
        values[game.active] = peer(value, int(game.active.sum()), budget, seed)
    return values, None


def _kernel(value: Callable, count: int, budget: int, seed: int) -> Floats:
    explainer = shap.KernelExplainer(value, np.zeros((1, count)))
    return explainer.shap_values(np.ones(count), nsamples=budget - 2, l1_reg=False, silent=True)


def _permutation(value: Callable, count: int, budget: int, seed: int) -> Floats:
    if budget < 2 * count + 1:
        return np.full(count, np.nan)  # shap refuses a budget below one walk there and back
    explainer = shap.PermutationExplainer(value, np.zeros((1, count)), seed=seed)
    return explainer(np.ones((1, count)), max_evals=budget, silent=True).values[0]
