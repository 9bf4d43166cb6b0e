"""The true values of a user's model: exact where they can be had, else with a known error."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from gemfix_bench import truth
from gemfix_bench.measure import run_once
from gemfix_bench.methods import KERNEL_SHAP, baseline_methods
from gemfix_bench.problems import Problem
from gemfix_plugins.arrays import Floats

MOST_ENUMERATED = 15
_CHECKS = 16


class Reference(NamedTuple):
    """Values that owe nothing to our back ends, their source, and their own relative error."""

    values: Floats
    source: str
    error: float = 0.0


def reference(problem: Problem, model: Any, output: int, budget: int) -> Reference:
    """`budget` is for each of the two KernelSHAP runs that are the last resort."""
    count = int(problem.game.active.sum())
    if count <= MOST_ENUMERATED or 2**count <= 2 * budget:
        return Reference(truth.of_game(problem.game), "enumeration")
    if (values := _of_trees(problem, getattr(model, "__self__", model), output)) is not None:
        return Reference(values, "interventional TreeSHAP")
    kernel = baseline_methods()[KERNEL_SHAP].values
    assert kernel is not None
    # Seeds far from those of the measured runs, so that the errors are independent.
    one, two = (run_once(kernel, problem, budget, 10**9 + k)["values"] for k in range(2))
    error = np.linalg.norm(one - two) / (np.linalg.norm(one + two) or 1)
    source = f"the mean of two KernelSHAP runs of {budget:,} evaluations"
    return Reference((one + two) / 2, source, float(error))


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
