"""A systematic sample of rows, in which far-out rows are likelier and count for less."""

from typing import NamedTuple

import numpy as np

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.tabular.weights import inclusion_chances, systematic

_ORDINARY = 2  # in root mean squares: further out, a row's chance grows with its distance


class Drawn(NamedTuple):
    """Rows in a random order, each with its share of the whole and its chance of being left out."""

    rows: Indices
    weights: Floats
    unsampled: Floats


def draw_rows(weights: Floats, scores: Floats, count: int) -> Drawn:
    """At most `count` rows, spread evenly over the first of their ``(n, k)`` centred `scores`.

    No seed changes them, so that every back end gets the same game.
    """
    rng, order = np.random.default_rng(0), np.argsort(scores[:, 0], kind="stable")
    distances = np.hypot.reduce(np.abs(scores[order]), axis=1)
    usual = _ORDINARY * np.hypot.reduce(distances * np.sqrt(weights[order] / weights.sum()))
    chances = inclusion_chances(weights[order] * np.fmax(distances / (usual or 1), 1), count)
    chosen = rng.permutation(np.unique(systematic(chances, min(count, len(chances)))))
    shares = weights[order[chosen]] / chances[chosen]
    return Drawn(order[chosen], shares / shares.sum(), 1 - chances[chosen])
