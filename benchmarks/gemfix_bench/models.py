"""Models trained on real tables, each with a way to its exact Shapley values."""

import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets, ensemble
from sklearn.decomposition import TruncatedSVD
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import scale
from sklearn.svm import SVR

from gemfix_bench import data, truth
from gemfix_plugins.arrays import Floats

MOST_ROWS = 2000
_BUNDLED = {"breast_cancer": datasets.load_breast_cancer, "digits": datasets.load_digits}

Exact = Callable[[Any, Floats, Floats], Floats]


class Fitted(NamedTuple):
    """A trained model, its table, and ``exact(row, background)`` for its Shapley values."""

    name: str
    model: Any
    features: Floats
    exact: Callable[[Floats, Floats], Floats]


class KernelMachine(SVR):
    """Predicts by matrix products, ten times sooner than libsvm."""

    def predict(self, X: Floats) -> Floats:
        similarities = rbf_kernel(X, self.support_vectors_, self.gamma)
        return similarities @ self.dual_coef_[0] + self.intercept_[0]


def kinds(n_features: int) -> dict[str, tuple[Any, Exact | None]]:
    """Each kind of model with its closed form, or ``None`` if it must be enumerated."""
    trees = {"max_features": 0.3, "random_state": 0}
    forest = {"n_estimators": 30, "max_depth": 8, **trees}
    boosting = {"n_estimators": 80, "max_depth": 4, **trees}
    network = {"max_iter": 60, "learning_rate_init": 0.005, "random_state": 0}
    logistic = SGDClassifier("log_loss", alpha=n_features / 10_000, random_state=0)
    return {
        "forest": (ensemble.RandomForestRegressor(**forest), truth.of_trees),
        "boosting": (ensemble.GradientBoostingRegressor(**boosting), truth.of_trees),
        "network": (MLPRegressor(hidden_layer_sizes=24, **network), truth.of_network),
        "kernel machine": (KernelMachine(gamma=1 / n_features, C=3), truth.of_kernel_machine),
        "forest probability": (ensemble.RandomForestClassifier(**forest), truth.of_trees),
        "logistic probability": (logistic, truth.of_logistic),
        "boosting probability": (ensemble.GradientBoostingClassifier(**boosting), None),
        "deep network probability": (MLPClassifier(hidden_layer_sizes=(32, 16), **network), None),
    }


def train(kind: str, features: Floats, target: Floats) -> tuple[Any, Exact | None]:
    """Classifiers learn whether the target is above its mean."""
    model, exact = kinds(features.shape[1])[kind]
    rows = 250 if kind == "kernel machine" else None  # nearly each row becomes a support vector
    labels = target > 0 if kind.endswith("probability") else target
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(features[:rows], labels[:rows]), exact


@cache
def prepared(name: str, folder: Path | None) -> tuple[pd.DataFrame, Floats]:
    """A table's standardised features and target, shuffled. Categories are numbered."""
    features, target = _read(name, folder)
    order = np.random.default_rng(0).permutation(len(features))[:MOST_ROWS]
    numbers = pd.DataFrame(features).iloc[order].apply(_numbered)
    scaled = pd.DataFrame(truth.for_tree_shap(scale(numbers)), columns=numbers.columns)
    return scaled, scale(_numbered(pd.Series(target).iloc[order]))


def _read(name: str, folder: Path | None) -> tuple[Any, Any]:
    match name.split():
        case ["synthetic", width]:
            count = int(width)
            return datasets.make_classification(
                MOST_ROWS, count, n_informative=count // 10, n_redundant=count // 10, random_state=0
            )
        case ["friedman", width]:
            return datasets.make_friedman1(MOST_ROWS, int(width), noise=1, random_state=0)
        case ["shells", width]:
            return datasets.make_gaussian_quantiles(
                n_samples=MOST_ROWS, n_features=int(width), random_state=0
            )
        case ["schools"]:
            from statsmodels.datasets import star98

            districts = star98.load_pandas()
            return districts.exog, districts.endog["NABOVE"] / districts.endog.sum(axis=1)
        case ["reviews", width]:
            texts = pd.concat(
                data.table(f"sentiment_{site}", folder) for site in ("amazon", "imdb", "yelp")
            )
            words = TfidfVectorizer(min_df=2).fit_transform(texts["text"])
            topics = TruncatedSVD(int(width), n_iter=1, random_state=0).fit_transform(words)
            return topics, texts["label"]
        case [table, "one-hot"]:
            features, target = data.supervised(table, folder)
            return pd.get_dummies(features), target
    if name in _BUNDLED:
        return _BUNDLED[name](return_X_y=True, as_frame=True)
    return data.supervised(name, folder)


def _numbered(column: pd.Series) -> Floats:
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float)
    return pd.factorize(column, sort=True)[0].astype(float)
