"""Compare, choose and gather cells of any dtype, without pandas' cost per column."""

import pickle
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from gemfix_plugins.arrays import Floats, Indices, Masks

_CELLS_AT_ONCE = 2**14
_LARGEST = 1e300
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")
_EPOCH = pd.Timestamp(0, tz="UTC").as_unit("s")  # a finer unit would overflow on far dates
_hashable = np.frompyfunc(lambda c: c if isinstance(c, Hashable) else pickle.dumps(c), 1, 1)
_type = np.frompyfunc(type, 1, 1)


def comparable(column: pd.Series) -> pd.Series:
    """`column` with a stand-in for each list or array, so that its cells can be told apart."""
    is_plain = column.dtype != object or infer_dtype(column) == "string"
    return column if is_plain else _hashable(column)


def as_numbers(column: pd.Series) -> Floats | None:
    """Numbers, dates and durations as floats in the same order, with NaN for gaps."""
    kind = infer_dtype(column) if column.dtype == object else column.dtype.kind
    if kind in ("M", "date", "datetime"):
        column, kind = pd.to_datetime(column, utc=True) - _EPOCH, "m"
    if kind in ("m", "timedelta"):
        column = pd.to_timedelta(column).dt.total_seconds()
    elif kind not in ("i", "u", "f", *_NUMBERS):
        return None
    return column.to_numpy(float, na_value=np.nan).clip(-_LARGEST, _LARGEST)


def unequal(cells: Any, cell: Any) -> Masks:
    """Where `cells` are not exactly `cell`, of the same dtype. Missing values equal each other."""
    if isinstance(cells, pd.Categorical):
        return cells.codes != cell.codes
    if isinstance(cells.dtype, pd.StringDtype):  # several times quicker than through objects
        return ~np.asarray(cells.isna() if cell.isna()[0] else cells.isin(cell), bool)
    if not isinstance(cells, np.ndarray):
        cells, cell = np.asarray(cells, object), np.asarray(cell, object)
    missing, absent = pd.isna(cells), pd.isna(cell)
    if cells.dtype == object:  # pandas' NA refuses to be compared
        cells, cell, other_type = (
            np.where(missing, None, _hashable(cells)),
            np.where(absent, None, _hashable(cell)),
            _type(cells) != _type(cell),  # a model can tell None from NaN, and True from 1
        )
        return (cells != cell) | other_type
    return (cells != cell) & ~(missing & absent)


def select(keep: Masks, present: np.ndarray, table: np.ndarray, rows: Indices) -> np.ndarray:
    """``np.where(keep, present, table[rows])``.

    For one `present` row it chooses by bits, since a processor cannot predict a random mask, and
    in pieces that stay in its cache. That is several times quicker.
    """
    is_plain = present.dtype == table.dtype and table.dtype.kind in "biuf" and table.itemsize <= 8
    if not (is_plain and len(present) == 1):
        return np.where(keep, present, table.take(rows, 0))
    own, size = present.view(f"u{table.itemsize}"), max(_CELLS_AT_ONCE // max(present.size, 1), 1)
    cells, copies = table.view(own.dtype), own.repeat(min(size, len(rows)), 0)
    mixed = np.empty(keep.shape, own.dtype)
    for start in range(0, len(rows), size):
        piece = slice(start, start + size)
        bits = cells.take(rows[piece], 0, mixed[piece], mode="clip")
        bits ^= copies[: len(bits)]
        bits *= ~keep[piece]
        bits ^= copies[: len(bits)]
    return mixed.view(table.dtype)


def cells_of(frame: pd.DataFrame) -> list[Any]:
    """Each column's NumPy array, or its pandas array where the dtype is pandas' own."""
    return [c.to_numpy() if isinstance(c.dtype, np.dtype) else c.array for _, c in frame.items()]


def joined(first: Any, second: Any) -> Any:
    """Two columns of one dtype, end to end."""
    if isinstance(first, np.ndarray):
        return np.concatenate([first, second])
    if isinstance(first, pd.Categorical):
        codes = np.concatenate([first.codes, second.codes])
        return pd.Categorical.from_codes(codes, dtype=first.dtype, validate=False)
    return first._concat_same_type([first, second])


def as_frame(columns: Iterable[Any], names: pd.Index) -> pd.DataFrame:
    """The reverse of `cells_of`. Left to itself, pandas would guess a dtype for objects."""
    typed = (pd.Series(c, dtype=object, copy=False) if c.dtype == object else c for c in columns)
    frame = pd.DataFrame(dict(enumerate(typed)), copy=False)
    frame.columns = names
    return frame


def require_exact(cells: np.ndarray, dtype: Any) -> None:
    """Refuse whole numbers that a floating `dtype` would round."""
    if cells.dtype.kind in "iuO" and dtype.kind == "f":
        floats = np.dtype(getattr(dtype, "numpy_dtype", dtype))
        numbers = cells[~pd.isna(cells)]
        large = numbers[np.abs(numbers.astype(float)) >= 2 ** np.finfo(floats).nmant].tolist()
        if rounded := [n for n in large if isinstance(n, int) and int(floats.type(n)) != n]:
            raise ValueError(
                f"The whole number {rounded[0]} would be rounded to share a column with {dtype}. "
                "Give that column an integer dtype, in the background and the rows to explain."
            )
