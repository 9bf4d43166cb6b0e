"""Compare the back ends with shap's explainers on a user's own model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gemfix_bench import truth
from gemfix_bench.measure import FLOOR, geometric_mean, measure, relative_error
from gemfix_bench.methods import KERNEL_SHAP, backend_method, shap_peers
from gemfix_bench.problems import Counted, Problem
from gemfix_bench.report import Report
from gemfix_plugins import Backend, backends
from gemfix_plugins.arrays import Floats
from gemfix_plugins.games import Game, as_predictor
from gemfix_plugins.games.coalitions import all_coalitions
from gemfix_plugins.games.table import Table
from gemfix_plugins.games.tabular import TableGames

REFERENCE_BUDGET = 2**14


def compare(
    model: Any,
    X: Any,
    background: Any,
    *,
    algorithms: Mapping[str, str | Backend] | None = None,
    budgets: Sequence[int] = (128, 512),
    output: int = -1,
    seeds: int = 2,
) -> Report:
    """Error, time and model rows of each method on the rows of `X`.

    Each row costs up to 32,768 evaluations for its reference values, so pass a handful.

    Parameters
    ----------
    algorithms
        Titles, each with a back end or its name. By default, all that are registered.
    output
        Which of several outputs to explain.
    """
    counter = Counted(as_predictor(model)[0])
    problems, doubts = [], []
    for game in TableGames(Table(counter, background, outputs=output), X):
        if not game.active.any():
            continue
        values, doubt = _reference(game)
        problems.append(Problem("", "", game, values, counter, len(game.partners)))
        doubts.append(doubt)
    if not problems:
        raise ValueError("X needs at least one row that differs from the background.")
    chosen = algorithms or {name: name for name in backends()}
    methods = {title: backend_method(algorithm) for title, algorithm in chosen.items()}
    runs = measure(problems, methods | shap_peers(), budgets, seeds)

    errors = runs.pivot_table("error", "method", "budget", geometric_mean)
    doubt = geometric_mean(doubts)
    reference = (
        "The reference values are exact, or nearly."
        if doubt < 1.01 * FLOOR
        else f"The reference is the mean of two KernelSHAP runs of {REFERENCE_BUDGET:,} "
        f"evaluations. It is itself off by about {doubt:.2g}, so errors near that are overstated."
    )
    return Report(
        f"Shapley values of {len(problems)} rows",
        f"The error is the relative L2 error, floored at {FLOOR:g}, as a geometric mean over rows "
        f"and seeds. {reference} One-off work is not counted.",
        {
            "Error": errors,
            f"Times lower than {KERNEL_SHAP}'s": errors.loc[KERNEL_SHAP] / errors,
            "Worst error": runs.pivot_table("error", "method", "budget", "max"),
            "Coverage of 95% intervals": runs.pivot_table("coverage", "method", "budget"),
            "CPU seconds per row": runs.pivot_table("seconds", "method", "budget", "median"),
            "Share of the allowed model rows used": runs.pivot_table("spent", "method", "budget"),
        },
    )


def _reference(game: Game) -> tuple[Floats, float]:
    """Values that owe nothing to our back ends, and their own likely error."""
    count = int(game.active.sum())
    if 2**count <= 2 * REFERENCE_BUDGET:
        values = np.zeros(game.n_players)
        values[game.active] = truth.of_table(game(game.widen(all_coalitions(count)))[:, 0])
        return values, FLOOR
    # Seeds far from those of the measured runs, so that the errors are independent.
    one, two = (shap_peers()[KERNEL_SHAP](game, REFERENCE_BUDGET, 10**9 + k)[0] for k in range(2))
    return (one + two) / 2, relative_error(one, (one + two) / 2)
