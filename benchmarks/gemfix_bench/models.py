"""Trained models and complete game tables, each with a way to its exact Shapley values."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from sklearn import datasets
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import scale
from sklearn.svm import SVR

from gemfix_bench import truth
from gemfix_plugins.arrays import Floats


class Fitted(NamedTuple):
    """A trained model, its table, and ``exact(row, background)`` for its Shapley values."""

    name: str
    model: Any
    features: Floats
    exact: Callable[[Floats, Floats], Floats]


def fitted_models(data: Path | None, seed: int = 0) -> Iterator[Fitted]:
    """Trees, networks and kernel machines, on tables of 30, 64 and 100 features."""
    tables = {
        "breast cancer": datasets.load_breast_cancer(return_X_y=True),
        "digits": datasets.load_digits(return_X_y=True),
    }
    if data:
        crime = pd.read_csv(data / "communities_crime.csv.gz").to_numpy(float)
        tables["crime"] = crime[:, :100], crime[:, -1]
    for name, (features, target) in tables.items():
        features = truth.for_tree_shap(scale(features))
        for kind, model, exact in _models(features.shape[1], seed):
            model.fit(features, scale(target))
            yield Fitted(f"{kind}, {name}", model, features, partial(exact, model))


def _models(n_features: int, seed: int) -> list[tuple[str, Any, Callable[..., Floats]]]:
    trees = {"max_features": 0.3, "random_state": seed}
    network = {"hidden_layer_sizes": 32, "early_stopping": True, "max_iter": 1000}
    return [
        ("forest", RandomForestRegressor(50, max_depth=8, **trees), truth.of_trees),
        ("boosting", GradientBoostingRegressor(max_depth=4, **trees), truth.of_trees),
        ("network", MLPRegressor(**network, random_state=seed), truth.of_network),
        ("kernel machine", SVR(gamma=1 / n_features, C=3), truth.of_kernel_machine),
    ]
