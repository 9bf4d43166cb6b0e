"""Shapley error at equal model rows against every peer, and the coverage of our error bars."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from gemfix_bench.measure import advantage, family_errors, geometric_mean, measure
from gemfix_bench.methods import KERNEL_SHAP, backend_method, shap_peers, shapiq_peers
from gemfix_bench.problems import Problem, fitted_models, game_tables, model_problems, table_problem

OURS = "GEM-FIX"
BUDGETS = (128, 512)
ROWS_BY_BACKGROUND_SIZE = {1: 4, 32: 2}
RUNS_PER_TABLE = 6


def run(data: Path | None, *, quick: bool) -> dict[str, pd.DataFrame]:
    peers = shap_peers() | ({} if quick else shapiq_peers())
    methods = {OURS: backend_method("gemfix"), **peers}
    runs = measure(_problems(data, quick), methods, BUDGETS, seeds=1 if quick else 2)
    errors, ours = family_errors(runs), runs[runs["method"] == OURS]
    best = errors[list(peers)]
    families = pd.DataFrame(
        {
            "error": errors[OURS],
            f"times lower than {KERNEL_SHAP}": advantage(errors[OURS], errors[KERNEL_SHAP]),
            "times lower than the best peer": advantage(errors[OURS], best.min(axis=1)),
            "best peer": best.idxmin(axis=1),
            "coverage": ours.groupby(["budget", "group", "family"])["coverage"].mean(),
        }
    )
    pooling = {column: [geometric_mean, "min"] for column in families.columns[1:3]}
    pooling["coverage"] = ["mean", "min"]
    return {
        "All families": families.groupby("budget").agg(pooling),
        "By group": families.groupby(["budget", "group"]).agg(pooling),
        "By family": families,
        "Error by method": errors.groupby("budget").agg(geometric_mean),
        "Largest share of the allowed model rows used": runs.pivot_table(
            "spent", "budget", "method", "max"
        ),
    }


def _problems(data: Path | None, quick: bool) -> Iterator[Problem]:
    for name, table in game_tables(data).items():
        yield from [table_problem(name, table)] * (1 if quick else RUNS_PER_TABLE)
    rng = np.random.default_rng(0)
    for fitted in islice(fitted_models(data), 4 if quick else None):
        for size, rows in ({1: 1} if quick else ROWS_BY_BACKGROUND_SIZE).items():
            yield from model_problems(fitted, size, rows, rng)
