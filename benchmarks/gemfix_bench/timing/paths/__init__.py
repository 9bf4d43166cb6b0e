"""The public paths. Each is a function that sets up a small or a large `Case`.

The models cost next to nothing, so that the times are those of the explainers.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gemfix_plugins.arrays import Floats

EVALUATIONS = 512
Work = Callable[[], object]


class Case(NamedTuple):
    """`ours` prepares the work to time for the name of a back end. `host` is the host's own."""

    size: str
    ours: Callable[[str], Work]
    peer: str = ""
    host: Work | None = None

    @classmethod
    def of_call(cls, size: str, call: Callable[[str], object], peer: str, host: Work) -> "Case":
        """A case in which the whole of `call` is timed."""
        return cls(size, partial(partial, call), peer, host)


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
