"""How well each method finds the interactions of games that are known in full."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gemfix_bench import truth
from gemfix_bench.families import table_problem
from gemfix_bench.measure import measure
from gemfix_bench.methods import Method
from gemfix_bench.problems import Problem
from gemfix_bench.scores import at_best, complete, geometric_mean, score
from gemfix_bench.session import Session
from gemfix_plugins.arrays import Floats
from gemfix_plugins.games.coalitions import all_coalitions

STRONG = 0.1
MOST_PLAYERS = 12
NOTE = (
    f"A pair is strong if its Shapley interaction index is at least {STRONG:.0%} of the strongest "
    "pair's. Precision is the share of the pairs that a method puts above that line that are "
    "strong, and recall the share of the strong pairs that it puts there. Our back ends also list "
    "Möbius terms of any order; a listed term is right if it has the true coefficient's sign."
)
_ROUNDING = 1e-5


def among_leaders(problem: Problem, values: Floats) -> Floats:
    """All values of the game of the most important players, with the others present."""
    order = np.argsort(-np.abs(values), kind="stable")
    leaders = np.sort(order[problem.game.active[order]][:MOST_PLAYERS])
    coalitions = np.ones((2 ** len(leaders), len(values)), bool)
    coalitions[:, leaders] = all_coalitions(len(leaders))
    return problem.game(coalitions)[:, 0]


def measure_pairs(
    session: Session,
    tables: Mapping[str, Floats],
    methods: Mapping[str, Method],
    budgets: Sequence[int],
    seeds: int,
) -> pd.DataFrame | None:
    """Scored runs, at the best settings, on the tables with interactions; else ``None``."""
    problems, pairs, terms = [], {}, {}
    for name, table in tables.items():
        exact = truth.pairs_of_table(table)
        if np.abs(exact).max(initial=0) > _ROUNDING * np.ptp(table):
            problems.append(problem := table_problem({"family": name}, table - table[0]))
            pairs[problem.key], terms[problem.key] = exact, truth.mobius_of_table(table)
    if not problems:
        return None
    if len(problems) > 1:  # a slow method would take minutes over them all
        methods = {
            name: replace(m, on_request=m.on_request or m.slow) for name, m in methods.items()
        }
    runs = measure(
        session, "Pairs", problems, methods, budgets, seeds, target="pairs", slow_at=budgets[-1]
    )
    answers = score(runs, pairs).reindex(columns=["problem", "values", "terms"]).to_numpy()
    columns = ["precision", "recall", "terms listed", "terms right"]
    runs[columns] = pd.DataFrame(
        [
            _detection(found, pairs[key]) + _signs(listed, terms[key])
            for key, found, listed in answers
        ]
    )
    return at_best(runs, ["family", "budget"])


def summary(runs: pd.DataFrame) -> pd.DataFrame:
    """By budget and method: means over the games, and a geometric one for the error."""
    means = dict.fromkeys(["precision", "recall", "terms listed", "terms right"], "mean")
    pooled = complete(runs, ["budget"]).groupby(["budget", "method"])
    table = pooled.agg({"error": geometric_mean, **means})
    return table.sort_values(["budget", "error"]).rename_axis(["evaluations", "method"])


def _detection(found: Any, exact: Floats) -> tuple[float, float]:
    if not isinstance(found, list):
        return np.nan, np.nan
    line = STRONG * np.abs(exact).max()
    claimed, strong = np.abs(found) >= line, np.abs(exact) >= line
    return strong[claimed].mean() if claimed.any() else np.nan, claimed[strong].mean()


def _signs(listed: Any, mobius: Floats) -> tuple[float, float]:
    if not isinstance(listed, list):
        return np.nan, np.nan
    true = np.array([mobius[sum(2**j for j in players)] for players, _ in listed])
    signs = np.sign([value for _, value in listed])
    return len(listed), (true * signs > 1e-9 * np.abs(mobius).max()).sum()
