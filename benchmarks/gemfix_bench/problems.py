"""Games with known Shapley values."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import scale
from sklearn.svm import SVR

from gemfix_bench import truth
from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games import FunctionGame, Game
from gemfix_plugins.games.table import Table
from gemfix_plugins.games.tabular import TableGames


@dataclass
class Counted:
    """A model that counts the rows it is given. Every method's calls go through one."""

    model: Callable[[Any], Any]
    rows: int = 0

    def __call__(self, inputs: Any) -> Any:
        self.rows += inputs.shape[0]
        return self.model(inputs)


@dataclass(frozen=True, eq=False)
class Problem:
    """A game with one output, its Shapley values, and the family whose errors it is pooled with."""

    group: str
    family: str
    game: Game
    truth: Floats
    counter: Counted
    rows_per_evaluation: int = 1


class Fitted(NamedTuple):
    """A trained model, its table, and ``exact(row, background)`` for its Shapley values."""

    name: str
    model: Any
    features: Floats
    exact: Callable[[Floats, Floats], Floats]


def game_tables(data: Path | None) -> dict[str, Floats]:
    """The files ``games/*.npy``. Each holds all 2^d values; bit j of a position is player j."""
    return {path.stem: np.load(path) for path in sorted(data.glob("games/*.npy"))} if data else {}


def table_problem(name: str, table: Floats) -> Problem:
    exact, counter = truth.of_table(table), Counted(partial(_look_up, table))
    return Problem("game tables", name, FunctionGame(counter, len(exact)), exact, counter)


def model_problems(
    fitted: Fitted, size: int, rows: int, rng: np.random.Generator
) -> Iterator[Problem]:
    """Random rows of a model's table, each against `size` other rows."""
    group = "models, one baseline" if size == 1 else f"models, {size} background rows"
    while rows:
        row, background = np.split(rng.choice(fitted.features, size + 1, replace=False), [1])
        exact, counter = fitted.exact(row[0], background), Counted(fitted.model.predict)
        if np.linalg.norm(exact) > 1e-6:  # a relative error needs something to explain
            game = TableGames(Table(counter, background), row)[0]
            yield Problem(group, fitted.name, game, exact, counter, size)
            rows -= 1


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


def _look_up(table: Floats, coalitions: Masks) -> Floats:
    return table[coalitions @ 2 ** np.arange(coalitions.shape[1])]
