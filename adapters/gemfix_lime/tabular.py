"""Tables: an absent feature is averaged over what lime's sampler would draw for it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import isqrt
from typing import Any

import numpy as np
import pandas as pd
from lime.lime_tabular import LimeTabularExplainer, RecurrentTabularExplainer, TableDomainMapper
from scipy import sparse

from gemfix_lime.background import Sampler, category_names
from gemfix_lime.containers import FrameCodec, as_numbers, as_sequences, as_sparse
from gemfix_lime.explanation import ShapleyExplanation
from gemfix_lime.instance import Instance, rows_per_evaluation
from gemfix_plugins.arrays import Floats
from gemfix_plugins.games import Example, Model, SharedWork
from gemfix_plugins.problem import Problem, behaviour_of
from gemfix_plugins.results import Context
from gemfix_plugins.runs import Checkpoint
from gemfix_plugins.store import Record, Store, fingerprint
from gemfix_plugins.tabular.alignment import match_columns
from gemfix_plugins.tabular.background import BackgroundRows
from gemfix_plugins.tabular.containers import converter, in_container
from gemfix_plugins.tabular.covariates import population_of
from gemfix_plugins.tabular.problem import SharedTable, TableProblem
from gemfix_plugins.tabular.rows import as_rows, with_names
from gemfix_plugins.tabular.setups import Setups
from gemfix_plugins.tabular.table import MAX_WHOLE_BACKGROUND, Table
from gemfix_plugins.tabular.weights import Background

DEFAULT_ROWS = 5000
SURROGATE_ROWS = 2048
_CHECK_ROWS = 60  # the prediction twice, the probes, and the full coalition in its batch
_FEWEST_ROWS = 100  # the checks, and a background that can show its own error
_PROBED_ROWS = 16
_SAMPLES_PER_ROW = 5  # the row itself, and two pairs of coalitions
_MOST_GROWTH = 4  # of num_samples, past which twice the background gains more than reuse saves


class SampledRows(BackgroundRows):
    advice = (
        "lime's samples have no index, and their numbers are floats. The model must allow that."
    )


class Drawn(SharedWork):
    """Rows that stand for lime's distribution. A back end that fits the model gets a `large` table.

    One evaluation of a budget pays for `rows_per_evaluation` model rows.
    """

    def __init__(
        self, rows: Background, rows_per_evaluation: int, large: Callable[[], SharedTable] | None
    ) -> None:
        self._rows, self.rows_per_evaluation, self._large = rows, rows_per_evaluation, large
        self._ready: Example | None = None

    def set_up(self, example: Example, store: Store | None) -> Example:
        if example.imputer.n_draws == 1:
            return example
        if self._ready is None:
            probed = np.arange(min(example.imputer.n_draws, _PROBED_ROWS))
            found = behaviour_of(replace(example, draws=probed))
            table = Table(found.model, self._rows).replace(store=store)
            known = population_of(table, self.rows_per_evaluation, is_sample=True)
            self._ready = replace(example, population=known, behaviour=found, is_trusted=True)
        return self._ready

    def tabulate(self, example: Example, store: Store | None) -> TableProblem | None:
        return TableProblem(self._large(), store) if self._large else None


class TabularInstance(Instance):
    """The game is played on a float matrix with a column per player."""

    lime_type = LimeTabularExplainer
    _background: Floats | None = None

    @classmethod
    def default_kernel_width(cls, explainer: Any) -> float:
        return 0.75 * np.sqrt(len(explainer.feature_names))

    def read(self, data: Any) -> None:
        self.columns = list(self.explainer.feature_names)
        self.ids = list(range(len(self.columns)))
        self._shape: Callable[[Floats], Any] = np.asarray
        self._index = None
        convert = converter(data) if hasattr(data, "columns") else None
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
            self._shape = partial(as_sparse, type(data.tocsr()), self.ids, len(self.cells))
        self.names, self.example = [self.columns[at] for at in self.ids], self.cells[self.ids]
        if convert and self._index is not None:
            self.model = in_container(self.model, convert, self._shape(np.tile(self.cells, (2, 1))))
        self.untouched, self.model = self.example[None], self.model.after(self._shape)
        if self._index is not None:
            self.untouched = self._shape(self.untouched).set_axis(self._index)
            self.untouched = self._with_own_dtypes(self.untouched)

    @property
    def contents(self) -> list[Any]:
        return [*super().contents, self._background]

    def own_example(self, model: Model) -> Example:
        rows, sampler = self.options["num_samples"] or DEFAULT_ROWS, Sampler(self.explainer)
        if folder := self.options["checkpoint"]:
            rows = _earlier_samples(Checkpoint(folder), fingerprint(self.contents), rows)
        spare = max(rows, _FEWEST_ROWS) - _CHECK_ROWS
        count = spare // _SAMPLES_PER_ROW
        drawn = sampler.stratified_rows(self.example, self.ids, count)
        self._background = background = drawn.data
        context = Context(
            background=f"the mean over {len(background):,} stratified rows from lime's sampler",
            notes=tuple(
                f"num_samples is too low to weigh every category of {name!r}"
                for name, column in zip(self.names, self.ids, strict=True)
                if sampler.is_coarse(column, count)
            ),
            setup_rows=1 + len(background) * (len(background) > 1),
        )
        # For a back end whose coalitions all see the same rows: as many as coalitions per player.
        per_evaluation = isqrt(spare // max(len(self.ids), 1))
        per_evaluation = max(min(per_evaluation, len(background), MAX_WHOLE_BACKGROUND), 1)
        is_shared = self.shares_background and len(background) > 1
        return Example(
            model,
            SampledRows(as_rows(background), drawn.weights),
            as_rows(self.example[None]),
            self.untouched,
            self.names,
            context=context,
            shared=Drawn(
                drawn,
                per_evaluation,
                partial(self._large, model, sampler) if is_shared else None,
            ),
        )

    def budget(self, problem: Problem, rows: int | None, own: int | None) -> int | None:
        if rows is None and own is not None:
            return own
        rows, example = rows or DEFAULT_ROWS, problem.example(0)
        if (count := rows_per_evaluation(problem)) == 1:  # like a text, whose checks come on top
            return rows
        if isinstance(example, Example) and isinstance(example.shared, Drawn):
            count = example.shared.rows_per_evaluation
        return max((max(rows, _FEWEST_ROWS) - problem.game(0).context.setup_rows) // count, 2)

    def explanation(self) -> ShapleyExplanation:
        names, conditions = list(self.columns), list(self.columns)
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
        classes = None if self.is_regression else self.class_names
        return ShapleyExplanation(mapper, self.prediction, classes)

    def _read_frame(self, frame: pd.DataFrame) -> Any:
        """Labelled cells match by name if both sides have names, and reach the model as a frame."""
        if len(frame) != 1 or frame.columns.equals(pd.RangeIndex(frame.shape[1])):
            return frame
        if self.columns != list(map(str, self.ids)):
            frame = match_columns(frame, pd.Index(self.columns))
        elif frame.shape[1] != len(self.columns):
            return frame
        self.columns, self._index = list(map(str, frame.columns)), frame.index
        self._whole = {name: dtype for name, dtype in frame.dtypes.items() if dtype.kind in "biu"}
        self._shape = codec = FrameCodec(frame, category_names(self.explainer))
        return codec.cells

    def _with_own_dtypes(self, row: pd.DataFrame) -> pd.DataFrame:
        """lime draws floats, but the prediction is for the row's integers, if they work."""
        if not self._whole:
            return row
        try:
            self.model.function(row.astype(self._whole))
        except Exception:
            return row
        return row.astype(self._whole)

    def _large(self, model: Model, sampler: Sampler) -> SharedTable:
        """The row against a large table, whose work is kept for the latest function."""
        kept = self.options["tables"]
        if kept.get("model") != self.source:
            kept.update(model=self.source, setups=Setups())
        rows = sampler.stratified_rows(self.example, self.ids, SURROGATE_ROWS)
        return SharedTable(
            Table(model, rows, column_names=self.names), self.example, kept["setups"]
        )


class RecurrentInstance(TabularInstance):
    """Every feature at every time step is a player."""

    lime_type = RecurrentTabularExplainer

    def read(self, data: Any) -> None:
        block = (self.explainer.n_timesteps, self.explainer.n_features)
        if np.shape(data) != block:
            raise ValueError(f"Expected (time steps, features) = {block}, got {np.shape(data)}.")
        self.model = self.model.after(partial(as_sequences, *block))
        super().read(as_numbers(data).T.ravel())


def _earlier_samples(store: Store, instance: str, num_samples: int) -> int:
    """The `num_samples` that the background is chosen for: an earlier call's, if it will do.

    Another background would make every earlier evaluation useless.
    """
    for record in store.read(instance):
        if record.note <= num_samples <= _MOST_GROWTH * record.note:
            return record.note
    store.write([(instance, Record("num_samples", int(num_samples)))])
    return num_samples
