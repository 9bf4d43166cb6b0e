"""Models of nine real tables, for surrogates to imitate."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from gemfix_bench import data
from gemfix_bench.session import Session
from gemfix_plugins.arrays import Floats

MAX_ROWS = 10_000
ENSEMBLES = {
    "bike_day": "boosting",
    "heart": "forest",
    "german_credit": "forest",
    "australian_credit": "boosting",
    "mode_choice": "boosting",
    "wine_quality": "forest",
    "california": "boosting",
    "skin": "forest",
    "adult": "boosting",
}


@dataclass(frozen=True, eq=False)
class Imitated:
    """A model, the rows that it was trained on and others, and its predictions for both."""

    labels: dict[str, str]
    model: Callable[[pd.DataFrame], Floats]
    train: pd.DataFrame
    test: pd.DataFrame
    logged: Floats
    actual: Floats


def imitated(session: Session) -> Iterator[Imitated]:
    for name, X, y, families in _tables(session):
        train, test, y, _ = train_test_split(X, y, test_size=0.2, random_state=0)
        for family in families:
            model, labels = _trained(family, train, y).predict, {"table": name, "model": family}
            yield Imitated(labels, model, train, test, model(train), model(test))


def _tables(session: Session) -> Iterator[tuple[str, pd.DataFrame, Floats, list[str]]]:
    if session.size == "quick":
        cells, target = make_friedman1(600, n_features=6, noise=0.5, random_state=0)
        yield "friedman", pd.DataFrame(cells).add_prefix("x"), target, ["network"]
        return
    for name, ensemble in ENSEMBLES.items():
        X, y = data.supervised(name, session.data)
        X = X.sample(min(len(X), MAX_ROWS), random_state=0)
        y = y if y.dtype.kind in "if" else y == y.min()
        yield name, X, y[X.index].to_numpy(float), ["network", ensemble]


def _trained(family: str, X: pd.DataFrame, y: Floats) -> Any:
    learners = {
        "network": MLPRegressor(hidden_layer_sizes=(64, 32), early_stopping=True, random_state=0),
        "boosting": HistGradientBoostingRegressor(random_state=0),
        "forest": RandomForestRegressor(50, min_samples_leaf=5, max_features=0.5, random_state=0),
    }
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    encoder = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return make_pipeline(encoder, learners[family]).fit(X, (y - y.mean()) / y.std())
