"""Games with known Shapley values."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import scale
from sklearn.svm import SVR

from gemfix_bench import truth
from gemfix_plugins.arrays import Floats, Masks

BACKGROUND_SIZES = (1, 4)


@dataclass(frozen=True, eq=False)
class Problem:
    """A game of `n_players`, its Shapley values, and the family whose errors it is pooled with."""

    family: str
    game: Callable[[Masks], Floats]
    n_players: int
    truth: Floats


def table_problems(data: Path | None) -> Iterator[Problem]:
    """One family per file ``games/*.npy``, which holds all 2^d values of a game."""
    for path in sorted(data.glob("games/*.npy")) if data else ():
        table = np.load(path)
        exact = truth.of_table(table)
        yield Problem(path.stem, partial(_look_up, table), len(exact), exact)


def model_problems(data: Path | None, *, seed: int = 0, rows: int = 2) -> Iterator[Problem]:
    """Trees, networks and kernel machines on 30 to 101 features, against 1 and 4 baselines."""
    rng = np.random.default_rng(seed)
    for name, features, target in _data_sets(data):
        # TreeSHAP compares in float32, so every method gets inputs that are exact in it.
        features = scale(features).astype(np.float32).astype(float)
        n_players = features.shape[1]
        for kind, model, exact in _models(n_players, seed):
            model.fit(features, scale(target))
            for size in np.resize(BACKGROUND_SIZES, rows):
                row, *others = rng.choice(features, size + 1, replace=False)
                background = np.array(others)
                game = partial(_mean_prediction, model.predict, row, background)
                yield Problem(f"{kind}, {name}", game, n_players, exact(model, row, background))


def _data_sets(data: Path | None) -> Iterator[tuple[str, Floats, Floats]]:
    yield "breast cancer", *datasets.load_breast_cancer(return_X_y=True)
    yield "digits", *datasets.load_digits(return_X_y=True)
    if data:
        crime = pd.read_csv(data / "communities_crime.csv.gz").to_numpy(float)
        yield "crime", crime[:, :-1], crime[:, -1]


def _models(n_features: int, seed: int) -> list[tuple[str, Any, Callable[..., Floats]]]:
    trees = {"max_features": 0.3, "random_state": seed}
    return [
        ("forest", RandomForestRegressor(50, max_depth=8, **trees), truth.of_trees),
        ("boosting", GradientBoostingRegressor(max_depth=4, **trees), truth.of_trees),
        (
            "network",
            MLPRegressor(
                hidden_layer_sizes=32, early_stopping=True, max_iter=1000, random_state=seed
            ),
            truth.of_network,
        ),
        ("kernel machine", SVR(gamma=1 / n_features, C=3), truth.of_kernel_machine),
    ]


def _look_up(table: Floats, coalitions: Masks) -> Floats:
    return table[coalitions @ 2 ** np.arange(coalitions.shape[1])]


def _mean_prediction(
    predict: Callable[[Floats], Floats], row: Floats, background: Floats, coalitions: Masks
) -> Floats:
    mixed = np.where(coalitions[:, None], row, background).reshape(-1, len(row))
    return predict(mixed).reshape(len(coalitions), -1).mean(1)
