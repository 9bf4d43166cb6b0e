"""Backgrounds, and the Independent and Partition maskers, as tabular games."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from shap.maskers import Independent
from shap.utils import OpChain

from gemfix_plugins.games import Game
from gemfix_plugins.tabular.alignment import align, match_columns
from gemfix_plugins.tabular.games import TableGames
from gemfix_plugins.tabular.rows import FrameRows, as_rows
from gemfix_plugins.tabular.table import Table
from gemfix_shap.options import Options, choose_outputs


def is_table(masker: Any) -> bool:
    """Whether this is background data, or one of shap's maskers that only hold some."""
    if callable(masker):
        return type(masker).__call__ is Independent.__call__
    return (
        isinstance(masker, list | tuple | Mapping)
        or hasattr(masker, "__array__")
        or sparse.issparse(masker)
    )


def table_games(masker: Any, model: Any, rows: Any, options: Options) -> Sequence[Game]:
    """The rows' games. Each choice of outputs has one `Table`, which the explainer keeps."""
    if options.further_inputs:
        raise TypeError(
            "A background masks one table, but the explainer got several arguments. Pass options "
            "by keyword, or use a function as the masker."
        )

    def games_for(outputs: Any, rows: Any) -> TableGames:
        key = ("table", repr(outputs))
        if key not in options.shared or options.shared[key].is_outdated():
            options.shared[key] = Table(
                model,
                _masker_data(masker, rows) if callable(masker) else masker,
                groups=options.groups,
                column_names=options.feature_names,
                output_names=options.output_names,
                link=options.link,
                outputs=outputs,
                sample=not callable(masker),
            )
        options.shared[key].batch_size = options.batch_size
        return TableGames(options.shared[key], rows)

    games = games_for(None, rows)
    if options.outputs is None:
        return games
    ranked = isinstance(options.outputs, OpChain)
    predictions = games.table.preview(games.rows if ranked else games.rows.take([0]))
    names = games.table.context.outputs
    choices = [choose_outputs(options.outputs, prediction, names) for prediction in predictions]
    distinct = {repr(choice): choice for choice in choices}
    by_choice = {key: games_for(choice, rows) for key, choice in distinct.items()}
    if len(by_choice) == 1:
        return by_choice[repr(choices[0])]
    return MixedGames(games, [by_choice[repr(choice)] for choice in choices])


class MixedGames(Sequence[Game]):
    """Rows that explain different outputs: row i plays the i-th game of ``sources[i]``."""

    def __init__(self, whole: TableGames, sources: Sequence[TableGames]) -> None:
        self.whole, self.sources = whole, sources

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, index: Any) -> Any:
        return self.sources[index][index]


def _masker_data(masker: Independent, rows: Any) -> Any:
    """A masker's background. shap flattens a DataFrame's dtypes, so `rows` lend theirs back."""
    if not masker.output_dataframe:
        return masker.data
    frame = pd.DataFrame(masker.data, columns=masker.feature_names).infer_objects()
    for position in np.flatnonzero(frame.dtypes == np.dtype(object)):
        if any(cell is pd.NA for cell in frame.iloc[:, position]):
            frame.isetitem(position, frame.iloc[:, position].convert_dtypes())
    if not isinstance(given := as_rows(rows), FrameRows):
        return frame
    return align(FrameRows(match_columns(given.data, frame.columns)), FrameRows(frame))[1]
