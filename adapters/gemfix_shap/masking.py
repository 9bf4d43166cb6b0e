"""Any shap masker as an imputer: it is called once per coalition, and the model once per batch."""

import copy
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from math import prod
from typing import Any, NamedTuple

import numpy as np
from shap import maskers

from gemfix_plugins.arrays import Indices, Masks
from gemfix_plugins.games import Imputer, as_outputs
from gemfix_plugins.games.imputer import MAX_ROWS_PER_CALL, rows_that_fit
from gemfix_plugins.tabular.rows import stack
from gemfix_plugins.threads import lock_for

Arguments = tuple[Any, ...]


class Masked(NamedTuple):
    """The model's arguments for a batch, and the number of rows that each coalition gave."""

    arguments: Sequence[Any]
    counts: Indices


def averaged(function: Callable[..., Any], masked: Masked) -> Any:
    """The mean output over each coalition's rows."""
    returned, counts = function(*masked.arguments), masked.counts
    if (counts == 1).all():
        return returned
    sums = np.add.reduceat(as_outputs(returned, counts.sum()), np.cumsum(counts) - counts)
    return (sums.T / counts).T


def inner_masker(masker: Any) -> Any:
    is_composite = isinstance(masker, maskers.OutputComposite | maskers.FixedComposite)
    return masker.masker if is_composite else masker


def turn_with(masker: Any) -> AbstractContextManager[Any]:
    """Maskers and tokenizers keep state, so one thread at a time may use each."""
    return lock_for(getattr(masker, "tokenizer", masker))


class MaskerImputer(Imputer):
    """An input is all the rows that ``masker(mask, *example)`` returns.

    Attributes
    ----------
    shapes
        The shape of each argument's part of the mask.
    untouched
        The example itself, unless the masker turns it into another kind of input.
    """

    pads = True

    def __init__(
        self, masker: Any, example: Arguments, shapes: list[tuple[int, ...]] | None
    ) -> None:
        self.masker = masker
        self.shapes = shapes or _mask_shapes(masker, example)
        full = self.impute(example, np.ones((1, sum(map(prod, self.shapes))), bool), None)
        self.rows_per_input, self._cells = int(full.counts[0]), prod(np.shape(full.arguments[0]))
        rows = [part[:1] for part in full.arguments]
        rows[: len(example)] = map(_as_given, example, rows)
        self.untouched = Masked(rows, np.ones(1, int))

    @property
    def description(self) -> str:
        return f"the masker {getattr(self.masker, '__name__', type(self.masker).__name__)}"

    def impute(self, example: Arguments, coalitions: Masks, draws: Any) -> Masked:
        with turn_with(self.masker):
            masked = [self._mask(example, mask.ravel()) for mask in coalitions]
        counts = np.array([np.shape(arguments[0])[0] for arguments in masked])
        return Masked([stack(parts) for parts in zip(*masked, strict=True)], counts)

    def feature_names(self, example: Arguments) -> Sequence[Any] | None:
        names = getattr(self.masker, "feature_names", None)
        return names(*example) if callable(names) else names

    def differs(self, example: Arguments, draws: Indices) -> Masks | None:
        # The tabular maskers call nearly equal numbers invariant.
        approximate = isinstance(self.masker, maskers.Independent | maskers.Partition)
        if approximate or not hasattr(self.masker, "invariants"):
            return None
        return ~np.all(np.atleast_2d(self.masker.invariants(*example)), axis=0)[None]

    def rows_per_call(self, example: Arguments) -> int:
        bounded = min(max(MAX_ROWS_PER_CALL // self.rows_per_input, 1), rows_that_fit(self._cells))
        return getattr(self.masker, "default_batch_size", bounded)

    def _mask(self, example: Arguments, mask: Masks) -> Arguments:
        # Copies, since maskers edit their arguments and reuse their buffers.
        masked = self.masker(mask, *map(copy.copy, example))
        masked = tuple(map(_own_copy, masked if isinstance(masked, tuple) else (masked,)))
        shape = np.shape(masked[0])
        if not shape or (len(shape) == 1 < shape[0] and shape == np.shape(example[0])):
            raise ValueError(
                f"The masker returned {type(masked[0]).__name__} of shape {shape}. It must return "
                "a batch of masked inputs, with a leading axis even for one: masked[None]."
            )
        return masked


def _mask_shapes(masker: Any, example: Arguments) -> list[tuple[int, ...]]:
    if hasattr(masker, "mask_shapes"):
        return [tuple(shape) for shape in masker.mask_shapes(*example)]
    shapes = [np.shape(argument) for argument in example]
    declared = getattr(masker, "shape", None)
    declared = declared(*example) if callable(declared) else declared
    if declared is None or declared[1] == sum(map(prod, shapes)):
        return shapes
    return [(declared[1],)]


def _as_given(argument: Any, masked: Any) -> Any:
    """`argument` in a batch of one, if `masked` shows that the model takes its kind and shape."""
    given, kinds = np.asarray(argument)[None], ("biuf", "U")
    if not isinstance(masked, np.ndarray) or masked.shape != given.shape:
        return masked
    if not any(masked.dtype.kind in kind and given.dtype.kind in kind for kind in kinds):
        return masked
    return given.astype(masked.dtype) if masked.dtype.kind == "f" else given


def _own_copy(part: Any) -> Any:
    plain = isinstance(part, np.ndarray) and part.dtype != object
    return part.copy() if plain else copy.deepcopy(part)
