"""Exact Shapley values of models too large to enumerate. None of it uses a back end."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.fft import dct
from scipy.special import comb, expit, roots_sh_legendre

from gemfix_plugins.arrays import Floats
from gemfix_plugins.games import Game, as_predictor
from gemfix_plugins.games.coalitions import all_coalitions

_ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "relu": lambda t: np.maximum(t, 0),
    "tanh": np.tanh,
    "logistic": expit,
}
_WAVES = 256


def of_game(game: Game) -> Floats:
    """By enumerating the active players."""
    values = np.zeros(game.n_players)
    values[game.active] = of_table(game(game.widen(all_coalitions(game.active.sum())))[:, 0])
    return values


def look_up(table: Floats, coalitions: Any) -> Floats:
    """Some rows of a complete table; bit j of a position is player j."""
    return table[np.asarray(coalitions, int) @ 2 ** np.arange(coalitions.shape[1])]


def of_table(table: Floats) -> Floats:
    """From all 2^d values of a game; bit j of a position is player j."""
    n_players = len(table).bit_length() - 1
    coalitions = all_coalitions(n_players)
    weights = 1 / (n_players * comb(n_players - 1, np.minimum(coalitions.sum(1), n_players - 1)))
    without = [np.flatnonzero(~present) for present in coalitions.T]
    return np.array([weights[at] @ (table[at + 2**j] - table[at]) for j, at in enumerate(without)])


def pairs_of_table(table: Floats) -> Floats:
    """Each pair's Shapley interaction index, in the order of ``np.triu_indices``."""
    coalitions = all_coalitions(len(table).bit_length() - 1)
    shares = mobius_of_table(table) / np.maximum(coalitions.sum(1) - 1, 1)
    return ((coalitions.T * shares) @ coalitions)[np.triu_indices(coalitions.shape[1], 1)]


def mobius_of_table(table: Floats) -> Floats:
    """Every Möbius coefficient, at its coalition's position."""
    cube = table.reshape([2] * (len(table).bit_length() - 1))
    for axis in range(cube.ndim):
        cube = np.diff(cube, axis=axis, prepend=0)
    return cube.ravel()


def of_products(
    absent: np.ndarray, present: np.ndarray, weights: np.ndarray, nodes: int | None = None
) -> Floats:
    """Of the weighted sum, over rows, of the product of each player's absent or present factor.

    It is exact with the default number of quadrature `nodes`.
    """
    gain = present - absent
    total = np.zeros(absent.shape[1])
    for u, share in zip(*roots_sh_legendre(nodes or absent.shape[1] // 2 + 1), strict=True):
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
    """Of scikit-learn's MLPRegressor with one hidden layer."""
    units = zip(model.coefs_[0].T, model.intercepts_[0], model.coefs_[1][:, 0], strict=True)
    activation = _ACTIVATIONS[model.activation]
    values = [out * of_unit(activation, w, bias, row, background) for w, bias, out in units]
    return np.sum(values, axis=0)


def of_logistic(model: Any, row: Floats, background: Floats) -> Floats:
    """Of the probability from a logistic regression with two classes."""
    return of_unit(expit, model.coef_[0], model.intercept_[0], row, background)


def of_unit(
    activation: Callable, weights: Floats, bias: float, row: Floats, background: Floats
) -> Floats:
    """Of a function of one weighted sum, whose cosine series is a sum of product games.

    The series and the quadrature stop where the error is near a tenth of the benchmark's floor.
    """
    total, nodes = np.zeros(len(row)), int(1.5 * np.sqrt(len(row))) + 2
    for steps, start in zip(weights * (row - background), background @ weights + bias, strict=True):
        low, span = start + steps[steps < 0].sum() - 0.5, np.abs(steps).sum() + 1
        grid = low + span * (np.arange(8 * _WAVES) + 0.5) / (8 * _WAVES)
        series = dct(activation(grid))[1:_WAVES] / len(grid)
        frequencies = np.pi * np.arange(1, _WAVES) / span
        present = np.exp(1j * np.outer(frequencies, steps))
        phases = np.exp(1j * frequencies * (start - low))
        total += of_products(np.ones_like(present), present, series * phases, nodes)
    return total / len(background)


def for_tree_shap(features: Any) -> Any:
    """Rounded so far that the cells and the splits between them are exact in TreeSHAP's float32."""
    return features.astype(np.float16).astype(float)


def tree_shap(model: Any, rows: Floats, background: Floats) -> Floats:
    """Interventional TreeSHAP's unchecked values, ``(rows, features, outputs)``."""
    import shap

    masker = shap.maskers.Independent(background, max_samples=len(background))
    explainer = shap.TreeExplainer(model, masker, feature_perturbation="interventional")
    return np.atleast_3d(explainer.shap_values(rows, check_additivity=False))


def of_trees(model: Any, row: Floats, background: Floats) -> Floats:
    """Of trees trained on `for_tree_shap` features: a regressor, or a forest's last class."""
    values = tree_shap(model, row[None], background)[0, :, -1]
    outputs = as_predictor(model)[0](np.vstack([row, background])).reshape(len(background) + 1, -1)
    if not np.isclose(values.sum(), gap := outputs[0, -1] - outputs[1:, -1].mean(), atol=1e-5):
        raise ArithmeticError(f"TreeSHAP's values add up to {values.sum()}, not {gap}.")
    return values
