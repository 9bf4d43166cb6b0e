"""Tables: an absent feature is averaged over what lime's sampler would draw for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import isqrt
from typing import Any

import numpy as np
import pandas as pd
from lime.lime_tabular import LimeTabularExplainer, RecurrentTabularExplainer, TableDomainMapper
from scipy import sparse

from gemfix_lime.background import category_names, stratified_rows
from gemfix_lime.containers import FrameCodec, as_numbers, as_sequences, as_sparse
from gemfix_lime.correction import Correction, usual_rows
from gemfix_lime.explanation import ShapleyExplanation
from gemfix_lime.instance import PROBE_ROWS, Instance
from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games import Game, as_outputs
from gemfix_plugins.results import Context
from gemfix_plugins.tabular.alignment import match_columns
from gemfix_plugins.tabular.games import PartnerGroups, TableGames, TabularGame
from gemfix_plugins.tabular.rows import as_rows, with_names
from gemfix_plugins.tabular.table import MAX_WHOLE_BACKGROUND, Table

DEFAULT_ROWS = 5000
SURROGATE_ROWS = 2048
_ROWS_TO_RECOGNISE_A_MODEL = 8


class TabularInstance(Instance):
    """The game is played on a float matrix with a column per player; `shape` makes model input."""

    lime_type = LimeTabularExplainer

    def read(self, data: Any) -> None:
        self.names = list(self.explainer.feature_names)
        self.ids = list(range(len(self.names)))
        self.shape: Callable[[Floats], Any] = np.asarray
        if isinstance(data := with_names(data), pd.Series | pd.DataFrame):
            data = self._read_frame(as_rows(data).data)
        cells = as_numbers(data.toarray() if sparse.issparse(data) else data)
        if cells.shape not in ((len(self.ids),), (1, len(self.ids))):
            raise ValueError(
                f"Expected one row of the lime explainer's {len(self.ids)} features, got the "
                f"shape {cells.shape}."
            )
        self.cells = cells.ravel()
        around_row = self.explainer.sample_around_instance and self.explainer.discretizer is None
        self.shares_background = not (around_row or sparse.issparse(data))
        if sparse.issparse(data):  # lime leaves a sparse row's zeros alone
            self.ids = np.flatnonzero(self.cells).tolist()
            self.shape = partial(as_sparse, type(data.tocsr()), self.ids, len(self.cells))

    def predict(self) -> Floats:
        return as_outputs(self.model(self.shape(self.cells[None, self.ids])), 1)

    def game(self, labels: list[int]) -> Game:
        rows = self.options["num_samples"] or DEFAULT_ROWS
        table = self._table(labels, _background_size(rows, len(self.ids)))
        correction = Correction(self.explainer, table, self.cells[self.ids], self.ids, rows)
        shared = self.shares_background and len(table.background) > 1
        large = partial(self._large, labels) if shared else None
        return StratifiedGame(table, correction, large)

    def budget(self, game: Game, rows: int | None, own: int | None) -> int | None:
        if rows is None and own is not None:
            return own
        rows = rows or DEFAULT_ROWS
        if not isinstance(game, StratifiedGame):
            return rows
        count = len(game.partners)
        return (rows - (game.correction.rows if count == 1 else game.context.setup_rows)) // count

    def explanation(self, prediction: Floats) -> ShapleyExplanation:
        names, conditions = list(self.names), list(self.names)
        values = [f"{cell:.2f}" for cell in self.cells]
        binning, categories = self.explainer.discretizer, category_names(self.explainer)
        for column in self.explainer.categorical_features:
            cell = self.cells[column]
            if np.isnan(cell):
                conditions[column] += " is missing"
            elif column not in categories:
                conditions[column] = binning.names[column][int(binning.lambdas[column](cell))]
            else:
                category = categories[column].get(cell, f"{cell:.15g}")
                names[column] = conditions[column] = f"{names[column]}={category}"
                values[column] = "True"
        categorical = self.explainer.categorical_features
        mapper = TableDomainMapper(names, values, self.cells, categorical, conditions)
        classes = None if self.is_regression else self.class_names(len(prediction))
        return ShapleyExplanation(mapper, prediction, classes)

    def _read_frame(self, frame: pd.DataFrame) -> Any:
        """Labelled cells match by name if both sides have names, and reach the model as a frame."""
        if len(frame) != 1 or frame.columns.equals(pd.RangeIndex(frame.shape[1])):
            return frame
        if self.names != list(map(str, self.ids)):
            frame = match_columns(frame, pd.Index(self.names))
        elif frame.shape[1] != len(self.names):
            return frame
        self.names = list(map(str, frame.columns))
        self.shape = codec = FrameCodec(frame, category_names(self.explainer))
        return codec.cells

    def _table(self, labels: list[int], count: int) -> Table:
        rows = stratified_rows(self.explainer, self.cells[self.ids], np.array(self.ids), count)
        names = [self.names[column] for column in self.ids]
        background = f"the mean over {len(rows):,} stratified rows from lime's sampler"
        context = self.context_for(labels, background, PROBE_ROWS + len(rows))
        model = _Shaped(self.model, self.shape)
        return StratifiedTable(model, rows, context, column_names=names, outputs=labels)

    def _large(self, labels: list[int]) -> TableGames:
        """The row against a large table, which lasts for as long as its data and model do."""
        fresh = self._table(labels, SURROGATE_ROWS)
        kept = self.options["tables"].setdefault(tuple(labels), fresh)
        if kept is not fresh and not _interchangeable(kept, fresh):
            kept = self.options["tables"][tuple(labels)] = fresh
        return TableGames(kept, self.cells[self.ids])


class RecurrentInstance(TabularInstance):
    """Every feature at every time step is a player."""

    lime_type = RecurrentTabularExplainer

    def read(self, data: Any) -> None:
        block = (self.explainer.n_timesteps, self.explainer.n_features)
        if np.shape(data) != block:
            raise ValueError(f"Expected (time steps, features) = {block}, got {np.shape(data)}.")
        super().read(as_numbers(data).T.ravel())
        self.shape = partial(as_sequences, *block)


class StratifiedTable(Table):
    """A table that is told its context, since its model is wrapped."""

    def __init__(self, model: Any, rows: Floats, context: Context, **options: Any) -> None:
        super().__init__(model, rows, **options)
        self._context = context

    @property
    def context(self) -> Context:
        return self._context


class StratifiedGame(TabularGame):
    """Plays against a few rows, corrected. A back end that fits the model gets a larger table."""

    def __init__(
        self, table: Table, correction: Correction, large: Callable[[], TableGames] | None
    ) -> None:
        background, row = table.align(correction.row)
        table.prepare(row)
        super().__init__(table, background, row)
        self.correction, self._large = correction, large
        self.active[list(correction.knots)] = True
        notes = tuple(
            f"num_samples is too low to weigh every category of {self.names[player]!r}"
            for player in correction.coarse
        )
        setup_rows = self.context.setup_rows + correction.rows
        self.context = replace(self.context, notes=notes, setup_rows=setup_rows)

    def evaluate(self, coalitions: Masks) -> Floats:
        means, (offsets, _) = super().evaluate(coalitions), self.correction.measured
        return means - (~coalitions @ offsets).reshape(means.shape)

    def with_errors(self, coalitions: Masks) -> tuple[Floats, Floats | None]:
        _, doubt = self.correction.measured
        values = self(coalitions)
        is_rounding = (doubt <= 1e-12 * np.abs(values).max(0)).all()
        return values, None if is_rounding else (~coalitions @ doubt)[:, None]

    def split(self, count: int) -> Sequence[tuple[float, Game]]:
        parts = PartnerGroups(self, min(count, len(self.partners)))
        offsets, parts.offset_std = (each[self.active] for each in self.correction.measured)
        parts.offsets = parts.offsets + offsets
        return parts

    def tabulate(self) -> TableGames | None:
        return self._large() if self._large else None


@dataclass(frozen=True)
class _Shaped:
    model: Callable[[Any], Any]
    shape: Callable[[Floats], Any] = field(compare=False)

    def __call__(self, rows: Floats) -> Any:
        return self.model(self.shape(rows))


def _background_size(rows: int, n_players: int) -> int:
    """Share `rows` between coalitions and the rows that each is averaged over.

    The background gets as many rows as there are coalitions per player, or more if every
    coalition still fits. It is also predicted once, and must leave room for two coalitions.
    """
    spare = max(rows - PROBE_ROWS, 0)
    complete = (spare - usual_rows(rows, n_players)) // (2**n_players + 1)
    count = max(isqrt(spare // max(n_players, 1)), complete)
    return max(min(count, spare // 3, MAX_WHOLE_BACKGROUND), 1)


def _interchangeable(kept: Table, fresh: Table) -> bool:
    """Whether two tables hold the same rows and model. A model may have been refitted in place."""
    if kept.names != fresh.names or kept.model != fresh.model:
        return False
    few = slice(_ROWS_TO_RECOGNISE_A_MODEL)
    return np.array_equal(kept.background.data, fresh.background.data) and np.allclose(
        kept.predictions[few], fresh.predict(fresh.background.take(few)), rtol=1e-6, atol=0
    )
