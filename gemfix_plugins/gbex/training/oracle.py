"""Ask a model about whole rows, and make sure that the answers are those of the rows alone."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from gemfix_plugins.agreement import agree
from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.games import checks
from gemfix_plugins.games.imputer import rows_that_fit
from gemfix_plugins.pickling import Cloudpickled
from gemfix_plugins.runs import Run
from gemfix_plugins.store import ChangedModelError, require_unchanged
from gemfix_plugins.store.staleness import CHECKED_DRAWS
from gemfix_plugins.tabular.background import BackgroundRows
from gemfix_plugins.tabular.rows import Rows, as_rows
from gemfix_plugins.tabular.table import Table

_FEWEST_ROWS_PER_CHUNK = 32
_ASKED_ALONE = 4


def asked_alone(n_rows: int) -> Indices:
    """The rows that are also asked about one by one, which shows whether batches matter."""
    return np.unique(np.linspace(0, n_rows - 1, _ASKED_ALONE * (n_rows > 1), dtype=int))


def predict_each(table: Table, rows: Rows, run: Run) -> tuple[Table, Floats]:
    """Each row's own outputs, and the table, whose model now gets single rows if it must."""
    if not len(some := asked_alone(len(rows))) or table.model.rows_per_call == 1:
        return table, _predict_in_chunks(table, rows, run)
    found, plain = checks.predict_alone(table.model, rows.take([0]).data), table.replace(store=None)
    alone = np.concatenate([found.prediction, *(plain.predict(rows.take([at])) for at in some[1:])])
    outputs = _predict_in_chunks(table, rows, run)
    rounding = found.model.precision / 2 * np.abs(alone).max(0)
    if agree(outputs[some], alone, among=outputs[:CHECKED_DRAWS], noise=rounding):
        return table, outputs
    if not agree(outputs, _predict_in_chunks(plain, rows, run)):
        return table, outputs  # a random model, which single rows would not mend
    found = checks.one_at_a_time(found, checks.DEPENDS_ON_BATCH, BackgroundRows(table.background))
    return predict_each(table.replace(model=found.model), rows, run)


def _predict_in_chunks(table: Table, rows: Rows, run: Run) -> Floats:
    size = rows_that_fit(rows.cells_per_row)
    if run.is_parallel or run.checkpoint:
        size = run.chunk_size(len(rows), _FEWEST_ROWS_PER_CHUNK, size)

    def take(chunk: range) -> Rows:
        return rows.take(slice(chunk.start, chunk.stop))

    def sections(chunk: range) -> list[str]:
        return [table.section(take(chunk))]

    # The rows that a run explains are all checked against its checkpoint.
    predict = partial(table.predict, most_checked=size) if run.checkpoint else table.predict
    return np.concatenate(
        run.in_chunks("Model", predict, count=len(rows), size=size, take=take, sections=sections)
    )


@dataclass(eq=False)
class Oracle(Cloudpickled):
    """The model that a surrogate was fitted to, with a sample of the table and its `answers`."""

    table: Table
    answers: Floats

    @classmethod
    def of(cls, model: Any, rows: Rows, run: Run) -> tuple[Self, Floats]:
        """Also gives the model's outputs on all `rows`."""
        sample = np.random.default_rng(0).permutation(len(rows))[:CHECKED_DRAWS]
        table, outputs = predict_each(Table(model, rows.take(sample)), rows, run)
        return cls(table, outputs[sample].reshape(len(sample), -1)), outputs

    def align(self, rows: Rows) -> tuple[Table, Rows]:
        """The table and `rows`, in the container, order and dtypes that the model knows."""
        if self.table.background.column_names is None and rows.column_names is not None:
            rows = as_rows(rows.data.to_numpy())
        background, rows = self.table.align(rows)
        return self.table.replace(background=background), rows

    def require_unchanged(self) -> None:
        def ask(some: Indices | slice) -> Floats:
            rows = self.table.background.take(some)
            return self.table.predict(rows).reshape(len(rows), -1)

        try:
            require_unchanged(self.answers, ask(slice(None)), ask)
        except ChangedModelError as error:
            raise ValueError(
                f"The model no longer gives the answers that GBEx was fitted to: {error}. Call fit "
                "again."
            ) from None

    def only(self, position: int) -> Self:
        if self.table.model.outputs is not None:
            return self
        table = self.table.replace(model=replace(self.table.model, outputs=position))
        return type(self)(table, self.answers[:, [position]])
