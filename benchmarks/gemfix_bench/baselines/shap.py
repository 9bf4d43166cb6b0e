"""shap's explainers."""

from collections.abc import Callable

import numpy as np

from gemfix_bench.methods import KERNEL_SHAP, Estimate, Method, Setting, hookimpl, on_active_players
from gemfix_bench.problems import Problem
from gemfix_bench.session import Refused
from gemfix_plugins.arrays import Floats

KERNEL_SETTINGS: list[Setting] = [{"l1_reg": each} for each in (False, "num_features(10)", "aic")]
"""Every feature; the default, which keeps ten and wins at small budgets; and a lasso's choice."""


@hookimpl
def gemfix_baselines() -> dict[str, Method]:
    return {
        KERNEL_SHAP: Method(on_active_players(_kernel), needs=["shap"], settings=KERNEL_SETTINGS),
        "Sampling SHAP": Method(_sampling, needs=["shap"]),
        "Permutation": Method(on_active_players(_permutation), needs=["shap"]),
    }


def _kernel(
    value: Callable, count: int, budget: int, seed: int, l1_reg: str | bool = False
) -> Floats:
    import shap

    if l1_reg == "aic" and 2 * (budget - 2) <= count + 1:
        raise Refused("with l1_reg='aic' it needs over half an evaluation per player")
    explainer = shap.KernelExplainer(value, np.zeros((1, count)))
    return explainer.shap_values(np.ones(count), nsamples=budget - 2, l1_reg=l1_reg, silent=True)


def _permutation(value: Callable, count: int, budget: int, seed: int) -> Floats:
    import shap

    if budget < 2 * count + 1:
        raise Refused("needs over two evaluations per player")
    explainer = shap.PermutationExplainer(value, np.zeros((1, count)), seed=seed)
    return explainer(np.ones((1, count)), max_evals=budget, silent=True).values[0]


def _sampling(problem: Problem, budget: int, seed: int) -> Estimate:
    """It draws one background row per sample, at a cost of two model rows."""
    import shap

    predict, row, background = problem.numeric
    count = problem.game.active.sum()
    samples = (budget * problem.rows_per_evaluation - len(background) - 1) // 4 * 2
    if samples < 2 * count:
        raise Refused("needs over four model rows per player")
    if samples > 100 * count:  # its second round can round each player's share up
        samples = max(samples - 2 * count, 100 * count)
    explainer = shap.SamplingExplainer(predict, background)
    return Estimate(explainer.shap_values(row, nsamples=samples, silent=True))
