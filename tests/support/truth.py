"""Exact answers by enumeration, written from the definitions and independent of the package."""

from itertools import combinations
from math import factorial

import numpy as np


def coalitions(d):
    """All 2^d coalitions; bit j of the row number is player j."""
    return (np.arange(2**d)[:, None] >> np.arange(d)) & 1 == 1


def table_game(table):
    """The game whose values are `table`, in the order of `coalitions`."""
    return lambda masks: table[masks @ (1 << np.arange(masks.shape[1]))]


def interaction(table, players, index="shapley"):
    """The "mobius", "shapley" or "banzhaf" index of a set of players, from a full table."""
    d, order = len(table).bit_length() - 1, len(players)
    masks = coalitions(d)
    outside = np.flatnonzero(~masks[:, list(players)].any(1))
    derivative = sum(
        (-1) ** (order - size) * table[outside + sum(1 << player for player in subset)]
        for size in range(order + 1)
        for subset in combinations(players, size)
    )
    others = d - order
    weights = {
        "mobius": [k == 0 for k in range(others + 1)],
        "banzhaf": [0.5**others] * (others + 1),
        "shapley": [
            factorial(k) * factorial(others - k) / factorial(others + 1) for k in range(others + 1)
        ],
    }[index]
    return np.array(weights, float)[masks[outside].sum(1)] @ derivative


def shapley(game, d):
    """Shapley values of a function of coalitions: (d,) or (d, outputs)."""
    table = np.asarray(game(coalitions(d)), float)
    return np.array([interaction(table, [player]) for player in range(d)])


def tabular_game(model, row, background):
    """The mean of `model` over an array background, with present cells taken from `row`."""
    return lambda masks: np.array(
        [np.mean(model(np.where(mask, row, background)), axis=0) for mask in masks]
    )


def relative_error(estimate, exact):
    return np.linalg.norm(estimate - exact) / np.linalg.norm(exact)
