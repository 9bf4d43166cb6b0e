"""Figure 2 of the GEM-FIX paper: how high each method ranks the features that matter."""

import numpy as np
from scipy.special import expit
from scipy.stats import rankdata

from gemfix_bench.measure import measure
from gemfix_bench.problems import Problem
from gemfix_bench.report import Report
from gemfix_bench.scores import at_best
from gemfix_bench.session import Session
from gemfix_bench.suites._paper import ALL_METHODS, by_method, finished, named, standings
from gemfix_plugins.arrays import Floats

BUDGET = 100


def _first(X: Floats) -> Floats:
    a, b, c = X.T[:3]
    return expit(-(a**2 - b**2 / 2 + c**3 + np.sin(2 * np.pi * a)))


def _second(X: Floats) -> Floats:
    a, b, c, d = X.T[:4]
    return 1 / (1 + np.exp(-100 * np.sin(0.2 * a) + np.abs(b) + c) + np.exp(-d))


def _third(X: Floats) -> Floats:
    return (np.exp(X[:, :3].prod(1)) + np.exp(X[:, 3:5].prod(1))) / 2


MODELS = {3: _first, 4: _second, 5: _third}
"""By the number of leading features that each reads."""


def mean_rank(values: Floats, influential: int) -> float:
    """Of the leading features, where the largest size has rank 1 and ties share their ranks."""
    return float(rankdata(-np.abs(values))[:influential].mean())


def run(session: Session) -> Report:
    n_rows = session.pick(quick=2, default=100, full=100)
    X = np.random.default_rng(0).normal(size=(100, 10))
    problems = [
        problem
        for count, model in MODELS.items()
        for problem in Problem.of_rows(
            {"influential": count, "ideal rank": (count + 1) / 2}, model, X[:n_rows], X
        )
    ]
    runs = measure(session, "Synthetic data", problems, named(ALL_METHODS), [BUDGET], 1)
    runs["mean rank"] = finished(runs, "values").apply(
        lambda run: mean_rank(run["values"], run["influential"]), axis=1
    )
    runs = at_best(runs, ["ideal rank"], "mean rank", "mean")
    means = by_method(runs, "mean rank", "ideal rank")
    return Report(
        "Ranks of the influential features",
        standings(means, "mean rank"),
        f"Three functions read 3, 4 and 5 of ten standard-normal features. {n_rows} of the 100 "
        f"background rows are explained, with {BUDGET} evaluations each. Exact Shapley values "
        "have the ideal rank.",
        {
            "Mean rank": means,
            "Standard deviation over rows": by_method(runs, "mean rank", "ideal rank", "std"),
        },
    )
