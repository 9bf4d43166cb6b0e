"""GBEx against EBM as a surrogate, and GBEx's cost on large tables.

GBEx is fitted by "asking" the model, to its "logged" predictions as EBM is, and by the "paper".
EBM's results and times are kept in `CACHE`; delete that folder to measure them again.
"""

import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Memory
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, train_test_split
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from gemfix_plugins import GBEx
from gemfix_plugins.arrays import Floats

MAX_ROWS = 10_000
CACHE = Path.home() / ".cache" / "gemfix-plugins"
TUNED_ON = ("bike_day", "german_credit", "mode_choice", "wine_quality", "california")

# File: target, columns to leave out, tree ensemble.
TABLES = {
    "bike_day.csv": ("cnt", ["instant", "dteday", "casual", "registered"], "boosting"),
    "heart.csv": ("num", [], "forest"),
    "german_credit.csv": ("credit_risk", [], "forest"),
    "australian_credit.csv": ("class", [], "boosting"),
    "mode_choice.csv": ("choice", ["individual"], "boosting"),
    "wine_quality.csv": ("quality", [], "forest"),
    "california.csv.gz": ("MedHouseVal", [], "boosting"),
    "skin.csv.gz": ("label", [], "forest"),
    "adult.csv.gz": ("income", [], "boosting"),
}


@dataclass(frozen=True)
class Problem:
    table: str
    family: str
    model: Callable[[pd.DataFrame], Floats]
    train: pd.DataFrame
    test: pd.DataFrame


def train_model(family: str, X: pd.DataFrame, y: Floats) -> Any:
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


def tables(data: Path | None) -> Iterator[tuple[str, pd.DataFrame, Floats, str]]:
    """Each table's name, features, target and tree ensemble."""
    if data is None:
        cells, target = make_friedman1(600, n_features=6, noise=0.5, random_state=0)
        yield "friedman", pd.DataFrame(cells).add_prefix("x"), target, "boosting"
        return
    for file, (target, unused, ensemble) in TABLES.items():
        X = pd.read_csv(data / file).drop(columns=unused)
        X = X.sample(min(len(X), MAX_ROWS), random_state=0)
        y = X.pop(target)
        y = y if y.dtype.kind in "if" else y == y.min()
        yield file.split(".")[0], X, y.to_numpy(float), ensemble


def problems(data: Path | None) -> Iterator[Problem]:
    for name, X, y, ensemble in tables(data):
        train, test, y, _ = train_test_split(X, y, test_size=0.2, random_state=0)
        for family in ("network", ensemble):
            yield Problem(name, family, train_model(family, train, y).predict, train, test)


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def fit_ebm(train: pd.DataFrame, predictions: Floats, test: pd.DataFrame) -> tuple[Floats, float]:
    from interpret.glassbox import ExplainableBoostingRegressor

    ebm, seconds = timed(
        ExplainableBoostingRegressor(outer_bags=1, n_jobs=1).fit, train, predictions
    )
    return ebm.predict(test), seconds


def compare(problem: Problem) -> dict[str, Any]:
    """EBM's unexplained variance and time, and GBEx's as ratios to them."""
    logged, actual = problem.model(problem.train), problem.model(problem.test)
    cached_ebm = Memory(CACHE, verbose=0).cache(fit_ebm)
    predicted, ebm_seconds = cached_ebm(problem.train, logged, problem.test)
    ebm_error = 1 - r2_score(actual, predicted)
    row: dict[str, Any] = {"table": problem.table, "model": problem.family}
    row |= {"EBM 1 − R²": ebm_error, "EBM seconds": ebm_seconds}
    ways = {
        "asking": ("smooth", problem.model),
        "logged": ("smooth", logged),
        "paper": ("paper", logged),
    }
    for way, (method, target) in ways.items():
        g, seconds = timed(GBEx(method=method, progress=False).fit, problem.train, target)
        r2 = r2_score(actual, g.predict(problem.test))
        row |= {f"{way} error": (1 - r2) / ebm_error, f"{way} speed": ebm_seconds / seconds}
        if way == "asking":
            row |= {"fidelity": g.fidelity, "test R²": r2}
    return row


def check_fidelity(problem: Problem) -> dict[str, Any]:
    """`fidelity` beside R² on rows that GBEx never got, as means over four folds.

    The folds come from the model's training rows. A tree ensemble is rougher there than on its
    test rows, and `fidelity` speaks of rows like those it was given.
    """
    X, scores = problem.train, []
    for given, left_out in KFold(4).split(X):
        g = GBEx(progress=False).fit(X.iloc[given], problem.model)
        rows = X.iloc[left_out]
        scores.append((g.fidelity, r2_score(problem.model(rows), g.predict(rows))))
    means = dict(zip(("fidelity", "left-out R²"), np.mean(scores, axis=0), strict=True))
    return {"table": problem.table, "model": problem.family, **means}


def wide_model(X: Floats) -> Floats:
    """Every column matters, ten pairs act together, and so does one triple."""
    pairs = (X[:, :10] * np.tanh(X[:, 10:20])).sum(1)
    return np.sin(X).sum(1) * 4 / np.sqrt(X.shape[1]) + pairs + X[:, :3].prod(1) / 4


def scale(n_rows: int, n_features: int) -> dict[str, Any]:
    X = np.random.default_rng(0).normal(size=(n_rows, n_features))
    g, seconds = timed(GBEx(progress=False).fit, X, wide_model)
    tracemalloc.start()
    GBEx(progress=False).fit(X, wide_model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    size = {"rows": n_rows, "features": n_features}
    return size | {"seconds": seconds, "peak GB": peak / 1e9, "fidelity": g.fidelity}


def through_shap(problem: Problem, n_rows: int) -> dict[str, Any]:
    """The seconds that explaining takes beyond the model's own, in the first call and the next."""
    import shap

    model_seconds = []

    def model(X: pd.DataFrame) -> Floats:
        outputs, seconds = timed(problem.model, X)
        model_seconds.append(seconds)
        return outputs

    rows = problem.test.sample(n_rows, replace=True, random_state=0)
    explainer = shap.Explainer(model, problem.train, algorithm="gbex")
    row: dict[str, Any] = {"table": problem.table, "model": problem.family}
    for call in ("with the fit", "once fitted"):
        model_seconds.clear()
        row[call] = timed(partial(explainer, silent=True), rows)[1] - sum(model_seconds)
    return row


def run(data: Path | None, *, quick: bool) -> dict[str, pd.DataFrame]:
    shapes = [(2000, 20)] if quick else [(10**4, 20), (10**5, 20), (10**6, 20), (20_000, 300)]
    n_explained = 1000 if quick else 100_000
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=UserWarning):
        chosen = list(islice(problems(data), 1 if quick else None))
        against_ebm = pd.DataFrame(map(compare, chosen))
        ratios = against_ebm.filter(regex="error|speed")
        subsets = {
            "all": ratios,
            "not used in tuning": ratios[~against_ebm["table"].isin(TUNED_ON)],
        }
        means = [{"tables": name, **np.exp(np.log(part).mean())} for name, part in subsets.items()]
        return {
            "GBEx against EBM": against_ebm,
            "Geometric means of the ratios": pd.DataFrame(means).dropna(),
            "Fidelity beside left-out rows": pd.DataFrame(map(check_fidelity, chosen)),
            "Large tables": pd.DataFrame(scale(*shape) for shape in shapes),
            f"Seconds beyond the model to explain {n_explained:,} rows through shap": pd.DataFrame(
                through_shap(problem, n_explained) for problem in chosen[::2]
            ),
        }
