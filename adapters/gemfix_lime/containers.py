"""lime's tabular sampler knows only numbers. Give them back the form that the model expects."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gemfix_plugins.arrays import Floats
from gemfix_plugins.tabular.alignment import with_room_for
from gemfix_plugins.tabular.cells import require_exact
from gemfix_plugins.tabular.rows import SparseRows, as_rows


class FrameCodec:
    """Turns a one-row frame into lime's numbers, and lime's numbers into frames like it.

    `categories` has a key for each categorical column's position, with the names of its codes if
    lime knows them. Such a column keeps its dtype; the others become floats, as lime's draws are.
    """

    def __init__(self, row: pd.DataFrame, categories: Mapping[int, dict[int, Any]]) -> None:
        self.columns = row.columns
        self.dtypes = {at: row.dtypes.iloc[at] for at in categories}
        self.cells = row.astype(object).to_numpy(copy=True)[0]
        self.names: dict[int, dict[int, Any]] = {}
        for at, known in categories.items():
            cell, dtype = self.cells[at], self.dtypes[at]
            by_code = known or dict(enumerate(getattr(dtype, "categories", [])))
            names = list(by_code.values())
            if isinstance(cell, str) and cell not in names:
                raise ValueError(
                    f"The column {self.columns[at]!r} holds {cell!r}, which is not among the lime "
                    f"explainer's categorical_names: {names}."
                )
            if isinstance(cell, str) or (pd.isna(cell) and dtype.kind == "O" and _is_text(names)):
                self.names[at] = by_code
                self.cells[at] = np.nan if pd.isna(cell) else list(by_code)[names.index(cell)]

    def __call__(self, rows: Floats | pd.DataFrame) -> pd.DataFrame:
        if isinstance(rows, pd.DataFrame):
            return rows
        columns = {at: pd.Series(cells) for at, cells in enumerate(rows.T)}
        for at, dtype in self.dtypes.items():
            cells = columns[at].map(self.names[at]) if at in self.names else columns[at]
            columns[at] = cells.astype(with_room_for(cells, dtype))
        return pd.DataFrame(columns).set_axis(self.columns, axis=1)


def as_sequences(n_timesteps: int, n_features: int, rows: Floats) -> Floats:
    """lime lists a sequence's cells feature by feature."""
    return rows.reshape(len(rows), n_features, n_timesteps).transpose(0, 2, 1).copy()


def as_sparse(container: type, columns: list[int], width: int, rows: Floats) -> Any:
    return SparseRows.spread(columns, width, container(rows))


def as_numbers(data: Any) -> Floats:
    cells = np.reshape(as_rows(data).data, np.shape(data))
    try:
        known = np.where(pd.isna(cells), np.nan, cells) if cells.dtype == object else cells
        numbers = known.astype(float)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"lime's tabular explainers take numbers ({error}). Pass the codes that the training "
            "data holds, or a Series or DataFrame whose text is listed in categorical_names."
        ) from error
    require_exact(known, numbers.dtype)
    return numbers


def _is_text(names: list[Any]) -> bool:
    return any(isinstance(name, str) for name in names)
