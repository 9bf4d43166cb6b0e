"""Tables in the container that the model expects, and the mixing of their cells."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from gemfix_plugins.arrays import Floats, Indices, Masks


class Rows(ABC):
    """A table. Every cell of a block with several axes counts as a column."""

    column_names: tuple[Any, ...] | None = None

    def __init__(self, data: Any) -> None:
        self.data = data
        self.row_shape: tuple[int, ...] = data.shape[1:]
        self.n_columns = int(np.prod(self.row_shape))

    def __len__(self) -> int:
        return self.data.shape[0]

    def take(self, rows: Indices | slice | list[int]) -> Self:
        return type(self)(self.data[rows])

    @property
    def cells_per_row(self) -> int:
        return self.n_columns

    @abstractmethod
    def mix(self, row: Self, keep: Masks, masks: Indices, partners: Indices) -> Any:
        """Model input whose i-th row is `row` where ``keep[masks[i]]``, else ``partners[i]``."""

    @abstractmethod
    def differs(self, row: Self) -> Masks:
        """Where each cell is not exactly `row`'s. Missing values equal each other."""

    @abstractmethod
    def constant_columns(self) -> Masks: ...

    @abstractmethod
    def column(self, position: int | np.intp) -> pd.Series: ...

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """The same cells as a DataFrame."""

    @abstractmethod
    def from_frame(self, frame: pd.DataFrame) -> Any:
        """The reverse of `to_frame`: model input in this table's container."""

    def show(self, data: Any) -> str:
        """The first row of some model input, for an error message."""
        cells = type(self)(data).to_frame().astype(object).iloc[0].to_dict()
        return f"the row {str(cells)[:1000]}"


_hashable = np.frompyfunc(lambda c: c if isinstance(c, Hashable) else pickle.dumps(c), 1, 1)


def comparable(column: pd.Series) -> pd.Series:
    """`column` with a stand-in for each list or array, so that its cells can be told apart."""
    return _hashable(column) if column.dtype == object else column


def _unequal(cells: Any, cell: Any) -> Masks:
    missing, absent = np.asarray(pd.isna(cells)), np.asarray(pd.isna(cell))
    if cells.dtype == object:  # pandas' NA refuses to be compared
        cells, cell = (
            np.where(missing, None, _hashable(cells)),
            np.where(absent, None, _hashable(cell)),
        )
    return (cells != cell) & ~(missing & absent)


def take_cells(frame: pd.DataFrame, sources: Indices, dtypes: pd.Series) -> pd.DataFrame:
    """The frame whose j-th column holds the rows ``sources[j]`` of `frame`'s, with `dtypes`."""
    columns = {
        at: pd.Series(column.array.take(sources[at]), dtype=dtype, copy=False)
        for at, ((_, column), dtype) in enumerate(zip(frame.items(), dtypes, strict=True))
    }
    return pd.DataFrame(columns).set_axis(frame.columns, axis=1)


class ArrayRows(Rows):
    @property
    def _flat(self) -> np.ndarray:
        return self.data.reshape(len(self), self.n_columns)

    def mix(self, row: Self, keep: Masks, masks: Indices, partners: Indices) -> np.ndarray:
        mixed = np.where(keep[masks], row._flat, self._flat[partners])
        return mixed.reshape(len(masks), *self.row_shape)

    def differs(self, row: Self) -> Masks:
        return _unequal(self._flat, row._flat)

    def constant_columns(self) -> Masks:
        return ~np.any(self.differs(self.take([0])), axis=0)

    def column(self, position: int | np.intp) -> pd.Series:
        return pd.Series(self._flat[:, position])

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

    def mix(self, row: Self, keep: Masks, masks: Indices, partners: Indices) -> pd.DataFrame:
        both = pd.concat([self.data, row.data], ignore_index=True)
        sources = np.where(keep.T[:, masks], len(self), partners)
        return take_cells(both, sources, self.data.dtypes)

    def differs(self, row: Self) -> Masks:
        return _unequal(self.data.to_numpy(object), row.data.to_numpy(object))

    def constant_columns(self) -> Masks:
        return np.array(
            [comparable(c).nunique(dropna=False) == 1 for _, c in self.data.items()], bool
        )

    def column(self, position: int | np.intp) -> pd.Series:
        return self.data.iloc[:, position]

    def to_frame(self) -> pd.DataFrame:
        return self.data

    def from_frame(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame


class SparseRows(Rows):
    @property
    def cells_per_row(self) -> int:
        return 1 + 4 * self.data.nnz // len(self)

    def mix(self, row: Self, keep: Masks, masks: Indices, partners: Indices) -> Any:
        present, absent = row.data[np.zeros_like(masks)], self.data[partners]
        for part, wanted in ((present, True), (absent, False)):
            part.data[keep[np.repeat(masks, np.diff(part.indptr)), part.indices] != wanted] = 0
        return present + absent

    def differs(self, row: Self) -> Masks:
        return _unequal(self.data.toarray(), row.data.toarray())

    def constant_columns(self) -> Masks:
        highest: Floats = self.data.max(axis=0).toarray().ravel()
        return highest == self.data.min(axis=0).toarray().ravel()

    def column(self, position: int | np.intp) -> pd.Series:
        return pd.Series(self.data[:, [position]].toarray().ravel())

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.data.toarray(), copy=False)

    def from_frame(self, frame: pd.DataFrame) -> Any:
        return type(self.data)(frame.to_numpy(self.data.dtype))


def with_names(data: Any) -> Any:
    """Any container with named columns as pandas has it, so that columns can match by name."""
    if isinstance(data, Mapping) and not sparse.issparse(data):
        # Objects, since a common dtype would round large integers.
        return (
            pd.DataFrame(data)
            if any(map(np.ndim, data.values()))
            else pd.Series(data, dtype=object)
        )
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping | pd.Series):
        return pd.DataFrame([dict(row) for row in data])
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
    array = np.asarray(data)
    if array.dtype.kind == "U" and not isinstance(data, np.ndarray):
        array = np.array(data, dtype=object)  # a list of strings and numbers keeps its numbers
    return ArrayRows(np.atleast_2d(array))
