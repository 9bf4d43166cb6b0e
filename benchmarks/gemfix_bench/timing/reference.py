"""Shapley values of a network's game, by enumeration or a long run that uses no back end."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from joblib import Memory

from gemfix_bench import truth
from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games.coalitions import all_coalitions

_PAIRS_PER_BATCH = 128
_PARTS = 8


class Reference(NamedTuple):
    """Shapley values, and their own relative error."""

    values: Floats
    error: float


def reference(value: Callable[[Masks], Floats], n_players: int, evaluations: int) -> Reference:
    """Exact if `evaluations` cover every coalition, and else KernelSHAP on complementary pairs."""
    if 2**n_players <= evaluations:
        batches = np.array_split(all_coalitions(n_players), 1 + 2**n_players // _PAIRS_PER_BATCH)
        return Reference(truth.of_table(np.concatenate(list(map(value, batches)))), 0.0)
    rng, sizes = np.random.default_rng(2**31), np.arange(1, n_players)
    chances = 1 / (sizes * (n_players - sizes))
    grams, moments = np.zeros((_PARTS, n_players, n_players)), np.zeros((_PARTS, n_players))
    for batch in range(max(evaluations // (2 * _PAIRS_PER_BATCH), _PARTS)):
        drawn = rng.choice(sizes, (_PAIRS_PER_BATCH, 1), p=chances / chances.sum())
        keep = rng.random((_PAIRS_PER_BATCH, n_players)).argsort(1) < drawn
        signs = 2.0 * keep - 1
        grams[batch % _PARTS] += signs.T @ signs
        moments[batch % _PARTS] += signs.T @ (value(keep) - value(~keep))
    empty, full = value(np.repeat([[False], [True]], n_players, axis=1))

    def solve(gram: Floats, moment: Floats) -> Floats:
        free, shift = np.linalg.solve(gram, np.c_[moment, np.ones(n_players)]).T
        return free + shift * (full - empty - free.sum()) / shift.sum()

    values = solve(grams.sum(0), moments.sum(0))
    without_one = list(map(solve, grams.sum(0) - grams, moments.sum(0) - moments))
    jackknife = np.sqrt((_PARTS - 1) * np.var(without_one, axis=0).sum())
    return Reference(values, float(jackknife / np.linalg.norm(values)))


def kept(store: Path | None, key: Any, work: Callable[[], Any]) -> Any:
    """What `work` returns, worked out once for each `key` if there is a `store`."""
    return Memory(store, verbose=0).cache(_do, ignore=["work"])(key, work)


def _do(key: Any, work: Callable[[], Any]) -> Any:
    return work()
