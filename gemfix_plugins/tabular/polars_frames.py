"""polars frames as pandas has them, and back. polars' own conversion needs pyarrow."""

import sys
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from gemfix_plugins.tabular.cells import as_frame, cells_of


def from_polars(frame: Any) -> pd.DataFrame:
    return as_frame(map(_cells, frame.iter_columns()), pd.Index(frame.columns))


@dataclass(frozen=True)
class ToPolars:
    """The reverse of `from_polars`, for mixes of the cells of some frames.

    Attributes
    ----------
    with_nan
        The columns whose gaps are NaN. In all others they are null.
    """

    dtypes: dict[str, Any]
    with_nan: frozenset[str]

    @classmethod
    def like(cls, *frames: Any) -> Self:
        columns = [column for frame in frames for column in frame.iter_columns()]
        with_nan = {c.name for c in columns if c.dtype.is_float() and c.is_nan().any()}
        if both := [c.name for c in columns if c.name in with_nan and c.null_count()]:
            raise ValueError(
                f"The column {both[0]!r} holds both null and NaN. Keep one, as in X.fill_nan(None)."
            )
        # A column of nothing but nulls has no dtype of its own.
        known = (c for c in reversed(columns) if c.dtype != sys.modules["polars"].Null)
        return cls({column.name: column.dtype for column in known}, frozenset(with_nan))

    def __call__(self, frame: pd.DataFrame) -> Any:
        import polars as pl

        return pl.DataFrame(list(map(self._column, frame.columns, cells_of(frame))))

    def _column(self, name: str, cells: Any) -> Any:
        import polars as pl

        dtype: Any = self.dtypes.get(name)
        if isinstance(cells, pd.Categorical):
            codes = pl.Series(cells.codes).replace(-1, None)
            return self._column(name, cells.categories.to_numpy(object)).gather(codes)
        # Numbers keep the dtype that both tables fit in, which may be wider than either's.
        if cells.dtype.kind in "biuf" and isinstance(cells, np.ndarray):
            return pl.Series(name, cells, nan_to_null=name not in self.with_nan)
        if cells.dtype.kind in "biuf":
            filled = pl.Series(name, cells.to_numpy(cells.dtype.numpy_dtype, na_value=0))
            return filled.scatter(np.flatnonzero(cells.isna()), None)
        if cells.dtype.kind in "mM":
            times = cells if isinstance(cells, np.ndarray) else cells.tz_convert(None).to_numpy()
            unit = getattr(dtype, "time_unit", "ms")
            return pl.Series(name, times.astype(f"{times.dtype.kind}8[{unit}]")).cast(dtype)
        objects = np.array(cells, object)
        objects[pd.isna(objects)] = None
        return pl.Series(name, objects.tolist(), dtype)


def _cells(column: Any) -> Any:
    pl, dtype = sys.modules["polars"], column.dtype
    if dtype in (pl.Enum, pl.Categorical):
        categories = dtype.categories.to_list() if dtype == pl.Enum else None
        return pd.Categorical(column.to_list(), categories)
    if dtype in (pl.Date, pl.Datetime, pl.Duration):
        times, zone = pd.array(column.to_numpy()), getattr(dtype, "time_zone", None)
        return times.tz_localize("UTC").tz_convert(zone) if zone else times.to_numpy()
    if (dtype.is_integer() or dtype == pl.Boolean) and column.null_count():
        cells = pd.array(column.fill_null(strategy="zero").to_numpy())
        cells[column.is_null().to_numpy()] = pd.NA
        return cells
    if dtype.is_integer() or dtype.is_float() or dtype in (pl.Boolean, pl.String):
        return column.to_numpy(writable=True)
    return np.fromiter(column.to_list(), object, len(column))
