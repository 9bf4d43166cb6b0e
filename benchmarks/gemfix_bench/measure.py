"""Run methods on problems, and pool their errors."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from time import process_time

import numpy as np
import pandas as pd

from gemfix_bench.methods import Method
from gemfix_bench.problems import Problem
from gemfix_plugins.arrays import Floats

FLOOR = 1e-3
_TRUTH_ROUNDING = 1e-6


def relative_error(estimate: Floats, exact: Floats) -> float:
    """The L2 error as a share of the truth's length, and at least `FLOOR`."""
    error = np.linalg.norm(estimate - exact) / (np.linalg.norm(exact) or 1)
    return float(np.maximum(error, FLOOR))


def geometric_mean(numbers: Iterable[float]) -> float:
    return float(np.exp(np.log(pd.Series(numbers, dtype=float)).mean()))


def measure(
    problems: Iterable[Problem], methods: Mapping[str, Method], budgets: Sequence[int], seeds: int
) -> pd.DataFrame:
    """One row per run, with its error, its 95% intervals' coverage, its time and its model rows."""
    runs = []
    for number, problem in enumerate(problems):
        for name, method in methods.items():
            if number == 0:
                method(problem.game, budgets[-1], 0)  # imports and compilation are not timed
            for budget, seed in product(budgets, range(number * seeds, (number + 1) * seeds)):
                problem.counter.rows, started = 0, process_time()
                values, std = method(problem.game, budget, seed)
                run = {
                    "group": problem.group,
                    "family": problem.family,
                    "method": name,
                    "budget": budget,
                    "seconds": process_time() - started,
                    "spent": problem.counter.rows / problem.rows_per_evaluation / budget,
                    "error": relative_error(values, problem.truth),
                    "coverage": _coverage(values, std, problem),
                }
                runs.append(run)
    return pd.DataFrame(runs)


def family_errors(runs: pd.DataFrame) -> pd.DataFrame:
    """The geometric mean error of each method, by budget, group and family."""
    errors = runs.groupby(["budget", "group", "family", "method"], sort=False)["error"]
    return errors.agg(geometric_mean).unstack("method").sort_index()


def advantage(ours: pd.Series, peer: pd.Series) -> pd.Series:
    """How many times lower our error is. Missing where the peer is at the floor."""
    return peer.where(peer > FLOOR * (1 + 1e-9)) / ours


def _coverage(values: Floats, std: Floats | None, problem: Problem) -> float:
    if std is None:
        return np.nan
    slack = _TRUTH_ROUNDING * np.linalg.norm(problem.truth)
    covered = np.abs(values - problem.truth) <= 1.96 * std + slack
    return float(covered[problem.game.active].mean())
