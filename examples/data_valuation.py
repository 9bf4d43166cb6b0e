"""Value fourteen suppliers of training data, by refitting a model on each coalition of them.

    python examples/data_valuation.py [FOLDER]

Two suppliers mislabel their digits. One alone has eights and nines, and another sells a copy of
its rows. Stop the script at any moment and run it again: no finished batch of fits is repeated.
"""

import sys
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import train_test_split

import gemfix_plugins as gf

Rows = tuple[np.ndarray, np.ndarray]


def market() -> tuple[dict[str, Rows], Rows, Rows]:
    """Each supplier's images and labels, those that the buyer has, and those to test on."""
    X, X_test, y, y_test = train_test_split(
        *load_digits(return_X_y=True), test_size=0.4, random_state=0
    )
    common, rare = np.flatnonzero(y < 8), np.flatnonzero(y >= 8)[:60]
    own, *lots = np.array_split(common[:520], 13)
    suppliers = {name: (X[lot], y[lot]) for name, lot in zip("ABCDEFGHIJ", lots, strict=False)}
    for name, lot in zip(["K (mislabelled)", "L (mislabelled)"], lots[10:], strict=True):
        suppliers[name] = X[lot], np.random.default_rng(0).permutation(y[lot])
    suppliers["M (8s, 9s)"] = suppliers["N (copy of M)"] = X[rare], y[rare]
    return suppliers, (X[own], y[own]), (X_test, y_test)


def accuracy(suppliers: list[Rows], own: Rows, test: Rows, coalitions: np.ndarray) -> list[float]:
    """The game: for each coalition, one fit on the buyer's own rows and those of its suppliers."""
    scores = []
    for present in coalitions:
        X, y = map(np.concatenate, zip(own, *compress(suppliers, present), strict=True))
        scores.append(RidgeClassifier(alpha=1000).fit(X, y).score(*test))
    return scores


def main(folder: Path) -> None:
    suppliers, own, test = market()
    game = partial(accuracy, list(suppliers.values()), own, test)
    options = {"names": list(suppliers), "n_jobs": 2, "progress": True}

    # The checkpoint keeps every finished batch, and the file keeps the result with its samples.
    checkpoint, saved = folder / "suppliers_checkpoint", folder / "suppliers.gemfix"
    rough = gf.GemFix(budget=128).explain_game(game, 14, checkpoint=checkpoint, **options)
    rough.save(saved)

    # Going on to 256 evaluations takes 128 more fits, and a few to see that the game is the same.
    result = gf.GemFix(budget=256).explain_game(
        game, 14, resume=saved, checkpoint=checkpoint, **options
    )
    print(result.to_frame().round(4).to_string())
    print(f"Mean standard error: {rough.std.mean():.4f} at 128, {result.std.mean():.4f} at 256")

    gf.plots.bar(result, items="features").figure.savefig(folder / "suppliers.png", dpi=90)
    gf.plots.graph(result, index="k-SII").figure.savefig(folder / "data_valuation.png", dpi=90)
    print(f"Wrote the pictures and files to {folder}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "output"))
