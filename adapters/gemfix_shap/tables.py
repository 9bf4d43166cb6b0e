"""Backgrounds, and the Independent and Partition maskers, as tabular games."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from shap.maskers import Independent

from gemfix_plugins.games import Game
from gemfix_plugins.tabular.alignment import align, match_columns, with_label
from gemfix_plugins.tabular.conditional import Conditional
from gemfix_plugins.tabular.games import MixedGames, TableGames
from gemfix_plugins.tabular.rows import FrameRows, as_rows
from gemfix_plugins.tabular.table import Table
from gemfix_plugins.tabular.weights import Background, is_summary
from gemfix_shap.layout import Layout, table_layout
from gemfix_shap.options import Options


def is_table(masker: Any) -> bool:
    """Whether this is background data, or one of shap's maskers that only hold some."""
    if callable(masker):
        return type(masker).__call__ is Independent.__call__
    return (
        isinstance(masker, list | tuple | Mapping | Background)
        or is_summary(masker)
        or hasattr(masker, "__array__")
        or sparse.issparse(masker)
    )


def table_games(
    masker: Any, function: Any, inputs: Any, options: Options
) -> tuple[Sequence[Game], list[Layout]]:
    if options.further_inputs:
        raise TypeError(
            "A background masks one table, but the explainer got several arguments. Pass options "
            "by keyword, or use a function as the masker."
        )
    conditional = masker if isinstance(masker, Conditional) else None
    masker = conditional.data if conditional else masker
    table = Table(
        options.model(function),
        _background(masker, inputs),
        groups=options.groups,
        column_names=options.feature_names,
        link=options.link,
        batch_size=options.batch_size,
        sample=not callable(masker),
        caches=options.shared,
    )
    games = TableGames(table, inputs)
    layouts = [table_layout(games.rows, games.aligned.players, games.aligned.names)]
    if not (options.keep_index or callable(table.model.outputs)):
        return conditional.games(games) if conditional else games, layouts

    def kind_of(row: int) -> tuple[Any, Table]:
        """Rows share one-off work if they explain the same outputs under the same label."""
        own, label, data = games.aligned, None, games.rows.take([row]).data
        if options.keep_index:
            label = data.index[0]
            own = own.replace(model=own.model.after(partial(with_label, data.index)), caches={})
        model = own.model
        if callable(model.outputs):
            model = model.choose(model.read(model.function(data.copy()), 1))
        return (model.outputs, label), own.replace(model=model)

    if conditional:
        alone = (TableGames(kind_of(row)[1], games.rows.take([row])) for row in range(len(games)))
        return [conditional.games(own)[0] for own in alone], layouts
    return MixedGames(games, kind_of), layouts


def _background(masker: Any, rows: Any) -> Background:
    if callable(masker) and masker.output_dataframe:
        frame = pd.DataFrame(masker.data, columns=masker.feature_names)
        return Background(_with_dtypes_of(rows, frame))
    given = Background.of(masker.data if callable(masker) else masker)
    if is_summary(masker) and isinstance(given.data, pd.DataFrame):
        return Background(_with_dtypes_of(rows, given.data), given.weights)
    return given


def _with_dtypes_of(rows: Any, frame: pd.DataFrame) -> Any:
    """shap's maskers and summaries flatten a DataFrame's dtypes, so `rows` lend theirs back."""
    frame = frame.infer_objects()
    for position in np.flatnonzero(frame.dtypes == np.dtype(object)):
        if any(cell is pd.NA for cell in frame.iloc[:, position]):
            frame.isetitem(position, frame.iloc[:, position].convert_dtypes())
    if not isinstance(given := as_rows(rows), FrameRows):
        return frame
    return align(FrameRows(match_columns(given.data, frame.columns)), FrameRows(frame))[1]
