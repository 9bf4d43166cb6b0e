"""shap's explainers, at their best settings."""

from collections.abc import Callable

import numpy as np

from gemfix_bench.methods import KERNEL_SHAP, Estimate, Method, hookimpl, on_active_players
from gemfix_bench.problems import Problem
from gemfix_bench.session import Refused
from gemfix_plugins.arrays import Floats


@hookimpl
def gemfix_baselines() -> dict[str, Method]:
    return {
        KERNEL_SHAP: Method(on_active_players(_kernel), needs=["shap"]),
        "Sampling SHAP": Method(_sampling, needs=["shap"]),
        "Permutation": Method(on_active_players(_permutation), needs=["shap"]),
    }


def _kernel(value: Callable, count: int, budget: int, seed: int) -> Floats:
    import shap

    explainer = shap.KernelExplainer(value, np.zeros((1, count)))
    # Its default, l1_reg="num_features(10)", sets all but ten values to zero.
    return explainer.shap_values(np.ones(count), nsamples=budget - 2, l1_reg=False, silent=True)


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
