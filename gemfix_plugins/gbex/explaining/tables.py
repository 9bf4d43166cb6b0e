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
from gemfix_plugins.tabular.preparation import require_unread_labels
from gemfix_plugins.tabular.problem import TableProblem
from gemfix_plugins.tabular.rows import Rows
from gemfix_plugins.tabular.table import Table

MIN_BACKGROUND = 50


def can_fit_on(problem: TableProblem) -> bool:
    background = problem.table.background
    suits = len(background) >= MIN_BACKGROUND and 0 < background.n_columns <= MAX_COLUMNS
    return suits and not problem.table.constant_columns.all()


def fit_once(
    problem: TableProblem, settings: Settings, progress: bool = False
) -> tuple[Fitted, Floats]:
    """The table's surrogate and the model's mean output, for all calls, threads and workers."""
    fit = partial(_fit, settings=settings, progress=progress)
    (fitted, mean), spent = problem.shared.once(("gbex", settings), fit, problem.store)
    return replace(fitted, context=replace(fitted.context, setup_rows=spent)), mean


def observe(
    fitted: Fitted,
    table: Table,
    rows: Rows,
    run: Run,
    seed: int | None,
    outputs: Floats | None = None,
) -> Observed:
    """Ask the model about `rows`, unless their `outputs` are known.

    With a `seed`, it may later be asked about mixed rows too.
    """
    table = table.replace(store=run.checkpoint)
    if outputs is None:
        table, outputs = predict_each(table, rows, run)
    scores = fit_scale(outputs, fitted, table)
    predictions = table.link(outputs).reshape(scores.shape) if table.link.is_logit else scores
    if seed is None:
        return Observed(predictions, scores)
    return Observed(
        predictions, scores, partial(ResidualSampler(fitted, table, seed).attribute, run=run)
    )


def solve_table(
    problem: TableProblem, settings: Settings, n_jobs: int | None = None, progress: bool = False
) -> Results:
    run, prepared, rows = (
        Run(n_jobs, progress, problem.store),
        problem.shared.prepare(),
        problem.rows,
    )
    table, link, known = prepared.table, problem.table.link, problem.shared.lone_prediction()
    require_unread_labels(prepared, rows)
    fitted, mean = fit_once(problem, settings, progress)
    observed, base = observe(fitted, table, rows, run, settings.seed, known), link(mean).ravel()
    context = link.describe(fitted.context, np.vstack([observed.predictions, base]))
    n_alone = len(asked_alone(len(rows))) + (known is None)  # the checks took the first row alone
    return explain_rows(
        fitted,
        rows,
        observed,
        players=table.players,
        names=table.names,
        base=base,
        context=replace(context, setup_rows=context.setup_rows + n_alone),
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
    warn_if_low(fitted.fidelity)
    context = replace(fitted.context, background=table.context.background)
    return replace(fitted, context=context), table.mean(predictions)[None]
