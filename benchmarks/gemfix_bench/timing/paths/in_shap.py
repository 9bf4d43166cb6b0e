"""Explaining through shap, beside the quickest of its explainers that takes the input."""

from typing import Any

import numpy as np
import pandas as pd
import shap
from scipy import sparse

from gemfix_bench.timing.paths import EVALUATIONS, Case, toys


def arrays(large: bool) -> Case:
    rows, width = (10, 60) if large else (1, 14)
    table = toys.normal(100 + rows, width)
    size = f"{rows} × {width}, 100 background rows"
    return _beside("permutation", size, toys.small_network(width), table[:100], table[100:])


def large_backgrounds(large: bool) -> Case:
    """shap keeps 100 of the rows."""
    table = toys.normal(200_000 if large else 2000, 20)
    size = f"5 × 20, {len(table):,} background rows"
    return _beside("permutation", size, toys.small_network(20), table, table[:5])


def mixed_frames(large: bool) -> Case:
    rows, each = (5, 16) if large else (1, 4)
    numbers = pd.DataFrame(toys.normal(100 + rows, each))
    texts = numbers.shift(1).map(lambda cell: "high" if cell > 0 else "low")
    kinds = {"x": numbers, "n": (3 * numbers[::-1]).astype(int).set_axis(numbers.index), "t": texts}
    kinds["c"] = texts.shift(1, fill_value="low").astype("category")
    table = pd.concat([part.add_prefix(kind) for kind, part in kinds.items()], axis=1)
    network = toys.small_network(4 * each)

    def model(frame: Any) -> Any:
        frame = pd.DataFrame(frame, columns=table.columns)  # KernelExplainer passes objects
        high = (frame.iloc[:, 2 * each :] == "high").to_numpy(float)
        return network(np.hstack([frame.iloc[:, : 2 * each].to_numpy(float), high]))

    size = f"{rows} × {4 * each}, 100 background rows"
    return _beside("kernel", size, model, table[:100], table[100:])


def sparse_rows(large: bool) -> Case:
    rows, width, filled = (5, 100_000, 80) if large else (1, 1000, 15)
    table = sparse.csr_matrix(
        sparse.random_array((rows, width), density=filled / width, random_state=0)
    )
    weights = toys.normal(width)
    size = f"{rows} × {width:,}, {filled} filled"
    return _beside(
        "kernel", size, lambda x: np.tanh(x @ weights / 3), sparse.csr_matrix((1, width)), table
    )


def function_maskers(large: bool) -> Case:
    rows, width = (5, 100) if large else (1, 14)

    def masker(mask: Any, row: Any) -> Any:
        return (row * mask)[None]

    table = toys.normal(rows, width)
    return _beside("permutation", f"{rows} × {width}", toys.small_network(width), masker, table)


def texts(large: bool) -> Case:
    words, masker = 200 if large else 15, shap.maskers.Text(r"\W")
    return _beside("permutation", f"{words} words", toys.read_texts, masker, [toys.sentence(words)])


def images(large: bool) -> Case:
    image = toys.normal(1, *[224 if large else 32] * 2, 3)
    masker = shap.maskers.Image(0, image.shape[1:])
    size = " × ".join(map(str, image.shape[1:]))
    return _beside("partition", size, toys.read_images, masker, image)


def _beside(peer: str, size: str, model: Any, masker: Any, inputs: Any) -> Case:
    def explain(algorithm: str) -> Any:
        if algorithm == "kernel":
            kernel = shap.KernelExplainer(model, masker)
            return kernel.shap_values(inputs, nsamples=EVALUATIONS, l1_reg=False, silent=True)
        explainer = shap.Explainer(model, masker, algorithm=algorithm)
        return explainer(inputs, max_evals=EVALUATIONS, silent=True)

    return Case.of_call(size, explain, peer.title(), lambda: explain(peer))


PATHS = (arrays, large_backgrounds, mixed_frames, sparse_rows, function_maskers, texts, images)
