"""Draw the bike, skin and heart studies of the GBEx paper (Mróz et al.).

    python examples/gbex_studies.py [DATA [FOLDER]]

The tables are downloaded from the UCI Machine Learning Repository (CC BY 4.0), unless the folder
DATA holds them:

- bike_day.csv: Bike Sharing, by H. Fanaee-T and J. Gama (2013);
- skin.csv.gz: Skin Segmentation, by R. Bhatt and A. Dhall (2009);
- heart.csv: Heart Disease, by A. Janosi, W. Steinbrunn, M. Pfisterer and R. Detrano (1989).
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt

import gemfix_plugins as gf
from gemfix_bench import cases

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("data", type=Path, nargs="?")
parser.add_argument("folder", type=Path, nargs="?", default=Path("gbex_studies"))
options = parser.parse_args()
options.folder.mkdir(parents=True, exist_ok=True)


def save(name: str, ax: plt.Axes) -> None:
    ax.figure.savefig(options.folder / f"{name}.png", dpi=110)
    plt.close(ax.figure)


def bikes() -> None:
    """A network predicts daily rentals: one day, then the whole model."""
    X, model = cases.bikes(options.data)
    g = gf.GBEx().fit(X, model)
    print(f"Bikes: fidelity {g.fidelity:.3f}")
    day = g.explain(X.loc[[cases.CHRISTMAS_EVE]])
    save("bike_day_waterfall", gf.plots.waterfall(day))
    save("bike_day_heatmap", gf.plots.heatmap(day))
    save("bike_day_graph", gf.plots.graph(day, threshold=0, max_display=None))
    save("bike_day_graph_pruned", gf.plots.graph(day, threshold=0.05))
    for plot in (gf.plots.graph, gf.plots.bar, gf.plots.pie, gf.plots.heatmap):
        save(f"bike_{plot.__name__}", plot(g))
    strongest = max(g.graph.edges(data="weight"), key=lambda edge: edge[2])
    save("bike_pair", gf.plots.pair_table(g, *strongest[:2]))


def skin() -> None:
    """The support of red, by the paper's method with more and more clusters, and by the default."""
    X, model = cases.skin(options.data)
    for clusters in (5, 10, 15):
        g = gf.GBEx(method="paper", n_clusters=clusters).fit(X, model)
        save(f"skin_support_{clusters}", gf.plots.support(g.output("skin"), "R"))
    g = gf.GBEx(n_clusters=15).fit(X, model)
    save("skin_support_smooth", gf.plots.support(g.output("skin"), "R"))


def heart() -> None:
    """A forest on a table with categories and missing cells, explained in log-odds."""
    X, model = cases.heart(options.data)
    g = gf.GBEx().fit(X, model).output("disease")
    print(f"Heart: fidelity {g.fidelity:.3f}")
    save("heart_graph", gf.plots.graph(g))
    save("heart_patient", gf.plots.graph(g.explain(X.iloc[[0]])))
    save("heart_support", gf.plots.support(g, "ca"))


bikes()
skin()
heart()
print(f"The pictures are in {options.folder}")
