"""Exact Shapley values of models too large to enumerate. None of it uses a back end."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.fft import dct
from scipy.special import comb, expit, roots_sh_legendre

from gemfix_plugins.arrays import Floats
from gemfix_plugins.games.coalitions import all_coalitions

_ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "relu": lambda t: np.maximum(t, 0),
    "tanh": np.tanh,
    "logistic": expit,
}
_WAVES = 384


def of_table(table: Floats) -> Floats:
    """From all 2^d values of a game; bit j of a position is player j."""
    n_players = len(table).bit_length() - 1
    coalitions = all_coalitions(n_players)
    weights = 1 / (n_players * comb(n_players - 1, np.minimum(coalitions.sum(1), n_players - 1)))
    without = [np.flatnonzero(~present) for present in coalitions.T]
    return np.array([weights[at] @ (table[at + 2**j] - table[at]) for j, at in enumerate(without)])


def of_products(absent: np.ndarray, present: np.ndarray, weights: np.ndarray) -> Floats:
    """Of the weighted sum, over rows, of the product of each player's absent or present factor."""
    gain = present - absent
    total = np.zeros(absent.shape[1])
    for u, share in zip(*roots_sh_legendre(absent.shape[1] // 2 + 1), strict=True):
        level = absent + u * gain
        total += share * np.real((weights * level.prod(1)) @ (gain / level))
    return total


def of_kernel_machine(model: Any, row: Floats, background: Floats) -> Floats:
    """Of an RBF support vector machine with a numeric `gamma`: each vector is a product game."""
    present, *absent = (
        np.exp(-model.gamma * (model.support_vectors_ - point) ** 2) for point in (row, *background)
    )
    return np.mean([of_products(each, present, model.dual_coef_[0]) for each in absent], axis=0)


def of_network(model: Any, row: Floats, background: Floats) -> Floats:
    """Of scikit-learn's MLPRegressor with one hidden layer.

    A unit is a function of one weighted sum. Its cosine series is a sum of product games, and
    stops where the error is below a tenth of the benchmark's floor.
    """
    first, second = model.coefs_
    activation, total = _ACTIVATIONS[model.activation], np.zeros(len(row))
    for partner in background:
        starts = partner @ first + model.intercepts_[0]
        for steps, start, weight in zip(first.T * (row - partner), starts, second, strict=True):
            low, span = start + steps[steps < 0].sum() - 0.5, np.abs(steps).sum() + 1
            grid = low + span * (np.arange(8 * _WAVES) + 0.5) / (8 * _WAVES)
            series = dct(activation(grid))[1:_WAVES] / len(grid)
            frequencies = np.pi * np.arange(1, _WAVES) / span
            present = np.exp(1j * np.outer(frequencies, steps))
            phases = np.exp(1j * frequencies * (start - low))
            total += of_products(np.ones_like(present), present, weight * series * phases)
    return total / len(background)


def for_tree_shap(features: Any) -> Any:
    """Rounded so far that the cells and the splits between them are exact in TreeSHAP's float32."""
    return features.astype(np.float16).astype(float)


def of_trees(model: Any, row: Floats, background: Floats) -> Floats:
    """Of a tree regressor trained on `for_tree_shap` features, by interventional TreeSHAP."""
    import shap

    masker = shap.maskers.Independent(background, max_samples=len(background))
    explainer = shap.TreeExplainer(model, masker, feature_perturbation="interventional")
    values = explainer.shap_values(row[None])[0]
    gap = explainer.model.predict(row[None])[0] - explainer.model.predict(background).mean()
    if not np.isclose(values.sum(), gap, atol=1e-5):
        raise ArithmeticError(f"TreeSHAP's values add up to {values.sum()}, not {gap}.")
    return values
