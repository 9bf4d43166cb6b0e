"""Any masker as a game: it is called once per coalition, and the model once per batch."""

import copy
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from shap import maskers

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games import as_outputs, as_predictor
from gemfix_plugins.games.groups import assign_players
from gemfix_plugins.games.ordered import OrderedGame
from gemfix_plugins.games.outputs import require_one_name_each
from gemfix_plugins.tabular.table import MAX_CELLS_PER_CALL, MAX_ROWS_PER_CALL
from gemfix_plugins.threads import lock_for
from gemfix_shap.options import Options, choose_outputs


def turn_with(masker: Any) -> AbstractContextManager[Any]:
    """Maskers and tokenizers keep state, so one thread at a time may use each."""
    return lock_for(getattr(masker, "tokenizer", masker))


class MaskerGame(OrderedGame):
    """The mean output over the rows that ``masker(mask, *args)`` returns.

    Attributes
    ----------
    players
        The player that each position of the masker's mask belongs to.
    shapes
        The shape of each argument's part of the mask.
    labels
        The players' names as shap's plots show them, repeats included.
    """

    def __init__(self, masker: Any, model: Any, args: tuple[Any, ...], options: Options) -> None:
        self.masker, self.args = masker, args
        self.model, context = as_predictor(model)
        output_names = options.output_names
        if output_names is None:
            output_names = getattr(model, "output_names", context.outputs)
        self.output_names = None if output_names is None else tuple(map(str, output_names))
        self.shapes = self._mask_shapes()
        self.players, names = self._assign_players(options)
        self.labels = [name if isinstance(name, int) else str(name) for name in names]
        self.grouped = bool(options.groups)
        self.rows_spent = 0
        super().__init__(
            len(names),
            names=names,
            context=replace(context, outputs=self.output_names, background=self._background()),
            batch_size=options.batch_size or self._default_batch_size(),
            link=replace(options.link),
            active=np.bincount(self.players, self._varying(), len(names)) > 0,
        )
        self.outputs: Any = None
        if options.outputs is not None:
            self._choose_outputs(options.outputs)

    def evaluate(self, coalitions: Masks) -> Floats:
        masks = (coalitions | ~self.active).take(self.players, 1)
        with turn_with(self.masker):
            inputs, counts = self._mask(masks)
        outputs = as_outputs(self.model(*inputs), counts.sum())
        self.rows_spent += len(outputs)
        columns = outputs.reshape(len(outputs), -1)
        require_one_name_each(self.output_names, columns.shape[1])
        chosen = outputs if self.outputs is None else columns[:, self.outputs]
        return (np.add.reduceat(chosen, np.cumsum(counts) - counts).T / counts).T

    def repeat(self, present: bool, count: int) -> Floats:
        """The value of the full or the empty coalition, `count` times, before any solving."""
        values = self(np.full((count, self.n_players), present))
        self.context = replace(self.context, setup_rows=self.rows_spent)
        return values

    @property
    def shows_inputs(self) -> bool:
        """Whether a table of inputs would be shown as it is, a cell or a group per player."""
        return not hasattr(self.masker, "data_transform")

    def shown(self) -> list[np.ndarray]:
        """Each argument as an explanation holds it."""
        transform = getattr(self.masker, "data_transform", None)
        return [np.asarray(arg) for arg in (transform(*self.args) if transform else self.args)]

    def _mask(self, masks: Masks) -> tuple[Sequence[Any], Indices]:
        """The model's arguments for a batch, and the number of rows that each mask gave."""
        masked = [self._mask_one(mask) for mask in masks]
        counts = np.array([np.shape(arguments[0])[0] for arguments in masked])
        return [_join(parts) for parts in zip(*masked, strict=True)], counts

    def _mask_one(self, mask: Masks) -> tuple[Any, ...]:
        # Copies, since maskers edit their arguments and reuse their buffers.
        masked = self.masker(mask, *map(copy.copy, self.args))
        masked = tuple(map(_own_copy, masked if isinstance(masked, tuple) else (masked,)))
        shape = np.shape(masked[0])
        if not shape or (len(shape) == 1 < shape[0] and shape == np.shape(self.args[0])):
            raise ValueError(
                f"The masker returned {type(masked[0]).__name__} of shape {shape}. It must return "
                "a batch of masked inputs, with a leading axis even for one: masked[None]."
            )
        return masked

    def _mask_shapes(self) -> list[tuple[int, ...]]:
        if hasattr(self.masker, "mask_shapes"):
            return [tuple(shape) for shape in self.masker.mask_shapes(*self.args)]
        shapes = [np.shape(arg) for arg in self.args]
        declared = getattr(self.masker, "shape", None)
        declared = declared(*self.args) if callable(declared) else declared
        if declared is None or declared[1] == sum(map(prod, shapes)):
            return shapes
        return [(declared[1],)]

    def _assign_players(self, options: Options) -> tuple[Indices, Sequence[Any]]:
        names: Any = options.feature_names
        if names is None:
            names = getattr(self.masker, "feature_names", None)
        names = names(*self.args) if callable(names) else names
        count = sum(map(prod, self.shapes))
        if names is not None and len(names) and isinstance(names[0], list | tuple):
            names = [name for of_one_argument in names for name in of_one_argument]
        if names is not None and len(names) != count:
            raise ValueError(f"Got {len(names)} feature names for {count} features.")
        return assign_players(range(count) if names is None else list(names), options.groups)

    def _varying(self) -> Masks:
        """The positions of the mask that can change the input."""
        # The tabular maskers call nearly equal numbers invariant.
        approximate = isinstance(self.masker, maskers.Independent | maskers.Partition)
        if approximate or not hasattr(self.masker, "invariants"):
            return np.ones(len(self.players), bool)
        return np.logical_not(np.atleast_2d(self.masker.invariants(*self.args)).all(0))

    def _default_batch_size(self) -> int:
        inputs, (rows,) = self._mask(np.ones((1, len(self.players)), bool))
        cells = max(prod(np.shape(inputs[0])), 1)
        bounded = max(min(MAX_ROWS_PER_CALL // rows, MAX_CELLS_PER_CALL // cells), 1)
        return getattr(self.masker, "default_batch_size", bounded)

    def _background(self) -> str:
        return f"the masker {getattr(self.masker, '__name__', type(self.masker).__name__)}"

    def _choose_outputs(self, outputs: Any) -> None:
        names = self.context.outputs
        self.outputs = choose_outputs(outputs, self.repeat(True, 1)[0], names)
        chosen = (f"output {k}" if names is None else names[k] for k in np.ravel(self.outputs))
        self.context = replace(self.context, outputs=tuple(chosen))
        self.link = replace(self.link, clipped=False)  # a clip in another output is no concern


def _own_copy(part: Any) -> Any:
    plain = isinstance(part, np.ndarray) and part.dtype != object
    return part.copy() if plain else copy.deepcopy(part)


def _join(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], pd.DataFrame):
        return pd.concat(parts, ignore_index=True)
    return sparse.vstack(parts) if sparse.issparse(parts[0]) else np.concatenate(parts)
