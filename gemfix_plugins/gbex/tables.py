"""GBEx on the games of a table: one fit, then one model row for each row explained."""

from dataclasses import replace

from gemfix_plugins.arrays import Floats
from gemfix_plugins.games.tabular import TableGames
from gemfix_plugins.gbex.explanations import explain_rows
from gemfix_plugins.gbex.fitted import Fitted
from gemfix_plugins.gbex.holdout import warn_if_low
from gemfix_plugins.gbex.settings import Settings
from gemfix_plugins.gbex.tasks import MAX_COLUMNS, Task
from gemfix_plugins.gbex.training import train
from gemfix_plugins.results import Results

MIN_BACKGROUND = 50


def can_fit_on(games: TableGames) -> bool:
    background = games.background
    suits = len(background) >= MIN_BACKGROUND and 0 < background.n_columns <= MAX_COLUMNS
    return suits and not games.table.constant_columns.all()


def solve_table(games: TableGames, settings: Settings, *, progress: bool) -> Results:
    table, key = games.table, ("gbex", settings)
    if key not in table.shared:
        table.shared[key] = _fit(games, settings, progress)
        warn_if_low(table.shared[key].fidelity)
    fitted, link = table.shared[key], replace(table.link)
    actual = link(table.predict(games.rows)).reshape(len(games), -1)
    base = link(table.predictions.mean(0, keepdims=True)).ravel()
    return explain_rows(
        fitted,
        fitted.schema.read(games.rows),
        actual,
        players=table.players,
        names=table.names,
        base=base,
        context=link.describe(fitted.context),
    )


def _fit(games: TableGames, settings: Settings, progress: bool) -> Fitted:
    table, spent = games.table, games.table.rows_spent

    def linked(outputs: Floats) -> Floats:
        return outputs if table.link.is_logit else table.link(outputs)

    task = Task(
        games.background,
        tuple(table.names[player] for player in table.players),
        linked(table.predictions),
        table.context,
        lambda rows: linked(table.predict(rows)),
        log_odds=table.link.is_logit,
        players=table.players,
    )
    fitted = train(task, settings, progress=progress)
    context = replace(
        fitted.context,
        background=f"the mean over {len(games.background):,} rows",
        setup_rows=table.rows_spent - spent,
    )
    # The host has matched the columns already, and may have renamed or grouped them.
    return replace(fitted, schema=replace(fitted.schema, by_name=False), context=context)
