"""What a surrogate is asked to imitate: a model that can be called, or its logged predictions."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.games import as_outputs
from gemfix_plugins.games.alignment import align
from gemfix_plugins.games.rows import Rows, as_rows
from gemfix_plugins.games.table import MAX_ROWS_PER_CALL, Table
from gemfix_plugins.gbex.odds import are_class_probabilities
from gemfix_plugins.gbex.settings import MIN_ROWS, require_choice
from gemfix_plugins.progress import progress_bar
from gemfix_plugins.results import Context, Name
from gemfix_plugins.results.context import distinct_names

MAX_COLUMNS = 1000


@dataclass(frozen=True, eq=False)
class Task:
    """A table with the model's outputs on it.

    Attributes
    ----------
    ask
        The model, if it can be asked about more rows.
    log_odds
        Whether the outputs are probabilities that are to be fitted as log-odds.
    players
        Each column's player. New rows take a player's cells from one row.
    """

    rows: Rows
    names: tuple[Name, ...]
    outputs: Floats
    context: Context
    ask: Callable[[Rows], Floats] | None
    log_odds: bool
    players: Indices


class Oracle:
    """A model that gets rows in the container, order and dtypes of the table it was met with."""

    def __init__(self, model: Any, rows: Rows) -> None:
        self.table = Table(model, rows.take([0]))
        self.chosen: int | None = None

    def __call__(self, rows: Rows) -> Floats:
        if self.table.background.column_names is None and rows.column_names is not None:
            rows = as_rows(rows.data.to_numpy())
        outputs = self.table.predict(align(self.table.background, rows)[1])
        return outputs if self.chosen is None else outputs.reshape(len(rows), -1)[:, self.chosen]

    def only(self, position: int) -> Self:
        narrowed = copy.copy(self)
        narrowed.chosen = position if self.chosen is None else self.chosen
        return narrowed


def is_model(target: Any) -> bool:
    return callable(target) or hasattr(type(target), "fit") or hasattr(type(target), "predict")


def logged_outputs(predictions: Any, n_rows: int) -> Floats:
    if predictions is None:
        raise ValueError("GBEx requires y to be passed, but the target y is None.")
    outputs = as_outputs(predictions, n_rows)
    if len(broken := np.nonzero(~np.isfinite(outputs))[0]):
        raise ValueError(
            f"The predictions hold NaN or infinity, first at position {broken[0]}. Drop those rows."
        )
    return outputs


def pose(rows: Rows, target: Any, link: str, *, progress: bool) -> tuple[Task, Oracle | None]:
    """The task behind ``GBEx(link=link).fit(rows, target)``."""
    require_choice("link", link, ("auto", "logit", "identity"))
    if len(rows) < MIN_ROWS or not 0 < rows.n_columns <= MAX_COLUMNS:
        raise ValueError(
            f"GBEx needs a table of at least {MIN_ROWS} rows and 1 to {MAX_COLUMNS:,} columns, "
            f"got n_samples={len(rows):,} and n_features={rows.n_columns:,}."
        )
    oracle = Oracle(target, rows) if is_model(target) else None
    if oracle is None:
        named = isinstance(target, pd.DataFrame)
        context = Context(outputs=tuple(map(str, target.columns)) if named else None)
        outputs = logged_outputs(target, len(rows))
    else:
        starts = range(0, len(rows), MAX_ROWS_PER_CALL)
        parts = (rows.take(slice(start, start + starts.step)) for start in starts)
        answers = progress_bar(
            map(oracle.table.predict, parts), len(starts), "Model", show=progress
        )
        context, outputs = oracle.table.context, np.concatenate(list(answers))
    shares = context.scale == "probability" or are_class_probabilities(outputs)
    task = Task(
        rows,
        distinct_names(rows.column_names or range(rows.n_columns)),
        outputs,
        replace(context, background=f"the mean over {len(rows):,} rows"),
        oracle and oracle.table.predict,
        log_odds=link == "logit" or (link == "auto" and shares),
        players=np.arange(rows.n_columns),
    )
    return task, oracle
