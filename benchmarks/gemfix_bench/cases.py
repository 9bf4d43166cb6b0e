"""The three cases of the GBEx paper (Mróz et al.): each is a table and a model trained on it."""

from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from gemfix_bench import data

CHRISTMAS_EVE = "2011-12-24"


def bikes(folder: Path | None) -> tuple[pd.DataFrame, Any]:
    """Days by date, and a network that predicts their rentals."""
    X, rentals = data.supervised("bike_day", folder)
    X.index = data.table("bike_day", folder)["dteday"]
    X["yr"] += 2011
    X["weathersit"] = X["weathersit"].map({1: "clear", 2: "mist", 3: "rain or snow"})
    encoder = make_column_transformer((OneHotEncoder(), ["weathersit"]), remainder=StandardScaler())
    network = MLPRegressor(hidden_layer_sizes=(32,), alpha=1, max_iter=2000, random_state=0)
    model = TransformedTargetRegressor(
        make_pipeline(encoder, network), transformer=StandardScaler()
    )
    return X, model.fit(X, rentals)


def skin(folder: Path | None) -> tuple[pd.DataFrame, Any]:
    """Colours in random order, and a network that tells "skin" from "not skin"."""
    X = data.table("skin", folder).sample(frac=1, random_state=0)
    is_skin = X.pop("label").map({1: "skin", 2: "not skin"})
    network = MLPClassifier(hidden_layer_sizes=(16,), alpha=0.1, max_iter=500, random_state=0)
    return X, make_pipeline(StandardScaler(), network).fit(X[:20_000], is_skin[:20_000])


def heart(folder: Path | None) -> tuple[pd.DataFrame, Any]:
    """Patients, with categories and missing cells, and a forest that says "disease" or not."""
    X, severity = data.supervised("heart", folder)
    disease = (severity > 0).map({True: "disease", False: "healthy"})
    X = X.astype(dict.fromkeys(["cp", "restecg", "slope", "thal"], "category"))
    return X, RandomForestClassifier(min_samples_leaf=3, random_state=0).fit(X, disease)
