"""Find and draw the interactions of a churn model, then save them.

    python examples/interactions.py [FOLDER]

The model is a formula, so the pictures can be checked against it: new customers on a monthly plan
leave, as do those who call often about a high price and pay by hand. A discount on many
services keeps people.
"""

import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import shap

import gemfix_plugins as gf


def customers(count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "plan": rng.choice(["monthly", "yearly"], count, p=[0.4, 0.6]),
            "tenure": rng.integers(1, 72, count),
            "price": rng.normal(60, 15, count).round(),
            "calls": rng.poisson(1.5, count),
            "autopay": rng.random(count) < 0.6,
            "discount": rng.choice([0, 10, 20], count, p=[0.6, 0.3, 0.1]),
            "services": rng.integers(1, 6, count),
            "age": rng.integers(18, 80, count),
        }
    )


def churn_score(X: pd.DataFrame) -> pd.Series:
    monthly = X.plan == "monthly"
    alone = 0.6 * monthly - 0.012 * X.tenure + 0.01 * X.price + 0.1 * X.calls - 0.4 * X.autopay
    alone -= 0.03 * X.discount + 0.15 * X.services + 0.008 * X.age
    new_and_free = monthly & (X.tenure < 12)
    annoyed = (X.calls > 2) & (X.price > 70) & ~X.autopay
    return alone + 1.4 * new_and_free + 0.9 * annoyed - 0.012 * X.discount * X.services


def main(folder: Path) -> None:
    background = customers(100)
    row = pd.DataFrame([["monthly", 5, 85.0, 4, False, 20, 5, 63]], columns=background.columns)
    explainer = shap.Explainer(churn_score, background, algorithm="gemfix", output_names=["churn"])
    explanation = explainer(row)[0]
    print(explanation.interactions.to_frame().to_string(index=False))

    folder.mkdir(parents=True, exist_ok=True)
    for plot in (gf.plots.graph, gf.plots.waterfall):
        plot(explanation).figure.savefig(folder / f"{plot.__name__}.png", dpi=100)
    many = explainer(background[:30])
    gf.plots.heatmap(many).figure.savefig(folder / "heatmap.png", dpi=100)
    print(many.interaction_index(min_order=2).head(3).round(3).to_string(index=False))
    gf.report(many, title="Why customers leave", cohorts="plan").save(folder / "report.html")
    gf.plots.interactive(explanation).save(folder / "churn.html")

    explanation.result.save(folder / "churn.gemfix")
    nx.write_graphml(gf.load(folder / "churn.gemfix").graph, folder / "churn.graphml")
    print(f"Wrote the pictures and files to {folder}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "output"))
