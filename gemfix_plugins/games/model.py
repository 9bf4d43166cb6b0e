"""The user's model: which outputs to keep, and in what batches to call it."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.games.calls import Batches, PerInput, Returns, as_finished
from gemfix_plugins.games.outputs import as_outputs, require_finite
from gemfix_plugins.games.scales import loss_on, on_scale
from gemfix_plugins.limits import MAX_OUTPUTS, require_at_most
from gemfix_plugins.results import Context


class OwnChecks(NamedTuple):
    """What an adapter that runs a network itself has found out, at the cost of `n_inputs`.

    If `batches_agree` with single calls, the game needs no probes. In half precision, `rounding`
    is the standard deviation of each output's rounding error.
    """

    batches_agree: bool
    rounding: Floats | None
    n_inputs: int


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
    threads
        How many calls may be under way at once. Without `rows_per_call`, they share the inputs.
    is_unbatched
        Whether the checks found that it must get one input per call.
    """

    function: Callable[[Any], Any]
    known: Context = field(default_factory=Context)
    outputs: Any = None
    title: str | None = None
    rows_per_call: int | None = None
    precision: float = 0.0
    on_call: Callable[[int], Any] | None = None
    threads: int = 1
    own_checks: OwnChecks | None = None
    is_unbatched: bool = False

    @classmethod
    def of(
        cls,
        model: Any,
        names: Sequence[Any] | None = None,
        outputs: Any = None,
        model_output: str | None = None,
    ) -> Self:
        """From a function or a fitted estimator, with `names` for all of its outputs."""
        function, known = on_scale(model, model_output)
        is_single = isinstance(function, PerInput)
        if names is not None:
            is_of_second = model_output == "raw" and (len(names), len(known.outputs or ())) == (
                2,
                1,
            )
            known = replace(known, outputs=tuple(map(str, names))[is_of_second:])
        return cls(function, known, outputs, rows_per_call=1 if is_single else None)

    @classmethod
    def of_loss(cls, model: Any, label: Any, names: Sequence[Any] | None = None) -> Self:
        """Whose one output is the loss of `model` on an input that has this label."""
        return cls(*loss_on(model, label, None if names is None else tuple(map(str, names))))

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

    def unbatched(self) -> Self:
        return replace(self, rows_per_call=1, is_unbatched=True)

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
        self,
        inputs: Callable[[slice], Any],
        count: int,
        size: int,
        describe: Callable[[int], str],
        on_batch: Callable[[slice, Floats], Any] | None = None,
    ) -> Floats:
        """The kept outputs for `count` inputs, which are made a batch of `size` at a time.

        `on_batch` gets each batch's rows and outputs as it finishes, in any order. Only
        `function` ever runs on another thread.
        """
        size = self._batch_size(count, size, is_probe=on_batch is None)
        spans = [slice(start, min(start + size, count)) for start in range(0, count, size)]
        calls = self._call((rows, inputs(rows)) for rows in spans)
        finished = {}
        with closing(calls):
            for rows, returned in calls:
                outputs = self.keep(self.read(returned, rows.stop - rows.start))
                require_finite(outputs, describe, rows.start)
                finished[rows.start] = outputs
                if on_batch:
                    on_batch(rows, outputs)
        return np.concatenate([finished[rows.start] for rows in spans])

    def _batch_size(self, count: int, most: int, *, is_probe: bool) -> int:
        return self.rows_per_call or min(most, -(-count // self.threads))

    def _call(self, batches: Batches) -> Returns:
        return as_finished(self.function, batches, self.threads)


def _chain(first: Callable[[Any], Any], second: Callable[[Any], Any], inputs: Any) -> Any:
    return second(first(inputs))
