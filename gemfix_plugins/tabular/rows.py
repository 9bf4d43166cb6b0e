"""Tables in the container that the model expects, and the mixing of their cells."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games.predictors import is_a
from gemfix_plugins.store import fingerprint
from gemfix_plugins.tabular.cells import (
    as_frame,
    cells_of,
    comparable,
    joined,
    require_exact,
    select,
    unequal,
)
from gemfix_plugins.tabular.polars_frames import from_polars


class Picks(NamedTuple):
    """For each mixed row: its mask, if not its own, and its absent and present cells' rows."""

    masks: Indices | None
    background: Indices
    explained: Indices

    def take(self, rows: Indices | slice) -> "Picks":
        masks = np.arange(len(self.background)) if self.masks is None else self.masks
        return Picks(masks[rows], self.background[rows], self.explained[rows])

    def of(self, masks: Masks) -> Masks:
        return masks if self.masks is None else masks.take(self.masks, 0)


class Rows(ABC):
    """A table. Every cell of a block with several axes counts as a column."""

    column_names: tuple[Any, ...] | None = None

    def __init__(self, data: Any) -> None:
        self.data = data
        self.row_shape: tuple[int, ...] = data.shape[1:]
        self.n_columns = prod(self.row_shape)

    def __len__(self) -> int:
        return self.data.shape[0]

    def take(self, rows: Indices | slice | list[int]) -> Self:
        return type(self)(self.data[rows])

    @property
    def cells_per_row(self) -> int:
        return self.n_columns

    @cached_property
    def digest(self) -> str:
        return fingerprint(self.data)

    @abstractmethod
    def mix(self, rows: Self, keep: Masks, picks: Picks) -> Any:
        """Model input, a row per pick, with kept cells from `rows` and the others from here."""

    @abstractmethod
    def differs(self, row: Self) -> Masks:
        """Where each cell is not exactly `row`'s. Missing values equal each other."""

    @abstractmethod
    def constant_columns(self) -> Masks: ...

    @abstractmethod
    def column(self, position: int | np.intp) -> pd.Series: ...

    @abstractmethod
    def numbers(self, columns: Indices) -> Floats:
        """Some columns as floats, with NaN for gaps and for columns that are not numbers."""

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """The same cells as a DataFrame."""

    @abstractmethod
    def from_frame(self, frame: pd.DataFrame) -> Any:
        """The reverse of `to_frame`: model input in this table's container."""

    def show(self) -> str:
        """The first row, for an error message."""
        cells = self.to_frame().astype(object).iloc[0].to_dict()
        return f"the row {str(cells)[:1000]}"


class ArrayRows(Rows):
    @cached_property
    def _flat(self) -> np.ndarray:
        return np.ascontiguousarray(self.data).reshape(len(self), self.n_columns)

    def mix(self, rows: Self, keep: Masks, picks: Picks) -> np.ndarray:
        present = rows._flat if len(rows) == 1 else rows._flat.take(picks.explained, 0)
        mixed = select(picks.of(keep), present, self._flat, picks.background)
        return mixed.reshape(len(mixed), *self.row_shape)

    def differs(self, row: Self) -> Masks:
        return unequal(self._flat, row._flat)

    def constant_columns(self) -> Masks:
        return ~np.any(self.differs(self.take([0])), axis=0)

    def column(self, position: int | np.intp) -> pd.Series:
        return pd.Series(self._flat[:, position])

    def numbers(self, columns: Indices) -> Floats:
        cells = self._flat.take(columns, 1)
        if cells.dtype.kind in "biuf":
            return cells.astype(float)
        return FrameRows(pd.DataFrame(cells).infer_objects())._numbers

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self._flat, copy=False).infer_objects()

    def from_frame(self, frame: pd.DataFrame) -> np.ndarray:
        return frame.to_numpy(self.data.dtype).reshape(len(frame), *self.row_shape)


