"""What the model sees when features are absent."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.registry import plugin_manager

MAX_ROWS_PER_CALL = 16_384
MAX_CELLS_PER_CALL = 2**21
CELLS_IN_CACHE = 2**18  # on a CPU, a convolutional network is slower per image on larger batches


def rows_that_fit(cells_per_row: int) -> int:
    return min(max(MAX_CELLS_PER_CALL // max(cells_per_row, 1), 1), MAX_ROWS_PER_CALL)


class Imputer(ABC):
    """A way to remove features. Subclass this and write `impute`; the rest is optional.

    Attributes
    ----------
    n_draws
        How many background rows or draws the model's output is averaged over.
    weights
        Each draw's weight in that mean, all above zero, unless they are equal.
    advice
        What to try if, with every feature present, the model answers otherwise than on the example.
    pads
        Whether the model pads a batch to its longest input, so that like sizes should go together.
    rows_per_input
        For an imputer whose every input is a batch of its own, that batch's length.

    Examples
    --------
    >>> class Shrink(Imputer):
    ...     def impute(self, example, coalitions, draws):
    ...         return np.where(coalitions, example, example / 2)
    >>> Shrink().impute(np.array([2.0, 4.0]), np.array([[True, False]]), np.array([0]))
    array([[2., 2.]])
    """

    n_draws = 1
    weights: Floats | None = None
    advice = "Leave present features as they are, and move any preprocessing into the model."
    pads = False
    rows_per_input = 1

    @abstractmethod
    def impute(self, example: Any, coalitions: Masks, draws: Indices) -> Any:
        """One model input for each of n coalitions, as a batch.

        `coalitions` is ``(n, features)``, true where a feature is present. For an example with
        several axes, such as an image, it is ``(n, *example.shape)``. `draws` is ``(n,)``, each
        below `n_draws`. The same coalition and draw should always give the same input, or the
        difference counts as noise.

        In every host `example` is a NumPy array: a frame's cells in the columns' order, or a tuple
        of tensors as one flat array. The arrays returned reach the model as the frame or tensors
        that it came from. A text is a string in shap, and an ``IndexedString`` in lime.
        """

    @property
    def description(self) -> str:
        """What stands in for an absent feature, for a result's context."""
        return f"the imputer {type(self).__name__}"

    def feature_names(self, example: Any) -> Sequence[Any] | None:
        """One name per feature, for an example that is no array of them, such as a text."""
        return None

    def layout(self, example: Any, players: Indices) -> Indices | None:
        """The `players` of the features as they lie in the input, if nearness means anything.

        By default it does in a text, and in an example with several axes.
        """
        return players if self.pads or players.ndim > 1 else None

    def differs(self, example: Any, draws: Indices) -> Masks | None:
        """``(draws, features)``: false where removal changes nothing, and so costs nothing."""
        return None

    def gaps(self, example: Any, draws: Indices, features: Indices) -> Floats | None:
        """``(draws, features)``: each imputed number less the example's, as a covariate."""
        return None

    def rows_per_call(self, example: Any) -> int:
        """The most inputs in one call of the model, unless the user says otherwise."""
        return rows_that_fit(np.size(example))

    def describe(self, inputs: Any) -> str | None:
        """A batch of one input in words, for an error message."""
        return None


class Baseline(Imputer):
    """An absent cell takes its value from one array, such as a blurred copy of an image."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def impute(self, example: np.ndarray, coalitions: Masks, draws: Indices) -> np.ndarray:
        return np.where(coalitions, example, self.values)

    def differs(self, example: np.ndarray, draws: Indices) -> Masks:
        return (example != self.values)[None]


def plugin_imputer(host: str, remover: Any) -> Imputer | None:
    """`remover` itself if it is an imputer, or else that of the first plugin that knows it."""
    if isinstance(remover, Imputer):
        return remover
    return plugin_manager().hook.gemfix_imputer(host=host, remover=remover)
