"""All 2^d values of ten real games, precomputed by shapiq (Muschalik et al., 2024; MIT)."""

import json
from pathlib import Path

import numpy as np

from gemfix_bench.data.downloads import downloading, fetch, reading
from gemfix_plugins.arrays import Floats

# The commit pins the files' contents.
SHAPIQ = "https://raw.githubusercontent.com/mmschlk/shapiq/b05391797a87197f585838d6c076e3ff6366abad"
GAMES = {
    "adult_local_gb_conditional": (
        "AdultCensus_LocalExplanation_Game/14/model_name=gradient_boosting_imputer=conditional"
    ),
    "adult_unsupervised": "AdultCensus_UnsupervisedData_Game/14/",
    "bike_cluster_kmeans": (
        "BikeSharing_ClusterExplanation_Game/12/cluster_method=kmeans_score_method=silhouette_score"
    ),
    "bike_ensemble": "BikeSharing_EnsembleSelection_Game/10/loss_function=r2_score_n_members=10",
    "bike_global_gb": (
        "BikeSharing_GlobalExplanation_Game/12/model_name=gradient_boosting_loss_function=r2_score"
    ),
    "bike_local_rf_conditional": (
        "BikeSharing_LocalExplanation_Game/12/model_name=random_forest_imputer=conditional"
    ),
    "california_dataval_rf": (
        "CaliforniaHousing_DataValuation_Game/15/model_name=random_forest_n_data_points=15"
    ),
    "resnet18": "ImageClassifier_Game/14/model_name=resnet_18_n_superpixel_resnet=14",
    "sentiment": "SentimentAnalysis_Game/14/mask_strategy=mask",
    "vit16": "ImageClassifier_Game/16/model_name=vit_16_patches",
}


def game_table(name: str, folder: Path | None) -> Floats:
    """The game's values. Bit j of a position is player j."""
    file = f"games/{name}.npy"
    if folder is None:
        with downloading(file):
            return _complete(_published(name))
    with reading(folder / file, "a flat NumPy array of all 2^d values of a game"):
        return _complete(np.load(folder / file).astype(float))


def _published(name: str) -> Floats:
    path = fetch(f"{SHAPIQ}/data/precomputed_games/{GAMES[name]}_1.json", None)
    game = json.loads(Path(path).read_bytes())
    values = np.full(2 ** game["metadata"]["n_players"], np.nan)
    for players, value in game["data"].items():
        values[0 if players == "Empty" else sum(2 ** int(j) for j in players.split(","))] = value
    return values


def _complete(values: Floats) -> Floats:
    if values.ndim != 1 or values.size < 2 or values.size.bit_count() != 1:
        raise ValueError(f"its shape is {values.shape}")
    if not np.isfinite(values).all():
        raise ValueError("some values are missing")
    return values
