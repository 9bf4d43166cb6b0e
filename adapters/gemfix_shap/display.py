"""The rows of a table as shap's plots want them: numbers to colour by, and text to print."""

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from gemfix_plugins.arrays import Indices
from gemfix_plugins.tabular.cells import comparable
from gemfix_plugins.tabular.rows import ArrayRows, FrameRows, Rows


def player_data(rows: Rows, players: Indices) -> tuple[np.ndarray, np.ndarray | None]:
    """``data`` and ``display_data``, with one entry per player. The second only if it differs."""
    grouped = len(np.unique(players)) < len(players)
    if not grouped and not isinstance(rows, FrameRows) and rows.data.dtype.kind in "biuf":
        return (rows.data.copy() if isinstance(rows, ArrayRows) else rows.data.toarray()), None
    frame = rows.to_frame()
    if grouped:
        members = pd.Series(players).groupby(players).indices.values()
        described = [_one_player(frame.iloc[:, at]) for at in members]
    else:
        described = [_one_column(column) for _, column in frame.items()]
    numbers, shown = zip(*described, strict=True)
    shape = (len(rows), -1) if grouped else (len(rows), *rows.row_shape)
    data = np.stack(numbers, axis=1).reshape(shape)
    if all(column.dtype != object for column in shown):
        return data, None
    return data, np.stack(shown, axis=1, dtype=object).reshape(shape)


def _one_column(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """A number stays one; all else is coded."""
    if is_numeric_dtype(column.dtype):
        numbers = column.to_numpy(float, na_value=np.nan)
        return numbers, numbers
    codes, text = _coded(column)
    return codes.astype(float), text


def _one_player(cells: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """A one-hot group shows the name of its hot column, and any other group all its cells."""
    if cells.shape[1] == 1:
        return _one_column(cells.iloc[:, 0])
    numeric = all(map(is_numeric_dtype, cells.dtypes))
    if numeric and cells.isin([0, 1]).all(axis=None) and (cells.sum(axis=1) <= 1).all():
        codes = np.c_[cells.to_numpy(bool), np.ones(len(cells), bool)].argmax(1)
        return codes.astype(float), np.array([*map(str, cells.columns), "none"], object)[codes]
    first, *others = (_coded(column)[1] for _, column in cells.items())
    return _one_column(pd.Series(sum((", " + more for more in others), first)))


def _coded(column: pd.Series) -> tuple[Indices, np.ndarray]:
    """Each cell's rank among the distinct values, gaps last, and its text."""
    codes, distinct = pd.factorize(comparable(column), sort=True)
    text = column.astype(str).to_numpy(object)
    return np.where(codes < 0, len(distinct), codes), np.where(codes < 0, "missing", text)
