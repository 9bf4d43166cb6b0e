"""The true values of a game: exact where they can be had, else with a known error."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from joblib import Memory
from scipy.stats import t

from gemfix_bench import truth
from gemfix_bench.problems import Problem
from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games.coalitions import all_coalitions

_PAIRS_PER_BATCH = 128
_JACKKNIFE_BLOCKS = 8
_CHECKS = 16


class Reference(NamedTuple):
    """Values that owe nothing to our back ends, their source, and their own relative error."""

    values: Floats
    source: str
    error: float = 0.0


def of_problem(
    problem: Problem, model: Any, output: int, evaluations: int
) -> tuple[Reference, Floats]:
    """For a user's model: enumeration, else TreeSHAP, else a long run.

    Beside it comes each value's margin: half the width of its 95% interval.
    """
    game, count = problem.game, int(problem.game.active.sum())
    values, margins = np.zeros((2, game.n_players))
    if 2**count > evaluations:
        trees = _of_trees(problem, getattr(model, "__self__", model), output)
        if trees is not None:
            return Reference(trees, "interventional TreeSHAP"), margins
    found, std = _with_std(lambda masks: game(game.widen(masks))[:, 0], count, evaluations)
    values[game.active], margins[game.active] = (
        found.values,
        t.isf(0.025, _JACKKNIFE_BLOCKS - 1) * std,
    )
    return found._replace(values=values), margins


def of_function(value: Callable[[Masks], Floats], n_players: int, evaluations: int) -> Reference:
    """Exact if `evaluations` cover every coalition, and else KernelSHAP on complementary pairs."""
    return _with_std(value, n_players, evaluations)[0]


def _with_std(
    value: Callable[[Masks], Floats], n_players: int, evaluations: int
) -> tuple[Reference, Floats]:
    if 2**n_players <= evaluations:
        batches = np.array_split(all_coalitions(n_players), 1 + 2**n_players // _PAIRS_PER_BATCH)
        exact = truth.of_table(np.concatenate(list(map(value, batches))))
        return Reference(exact, "enumeration"), np.zeros(n_players)
    rng, sizes = np.random.default_rng(2**31), np.arange(1, n_players)
    chances = 1 / (sizes * (n_players - sizes))
    grams, moments = (
        np.zeros((_JACKKNIFE_BLOCKS, n_players, n_players)),
        np.zeros((_JACKKNIFE_BLOCKS, n_players)),
    )
    for batch in range(max(evaluations // (2 * _PAIRS_PER_BATCH), _JACKKNIFE_BLOCKS)):
        drawn = rng.choice(sizes, (_PAIRS_PER_BATCH, 1), p=chances / chances.sum())
        keep = rng.random((_PAIRS_PER_BATCH, n_players)).argsort(1) < drawn
        signs = 2.0 * keep - 1
        grams[batch % _JACKKNIFE_BLOCKS] += signs.T @ signs
        moments[batch % _JACKKNIFE_BLOCKS] += signs.T @ (value(keep) - value(~keep))
    empty, full = value(np.repeat([[False], [True]], n_players, axis=1))

    def solve(gram: Floats, moment: Floats) -> Floats:
        free, shift = np.linalg.solve(gram, np.c_[moment, np.ones(n_players)]).T
        return free + shift * (full - empty - free.sum()) / shift.sum()

    values = solve(grams.sum(0), moments.sum(0))
    without_one = list(map(solve, grams.sum(0) - grams, moments.sum(0) - moments))
    std = np.sqrt((_JACKKNIFE_BLOCKS - 1) * np.var(without_one, axis=0))
    source = f"a KernelSHAP run of {evaluations:,} evaluations"
    return Reference(
        values, source, float(np.linalg.norm(std) / (np.linalg.norm(values) or 1))
    ), std


def _of_trees(problem: Problem, model: Any, output: int) -> Floats | None:
    """TreeSHAP's values, if it takes the model and they add up to the model's own outputs.

    They do not where it explains another scale, or rounds a cell across a split. So the row is
    checked together with mixes of it and the background, which take other paths in the trees.
    """
    with suppress(Exception):  # shap refuses a model in many ways
        predict, row, background = problem.numeric
        rng = np.random.default_rng(0)
        present = rng.random((_CHECKS, len(row))) < np.linspace(1, 0, _CHECKS)[:, None]
        rows = np.where(present, row, rng.choice(background, _CHECKS))
        values = truth.tree_shap(model, rows, background)[..., output]
        gaps = predict(rows) - predict(background).mean()
        if np.abs(values.sum(1) - gaps).max() < 1e-4 * np.linalg.norm(values[0]):
            return values[0]
    return None


def kept(store: Path | None, key: Any, work: Callable[[], Any]) -> Any:
    """What `work` returns, worked out once for each `key` if there is a `store`."""
    return Memory(store, verbose=0).cache(_do, ignore=["work"])(key, work)


def _do(key: Any, work: Callable[[], Any]) -> Any:
    return work()
