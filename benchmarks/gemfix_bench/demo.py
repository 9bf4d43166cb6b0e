"""Explain a real model through shap, beside KernelExplainer, and save plots and a report."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import shap
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import GradientBoostingRegressor

import gemfix_plugins as gf
from gemfix_bench import truth
from gemfix_bench.baselines.shap import KERNEL_SETTINGS
from gemfix_bench.methods import global_seed
from gemfix_bench.scores import geometric_mean, relative_error

BUDGET = 512


def run(folder: Path, n_rows: int) -> None:
    features, benign = load_breast_cancer(return_X_y=True, as_frame=True)
    features = truth.for_tree_shap(features).sample(frac=1, random_state=0)
    rows, training = features[:n_rows], features[n_rows:]
    model = GradientBoostingRegressor(max_depth=4, max_features=0.3, random_state=0)
    model.fit(training, benign[training.index])
    background = training[:50]
    print(f"Explaining {n_rows} rows of the breast cancer data, {BUDGET} evaluations each.")

    explainer = shap.Explainer(
        model, background, algorithm="gemfix", seed=0, output_names=["benign"]
    )
    explanation = explainer(rows, max_evals=BUDGET)
    with global_seed(0):
        kernel = shap.KernelExplainer(
            lambda cells: model.predict(pd.DataFrame(cells, columns=rows.columns)), background
        )
        found = [
            kernel.shap_values(rows, nsamples=BUDGET - 2, silent=True, **setting)
            for setting in KERNEL_SETTINGS
        ]

    exact = truth.tree_shap(model, rows.to_numpy(), background.to_numpy())[..., 0]
    ours, *theirs = (
        geometric_mean(map(relative_error, values, exact))
        for values in (explanation.values, *found)
    )
    best = min(theirs)
    print("Relative error against exact TreeSHAP values:")
    print(f"  GEM-FIX          {ours:.4f}")
    print(f"  KernelExplainer  {best:.4f}  ({best / ours:.1f} times as much, at its best l1_reg)")
    print("Strongest pairs over all rows, by k-SII, with 95% intervals:")
    for pair in explanation.interaction_index(min_order=2).head(3).itertuples():
        interval = f"({pair.lower:.4f} to {pair.upper:.4f})"
        print(f"  {pair.mean_abs:.4f} {interval}  {' × '.join(pair.term)}")

    folder.mkdir(parents=True, exist_ok=True)
    plots = {
        "bar": lambda: shap.plots.bar(explanation, show=False),
        "beeswarm": lambda: shap.plots.beeswarm(explanation, show=False),
        "waterfall": lambda: shap.plots.waterfall(explanation[0], show=False),
        "graph": lambda: gf.plots.graph(explanation[0]),
    }
    for name, draw in plots.items():
        draw()
        plt.savefig(folder / f"{name}.png", dpi=120, bbox_inches="tight")
        plt.close("all")
    gf.plots.interactive(explanation[0]).save(folder / "graph.html")
    gf.report(explanation, title="What makes a tumour look benign").save(folder / "report.html")
    print(f"Saved the plots in {folder}. Open {folder / 'report.html'} in a browser.")
