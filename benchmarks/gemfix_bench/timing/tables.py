"""Races through shap on tables: four kinds of model at their libraries' default sizes."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR

from gemfix_bench import truth
from gemfix_bench.baselines.shap import KERNEL_SETTINGS
from gemfix_bench.methods import spelled
from gemfix_bench.models import Fitted, prepared
from gemfix_bench.reference import kept
from gemfix_bench.timing.race import Race, Runner
from gemfix_plugins.arrays import Floats

TABLES = ("wine_quality", "breast_cancer", "communities_crime")
MODELS = ("LightGBM", "forest", "network", "SVR")
HELD_OUT, TRAINING_ROWS = 20, 1000
MOST_FEATURES = 100


def table_race(
    table: str, kind: str, rows: int, n_background: int, folder: Path | None, store: Path | None
) -> Race:
    """Held-out rows against `n_background` of the training rows."""
    import shap

    _, model, features, exact = fitted(table, kind, folder)
    explained, background = features[HELD_OUT - rows : HELD_OUT], features[HELD_OUT:][:n_background]
    key = (kind, background, model.predict(background).astype(np.float32))
    values = [kept(store, (key, row), partial(exact, row, background)) for row in explained]

    def through(algorithm: str, budget: int, which: slice) -> Floats:
        explainer = shap.Explainer(model.predict, background, algorithm=algorithm, seed=0)
        return explainer(explained[which], max_evals=budget, silent=True).values

    def kernel(budget: int, which: slice, **setting: Any) -> Floats:
        explainer = shap.KernelExplainer(model.predict, background)
        return explainer.shap_values(explained[which], nsamples=budget, silent=True, **setting)

    peers: dict[str, Runner] = {
        f"Kernel, {spelled(setting)}": partial(kernel, **setting) for setting in KERNEL_SETTINGS
    }
    peers["Permutation"] = partial(through, "permutation")
    kernels_default = 2 * features.shape[1] + 2048
    return Race(partial(through, "gemfix"), peers, kernels_default, np.array(values))


@cache
def fitted(table: str, kind: str, folder: Path | None) -> Fitted:
    """A model that has not seen the first `HELD_OUT` rows of its features."""
    frame, target = prepared(table, folder)
    features = np.ascontiguousarray(frame.iloc[:, :MOST_FEATURES])
    model, exact = _untrained(kind, features.shape[1])
    training = slice(HELD_OUT, HELD_OUT + TRAINING_ROWS)
    model.fit(features[training], target[training])
    return Fitted(f"{kind}, {table}", model, features, partial(exact, model))


def _untrained(kind: str, n_features: int) -> tuple[Any, Callable[..., Floats]]:
    if kind == "LightGBM":
        from lightgbm import LGBMRegressor

        return LGBMRegressor(n_jobs=1, verbose=-1, random_state=0), truth.of_trees
    return {
        "forest": (RandomForestRegressor(max_features=0.3, random_state=0), truth.of_trees),
        "network": (MLPRegressor(early_stopping=True, random_state=0), truth.of_network),
        "SVR": (SVR(gamma=1 / n_features), truth.of_kernel_machine),
    }[kind]