class FrameRows(Rows):
    def __init__(self, data: pd.DataFrame) -> None:
        super().__init__(data)
        self.column_names = tuple(data.columns)

    def take(self, rows: Indices | slice | list[int]) -> Self:
        return type(self)(self.data.iloc[rows])

    @cached_property
    def _matrix(self) -> ArrayRows | None:
        """The cells as one array, if all are numbers of one dtype."""
        dtype, *others = set(self.data.dtypes)
        uniform = not others and isinstance(dtype, np.dtype) and dtype.kind in "biuf"
        return ArrayRows(self.data.to_numpy()) if uniform else None

    @cached_property
    def _columns(self) -> list[Any]:
        return cells_of(self.data)

    def mix(self, rows: Self, keep: Masks, picks: Picks) -> pd.DataFrame:
        if self._matrix and rows._matrix:
            mixed = self._matrix.mix(rows._matrix, keep, picks)
            return pd.DataFrame(mixed, columns=self.data.columns, copy=False)
        kept, own, absent = picks.of(keep).T.copy(), self._columns, picks.background
        if len(self) > len(absent):
            own, absent = [cells.take(absent) for cells in own], np.arange(len(absent))
        steps = len(own[0]) + picks.explained - absent
        both = zip(map(joined, own, rows._columns), kept, strict=True)
        columns = [cells.take(absent + at * steps) for cells, at in both]
        return as_frame(columns, self.data.columns)

    def differs(self, row: Self) -> Masks:
        if self._matrix and row._matrix:
            return self._matrix.differs(row._matrix)
        return np.column_stack(list(map(unequal, self._columns, row._columns)))

    def constant_columns(self) -> Masks:
        return np.array(
            [comparable(c).nunique(dropna=False) == 1 for _, c in self.data.items()], bool
        )

    def column(self, position: int | np.intp) -> pd.Series:
        return self.data.iloc[:, position]

    @cached_property
    def _numbers(self) -> Floats:
        numbers = np.full(self.data.shape, np.nan)
        for at, cells in enumerate(self._columns):
            if cells.dtype.kind in "biuf":
                plain = isinstance(cells, np.ndarray)
                numbers[:, at] = cells if plain else cells.to_numpy(float, na_value=np.nan)
        return numbers

    def numbers(self, columns: Indices) -> Floats:
        return self._matrix.numbers(columns) if self._matrix else self._numbers.take(columns, 1)

    def to_frame(self) -> pd.DataFrame:
        return self.data

    def from_frame(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame


class SparseRows(Rows):
    @property
    def cells_per_row(self) -> int:
        return 1 + 4 * self.data.nnz // len(self)

    def mix(self, rows: Self, keep: Masks, picks: Picks) -> Any:
        present, absent = rows.data[picks.explained], self.data[picks.background]
        masks = np.arange(len(keep)) if picks.masks is None else picks.masks
        for part, wanted in ((present, True), (absent, False)):
            part.data[keep[np.repeat(masks, np.diff(part.indptr)), part.indices] != wanted] = 0
        return present + absent

    def differs(self, row: Self) -> Masks:
        return unequal(self.data.toarray(), row.data.toarray())

    def constant_columns(self) -> Masks:
        highest: Floats = self.data.max(axis=0).toarray().ravel()
        return highest == self.data.min(axis=0).toarray().ravel()

    def column(self, position: int | np.intp) -> pd.Series:
        return pd.Series(self.data[:, [position]].toarray().ravel())

    def numbers(self, columns: Indices) -> Floats:
        return self.data[:, columns].toarray().astype(float)

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.data.toarray(), copy=False)

    def from_frame(self, frame: pd.DataFrame) -> Any:
        return type(self.data)(frame.to_numpy(self.data.dtype))

    @staticmethod
    def spread(columns: Sequence[int] | Indices, width: int, narrow: Any) -> Any:
        """A matrix of some `columns` as one of all."""
        cells = (
            narrow.data,
            np.asarray(columns, narrow.indices.dtype)[narrow.indices],
            narrow.indptr,
        )
        return type(narrow)(cells, shape=(narrow.shape[0], width))


def stack(tables: Sequence[Any]) -> Any:
    """Arrays, frames or sparse matrices, one below the other."""
    if isinstance(tables[0], pd.DataFrame):
        return pd.concat(tables, ignore_index=True)
    return sparse.vstack(tables) if sparse.issparse(tables[0]) else np.concatenate(tables)


def with_names(data: Any) -> Any:
    """Any container with named columns as pandas has it, and a tensor as an array."""
    if isinstance(data, Mapping) and not sparse.issparse(data):
        # Objects, since a common dtype would round large integers.
        return (
            pd.DataFrame(data)
            if any(map(np.ndim, data.values()))
            else pd.Series(data, dtype=object)
        )
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping | pd.Series):
        return pd.DataFrame([dict(row) for row in data])
    if is_a(data, "polars", "DataFrame"):
        return from_polars(data)
    if is_a(data, "polars", "Series"):
        return data.to_numpy()
    if is_a(data, "torch", "Tensor"):
        tensor = data.detach().cpu()
        return (tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor).numpy()
    return data.to_pandas() if hasattr(data, "to_pandas") else data


def as_rows(data: Any) -> Rows:
    """Read a table as users hold it. A Series, a dict or a flat sequence is one row."""
    if isinstance(data, Rows):
        return data
    data = with_names(data)
    if isinstance(data, pd.Series):
        data = data.to_frame().T.infer_objects()
    if isinstance(data, pd.DataFrame):
        return FrameRows(data)
    if sparse.issparse(data):
        return SparseRows((data if data.ndim == 2 else data.reshape(1, -1)).tocsr())
    if np.ma.is_masked(data):
        raise ValueError("The table has masked cells. Say what they are, as in X.filled(np.nan).")
    array = np.asarray(data)
    if array.dtype.kind == "f" and isinstance(data, list | tuple):
        require_exact(np.array(data, dtype=object), array.dtype)
    if array.dtype.kind == "U" and not isinstance(data, np.ndarray):
        array = np.array(data, dtype=object)  # a list of strings and numbers keeps its numbers
    return ArrayRows(np.atleast_2d(array))
