"""How much sooner GEM-FIX reaches the error of shap's explainers, all through shap's interface."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
import shap

from gemfix_bench.methods import global_seed
from gemfix_bench.models import Fitted, fitted_models
from gemfix_bench.scores import geometric_mean, relative_error
from gemfix_plugins.arrays import Floats

PEER_BUDGET = 2048
LADDER = (64, 128, 256, 512, 1024, 2048, 4096, 8192)
ROWS_BY_BACKGROUND_SIZE = {1: 6, 32: 2}


def run(data: Path | None, *, quick: bool) -> dict[str, pd.DataFrame]:
    rng = np.random.default_rng(1)
    sooner = pd.DataFrame.from_dict(
        {
            (size, fitted.name): _times_sooner(fitted, size, rows, rng)
            for fitted in islice(fitted_models(data, seed=1), 1 if quick else None)
            for size, rows in ({1: 1} if quick else ROWS_BY_BACKGROUND_SIZE).items()
        },
        orient="index",
    ).rename_axis(["background rows", "model"])
    return {
        f"At the error of a peer with {PEER_BUDGET:,} evaluations": sooner.sort_index(),
        "All models": sooner.groupby("background rows").agg([geometric_mean, "min", "max"]).T,
    }


def _times_sooner(
    fitted: Fitted, size: int, rows: int, rng: np.random.Generator
) -> dict[str, float]:
    explained, background = np.split(
        rng.choice(fitted.features, rows + size, replace=False), [rows]
    )
    exact = [fitted.exact(row, background) for row in explained]

    def cost(explain: Callable[[Floats], Floats]) -> tuple[float, float]:
        started = process_time()
        errors = list(map(relative_error, explain(explained), exact))
        return geometric_mean(errors), process_time() - started

    def through(algorithm: str, budget: int, rows: Floats) -> Floats:
        explainer = shap.Explainer(fitted.model.predict, background, algorithm=algorithm, seed=0)
        return explainer(rows, max_evals=budget, silent=True).values

    kernel = shap.KernelExplainer(fitted.model.predict, background)
    with global_seed(0):
        for algorithm in ("permutation", "gemfix"):
            through(algorithm, 256, explained[:1])  # imports and compilation are not timed
        peers = {
            "Kernel": cost(
                partial(kernel.shap_values, nsamples=PEER_BUDGET, l1_reg=False, silent=True)
            ),
            "Permutation": cost(partial(through, "permutation", PEER_BUDGET)),
        }
    ours = []
    for budget in LADDER:
        ours.append((*cost(partial(through, "gemfix", budget)), budget))
        if ours[-1][0] <= min(error for error, _ in peers.values()):
            break
    # Our time at a peer's error is read off between the two budgets on either side of it.
    errors, seconds, budgets = np.log(sorted(ours)).T
    ratios = {}
    for name, (error, spent) in peers.items():
        for title, theirs, ladder in (
            ("sooner", spent, seconds),
            ("fewer calls", PEER_BUDGET, budgets),
        ):
            ratios[f"{title}: {name}"] = theirs / np.exp(np.interp(np.log(error), errors, ladder))
    return ratios
