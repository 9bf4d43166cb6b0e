"""Explaining through lime, beside lime itself at its default number of model rows."""

from typing import Any

import numpy as np
from lime.lime_image import LimeImageExplainer
from lime.lime_tabular import LimeTabularExplainer
from lime.lime_text import LimeTextExplainer

from gemfix_bench.timing.paths import Case, toys
from gemfix_lime import Explainer


def tables(large: bool) -> Case:
    table = toys.normal(1000, 100 if large else 14)
    network, size = toys.small_network(table.shape[1]), f"{table.shape[1]} features"
    explainer = LimeTabularExplainer(table)
    return _beside(explainer, size, table[0], lambda rows: toys.two_classes(network(rows)), 5000)


def texts(large: bool) -> Case:
    words = 200 if large else 15
    return _beside(
        LimeTextExplainer(), f"{words} words", toys.sentence(words), toys.read_texts, 5000
    )


def images(large: bool) -> Case:
    side, across = (224, 8) if large else (32, 4)
    steps = np.arange(side) * across // side
    options = {"segmentation_fn": lambda _: steps[:, None] * across + steps, "hide_color": 0}
    size, image = f"{side} × {side} × 3, {across**2} segments", toys.normal(side, side, 3)
    return _beside(LimeImageExplainer(), size, image, toys.read_images, 1000, **options)


def _beside(lime: Any, size: str, instance: Any, model: Any, rows: int, **options: Any) -> Case:
    def explain(explainer: Any) -> Any:
        return explainer.explain_instance(instance, model, num_samples=rows, **options)

    return Case.of_call(
        size, lambda algorithm: explain(Explainer(lime, algorithm)), "lime", lambda: explain(lime)
    )


PATHS = (tables, texts, images)
