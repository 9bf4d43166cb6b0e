"""Random forests on the five tables of the GEM-FIX paper, with their exact Shapley values."""

from typing import NamedTuple

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.preprocessing import scale

from gemfix_bench import data, truth
from gemfix_bench.problems import Problem
from gemfix_bench.session import Session
from gemfix_bench.wording import counted
from gemfix_plugins.arrays import Floats

TABLES = ("diabetes", "california", "fair", "mode_choice", "australian_credit")
BACKGROUND = 100


class Forests(NamedTuple):
    """The problems, their exact values by key, and their size in words."""

    problems: list[Problem]
    truths: dict[str, Floats]
    description: str


def forests(session: Session) -> Forests:
    n_trees = session.pick(quick=5, default=100, full=500)
    n_rows = session.pick(quick=1, default=10, full=50)
    most_rows = session.pick(quick=500, default=5000, full=25_000)
    problems, truths = [], {}
    for name in TABLES[: session.pick(quick=1, default=None, full=None)]:
        features, target = data.supervised(name, session.data)
        order = np.random.default_rng(0).permutation(len(target))[:most_rows]
        X, y = truth.for_tree_shap(scale(features))[order], scale(target)[order]
        rows, training = np.split(X, [n_rows])
        model = RandomForestRegressor(n_trees, random_state=0).fit(training, y[n_rows:])
        background = training[:BACKGROUND]
        for problem in Problem.of_rows({"table": name}, model.predict, rows, background):
            problems.append(problem)
            truths[problem.key] = truth.of_trees(model, rows[problem.labels["row"]], background)
    return Forests(
        problems,
        truths,
        f"Forests of {n_trees} trees are trained on at most {most_rows:,} rows of each table. "
        f"Each explains {counted(n_rows, 'other row')} against {BACKGROUND} background rows. The "
        "exact Shapley values come from interventional TreeSHAP.",
    )
