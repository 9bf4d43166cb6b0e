"""What a surrogate is asked to imitate: a model that can be called, or its logged predictions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.games import as_outputs
from gemfix_plugins.gbex.features.cells import as_categories
from gemfix_plugins.gbex.model.link import are_class_probabilities
from gemfix_plugins.gbex.settings import MIN_ROWS, require_choice
from gemfix_plugins.gbex.training.oracle import Oracle
from gemfix_plugins.limits import MAX_OUTPUTS, require_at_most
from gemfix_plugins.results import Context, Name
from gemfix_plugins.results.context import distinct_names
from gemfix_plugins.runs import Run
from gemfix_plugins.tabular.alignment import match_columns
from gemfix_plugins.tabular.rows import Rows

MAX_COLUMNS = 1000
MAX_CLASSES = 100
_SEQUENCES = (list, tuple, np.ndarray, pd.Series, pd.api.extensions.ExtensionArray)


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
    weights
        Each row's weight in the background, unless all are the same.
    by_name
        Whether `names` are the columns' own. A host may have renamed or grouped them.
    """

    rows: Rows
    names: tuple[Name, ...]
    outputs: Floats
    context: Context
    ask: Callable[[Rows], Floats] | None
    log_odds: bool
    players: Indices
    weights: Floats | None = None
    by_name: bool = False


def is_model(target: Any) -> bool:
    return callable(target) or hasattr(type(target), "fit") or hasattr(type(target), "predict")


def logged_outputs(
    predictions: Any, n_rows: int, names: tuple[str, ...] | None = None
) -> tuple[Floats, tuple[str, ...] | None]:
    """Predictions as numbers, with their names. Labels and named columns are put in `names`' order.

    A label, which is a text or a pandas category, counts as a probability of one for its class.
    """
    if predictions is None:
        raise ValueError("GBEx requires y to be passed, but the target y is None.")
    if (labelled := _one_hot(predictions, names)) is not None:
        predictions = labelled
    if isinstance(predictions, pd.DataFrame):
        predictions = predictions.rename(columns=str)
        if names and set(names) == set(predictions):
            predictions = match_columns(predictions, pd.Index(names))
        names = tuple(predictions)
    outputs = as_outputs(predictions, n_rows)
    require_at_most(outputs[:1].size, MAX_OUTPUTS, "outputs", "Pass only those that you need.")
    if len(broken := np.nonzero(~np.isfinite(outputs))[0]):
        raise ValueError(
            f"The predictions hold NaN or infinity, first at position {broken[0]}. Drop those rows."
        )
    return outputs, names


def _one_hot(predictions: Any, classes: tuple[str, ...] | None) -> pd.DataFrame | None:
    """A column per class if these are labels, with NaN where one is missing."""
    if isinstance(predictions, pd.DataFrame):
        predictions = predictions.squeeze(axis=1)
    is_flat = isinstance(predictions, _SEQUENCES) and getattr(predictions, "ndim", 1) == 1
    if not is_flat or (kind := infer_dtype(predictions)) not in ("string", "categorical"):
        return None
    codes, texts = as_categories(pd.Series(predictions))
    are_numbers = kind == "string" and pd.to_numeric(pd.Series(texts), "coerce").notna().all()
    if are_numbers or len(texts) > MAX_CLASSES:
        return None
    if classes and (unknown := set(texts) - set(classes)):
        raise ValueError(f"The labels {sorted(unknown)} are not among the classes {list(classes)}.")
    chosen = pd.DataFrame(np.vstack([np.eye(len(texts)), np.full(len(texts), np.nan)])[codes])
    return chosen.set_axis(texts, axis=1).reindex(columns=classes or sorted(texts), fill_value=0)


def make_task(rows: Rows, target: Any, link: str, *, progress: bool) -> tuple[Task, Oracle | None]:
    """The task behind ``GBEx(link=link).fit(rows, target)``."""
    require_choice("link", link, ("auto", "logit", "identity"))
    if len(rows) < MIN_ROWS or not 0 < rows.n_columns <= MAX_COLUMNS:
        raise ValueError(
            f"GBEx needs a table of at least {MIN_ROWS} rows and 1 to {MAX_COLUMNS:,} columns, "
            f"got n_samples={len(rows):,} and n_features={rows.n_columns:,}."
        )
    if is_model(target):
        oracle, outputs = Oracle.of(target, rows, Run(n_jobs=1, progress=progress))
        context = oracle.table.context
    else:
        outputs, names = logged_outputs(target, len(rows))
        oracle, context = None, Context(outputs=names)
    shares = context.scale == "probability" or are_class_probabilities(outputs)
    task = Task(
        rows,
        distinct_names(rows.column_names or range(rows.n_columns)),
        outputs,
        replace(context, background=f"the mean over {len(rows):,} rows"),
        oracle.table.predict if oracle else None,
        log_odds=link == "logit" or (link == "auto" and shares),
        players=np.arange(rows.n_columns),
        by_name=rows.column_names is not None,
    )
    return task, oracle
