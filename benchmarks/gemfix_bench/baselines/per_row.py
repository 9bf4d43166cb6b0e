"""Peers run against each background row in turn, with fresh coalitions, and then averaged.

Their packages do not offer this, but it takes the same model rows and a loop of three lines. They
keep their settings, except unpaired sampling, which pays only below two evaluations per player.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gemfix_bench import truth
from gemfix_bench.baselines import shap, shapiq
from gemfix_bench.methods import Estimate, Estimator, Method, hookimpl
from gemfix_bench.problems import Problem
from gemfix_bench.session import Refused


@hookimpl
def gemfix_baselines() -> dict[str, Method]:
    return {
        f"{name} per row": replace(
            peer := module.gemfix_baselines()[name],
            values=partial(_averaged, peer.values),
            sources=[module.__name__, truth.__name__],
            on_request=name == "OddSHAP",  # it trains a proxy for each row
            settings=[each for each in peer.settings if each.get("pairing_trick", True)],
        )
        for name, module in {"Permutation": shap, "LeverageSHAP": shapiq, "OddSHAP": shapiq}.items()
    }


def _averaged(
    peer: Estimator, problem: Problem, budget: int, seed: int, **setting: Any
) -> Estimate:
    whole, count = problem.game, problem.rows_per_evaluation
    if count == 1:
        raise Refused("needs several background rows")
    values = []
    for number, own_seed in enumerate(np.random.default_rng(seed).integers(2**31, size=count)):
        game = whole.among(np.array([number]))
        if 2 ** int(game.active.sum()) <= budget:
            values.append(truth.of_game(game))
        else:
            values.append(
                peer(replace(problem, game=game), budget, int(own_seed), **setting).values
            )
    return Estimate(np.mean(values, axis=0))
