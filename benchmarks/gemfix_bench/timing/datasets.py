"""Models of several kinds, each with rows to explain, a training table and its true values."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from gemfix_bench import data, truth
from gemfix_bench.models import prepared
from gemfix_bench.timing.tables import HELD_OUT, TRAINING_ROWS, fitted
from gemfix_plugins.arrays import Floats
from gemfix_plugins.games.coalitions import all_coalitions

BACKGROUND_ROWS = 100
_PIPELINE_ROWS, _TRAINED_PIPELINE_ROWS = 30_000, 5000
_REFERENCE_PAIRS, _PAIRS_AT_ONCE = 400_000, 20_000
_MOST_ENUMERATED = 2**21  # model rows


class Job(NamedTuple):
    """A model and its table, whose rows from `HELD_OUT` on are the background.

    shap's default takes no text, so it gets the table as `codes`, and the model behind `decode`.
    """

    predict: Callable[[Any], Floats]
    table: Any
    codes: Floats
    decode: Callable[[Floats], Any]
    exact: Callable[[Floats, Floats], Floats]


def regressor(kind: str, table: str, folder: Path | None) -> Job:
    _, model, features, exact = fitted(table, kind, folder)
    return Job(model.predict, features, features, np.asarray, exact)


def classifier(kind: str, table: str, folder: Path | None) -> Job:
    """The probability that the target is above its mean."""
    frame, target = prepared(table, folder)
    features, training = np.ascontiguousarray(frame), slice(HELD_OUT, HELD_OUT + TRAINING_ROWS)
    kinds = {
        "forest": RandomForestClassifier,
        "network": MLPClassifier,
        "logistic": LogisticRegression,
    }
    model = kinds[kind](random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(features[training], target[training] > 0)
    predict = partial(_last_class, model)
    exact = partial(truth.of_trees, model) if kind == "forest" else partial(_enumerated, predict)
    return Job(predict, features, features, np.asarray, exact)


def pipeline(table: str, folder: Path | None) -> Job:
    """Boosting behind one-hot encoding and scaling, on a frame of numbers and text."""
    frame, target = data.supervised(table, folder)
    order = np.random.default_rng(0).permutation(len(frame))[:_PIPELINE_ROWS]
    frame, labels = frame.iloc[order].reset_index(drop=True), pd.factorize(target)[0][order]
    columns = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    model = make_pipeline(columns, HistGradientBoostingClassifier(random_state=0))
    model.fit(frame[HELD_OUT:_TRAINED_PIPELINE_ROWS], labels[HELD_OUT:_TRAINED_PIPELINE_ROWS])
    coded = {name: pd.factorize(cells, use_na_sentinel=False) for name, cells in frame.items()}

    def decode(codes: Floats) -> pd.DataFrame:
        each = zip(coded.items(), codes.T.astype(np.intp), strict=True)
        return pd.DataFrame({name: levels.take(at) for (name, (_, levels)), at in each})

    predict = partial(_last_class, model)
    codes = np.column_stack([at for at, _ in coded.values()]).astype(float)
    return Job(predict, frame, codes, decode, partial(_enumerated, lambda x: predict(decode(x))))


def _last_class(model: Any, rows: Any) -> Floats:
    return model.predict_proba(rows)[:, -1]


def _enumerated(predict: Callable[[Floats], Floats], row: Floats, background: Floats) -> Floats:
    """Against each background row, every coalition of the features in which it differs."""
    if np.sum(2.0 ** (background != row).sum(1)) > _MOST_ENUMERATED:
        return _sampled(predict, row, background)
    values = np.zeros(background.shape)
    for own, other in zip(values, background, strict=True):
        if len(differing := np.flatnonzero(other != row)):
            mixed = np.tile(other, (2 ** len(differing), 1))
            present = all_coalitions(len(differing))
            mixed[:, differing] = np.where(present, row[differing], other[differing])
            own[differing] = truth.of_table(predict(mixed))
    return values.mean(0)


def _sampled(predict: Callable[[Floats], Floats], row: Floats, background: Floats) -> Floats:
    """KernelSHAP with a background row for each pair of coalitions. It is within about 1%."""
    rng, width = np.random.default_rng(2**31), len(row)
    starts, (end,) = predict(background), predict(row[None])
    gram, moment = np.ones((width, width)), np.zeros(width)
    drawn = np.tile(np.arange(len(background)), _REFERENCE_PAIRS // len(background))
    for rows in np.array_split(drawn, _REFERENCE_PAIRS // _PAIRS_AT_ONCE):
        shares = rng.integers(1, width, (len(rows), 1)) / width
        present = rng.random((len(rows), width)).argsort(1) < shares * width - 0.5
        inside, outside = (predict(np.where(z, row, background[rows])) for z in (present, ~present))
        odd = (inside - outside) / 2 - (shares[:, 0] - 0.5) * (end - starts[rows])
        weighted = ((present - shares) / (shares * (1 - shares))).T
        gram, moment = gram + weighted @ (present - shares), moment + weighted @ odd
    return np.linalg.solve(gram, moment) + (end - starts.mean()) / width


TUNED_ON = {
    "LightGBM, wine": partial(regressor, "LightGBM", "wine_quality"),
    "Boosting Pipeline, adult": partial(pipeline, "adult"),
    "Forest probability, breast cancer": partial(classifier, "forest", "breast_cancer"),
    "Network, breast cancer": partial(regressor, "network", "breast_cancer"),
    "LightGBM, crime": partial(regressor, "LightGBM", "communities_crime"),
}
"""The estimator's constants were chosen on models like these, of the same tables."""

KEPT_ASIDE = {
    "LightGBM, California": partial(regressor, "LightGBM", "california"),
    "Logistic, Australian credit": partial(classifier, "logistic", "australian_credit"),
    "Boosting Pipeline, German credit": partial(pipeline, "german_credit"),
    "Network probability, shells": partial(classifier, "network", "shells 24"),
    "Forest, digits": partial(regressor, "forest", "digits"),
}
"""No constant was chosen on these tables."""
