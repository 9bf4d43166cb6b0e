"""What the wrapper needs to know about each kind of lime explainer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from inspect import signature
from typing import Any, ClassVar

import numpy as np

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.games import Example, Imputer, Model, as_outputs
from gemfix_plugins.games.calls import count_threads
from gemfix_plugins.games.checks import predict_alone
from gemfix_plugins.problem import Problem
from gemfix_plugins.results import Context


class Instance(ABC):
    """One input and its model, read as one kind of lime explainer reads them.

    Attributes
    ----------
    lime_type
        The explainer whose arguments apply.
    ids, names, players
        What lime's results and ours call each player, and the player of each cell, if they differ.
    example, untouched
        The input as an imputer takes it, and as the model does.
    prediction
        All of the model's outputs for it.
    """

    lime_type: ClassVar[Any]
    ids: list[int]
    names: Sequence[Any]
    players: Indices | None = None
    example: Any
    untouched: Any

    def __init__(self, explainer: Any, model: Any, data: Any, options: Mapping[str, Any]) -> None:
        self.explainer, self.options = explainer, options
        self.model = replace(Model.of(model), threads=count_threads(options["n_jobs"]))
        self.source = self.model.function
        self.is_regression = getattr(explainer, "mode", None) == "regression"
        self.read(data)
        unnamed = replace(self.model, known=Context())  # lime's class names come first
        self.prediction = predict_alone(unnamed, self.untouched).prediction.ravel()
        if not self.is_regression:
            self._name_classes(getattr(explainer, "class_names", None))

    @classmethod
    def complete(cls, data: Any, options: Mapping[str, Any]) -> dict[str, Any]:
        """`options`, with whatever is worked out once per call."""
        return dict(options)

    @classmethod
    def default_kernel_width(cls, explainer: Any) -> float:
        return signature(cls.lime_type).parameters["kernel_width"].default

    @abstractmethod
    def read(self, data: Any) -> None:
        """Check the input, and set the attributes that describe it."""

    @abstractmethod
    def own_example(self, model: Model) -> Example:
        """With features removed as lime removes them."""

    @abstractmethod
    def explanation(self) -> Any:
        """lime's result for this input, with no weights in it yet."""

    @property
    def class_names(self) -> list[str]:
        return list(self.model.known.outputs or ())

    @property
    def contents(self) -> list[Any]:
        """For a checkpoint to know it by. A word's mask shows in the model's answers."""
        return [self.untouched, self.names, self.players, self.options["labels"]]

    def as_example(self, labels: list[int], imputer: Imputer | None) -> Example:
        """With one output per label."""
        one_target = labels[0] if self.prediction.size > 1 else None
        model = replace(self.model, outputs=one_target if self.is_regression else tuple(labels))
        return self.example_with(model, imputer) if imputer else self.own_example(model)

    def example_with(
        self, model: Model, imputer: Imputer, background: str | None = None
    ) -> Example:
        context = Context(background=background or imputer.description, setup_rows=1)
        return Example(
            replace(model, rows_per_call=self.options.get("batch_size", model.rows_per_call)),
            imputer,
            self.example,
            self.untouched,
            self.names,
            players=self.players,
            context=context,
        )

    def budget(self, problem: Problem, rows: int | None, own: int | None) -> int | None:
        """The evaluations that `rows` model rows pay for, or else the back end's `own` budget."""
        return own if rows is None else max(rows // rows_per_evaluation(problem), 2)

    def _name_classes(self, given: Sequence[Any] | None) -> None:
        count = len(self.prediction)
        names = self.model.known.outputs if given is None else tuple(map(str, given))
        if names and (count, len(names)) == (1, 2):
            self.model = replace(self.model, function=partial(_both_classes, self.model.function))
            self.prediction, count = _both_classes(np.asarray, self.prediction)[0], 2
        if names and len(names) != count:
            raise ValueError(f"Got {len(names)} class names, but the model gives {count} outputs.")
        known = replace(self.model.known, outputs=names or tuple(map(str, range(count))))
        self.model = replace(self.model, known=known)


def rows_per_evaluation(problem: Problem) -> int:
    example = problem.example(0)
    return example.imputer.n_draws if isinstance(example, Example) else 1


def _both_classes(function: Callable[[Any], Any], inputs: Any) -> Floats:
    """One column for two classes is the probability of the second."""
    count = inputs.shape[0] if hasattr(inputs, "shape") else len(inputs)
    second = as_outputs(function(inputs), count)
    if second.min() < 0 or second.max() > 1:
        raise ValueError(
            "The model gives one output for two classes, and it is no probability. Return one "
            "per class, or use one class name."
        )
    return np.c_[1 - second, second]
