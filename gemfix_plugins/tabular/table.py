"""A model with its background: what the games of all rows share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games import Link, Model
from gemfix_plugins.games.groups import Groups, assign_players
from gemfix_plugins.games.imputer import rows_that_fit
from gemfix_plugins.games.sampler import draw_rows
from gemfix_plugins.results import Context
from gemfix_plugins.results.context import distinct_names
from gemfix_plugins.store import Keys, Section, Store, fingerprint, keys_of, read_keys
from gemfix_plugins.store.section import Keep
from gemfix_plugins.store.staleness import CHECKED_DRAWS
from gemfix_plugins.tabular.alignment import align, match_columns
from gemfix_plugins.tabular.rows import Picks, Rows, as_rows
from gemfix_plugins.tabular.weights import Background

MAX_WHOLE_BACKGROUND = 128
ROWS_PER_EVALUATION = 100  # of a larger background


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
        Whether an evaluation takes only some rows of a large background. If not, it takes all.

    Attributes
    ----------
    players, names
        Each column's player, and each player's name.
    weights
        Each background row's share, unless all are the same.
    variant
        What else tells its model from others of the same call, such as a label or a target.
    store
        If there is one, the model is asked only for what it lacks.
    """

    variant: Any = None
    store: Store | None = None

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
        if batch_size is not None:
            in_use = ROWS_PER_EVALUATION if self.sampled else len(self.background)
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
        return replace(self.model.context, background=described)

    @cached_property
    def constant_columns(self) -> Masks:
        return self.background.constant_columns()

    def varying_in(self, rows: Rows) -> Masks:
        """``(rows, players)``: whether any background row can change a player of each of `rows`."""
        differs = rows.differs(self.background.take([0])) | ~self.constant_columns
        places, columns = np.nonzero(differs)
        varying = np.zeros((len(rows), len(self.names)), bool)
        varying[places, self.players[columns]] = True
        return varying

    def varying_among(self, rows: Rows) -> Masks:
        """The same, for any of `rows`."""
        has_changes = np.bincount(self.players, ~rows.constant_columns()) > 0
        return has_changes | self.varying_in(rows.take([0]))[0]

    @property
    def shares(self) -> Floats:
        count = len(self.background)
        return np.full(count, 1 / count) if self.weights is None else self.weights

    def mean(self, numbers: Floats) -> Floats:
        """Over the background's rows, along the first axis."""
        return np.average(numbers, 0, self.weights)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Indices, Floats]:
        """Up to `count` distinct background rows, and the share that each stands for."""
        return draw_rows(self.shares, None, count, rng)[:2]

    def align(self, rows: Any) -> tuple[Rows, Rows]:
        """The background and `rows` in one container."""
        rows, names = as_rows(rows), self.column_names
        own = None if self.background.column_names else rows.column_names
        if own and names is not None and set(own) == set(names):  # the names give the order
            rows = as_rows(match_columns(rows.data, pd.Index(names)))
        return align(self.background, rows)

    def predict(self, rows: Rows, *, most_checked: int = CHECKED_DRAWS) -> Floats:
        """The model's checked outputs, before the link: ``(n,)`` or ``(n, outputs)``.

        Of those that the store has from an earlier call, so many are compared with new ones.
        """

        def predict(some: Rows, keep: Keep | None = None) -> Floats:
            # A copy, since some models edit their input.
            return self._predict(lambda span: some.take(span).data.copy(), len(some), rows, keep)

        if self.store is None:
            return predict(rows)
        stored, plain = Section(self.store, self.section(rows)), self._without_store()
        stored.check(
            lambda keys: plain.predict(rows.take(read_keys(keys, 0).draws)),
            0,
            most_draws=most_checked,
        )
        keys = keys_of(np.empty((len(rows), 0), np.uint8), np.arange(len(rows)))
        return self._fill(stored, keys, lambda missing, keep: predict(rows.take(missing), keep))

    def predict_mixed(
        self, background: Rows, rows: Rows, coalitions: Masks, picks: Picks
    ) -> Floats:
        """``(n, outputs)``, with present players from `rows` and the others from `background`."""
        present, count = coalitions.take(self.players, 1), len(picks.background)

        def predict(some: Picks, keep: Keep | None = None) -> Floats:
            def inputs(span: slice) -> Any:
                return background.mix(rows, present, some.take(span))

            return self._predict(inputs, len(some.background), background, keep)

        if self.store is None:
            return predict(picks).reshape(count, -1)
        stored, varying = (
            Section(self.store, self.section(rows, background)),
            self.varying_among(rows),
        )

        def ask(keys: Keys) -> Floats:
            wide = np.ones((len(keys), len(varying)), bool)
            wide[:, varying], draws, examples = read_keys(keys, int(varying.sum()))
            own = Picks(None, draws, examples)
            return self._without_store().predict_mixed(background, rows, wide, own)

        stored.check(ask, int(varying.sum()))
        absent = np.packbits(~coalitions[:, varying], axis=1)[picks.take(slice(None)).masks]
        keys = keys_of(absent, picks.background, picks.explained)
        outputs = self._fill(stored, keys, lambda missing, keep: predict(picks.take(missing), keep))
        return outputs.reshape(count, -1)

    def section(self, rows: Rows, background: Rows | None = None) -> str:
        """The store's name for this model on whole `rows`, or on their mixes with `background`."""
        model = [self.variant, self.model.outputs, self.model.is_unbatched]
        mixing = None if background is None else [background.digest, self.background.digest]
        return fingerprint([model, rows.digest, mixing, mixing and self.players])

    def _without_store(self) -> "Table":
        return self.replace(store=None, model=replace(self.model, on_call=None))

    def _fill(
        self, stored: Section, keys: Keys, predict: Callable[[Indices, Keep], Floats]
    ) -> Floats:
        """What is recalled counts as model rows too, so a resumed run reports the same cost."""
        n_recalled = len(keys)

        def counting(missing: Indices, keep: Keep) -> Floats:
            nonlocal n_recalled
            n_recalled -= len(missing)
            return predict(missing, keep)

        outputs = stored.fill(keys, counting)
        if self.model.on_call:
            self.model.on_call(n_recalled)
        return outputs

    def _predict(
        self, inputs: Callable[[slice], Any], count: int, like: Rows, keep: Keep | None
    ) -> Floats:
        def describe(row: int) -> str:
            return as_rows(inputs(slice(row, row + 1))).show()

        return self.model.predict(inputs, count, rows_that_fit(like.cells_per_row), describe, keep)
