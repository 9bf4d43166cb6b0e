"""LIME and MAPLE, which fit a linear model near the row. Neither aims at Shapley values."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from gemfix_bench.methods import Estimate, Method, global_seed, hookimpl, on_active_players
from gemfix_bench.problems import Problem
from gemfix_bench.session import Refused
from gemfix_plugins.arrays import Floats
from gemfix_plugins.games.coalitions import as_masks

MOST_CATEGORIES = 8
FEWEST_ROWS_FOR_MAPLE = 25
MOST_CELLS_FOR_MAPLE = 20_000


@hookimpl
def gemfix_baselines() -> dict[str, Method]:
    return {
        "LIME": Method(_lime, needs=["lime"], shapley=False),
        "MAPLE": Method(_maple, needs=["shap"], shapley=False, slow=True),
    }


def _lime(problem: Problem, budget: int, seed: int) -> Estimate:
    """Against a table it draws from the quartiles; against one baseline it removes players."""
    from lime.lime_tabular import LimeTabularExplainer

    if problem.rows_per_evaluation == 1:
        return on_active_players(_lime_by_removal)(problem, budget, seed)
    predict, row, background = problem.numeric
    few = [j for j, column in enumerate(background.T) if len(set(column)) <= MOST_CATEGORIES]
    explainer = LimeTabularExplainer(
        background,
        mode="regression",
        categorical_features=few,
        feature_selection="none",
        random_state=seed,
    )
    explanation = explainer.explain_instance(
        row, predict, num_features=len(row), num_samples=budget * len(background)
    )
    return Estimate(_weights(explanation.as_map()[1]) * problem.game.active)


def _lime_by_removal(value: Callable, count: int, budget: int, seed: int) -> Floats:
    """lime's text explainer, on a text whose words are the players' numbers."""
    from lime.lime_text import LimeTextExplainer

    def predict(texts: list[str]) -> Floats:
        return value(as_masks([list(map(int, text.split())) for text in texts], count))[:, None]

    explanation = LimeTextExplainer(feature_selection="none", random_state=seed).explain_instance(
        " ".join(map(str, range(count))), predict, labels=[0], num_samples=budget
    )
    return _weights(explanation.as_map()[0])


def _weights(listed: list[tuple[int, float]]) -> Floats:
    return np.array([weight for _, weight in sorted(listed)])


def _maple(problem: Problem, budget: int, seed: int) -> Estimate:
    """It learns from the background whatever the budget, or from coalitions if that is small."""
    if problem.rows_per_evaluation < FEWEST_ROWS_FOR_MAPLE:
        return on_active_players(_maple_on_coalitions)(problem, budget, seed)
    predict, row, background = problem.numeric
    return Estimate(_slopes(predict, background, row) * (row - background.mean(0)))


def _maple_on_coalitions(value: Callable, count: int, budget: int, seed: int) -> Floats:
    rng = np.random.default_rng(seed)
    coalitions = rng.random((budget, count)) < rng.random((budget, 1))
    return _slopes(value, coalitions.astype(float), np.ones(count))


def _slopes(predict: Callable[[Floats], Floats], cells: Floats, row: Floats) -> Floats:
    if cells.size > MOST_CELLS_FOR_MAPLE:
        raise Refused(f"is too slow beyond {MOST_CELLS_FOR_MAPLE:,} rows × features")
    center, scale = cells.mean(0), np.where(np.ptp(cells, axis=0), cells.std(0), 1)
    labelled = np.c_[(cells - center) / scale, predict(cells)]  # MAPLE expects scaled features
    maple = _fit_maple(labelled.tobytes(), len(cells))
    return maple.attributions((row[None] - center) / scale)[0] / scale


@lru_cache(maxsize=4)
def _fit_maple(labelled: bytes, n_rows: int) -> Any:
    """Cached, because one fit serves every row that is explained against a table."""
    from shap.explainers.other import Maple

    table = np.frombuffer(labelled).reshape(n_rows, -1)
    with global_seed(0):
        return Maple(lambda _: table[:, -1], table[:, :-1])
