"""The user's model: which method to call, which outputs to keep, and in what batches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.games.outputs import as_outputs, require_finite
from gemfix_plugins.limits import MAX_OUTPUTS, require_at_most
from gemfix_plugins.results import Context

_METHODS = ("predict_proba", "decision_function", "predict")
_SCALES = {"predict_proba": "probability", "predict_log_proba": "log-probability"}


def as_predictor(model: Any) -> tuple[Callable[..., Any], Context]:
    """The function to call for a model or a fitted estimator, and what is known of its outputs."""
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
        return model, Context()
    classes = getattr(getattr(model, "__self__", None), "classes_", None)
    names = tuple(map(str, classes)) if isinstance(classes, np.ndarray) else None
    return model, Context(outputs=names, scale=scale)


def _labels_of(estimator: Any) -> np.ndarray | None:
    """The classes or clusters that ``predict`` chooses among, if it does not give a quantity."""
    if hasattr(estimator, "steps"):
        return _labels_of(estimator.steps[-1][1])
    if hasattr(estimator, "best_estimator_"):
        return _labels_of(estimator.best_estimator_)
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


@dataclass(frozen=True)
class Model:
    """A function of a batch of inputs, and how to call it.

    Attributes
    ----------
    known
        The scale of the outputs, and a name for each, kept or not.
    outputs
        Which to keep: a position, a name, a list of them, or a function from all outputs of the
        example to positions. One position or name drops the output axis. `choose` settles them.
    title
        A name for the output, should there be only one.
    rows_per_call
        The most inputs in one call, in place of the imputer's default.
    precision
        The machine epsilon of its arithmetic, if that is coarser than its outputs' dtype shows.
    on_call
        Told how many inputs each call had.
    """

    function: Callable[[Any], Any]
    known: Context = field(default_factory=Context)
    outputs: Any = None
    title: str | None = None
    rows_per_call: int | None = None
    precision: float = 0.0
    on_call: Callable[[int], Any] | None = None

    @classmethod
    def of(cls, model: Any, names: Sequence[Any] | None = None, outputs: Any = None) -> Self:
        """From a function or a fitted estimator, with `names` for all of its outputs."""
        function, known = as_predictor(model)
        if names is not None:
            known = replace(known, outputs=tuple(map(str, names)))
        return cls(function, known, outputs)

    @property
    def context(self) -> Context:
        if self.outputs is None:
            return self.known
        names = self.known.outputs
        kept = (names[k] if names else f"output {k}" for k in np.ravel(self.outputs))
        return replace(self.known, outputs=tuple(kept))

    def after(self, convert: Callable[[Any], Any]) -> Self:
        """The model behind a conversion of its inputs."""
        return replace(self, function=partial(_chain, convert, self.function))

    def choose(self, prediction: Floats) -> Self:
        """With `outputs` as positions, for an example with this prediction."""
        if self.title and prediction.size == 1:
            return replace(self, known=replace(self.known, outputs=(self.title,)))
        if self.outputs is None:
            return self
        outputs = self.outputs(prediction.ravel()) if callable(self.outputs) else self.outputs
        count, names = prediction.size, list(self.known.outputs or ())

        def position(output: Any) -> int:
            if isinstance(output, str) and output in names:
                return names.index(output)
            if isinstance(output, Integral) and -count <= int(output) < count:
                return int(output) % count
            by_name = f", or one of {names}" if names else ""
            raise IndexError(f"No output {output!r}. Pass a position below {count}{by_name}.")

        if np.ndim(outputs) == 0:
            return replace(self, outputs=position(outputs))
        if not len(outputs):
            raise ValueError("outputs= selects nothing. Leave it out to explain every output.")
        return replace(self, outputs=tuple(map(position, outputs)))

    def read(self, returned: Any, count: int) -> Floats:
        """All outputs for `count` inputs: ``(count,)`` or ``(count, outputs)``."""
        if self.on_call:
            self.on_call(count)
        outputs, names = as_outputs(returned, count), self.known.outputs
        if names and len(names) != outputs[0].size:
            raise ValueError(f"Got {len(names)} output names for {outputs[0].size} outputs.")
        return outputs

    def keep(self, outputs: Floats) -> Floats:
        if self.outputs is not None:
            outputs = outputs.reshape(len(outputs), -1).take(self.outputs, 1)
        require_at_most(outputs[0].size, MAX_OUTPUTS, "outputs", "Choose some with outputs=.")
        return outputs

    def predict(
        self, inputs: Callable[[slice], Any], count: int, size: int, describe: Callable[[int], str]
    ) -> Floats:
        """The kept outputs for `count` inputs, which are made a batch of `size` at a time."""
        size, batches = self.rows_per_call or size, []
        for start in range(0, count, size):
            stop = min(start + size, count)
            returned = self.function(inputs(slice(start, stop)))
            batches.append(self.keep(self.read(returned, stop - start)))
            require_finite(batches[-1], describe, start)
        return np.concatenate(batches)


def _chain(first: Callable[[Any], Any], second: Callable[[Any], Any], inputs: Any) -> Any:
    return second(first(inputs))
