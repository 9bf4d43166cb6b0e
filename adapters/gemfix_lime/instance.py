"""What the wrapper needs to know about each kind of lime explainer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games import Game, as_outputs, as_predictor
from gemfix_plugins.games.noise import REPEATS_TO_DETECT, is_noisy, noise_level
from gemfix_plugins.games.ordered import OrderedGame
from gemfix_plugins.results import Context

PROBE_ROWS = 1 + REPEATS_TO_DETECT  # the prediction, and the check for a random model


class Instance(ABC):
    """One input and its model, read as one kind of lime explainer reads them.

    Attributes
    ----------
    lime_type
        The explainer whose arguments apply.
    ids
        What lime's results call each player.
    """

    lime_type: ClassVar[Any]
    ids: list[int]

    def __init__(self, explainer: Any, model: Any, data: Any, options: Mapping[str, Any]) -> None:
        self.explainer, self.options = explainer, options
        self.model, context = as_predictor(model)
        self.is_regression = getattr(explainer, "mode", None) == "regression"
        classes = None if self.is_regression else getattr(explainer, "class_names", None)
        named = context.outputs if classes is None else tuple(map(str, classes))
        self.context = replace(context, outputs=named)
        self.read(data)

    @classmethod
    def complete(cls, data: Any, options: Mapping[str, Any]) -> dict[str, Any]:
        """`options`, with whatever is worked out once per call."""
        return dict(options)

    @abstractmethod
    def read(self, data: Any) -> None:
        """Check the input, and keep what the other methods need of it."""

    @abstractmethod
    def predict(self) -> Floats:
        """All of the model's outputs for the input itself, with a first axis of length 1."""

    @abstractmethod
    def game(self, labels: list[int]) -> Game:
        """The game with one output per label."""

    @abstractmethod
    def explanation(self, prediction: Floats) -> Any:
        """lime's result for this input, with no weights in it yet."""

    def budget(self, game: Game, rows: int | None, own: int | None) -> int | None:
        """The evaluations that `rows` model rows pay for, or else the back end's `own` budget."""
        return own if rows is None else rows

    def class_names(self, count: int) -> list[str]:
        return list(self.context.outputs or map(str, range(count)))

    def context_for(self, labels: list[int], background: str, setup_rows: int) -> Context:
        names = self.context.outputs
        if not self.is_regression:
            names = tuple(names[k] if names else str(k) for k in labels)
        return replace(self.context, outputs=names, background=background, setup_rows=setup_rows)


class RenderedInstance(Instance):
    """A text or an image: each coalition is one input to the model."""

    @abstractmethod
    def render(self, coalitions: Masks) -> Any:
        """The model's input for some coalitions."""

    @abstractmethod
    def describe(self, coalition: Masks) -> str:
        """One coalition's input, for an error message."""

    def outputs(self, coalitions: Masks) -> Floats:
        return as_outputs(self.model(self.render(coalitions)), len(coalitions))

    def predict(self) -> Floats:
        return self.outputs(np.ones((1, len(self.ids)), bool))


class RenderedGame(OrderedGame):
    def __init__(
        self, instance: RenderedInstance, labels: list[int], background: str, **options: Any
    ) -> None:
        context = instance.context_for(labels, background, PROBE_ROWS)
        super().__init__(len(instance.ids), context=context, **options)
        self.instance, self.labels = instance, labels
        if is_noisy(self._repeat):
            self.noise = noise_level(self._repeat)

    def evaluate(self, coalitions: Masks) -> Floats:
        return self.instance.outputs(coalitions).reshape(len(coalitions), -1)[:, self.labels]

    def describe(self, coalition: Masks) -> str:
        return self.instance.describe(coalition)

    def _repeat(self, count: int) -> Floats:
        return self(np.ones((count, len(self.instance.ids)), bool))
