"""Theorems 1 to 4, for distinct non-empty coalitions.

The paper's Ω reaches ``2^d`` and its α falls to ``2^-d``. So the unknown here is
``dual[S] = 2^|S| α_S``, and column S of each matrix is divided by ``2^|S|``: nothing overflows.
"""

import numpy as np

from gemfix_plugins.arrays import Floats, Masks


def alpha_scale(coalitions: Masks) -> Floats:
    """The factor that turns each dual weight into the paper's α."""
    return 0.5 ** coalitions.sum(1)


def omega(coalitions: Masks, ridges: Floats) -> Floats:
    """Theorem 1: ``omega @ dual = v - v(∅)``. The full coalition has no ridge, so values add up."""
    diagonal = np.where(coalitions.all(1), 0, ridges) * alpha_scale(coalitions)
    return inner_products(coalitions) + np.diag(diagonal)


def inner_products(coalitions: Masks) -> Floats:
    """Theorem 2: S and T share ``2^|S∩T| - 1`` non-empty subsets."""
    present = coalitions.astype(float)
    return np.exp2(present @ present.T - present.sum(1)) - alpha_scale(coalitions)


def mobius_coefficients(above: Masks, alpha: Floats) -> Floats:
    """Theorem 3: the sum of α over the coalitions above a set. `above` has a column per set."""
    return alpha @ above


def shapley_weights(coalitions: Masks) -> Floats:
    """Theorem 4, and Lemma 1's Γ: each member of S gets ``(2^|S| - 1) / |S|`` times α_S."""
    return coalitions.T * ((1 - alpha_scale(coalitions)) / coalitions.sum(1))
