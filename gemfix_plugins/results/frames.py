"""Values as pandas tables, under the rows' own index."""

from collections.abc import Sequence
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from gemfix_plugins.arrays import Floats
from gemfix_plugins.results.context import Name
from gemfix_plugins.results.rows import Row

STANDARD_ERRORS = 1.959964  # in each half of a 95% interval


def standard_errors_of_mean(n_rows: int) -> float:
    """In each half of Student's 95% interval."""
    return float(stdtrit(n_rows - 1, 0.975))


def feature_frame(
    names: Sequence[Name], values: Floats, std: Floats | None, row: Row | None
) -> pd.DataFrame:
    """One output of one row, with a line per feature."""
    std = np.full(len(values), np.nan) if std is None else std
    columns = {} if row is None or row.cells is None else {"data": row.cells}
    columns |= {"value": values, "std": std}
    columns |= {"lower": values - STANDARD_ERRORS * std, "upper": values + STANDARD_ERRORS * std}
    return pd.DataFrame(columns, pd.Index(names, name="feature"))


def by_output(frames: Sequence[pd.DataFrame], outputs: Sequence[str] | None) -> pd.DataFrame:
    """Side by side, under the outputs' names."""
    return pd.concat(frames, axis=1, keys=outputs or range(len(frames)), names=["output"])


def index_of(rows: Sequence[Row | None]) -> pd.Index:
    """Positions, unless all rows have labels from one kind of index."""
    known = [row for row in rows if row is not None and row.label is not None]
    if len(known) < len(rows) or len({row.index_names for row in known}) != 1:
        return pd.RangeIndex(len(rows))
    labels, names = [row.label for row in known], known[0].index_names
    if len(names) > 1:
        return pd.MultiIndex.from_tuples(labels, names=names)
    return pd.Index(labels, name=names[0], tupleize_cols=False)


def stacked_frame(
    numbers: Any, names: Sequence[Sequence[Name]], index: pd.Index, output: int | None = None
) -> pd.DataFrame:
    """A line per row. Rows are matched by name, and have NaN for a feature that they lack."""
    if numbers is None or any(row is None for row in numbers[: len(names)]):
        return pd.DataFrame(np.nan, index, pd.Index(dict.fromkeys(chain(*names)), name="feature"))
    if len(set(names)) == 1:
        table = np.array(numbers) if output is None else np.array(numbers)[..., output]
        return pd.DataFrame(table, index, pd.Index(names[0], name="feature"))
    numbers = numbers if output is None else [row[:, output] for row in numbers]
    lines = [dict(zip(*line, strict=True)) for line in zip(names, numbers, strict=True)]
    return pd.DataFrame(lines, index).rename_axis(columns="feature")


def top_reasons(
    values: pd.DataFrame, std: pd.DataFrame, data: pd.DataFrame | None, top: int, sign: int | None
) -> pd.DataFrame:
    """Each row's `top` features by the size of their values, of one `sign` if that is given."""
    if not isinstance(top, Integral) or top < 1:
        raise ValueError(f"top must be 1 or more, got {top!r}.")
    if sign not in (None, 1, -1):
        raise ValueError(f"sign must be 1 (raises), -1 (lowers) or None (both), got {sign!r}.")
    numbers = values.to_numpy(float)
    sizes = np.nan_to_num(np.abs(numbers) if sign is None else sign * numbers)
    best = np.argsort(-sizes, axis=1, kind="stable")[:, :top]
    rows, ranks = np.nonzero(np.take_along_axis(sizes, best, 1) > 0)
    cells = rows, best[rows, ranks]
    table: Any = feature_frame(
        values.columns[cells[1]], numbers[cells], std.to_numpy()[cells], None
    )
    table = table.reset_index().set_axis(values.index[rows])
    table.insert(0, "rank", ranks + 1)
    if data is not None:
        table.insert(2, "data", data.to_numpy()[cells])
    return table
