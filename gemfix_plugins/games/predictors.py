"""The function behind a model object: an estimator's method, a booster or a torch module."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from gemfix_plugins.games.calls import as_batch_function
from gemfix_plugins.results import Context

Predictor = tuple[Callable[..., Any], Context]

_METHODS = ("predict_proba", "decision_function", "predict", "log_odds")
_SCALES = {
    "predict_proba": "probability",
    "predict_log_proba": "log-probability",
    "log_probability": "log-probability",
    "log_odds": "log-odds",
}
_PROBABILITY_OBJECTIVES = {
    *("binary:logistic", "reg:logistic", "multi:softprob", "multi:softmax"),  # XGBoost's
    *("binary", "cross_entropy", "multiclass", "multiclassova"),  # LightGBM's
}


def as_predictor(model: Any) -> Predictor:
    """The function to call for a model or a fitted estimator, and what is known of its outputs."""
    if is_a(model, "torch.nn", "Module"):
        return _Network(model), Context()
    if (objective := booster_objective(model)) is not None:
        known = Context(scale="probability") if objective in _PROBABILITY_OBJECTIVES else Context()
        return Booster(model, takes_softmax=objective == "multi:softmax"), known
    if not callable(model):
        if not (methods := [name for name in _METHODS if hasattr(model, name)]):
            raise TypeError(
                f"Expected a function or a fitted estimator as the model, got {type(model)}."
            )
        if methods == ["predict"] and (labels := _labels_of(model)) is not None:
            context = Context(outputs=tuple(map(str, labels)), scale="membership")
            return _Membership(model.predict, tuple(labels)), context
        model = getattr(model, methods[0])
    if (scale := _SCALES.get(getattr(model, "__name__", ""))) is None:
        return as_batch_function(model), Context()
    return model, Context(outputs=class_names(getattr(model, "__self__", None)), scale=scale)


def is_a(thing: Any, module: str, name: str) -> bool:
    """``isinstance`` for a class of a library that only the user imports."""
    return isinstance(thing, getattr(sys.modules.get(module), name, ()))


def last_step(estimator: Any) -> Any:
    """What makes the predictions in a pipeline or a search."""
    if hasattr(estimator, "steps"):
        return last_step(estimator.steps[-1][1])
    is_search = hasattr(estimator, "best_estimator_")
    return last_step(estimator.best_estimator_) if is_search else estimator


def class_names(estimator: Any) -> tuple[str, ...] | None:
    """A name for each probability. With several targets, each one's classes follow in turn."""
    classes: Any = getattr(estimator, "classes_", None)
    # A chain lists each target's classes too, but gives one column for each target.
    by_target = isinstance(classes, list) and not hasattr(last_step(estimator), "order_")
    if by_target and all(isinstance(own, np.ndarray) for own in classes):
        return tuple(f"target {at} = {name}" for at, own in enumerate(classes) for name in own)
    return tuple(map(str, classes)) if isinstance(classes, np.ndarray) else None


def booster_objective(model: Any) -> str | None:
    """For what ``xgboost.train`` and ``lightgbm.train`` return, and ``None`` for all else."""
    if is_a(model, "xgboost", "Booster"):
        return json.loads(model.save_config())["learner"]["objective"]["name"]
    if is_a(model, "lightgbm", "Booster"):
        # Its params keep whichever of the many aliases the user wrote.
        return (model.dump_model(num_iteration=1).get("objective") or "custom").split()[0]
    return None


@dataclass(frozen=True)
class Booster:
    """`takes_softmax` is for an objective under which the booster itself predicts labels."""

    booster: Any
    margins: bool = False
    takes_softmax: bool = False

    def __call__(self, inputs: Any) -> Any:
        if is_a(self.booster, "lightgbm", "Booster"):
            return self.booster.predict(inputs, raw_score=self.margins)
        matrix = sys.modules["xgboost"].DMatrix(inputs, enable_categorical=True)
        outputs = self.booster.predict(matrix, output_margin=self.margins or self.takes_softmax)
        return softmax(outputs, axis=1) if self.takes_softmax else outputs


@dataclass(frozen=True)
class _Network:
    """A module gets numbers as tensors on its own device, and floats in its own precision."""

    module: Any

    def __call__(self, *inputs: Any) -> Any:
        with sys.modules["torch"].no_grad():
            return self.module(*map(self._as_tensor, inputs))

    def _as_tensor(self, given: Any) -> Any:
        torch = sys.modules["torch"]
        cells = given.to_numpy() if hasattr(given, "columns") else given
        if not (isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf"):
            return given
        tensor = torch.from_numpy(np.require(cells, requirements=["C", "W"]))
        weights = next((own for own in self.module.parameters() if own.is_floating_point()), tensor)
        return tensor.to(weights if tensor.is_floating_point() else weights.device)


def _labels_of(estimator: Any) -> np.ndarray | None:
    """The classes or clusters that ``predict`` chooses among, if it does not give a quantity."""
    estimator = last_step(estimator)
    if isinstance(classes := getattr(estimator, "classes_", None), np.ndarray):
        return classes
    if hasattr(estimator, "cluster_centers_"):
        return np.arange(len(estimator.cluster_centers_))
    return np.unique(estimator.labels_) if hasattr(estimator, "labels_") else None


@dataclass(frozen=True)
class _Membership:
    predict: Callable[[Any], Any]
    labels: tuple[Any, ...]

    def __call__(self, inputs: Any) -> np.ndarray:
        return np.reshape(self.predict(inputs), (-1, 1)) == np.array(self.labels)
