"""GBEx on the games of a table: one fit, then one model row for each row that it fits well."""

from dataclasses import replace
from functools import partial

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gbex.explaining.residual import ResidualSampler, fit_scale
from gemfix_plugins.gbex.explaining.rows import Observed, explain_rows
from gemfix_plugins.gbex.holdout import warn_if_low
from gemfix_plugins.gbex.model.fitted import Fitted
from gemfix_plugins.gbex.settings import Settings
from gemfix_plugins.gbex.training.oracle import asked_alone, predict_each
from gemfix_plugins.gbex.training.tasks import MAX_COLUMNS, Task
from gemfix_plugins.gbex.training.train import train
from gemfix_plugins.results import Results
from gemfix_plugins.runs import Run
from gemfix_plugins.tabular.cache import background_answers, counting_rows
from gemfix_plugins.tabular.checks import require_unread_labels
from gemfix_plugins.tabular.games import TableGames
from gemfix_plugins.tabular.rows import Rows
from gemfix_plugins.tabular.table import Table

MIN_BACKGROUND = 50


def can_fit_on(games: TableGames) -> bool:
    background = games.background
    suits = len(background) >= MIN_BACKGROUND and 0 < background.n_columns <= MAX_COLUMNS
    return suits and not games.aligned.constant_columns.all()


def fit_once(games: TableGames, settings: Settings, run: Run) -> tuple[Fitted, Floats]:
    """The table's surrogate and the model's mean output, for all calls, threads and workers."""

    def fit(_: Table) -> tuple[tuple[Fitted, Floats], int]:
        # Counted here, so that a resumed run reports the same rows.
        work = partial(_fit, settings=settings, progress=run.progress)
        (fitted, mean), spent = run.once("fit", partial(counting_rows, work, games.table))
        warn_if_low(fitted.fidelity)
        return (fitted, mean), spent

    if run.checkpoint:
        answers = games.cache[0].answers
        run.checkpoint.remember("background", partial(background_answers, games.table), answers)
    ((fitted, mean), spent), checked = games.once(("gbex", settings), fit)
    return replace(fitted, context=replace(fitted.context, setup_rows=spent + checked)), mean


def observe(fitted: Fitted, table: Table, rows: Rows, run: Run, seed: int | None) -> Observed:
    """Ask the model about `rows`. With a `seed`, it may later be asked about mixed rows too."""
    table, outputs = predict_each(table, rows, run)
    if run.checkpoint:
        name = run.checkpoint.for_these_rows("predictions")
        outputs = run.checkpoint.remember(name, partial(table.predict, rows), outputs)
    scores = fit_scale(outputs, fitted, table)
    predictions = table.link(outputs).reshape(scores.shape) if table.link.is_logit else scores
    if seed is None:
        return Observed(predictions, scores)
    return Observed(
        predictions, scores, partial(ResidualSampler(fitted, table, seed).attribute, run=run)
    )


def solve_table(games: TableGames, settings: Settings, run: Run) -> Results:
    table, link = games.table, games.table.link
    require_unread_labels(table, games.rows, games.probed.behaviour.noise)
    fitted, mean = fit_once(games, settings, run)
    observed, base = observe(fitted, table, games.rows, run, settings.seed), link(mean).ravel()
    context = link.describe(fitted.context, np.vstack([observed.predictions, base]))
    context = replace(context, setup_rows=context.setup_rows + len(asked_alone(len(games))))
    return explain_rows(
        fitted,
        games.rows,
        observed,
        players=table.players,
        names=table.names,
        base=base,
        context=context,
    )


def _fit(table: Table, settings: Settings, progress: bool) -> tuple[Fitted, Floats]:
    table, predictions = predict_each(table, table.background, Run(n_jobs=1))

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
        weights=table.weights,
    )
    fitted = train(task, settings, progress=progress)
    context = replace(fitted.context, background=table.replace(sampled=False).context.background)
    return replace(fitted, context=context), table.mean(predictions)[None]
