"""Retell the bike, skin and heart studies of the GBEx paper (Mróz et al.).

    python examples/gbex_studies.py DATA [FOLDER]

DATA holds three tables of the UCI Machine Learning Repository (CC BY 4.0), with header rows:

- bike_day.csv: Bike Sharing, by H. Fanaee-T and J. Gama (2013);
- skin.csv.gz: Skin Segmentation, by R. Bhatt and A. Dhall (2009);
- heart.csv: Heart Disease, by A. Janosi, W. Steinbrunn, M. Pfisterer and R. Detrano (1989).
"""

import argparse
import time
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import gemfix_plugins as gf

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("data", type=Path)
parser.add_argument("folder", type=Path, nargs="?", default=Path("gbex_studies"))
options = parser.parse_args()
options.folder.mkdir(parents=True, exist_ok=True)


def save(name: str, ax: plt.Axes) -> None:
    ax.figure.savefig(options.folder / f"{name}.png", dpi=110)
    plt.close(ax.figure)


def bikes() -> None:
    """A network predicts daily rentals: one day with and without edges, then the whole model."""
    days = pd.read_csv(options.data / "bike_day.csv", index_col="dteday")
    X = days.drop(columns=["instant", "casual", "registered", "cnt"])
    X["yr"] += 2011
    X["weathersit"] = X["weathersit"].map({1: "clear", 2: "mist", 3: "rain or snow"})
    encoder = make_column_transformer((OneHotEncoder(), ["weathersit"]), remainder=StandardScaler())
    network = MLPRegressor(hidden_layer_sizes=(32,), alpha=1, max_iter=2000, random_state=0)
    model = TransformedTargetRegressor(
        make_pipeline(encoder, network), transformer=StandardScaler()
    )
    model.fit(X, days["cnt"])

    g, paper = gf.GBEx().fit(X, model), gf.GBEx(method="paper").fit(X, model)
    print(f"Bikes: fidelity {g.fidelity:.3f}, or {paper.fidelity:.3f} by the paper's method")
    day = g.explain(X.loc[["2011-12-24"]])
    print(
        f"24 December 2011: {days.loc['2011-12-24', 'cnt']} rentals, network {day.prediction:.0f},",
        f"base value {day.base_value:.0f}, GBEx {day.prediction - day.residual:.0f},",
        f"without edges {day.base_value + day.node_values.sum():.0f}",
    )
    save("bike_day_waterfall", gf.plots.waterfall(day))
    save("bike_day_heatmap", gf.plots.heatmap(day))
    save("bike_day_graph", gf.plots.graph(day, threshold=0, max_display=None))
    save("bike_day_graph_pruned", gf.plots.graph(day, threshold=0.05))
    for plot in (gf.plots.graph, gf.plots.bar, gf.plots.pie, gf.plots.heatmap):
        save(f"bike_{plot.__name__}", plot(g))
    strongest = max(g.graph.edges(data="weight"), key=lambda edge: edge[2])
    save("bike_pair", gf.plots.pair_table(g, *strongest[:2]))


def skin() -> None:
    """More clusters show that the support of red turns back at the ends, and cost more time."""
    X = pd.read_csv(options.data / "skin.csv.gz").sample(frac=1, random_state=0)
    is_skin = X.pop("label").map({1: "skin", 2: "not skin"})
    network = MLPClassifier(hidden_layer_sizes=(16,), alpha=0.1, max_iter=500, random_state=0)
    model = make_pipeline(StandardScaler(), network).fit(X[:20_000], is_skin[:20_000])

    seconds = {}
    for clusters in (5, 10, 15):
        for rows in (25_000, 50_000, 100_000):
            start = time.process_time()
            g = gf.GBEx(method="paper", n_clusters=clusters, progress=False).fit(X[:rows], model)
            seconds[rows, clusters] = time.process_time() - start
        save(f"skin_support_{clusters}", gf.plots.support(g.output("skin"), X.columns[2]))
    g = gf.GBEx(n_clusters=15).fit(X, model)
    save("skin_support_smooth", gf.plots.support(g.output("skin"), X.columns[2]))
    times = pd.Series(seconds).rename_axis(["rows", "clusters"]).unstack()
    save("skin_time", times.plot(marker="o", ylabel="seconds", title="Time of the paper's method"))


def heart() -> None:
    """A forest on a table with categories and missing cells, explained in log-odds."""
    X = pd.read_csv(options.data / "heart.csv")
    disease = (X.pop("num") > 0).map({True: "disease", False: "healthy"})
    X = X.astype(dict.fromkeys(["cp", "restecg", "slope", "thal"], "category"))
    model = RandomForestClassifier(min_samples_leaf=3, random_state=0).fit(X, disease)

    g = gf.GBEx().fit(X, model).output("disease")
    print(f"Heart: fidelity {g.fidelity:.3f}")
    save("heart_graph", gf.plots.graph(g))
    save("heart_patient", gf.plots.graph(g.explain(X.iloc[[0]])))
    save("heart_support", gf.plots.support(g, "ca"))


bikes()
skin()
heart()
print(f"The pictures are in {options.folder}")
