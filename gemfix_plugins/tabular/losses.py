"""Each row's loss, from labels as users hold them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.games.outputs import LOGIT_CLIP, as_outputs

_SUM_TOLERANCE = 0.02  # half-precision probabilities add up no better


def squared_error(targets: Floats, predictions: Floats) -> Floats:
    return np.square(predictions - targets).reshape(len(targets), -1).sum(1)


def log_loss(targets: Floats, probabilities: Floats) -> Floats:
    """Both have a column for each class, or are flat and of the second of two classes."""
    if probabilities.size == len(probabilities):
        targets, probabilities = (
            np.c_[1 - targets, targets],
            np.c_[1 - probabilities, probabilities],
        )
    return -(targets * np.log(probabilities.clip(LOGIT_CLIP))).sum(1)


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
        if is_log := loss == "log_loss":
            _require_probabilities(predictions)
        classes = getattr(getattr(model, "__self__", model), "classes_", None)
        targets = _targets(labels, predictions, classes, is_log)
        return cls(_LOSSES[loss], targets, loss.replace("_", " "))

    def __call__(self, rows: Indices, predictions: Floats) -> Floats:
        returned = self.function(self.targets[rows], predictions.copy())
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
    labels = np.asarray(y.detach().cpu() if hasattr(y, "detach") else y)
    if labels.shape[:1] != (count,) or labels.ndim > 2:
        raise ValueError(f"y needs a label for each of the {count} rows, got shape {labels.shape}.")
    if (is_gap := pd.isna(labels).reshape(count, -1).any(1)).any():
        raise ValueError(f"y has no label at position {is_gap.argmax()}. Drop such rows.")
    return labels[:, 0] if labels.shape[1:] == (1,) else labels


def _require_probabilities(predictions: Floats) -> None:
    table = predictions.reshape(len(predictions), -1)
    adds_up = table.shape[1] == 1 or np.abs(table.sum(1) - 1).max() <= _SUM_TOLERANCE
    if table.min() < 0 or table.max() > 1 + 1e-6 or not adds_up:
        raise ValueError(
            "The log loss needs probabilities that add up to one over the classes, but the model "
            f"returned values from {table.min():.4g} to {table.max():.4g}, such as {table[0]}."
        )


def _targets(labels: np.ndarray, predictions: Floats, classes: Any, is_log: bool) -> Floats:
    """The labels as numbers of the predictions' shape: one-hot, where they name a class."""
    n_outputs = predictions[0].size
    if labels.ndim == 1 and n_outputs > 1 and (is_log or classes is not None):
        return np.eye(n_outputs)[_positions(labels, classes, n_outputs)]
    if labels.ndim == 1 and is_log and classes is not None and len(classes) == 2:
        return _positions(labels, classes, 2).astype(float).reshape(predictions.shape)
    if labels.size != predictions.size:
        raise ValueError(
            f"y has shape {labels.shape}, but the predictions have {predictions.shape}. Give it a "
            'column for each output, or pass loss="log_loss" for class probabilities.'
        )
    if pd.api.types.infer_dtype(labels.ravel()) in ("string", "mixed", "mixed-integer"):
        raise ValueError(
            f"y holds labels such as {labels.flat[0]!r}, but the model names no classes and returns "
            f"{n_outputs} number(s). Pass numbers, such as y == the positive class."
        )
    targets = labels.astype(float).reshape(predictions.shape)
    if is_log and (targets.min() < 0 or targets.max() > 1):
        raise ValueError(
            f"The log loss of this model needs y from 0 to 1, got {targets.min():g} to "
            f"{targets.max():g}. Pass y == the positive class."
        )
    return targets


def _positions(labels: np.ndarray, classes: Any, count: int) -> Indices:
    """Each label's column. A model that names no classes has them in the order 0, 1, 2..."""
    known = list(range(count)) if classes is None else np.asarray(classes).tolist()
    columns = {label: column for column, label in enumerate(known)}
    if strange := [label for label in pd.unique(labels.astype(object)) if label not in columns]:
        fix = "Pass the estimator itself, or give each label as its column's position."
        raise ValueError(
            f"y holds {strange[:5]}, but the model's classes are {known[:20]}. "
            + (fix if classes is None else "Give the labels as the model was trained on them.")
        )
    return np.array([columns[label] for label in labels.tolist()])
