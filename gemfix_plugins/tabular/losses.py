"""Each row's loss, from labels as users hold them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.games.outputs import LOGIT_CLIP, as_outputs
from gemfix_plugins.games.predictors import as_predictor, class_names
from gemfix_plugins.games.scales import class_position, log_loss_of
from gemfix_plugins.tabular.rows import with_names

Classes = tuple[str, ...] | None

_SUM_TOLERANCE = 0.02  # half-precision probabilities add up no better


def squared_error(targets: Floats, predictions: Floats) -> Floats:
    return np.square(predictions - targets).reshape(len(targets), -1).sum(1)


def log_loss(targets: Floats, probabilities: Floats) -> Floats:
    """Both have a column for each class, or are flat and of the second of two classes."""
    shares = np.c_[1 - targets, targets] if targets.size == len(targets) else targets
    return np.sum([own * log_loss_of(at, probabilities) for at, own in enumerate(shares.T)], 0)


_LOSSES = {"squared_error": squared_error, "log_loss": log_loss}


@dataclass(frozen=True, eq=False)
class Loss:
    """A `function` from `targets` and predictions to one loss per row."""

    function: Callable[[Any, Floats], Any]
    targets: np.ndarray
    name: str

    @classmethod
    def of(cls, loss: Any, model: Any, y: Any, X: Any, predictions: Floats) -> Self:
        """For a name or a function, and the `model`'s `predictions` of `X`."""
        labels = _labels(y, X, len(predictions))
        if callable(loss):
            return cls(loss, labels, "loss")
        if loss not in _LOSSES:
            raise ValueError(f"loss must be one of {list(_LOSSES)} or a function, got {loss!r}.")
        classes = as_predictor(model)[1].outputs or class_names(model)
        if is_of_classes := loss == "log_loss" or classes is not None:
            _require_probabilities(predictions, loss)
        targets = _targets(labels, predictions, classes, is_of_classes)
        return cls(_LOSSES[loss], targets, loss.replace("_", " "))

    def __call__(self, rows: Indices, predictions: Floats) -> Floats:
        flat = predictions.ravel() if predictions.size == len(rows) else predictions
        returned = self.function(self.targets[rows], flat.copy())
        if np.size(returned) != len(rows):
            raise ValueError(
                f"The loss got {len(rows)} rows and returned shape {np.shape(returned)}. It must "
                "take (y, predictions) and return one loss for each row, not their mean."
            )
        losses = as_outputs(returned, len(rows)).ravel()
        if len(broken := np.flatnonzero(~np.isfinite(losses))):
            raise ValueError(
                f"The loss is {losses[broken[0]]} for the label {self.targets[rows[broken[0]]]} "
                f"and the prediction {predictions[broken[0]]}. It must be finite."
            )
        return losses

    def notes(self, predictions: Floats) -> tuple[str, ...]:
        if self.function is not log_loss:
            return ()
        count = np.sum(log_loss(self.targets, predictions) >= -np.log(2 * LOGIT_CLIP))
        note = f"For {count:,} rows the label's probability was clipped up to {LOGIT_CLIP:g}."
        return (note,) if count else ()


def _labels(y: Any, X: Any, count: int) -> np.ndarray:
    """One for each row, in the rows' order. A single column loses its axis."""
    if isinstance(y, pd.Series | pd.DataFrame) and isinstance(X, pd.DataFrame):
        is_shuffled = len(y) == len(X) and not y.index.equals(X.index)
        if is_shuffled and y.index.isin(X.index).all() and X.index.isin(y.index).all():
            raise ValueError(
                "y has the index of X in another order, so its labels could go by either. Pass "
                "y.loc[X.index] to match them by index, or y.to_numpy() to match them by position."
            )
    labels = np.asarray(with_names(y))
    if labels.shape[:1] != (count,) or labels.ndim > 2:
        raise ValueError(f"y needs a label for each of the {count} rows, got shape {labels.shape}.")
    if (is_gap := pd.isna(labels).reshape(count, -1).any(1)).any():
        raise ValueError(f"y has no label at position {is_gap.argmax()}. Drop such rows.")
    return labels[:, 0] if labels.shape[1:] == (1,) else labels


def _require_probabilities(predictions: Floats, loss: str) -> None:
    table = predictions.reshape(len(predictions), -1)
    adds_up = table.shape[1] == 1 or np.abs(table.sum(1) - 1).max() <= _SUM_TOLERANCE
    if table.min() < 0 or table.max() > 1 + 1e-6 or not adds_up:
        raise ValueError(
            f"The {loss} of classes needs probabilities that add up to one, but the model returned "
            f"values from {table.min():.4g} to {table.max():.4g}, such as {table[0]}. For other "
            "outputs, pass a function as the loss."
        )


def _targets(
    labels: np.ndarray, predictions: Floats, classes: Classes, is_of_classes: bool
) -> Floats:
    """The labels as numbers, with a column for each output: one-hot, where they name a class."""
    shape = predictions.shape if predictions[0].size > 1 else (len(predictions),)
    if labels.ndim == 1 and len(shape) == 2 and is_of_classes:
        return _one_hot(labels, classes, shape[1])
    if labels.ndim == 1 and classes and len(classes) == 2:
        return _one_hot(labels, classes, 2)[:, 1]
    if labels.shape != shape:
        raise ValueError(
            f"y has shape {labels.shape}, but the predictions have {predictions.shape}. Give it a "
            'column for each output, or pass loss="log_loss" for class probabilities.'
        )
    if infer_dtype(labels.ravel()) in ("string", "mixed", "mixed-integer"):
        raise ValueError(
            f"y holds labels such as {labels.flat[0]!r}, but the model names no classes. Pass "
            "numbers, such as y == the positive class."
        )
    targets = labels.astype(float)
    if is_of_classes and (targets.min() < 0 or targets.max() > 1):
        raise ValueError(
            f"The loss of these probabilities needs y from 0 to 1, got {targets.min():g} to "
            f"{targets.max():g}. Pass y == the positive class."
        )
    return targets


def _one_hot(labels: np.ndarray, classes: Classes, count: int) -> Floats:
    """A model that names no classes has them in the order 0, 1, 2..."""
    codes, distinct = pd.factorize(labels)
    positions = np.array([class_position(label, classes, None) for label in distinct.tolist()])
    if positions.max() >= count:
        raise ValueError(
            f"y holds the label {positions.max()}, but the model has {count} outputs and names no "
            "classes. Pass the estimator itself, or give each label as its column's position."
        )
    return (positions[codes, None] == np.arange(count)).astype(float)
