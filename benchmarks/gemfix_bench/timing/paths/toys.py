"""Inputs, and models that cost next to nothing, so that the times are those of the explainers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gemfix_plugins.arrays import Floats


def normal(*shape: int) -> Floats:
    return np.random.default_rng(shape).normal(size=shape)


def small_network(width: int) -> Callable[[Any], Floats]:
    """Eight tanh units on `width` columns."""
    weights = normal(width, 8) / np.sqrt(width)
    return lambda rows: np.tanh(rows @ weights) @ np.linspace(-1, 2, 8)


def sentence(words: int) -> str:
    return " ".join(f"{'aeiou'[at % 5] * (1 + at % 3)}{at}" for at in range(words))


def read_texts(texts: Any) -> Floats:
    """Two probabilities, from how often a few letters occur."""
    counts = np.array([[text.count(letter) for letter in "aeiou"] for text in texts])
    return two_classes(np.sin(np.sqrt(counts)) @ [1, -1, 2, 0.5, -1])


def read_images(images: Any) -> Floats:
    """Two probabilities, from a grid of 16 by 16 pixels."""
    step = images.shape[1] // 16
    return two_classes(small_network(256)(images[:, ::step, ::step, 0].reshape(-1, 256)))


def two_classes(scores: Floats) -> Floats:
    return 1 / (1 + np.exp(np.outer(scores, [1, -1])))
