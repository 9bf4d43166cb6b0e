"""A model with its background: what the games of all rows share."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.files import Location, open_folder
from gemfix_plugins.games import Link, Model
from gemfix_plugins.games.groups import Groups, assign_players
from gemfix_plugins.games.imputer import rows_that_fit
from gemfix_plugins.results import Context
from gemfix_plugins.results.context import distinct_names
from gemfix_plugins.tabular.alignment import align, match_columns
from gemfix_plugins.tabular.journals import predict_once
from gemfix_plugins.tabular.rows import Picks, Rows, as_rows
from gemfix_plugins.tabular.weights import Background, draw

MAX_WHOLE_BACKGROUND = 128
SAMPLE_SIZE, WIDER_SAMPLE_SIZE = 100, 400


class Table:
    """A model and the background whose cells stand in for absent features.

    Parameters
    ----------
    model
        A `Model`, a function of a table, or a fitted estimator.
    background
        An array with any number of axes, a DataFrame, a sparse matrix or a `Background`.
    groups
        Names for sets of columns that join and leave together.
    column_names
        For a background that has none of its own.
    batch_size
        The most coalitions per model call, each of one row per background row in use.
    sample
        Whether a large background is represented by a sample. If not, every row is used.
    caches
        Where one-off work lasts from one call to the next.
    checkpoint
        A folder that keeps the model calls of that work from one process to the next.

    Attributes
    ----------
    players, names
        Each column's player, and each player's name.
    weights
        Each background row's share, unless all are the same.
    journals
        The folder that keeps every call through this table, once its model is known.
    """

    journals: Path | None = None

    def __init__(
        self,
        model: Any,
        background: Any,
        *,
        groups: Groups | None = None,
        column_names: Sequence[Any] | None = None,
        link: Link | None = None,
        batch_size: int | None = None,
        sample: bool = True,
        caches: dict[Hashable, Any] | None = None,
        checkpoint: Location | None = None,
    ) -> None:
        self.model = model if isinstance(model, Model) else Model.of(model)
        weighted = Background.of(background)
        rows = as_rows(weighted.data)
        counted, self.weights = weighted.counted(len(rows))
        self.background = rows.take(counted)
        if not len(self.background):
            raise ValueError("The background is empty. It needs at least one row.")
        self.groups, self.column_names, self.link = groups, column_names, link or Link()
        self.sampled = sample and len(self.background) > MAX_WHOLE_BACKGROUND
        self.caches = {} if caches is None else caches
        self.checkpoint = None if checkpoint is None else open_folder(checkpoint)
        if batch_size is not None:
            in_use = SAMPLE_SIZE if self.sampled else len(self.background)
            self.model = replace(self.model, rows_per_call=batch_size * in_use)

    def replace(self, **attributes: Any) -> "Table":
        changed = object.__new__(Table)
        vars(changed).update(vars(self), **attributes)
        return changed

    @cached_property
    def _assignment(self) -> tuple[Indices, tuple[Any, ...]]:
        count = self.background.n_columns
        columns = self.background.column_names if self.column_names is None else self.column_names
        if columns is not None and len(columns) != count:
            raise ValueError(f"Got {len(columns)} feature names for {count} columns.")
        players, names = assign_players(range(count) if columns is None else columns, self.groups)
        return players, distinct_names(names)

    @property
    def players(self) -> Indices:
        return self._assignment[0]

    @property
    def names(self) -> tuple[Any, ...]:
        return self._assignment[1]

    @property
    def context(self) -> Context:
        count, weighted = len(self.background), "weighted " * (self.weights is not None)
        described = "one row" if count == 1 else f"the {weighted}mean over {count:,} rows"
        described += ", estimated from a sample" * self.sampled
        return replace(self.model.context, background=described)

    @cached_property
    def constant_columns(self) -> Masks:
        return self.background.constant_columns()

    @property
    def varying_players(self) -> Indices:
        return np.unique(self.players[~self.constant_columns])

    @property
    def shares(self) -> Floats:
        count = len(self.background)
        return np.full(count, 1 / count) if self.weights is None else self.weights

    def mean(self, numbers: Floats) -> Floats:
        """Over the background's rows, along the first axis."""
        return np.average(numbers, 0, self.weights)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Indices, Floats]:
        """Up to `count` distinct background rows, and the share that each stands for."""
        return draw(len(self.background), self.weights, count, rng)

    def align(self, rows: Any) -> tuple[Rows, Rows]:
        """The background and `rows` in one container."""
        rows, names = as_rows(rows), self.column_names
        own = None if self.background.column_names else rows.column_names
        if own and names is not None and set(own) == set(names):  # the names give the order
            rows = as_rows(match_columns(rows.data, pd.Index(names)))
        return align(self.background, rows)

    def predict(self, rows: Rows) -> Floats:
        """The model's checked outputs, before the link: ``(n,)`` or ``(n, outputs)``."""
        # A copy, since some models edit their input.
        return self._predict(lambda some: rows.take(some).data.copy(), len(rows), rows)

    def predict_mixed(
        self, background: Rows, rows: Rows, coalitions: Masks, picks: Picks
    ) -> Floats:
        """``(n, outputs)``, with present players from `rows` and the others from `background`."""
        keep, count = coalitions.take(self.players, 1), len(picks.background)
        outputs = self._predict(
            lambda some: background.mix(rows, keep, picks.take(some)), count, background
        )
        return outputs.reshape(count, -1)

    def _predict(self, inputs: Callable[[slice], Any], count: int, like: Rows) -> Floats:
        def describe(row: int) -> str:
            return as_rows(inputs(slice(row, row + 1))).show()

        size = rows_that_fit(like.cells_per_row)
        if self.journals:
            return predict_once(self.journals, self.model, inputs, count, size, describe)
        return self.model.predict(inputs, count, size, describe)
