"""``model_output=``: a model's probabilities, its margins, or its loss on one label.

Each applies to one input at a time, before the mean over the background. A link applies after it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.games.outputs import LOGIT_CLIP, OutputError, as_outputs
from gemfix_plugins.games.predictors import (
    Booster,
    Predictor,
    as_predictor,
    booster_objective,
    class_names,
    is_a,
    last_step,
)
from gemfix_plugins.results import Context

_ROUNDING = 1e-6


def on_scale(model: Any, model_output: str | None) -> Predictor:
    """`as_predictor`, for ``"probability"``, ``"raw"`` or the name of a method of the model."""
    if model_output is None:
        return as_predictor(model)
    if model_output == "probability":
        return _probabilities(model)
    if model_output == "raw":
        return _margins(_owner(model))
    if isinstance(model_output, str) and callable(getattr(model, model_output, None)):
        return as_predictor(getattr(model, model_output))
    raise ValueError(
        'model_output must be "probability", "raw", "log_loss", "log_probability" for a language '
        f"model, or the name of a method of the model, got {model_output!r}."
    )


def loss_on(model: Any, label: Any, names: tuple[str, ...] | None) -> Predictor:
    """The log loss of a classifier whose outputs have `names`; as in shap, a regressor's square."""
    model = _owner(model)
    function, known = as_predictor(model)
    if not callable(model) and known.scale == Context.scale and class_names(model) is None:
        if not isinstance(label, Real) or not np.isfinite(float(label)):
            raise ValueError(f"A regressor's labels must be finite numbers, got {label!r}.")
        return _Then(function, partial(_squared_error, float(label))), Context(
            scale="squared error"
        )
    function, known = _probabilities(model)
    if isinstance(getattr(model, "classes_", None), list):
        raise ValueError('model_output="log_loss" is for a classifier of one target.')
    position = class_position(label, known.outputs, names)
    return _Then(function, partial(log_loss_of, position)), Context(scale="log loss")


@dataclass(frozen=True)
class _Then:
    function: Callable[..., Any]
    transform: Callable[[Floats], Floats]

    def __call__(self, *inputs: Any) -> Floats:
        first = inputs[0][0] if _is_list_of_tables(inputs[0]) else inputs[0]
        count = first.shape[0] if hasattr(first, "shape") else len(first)
        return self.transform(as_outputs(self.function(*inputs), count))


def _is_list_of_tables(inputs: Any) -> bool:
    return isinstance(inputs, list | tuple) and getattr(inputs[0], "ndim", 0) > 1


def _owner(model: Any) -> Any:
    """The estimator, if this is one of its methods."""
    is_method = getattr(model, "__name__", "").startswith(("predict", "decision_function"))
    owner = getattr(model, "__self__", None)
    is_estimator = hasattr(owner, "fit") or booster_objective(owner) is not None
    return owner if is_method and is_estimator and not callable(owner) else model


def _probabilities(model: Any) -> Predictor:
    function, known = as_predictor(model := _owner(model))
    if known.scale == "probability":
        return function, known
    if not callable(model):
        raise ValueError(
            f'The {type(model).__name__} gives no probabilities. Pass model_output="raw", or '
            "leave it out."
        )
    return _Then(function, _require_probabilities), Context(scale="probability")


def _margins(model: Any) -> Predictor:
    function, known = as_predictor(model)
    inner, is_classifier = last_step(model), known.scale == "probability"
    scale = "log-odds" if is_classifier else Context.scale
    if booster_objective(model) is not None:
        return Booster(model, margins=True), Context(scale="margin")
    # Two classes have one margin, which is that of the second.
    names = class_names(model)
    names = names[1:] if names and len(names) == 2 else names
    if is_a(inner, "xgboost", "XGBModel") or is_a(inner, "lightgbm", "LGBMModel"):
        option = "output_margin" if is_a(inner, "xgboost", "XGBModel") else "raw_score"
        predict = getattr(model, "best_estimator_", model).predict
        return partial(predict, **{option: True}), Context(outputs=names, scale="margin")
    if hasattr(model, "decision_function"):
        by_pairs = getattr(inner, "decision_function_shape", None) == "ovo"
        return model.decision_function, Context(None if by_pairs else names, scale="margin")
    if is_classifier and not _votes(inner):
        return _Then(function, _log_odds), Context(outputs=names, scale=scale)
    if callable(model) and not is_a(model, "torch.nn", "Module"):
        raise TypeError(
            'model_output="raw" needs the fitted model itself, since a function does not say what '
            "it returns. Or return log-odds from the function, and leave model_output out."
        )
    return function, known


def _votes(estimator: Any) -> bool:
    """A tree or a forest has no margins. As in shap, its raw output is its probabilities."""
    members = getattr(estimator, "estimators_", [estimator])
    return all(hasattr(member, "tree_") for member in members)


def _require_probabilities(outputs: Floats) -> Floats:
    if outputs.min() < -_ROUNDING or outputs.max() > 1 + _ROUNDING:
        raise OutputError(
            "model_output= needs the model to return probabilities, but it returned values from "
            f"{outputs.min():.4g} to {outputs.max():.4g}. End it with a sigmoid or a softmax."
        )
    return outputs


def _log_odds(chances: Floats) -> Floats:
    others = 1 - chances
    if chances.ndim == 2 and np.allclose(chances.sum(1), 1):
        others = chances @ (1 - np.eye(chances.shape[1]))  # keeps the digits of a near certainty
        chances, others = (part[:, 1] if part.shape[1] == 2 else part for part in (chances, others))
    if (chances <= 0).any() or (others <= 0).any():
        raise OutputError(
            "The model gave a probability of exactly 0 or 1, whose log-odds are infinite. Explain "
            'model_output="probability", with link=shap.links.logit for the log-odds of its mean.'
        )
    return np.log(chances) - np.log(others)


def class_position(
    label: Any, classes: tuple[str, ...] | None, names: tuple[str, ...] | None
) -> int:
    """A label is one of the model's classes or output names, or else a position."""
    is_whole = isinstance(label, Real | np.bool_) and float(label).is_integer()
    spellings = [str(label)]
    if is_whole:
        spellings += [str(int(label)), str(float(label)), *[str(bool(label))] * (label in (0, 1))]
    for known in (classes or (), names or ()):
        if found := [known.index(spelling) for spelling in spellings if spelling in known]:
            return found[0]
    if classes is None and is_whole and label >= 0:
        return int(label)
    choices = list(classes or names or ()) or "the positions of its outputs"
    raise ValueError(f"The label {label!r} is not among the model's classes: {choices}.")


def log_loss_of(position: int, chances: Floats) -> Floats:
    chances = chances.reshape(len(chances), -1)
    if chances.shape[1] == 1:  # the probability of the second of two classes
        chances = np.c_[1 - chances, chances]
    if position >= chances.shape[1]:
        raise OutputError(f"Got the label {position} for a model of {chances.shape[1]} classes.")
    return -np.log(np.maximum(chances[:, position], LOGIT_CLIP))


def _squared_error(label: float, outputs: Floats) -> Floats:
    return (outputs - label) ** 2
