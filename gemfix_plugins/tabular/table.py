"""A model with its background: what all rows' tabular games share."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games.groups import Groups, assign_players
from gemfix_plugins.games.noise import REPEATS_TO_DETECT, is_noisy
from gemfix_plugins.games.outputs import (
    Link,
    as_outputs,
    as_predictor,
    require_finite,
    require_one_name_each,
)
from gemfix_plugins.limits import MAX_OUTPUTS, require_at_most
from gemfix_plugins.results import Context
from gemfix_plugins.results.context import distinct_names
from gemfix_plugins.tabular.alignment import align, match_columns
from gemfix_plugins.tabular.rows import Picks, Rows, as_rows
from gemfix_plugins.tabular.sampling import Sample, choose_sample
from gemfix_plugins.threads import lock_for

MAX_ROWS_PER_CALL = 16_384
MAX_CELLS_PER_CALL = 2**21
CELLS_IN_CACHE = 2**18  # on a CPU, a convolutional network is slower per image on larger batches
MAX_WHOLE_BACKGROUND = 128
_ROWS_TO_CHECK = 8
_CELLS_TO_PROBE = 256
_ROWS_PER_PREVIEW = 256


class Table:
    """A model and the background whose cells stand in for absent features.

    Parameters
    ----------
    model
        A function of a table, or a fitted estimator.
    background
        An array with any number of axes, a DataFrame or a sparse matrix.
    groups
        Names for sets of columns that join and leave together.
    column_names
        For a background that has none of its own.
    outputs
        Positions of the model's outputs to keep. One integer drops the output axis.
    output_names
        A name for each of the model's outputs, kept or not.
    batch_size
        The most coalitions per model call, each of one row per background row in use.
    sample
        Whether a large background is represented by a sample. If not, every row is used.

    Attributes
    ----------
    players, names
        Each column's player, and each player's name.
    shared
        Where a back end keeps one-off work, such as a fitted surrogate, under a key of its own.
    """

    def __init__(
        self,
        model: Any,
        background: Any,
        *,
        groups: Groups | None = None,
        column_names: Sequence[Any] | None = None,
        link: Link | None = None,
        outputs: int | Sequence[int] | None = None,
        output_names: Sequence[Any] | None = None,
        batch_size: int | None = None,
        sample: bool = True,
    ) -> None:
        self.model, self._model_context = as_predictor(model)
        if output_names is not None:
            self._model_context = replace(
                self._model_context, outputs=tuple(map(str, output_names))
            )
        self.background = as_rows(background)
        if not len(self.background):
            raise ValueError("The background is empty. It needs at least one row.")
        self.groups, self.column_names = groups, column_names
        self.link = link or Link()
        self.outputs, self.batch_size = outputs, batch_size
        self.sampled = sample and len(self.background) > MAX_WHOLE_BACKGROUND
        self.shared: dict[Hashable, Any] = {}
        self.noisy: bool | None = None
        self.n_outputs, self.has_output_axis = 1, False
        self.rows_spent = 0
        self._setup_rows = 0
        self._sample: Sample | None = None

    @cached_property
    def _assignment(self) -> tuple[Indices, list[Any]]:
        count = self.background.n_columns
        columns = self.background.column_names if self.column_names is None else self.column_names
        if columns is not None and len(columns) != count:
            raise ValueError(f"Got {len(columns)} feature names for {count} columns.")
        return assign_players(range(count) if columns is None else columns, self.groups)

    @property
    def players(self) -> Indices:
        return self._assignment[0]

    @cached_property
    def names(self) -> tuple[Any, ...]:
        return distinct_names(self._assignment[1])

    @property
    def context(self) -> Context:
        count = len(self.background)
        described = "one row" if count == 1 else f"the mean over {count:,} rows"
        names = self._model_context.outputs
        if self.outputs is not None:
            names = tuple(names[k] if names else f"output {k}" for k in np.ravel(self.outputs))
        return replace(
            self._model_context,
            outputs=names,
            background=described + ", estimated from a sample" * self.sampled,
            setup_rows=self._setup_rows,
        )

    def align(self, rows: Any) -> tuple[Rows, Rows]:
        """The background and `rows` in one container, which the model gets from now on."""
        rows, names = as_rows(rows), self.column_names
        own = None if self.background.column_names else rows.column_names
        if own and names is not None and set(own) == set(names):  # the names give the order
            rows = as_rows(match_columns(rows.data, pd.Index(names)))
        background, aligned = align(self.background, rows)
        if type(background) is not type(self.background):
            self.background = background
        return background, aligned

    def predict(self, rows: Rows) -> Floats:
        """The model's checked outputs, before the link: ``(n,)`` or ``(n, outputs)``."""
        outputs = []
        for part in self._parts(rows, len(rows)):
            outputs.append(self._call_on_copy(rows.take(part)))
            require_at_most(self.n_outputs, MAX_OUTPUTS, "outputs", "Choose some with outputs=.")
        return np.concatenate(outputs)

    def preview(self, rows: Rows) -> Iterator[Floats]:
        """Each row's outputs in turn, however many they are, for choosing some."""
        for part in self._parts(rows, len(rows), _ROWS_PER_PREVIEW):
            yield from self._call_on_copy(rows.take(part))

    def predict_mixed(
        self,
        background: Rows,
        rows: Rows,
        coalitions: Masks,
        masks: Indices,
        partners: Indices,
        owners: Indices | None = None,
    ) -> Floats:
        """``(n, outputs)``: players in ``coalitions[masks]`` from `rows`, others from `partners`.

        `owners` says which of `rows`, if there are several.
        """
        keep = coalitions.take(self.players, 1) if self.groups else coalitions
        owners = np.zeros_like(masks) if owners is None else owners
        parts = self._parts(background, len(masks))
        picks = (Picks(masks[part], partners[part], owners[part]) for part in parts)
        outputs = [self._call(background, background.mix(rows, keep, some)) for some in picks]
        return np.concatenate(outputs).reshape(len(masks), -1)

    @cached_property
    def predictions(self) -> Floats:
        """The model's outputs on the whole background."""
        return self.predict(self.background)

    @cached_property
    def constant_columns(self) -> Masks:
        return self.background.constant_columns()

    @property
    def varying_players(self) -> Indices:
        return np.unique(self.players[~self.constant_columns])

    @property
    def sample(self) -> Sample:
        """For a `sampled` table: the rows in use, and what makes them stand for the rest."""
        with lock_for(self):
            if self._sample is None:
                before = self.rows_spent
                self._sample = choose_sample(self)
                self._setup_rows += self.rows_spent - before
        return self._sample

    def prepare(self, *probes: Rows, repeats: int = REPEATS_TO_DETECT) -> None:
        """Find out, once, what the model's outputs are like, from the first row of each probe."""
        with lock_for(self):
            if self.noisy is None:
                # Dropout may spare a few cells many times over, but not a wide and costly row.
                before, enough = self.rows_spent, _CELLS_TO_PROBE // max(probes[0].cells_per_row, 1)
                count = min(repeats, max(enough, REPEATS_TO_DETECT))
                self.noisy = is_noisy(*(partial(self.repeat, rows) for rows in probes), count=count)
                self._setup_rows += self.rows_spent - before

    def is_outdated(self) -> bool:
        """Whether one-off work rests on answers that the model no longer gives."""
        if "predictions" not in vars(self) or self.noisy:
            return False
        rows = np.linspace(0, len(self.background) - 1, _ROWS_TO_CHECK).astype(np.intp)
        then, now = self.predictions[rows], self.predict(self.background.take(rows))
        slack = 1e-3 * np.ptp(self.predictions) + 1e-6 * np.abs(then).max()
        return then.shape != now.shape or bool(np.abs(now - then).max() > slack)

    def repeat(self, rows: Rows, count: int) -> Floats:
        """The outputs for `count` copies of the first of `rows`."""
        return self.predict(rows.take([0] * count))

    def _parts(self, like: Rows, count: int, most: int = MAX_ROWS_PER_CALL) -> Iterator[slice]:
        size = min(most, max(MAX_CELLS_PER_CALL // max(like.cells_per_row, 1), 1))
        if self.batch_size is not None:
            in_use = Sample.SIZE if self.sampled else len(self.background)
            size = self.batch_size * in_use
        return (slice(at, at + size) for at in range(0, count, size))

    def _call_on_copy(self, rows: Rows) -> Floats:
        """Some models edit their input."""
        return self._call(rows, rows.data.copy())

    def _call(self, like: Rows, data: Any) -> Floats:
        self.rows_spent += data.shape[0]
        outputs = as_outputs(self.model(data), data.shape[0])
        columns = outputs.reshape(len(outputs), -1)
        require_one_name_each(self._model_context.outputs or None, columns.shape[1])
        if self.outputs is not None:
            if not all(-columns.shape[1] <= k < columns.shape[1] for k in np.ravel(self.outputs)):
                raise IndexError(f"No output {self.outputs}: the model has {columns.shape[1]}.")
            outputs = columns[:, self.outputs]
        self.n_outputs, self.has_output_axis = outputs.size // len(outputs), outputs.ndim == 2
        require_finite(outputs, lambda at: like.show(type(like)(data).take([at]).data))
        return outputs
