"""GBEx on the games of a table: one fit, then one model row for each row explained."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.games.imputer import MAX_ROWS_PER_CALL
from gemfix_plugins.gbex.explaining.rows import explain_rows
from gemfix_plugins.gbex.holdout import warn_if_low
from gemfix_plugins.gbex.model.fitted import Fitted
from gemfix_plugins.gbex.settings import Settings
from gemfix_plugins.gbex.training.tasks import MAX_COLUMNS, Task
from gemfix_plugins.gbex.training.train import train
from gemfix_plugins.results import Results
from gemfix_plugins.runs import Run
from gemfix_plugins.tabular.games import TableGames
from gemfix_plugins.tabular.rows import Rows
from gemfix_plugins.tabular.table import Table

MIN_BACKGROUND = 50
_FEWEST_ROWS_PER_CHUNK = 32
_CELLS_PER_CHUNK = 2**19
_PROBED_ROWS, _PROBED_PER_CHUNK = 8, 2


def can_fit_on(games: TableGames) -> bool:
    background = games.background
    suits = len(background) >= MIN_BACKGROUND and 0 < background.n_columns <= MAX_COLUMNS
    return suits and not games.aligned.constant_columns.all()


def fit_once(games: TableGames, settings: Settings, run: Run) -> tuple[Fitted, Floats]:
    """The table's surrogate and the model's mean output, for all calls, threads and workers."""

    def fit(table: Table) -> tuple[Fitted, Floats]:
        probe = partial(games.table.predict, games.background.take(slice(_PROBED_ROWS)))
        fitted, mean = run.once("fit", partial(_fit, table, settings, run.progress), probe)
        warn_if_low(fitted.fidelity)
        return fitted, mean

    (fitted, mean), spent = games.once(("gbex", settings), fit)
    return replace(fitted, context=replace(fitted.context, setup_rows=spent)), mean


def predict_in_chunks(predict: Callable[[Rows], Floats], rows: Rows, run: Run) -> Floats:
    """The model's outputs. The rest of an explanation costs less than sending it to a worker."""
    size = len(rows)
    if run.is_parallel or run.checkpoint:
        most = min(MAX_ROWS_PER_CALL, _CELLS_PER_CHUNK // max(rows.cells_per_row, 1))
        size = run.chunk_size(size, _FEWEST_ROWS_PER_CHUNK, most)

    def take(chunk: range) -> Rows:
        return rows.take(slice(chunk.start, chunk.stop))

    def probe(chunk: range) -> Floats:
        return predict(take(chunk[:_PROBED_PER_CHUNK]))

    chunks = run.in_chunks("Model", predict, count=len(rows), size=size, take=take, probe=probe)
    return np.concatenate(chunks)


def solve_table(games: TableGames, settings: Settings, run: Run) -> Results:
    table, link = games.table, games.table.link
    fitted, mean = fit_once(games, settings, run)
    actual = link(predict_in_chunks(table.predict, games.rows, run)).reshape(len(games), -1)
    return explain_rows(
        fitted,
        fitted.schema.read(games.rows),
        actual,
        players=table.players,
        names=table.names,
        base=link(mean).ravel(),
        context=link.describe(fitted.context, np.vstack([actual, link(mean).reshape(1, -1)])),
    )


def _fit(table: Table, settings: Settings, progress: bool) -> tuple[Fitted, Floats]:
    predictions = table.predict(table.background)

    def linked(outputs: Floats) -> Floats:
        return outputs if table.link.is_logit else table.link(outputs)

    task = Task(
        table.background,
        tuple(table.names[player] for player in table.players),
        linked(predictions),
        table.context,
        lambda rows: linked(table.predict(rows)),
        log_odds=table.link.is_logit,
        players=table.players,
    )
    fitted = train(task, settings, progress=progress)
    context = replace(fitted.context, background=f"the mean over {len(table.background):,} rows")
    # The host has matched the columns already, and may have renamed or grouped them.
    fitted = replace(fitted, schema=replace(fitted.schema, by_name=False), context=context)
    return fitted, predictions.mean(0, keepdims=True)
