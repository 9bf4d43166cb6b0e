"""Bring a background and the rows to explain into one container, losing nothing."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_float_dtype, is_integer_dtype
from scipy import sparse

from gemfix_plugins.tabular.cells import require_exact
from gemfix_plugins.tabular.rows import ArrayRows, FrameRows, Rows, SparseRows, as_rows


def align(background: Rows, rows: Rows) -> tuple[Rows, Rows]:
    """Both tables with the same type, columns and dtypes. Named columns match by name."""
    if isinstance(background, FrameRows) and isinstance(rows, FrameRows):
        return _align_frames(background.data, match_columns(rows.data, background.data.columns))
    if background.row_shape != rows.row_shape:
        raise ValueError(
            f"Each row to explain has shape {rows.row_shape}, but each background row has "
            f"{background.row_shape}."
        )
    if names := background.column_names or rows.column_names:
        return _align_frames(*(t.to_frame().set_axis(names, axis=1) for t in (background, rows)))
    first, second = background.data, rows.data
    dtype = np.result_type(first.dtype, second.dtype)
    for table in (first, second):
        require_exact(table.data if sparse.issparse(table) else table, dtype)
    if isinstance(background, SparseRows) or isinstance(rows, SparseRows):
        container = type(second if isinstance(rows, SparseRows) else first)
        return SparseRows(container(first, dtype=dtype)), SparseRows(container(second, dtype=dtype))
    return ArrayRows(first.astype(dtype, copy=False)), ArrayRows(second.astype(dtype, copy=False))


def as_given(rows: Any, aligned: Rows) -> Rows | None:
    """`aligned` with the dtypes that its numbers and times came in, if they had other ones."""
    if isinstance(rows, np.ndarray) and isinstance(aligned, ArrayRows):
        is_cast = rows.dtype != aligned.data.dtype and rows.dtype.kind in "biuf"
        return as_rows(rows) if is_cast else None
    if not (isinstance(rows, pd.DataFrame) and isinstance(aligned, FrameRows)):
        return None
    dtypes = dict(aligned.data.dtypes)
    cast = {
        name: column
        for name, column in rows.items()
        if column.dtype.kind in "biufM" and name in dtypes and column.dtype != dtypes[name]
        if not isinstance(dtypes[name], pd.CategoricalDtype)
    }
    given = aligned.data.copy(deep=False)
    for name, column in cast.items():
        given[name] = column.array
    return FrameRows(given) if cast else None


def match_columns(frame: pd.DataFrame, columns: pd.Index) -> pd.DataFrame:
    """`frame` with exactly these columns in this order, or an error that names the odd ones."""
    if frame.columns.equals(columns):
        return frame
    problems = {
        "lack the columns": [name for name in columns if name not in frame.columns],
        "have the extra columns": [name for name in frame.columns if name not in columns],
        "repeat the columns": list(frame.columns[frame.columns.duplicated()]),
    }
    if found := [f"{problem} {names}" for problem, names in problems.items() if names]:
        raise ValueError(
            f"The rows to explain {' and '.join(found)}. They need the background's columns."
        )
    return frame[columns]


def like_frame(example: pd.DataFrame, cells: Any) -> pd.DataFrame:
    """`cells` with the columns of `example`, and its dtypes wherever they change no value."""
    if isinstance(cells, pd.DataFrame):
        return cells
    return _align_frames(example, pd.DataFrame(cells, columns=example.columns).infer_objects())[
        1
    ].data


def with_label(label: pd.Index, frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` with one `label` for every row."""
    return frame.set_axis(label.repeat(len(frame)))


def _align_frames(background: pd.DataFrame, rows: pd.DataFrame) -> tuple[Rows, Rows]:
    background, rows = background.copy(deep=False), rows.copy(deep=False)
    for position, dtypes in enumerate(zip(background.dtypes, rows.dtypes, strict=True)):
        if not _identical(*dtypes):
            known, new = background.iloc[:, position], rows.iloc[:, position]
            dtype = _common_dtype(known, new.infer_objects())
            background.isetitem(position, _cast(known, dtype))
            rows.isetitem(position, _cast(new, dtype))
    return FrameRows(background), FrameRows(rows)


def _identical(first: Any, second: Any) -> bool:
    """pandas calls two sets of categories equal whatever their order."""
    categorical = isinstance(first, pd.CategoricalDtype)
    return first == second and (not categorical or first.categories.equals(second.categories))


def _cast(column: pd.Series, dtype: Any) -> pd.Series:
    if isinstance(dtype, pd.CategoricalDtype):
        # Through objects, since astype keeps the old order of an equal set of categories.
        return column.astype(object).astype(dtype)
    require_exact(column.dropna().to_numpy(), dtype)
    return column.where(column.notna()).astype(dtype)


def with_room_for(cells: pd.Series, dtype: Any) -> Any:
    """`dtype`, and if it is categorical, with the categories of `cells` that it lacks."""
    if not isinstance(dtype, pd.CategoricalDtype):
        return dtype
    unseen = [cell for cell in cells.dropna().unique() if cell not in dtype.categories]
    return pd.CategoricalDtype([*dtype.categories, *unseen], dtype.ordered) if unseen else dtype


def _common_dtype(known: pd.Series, new: pd.Series) -> Any:
    """The background's dtype wherever it holds the new values unchanged."""
    _refuse_text_for_numbers(known, new)
    for column, other in ((known, new), (new, known)):
        if isinstance(column.dtype, pd.CategoricalDtype):
            return with_room_for(other, column.dtype)
    holds_missing = not isinstance(known.dtype, np.dtype) or known.dtype.kind in "fOMm"
    if new.dtype == object and known.dtype.kind in "biuf":
        new = new.convert_dtypes()  # a gap keeps a column of numbers as objects
    present = new.dropna()
    if holds_missing or len(present) == len(new):
        whole = is_float_dtype(new) and is_integer_dtype(known) and (present % 1 == 0).all()
        if present.empty or (whole and present.between(*_range(known)).all()):
            return known.dtype
        if known.dtype.kind == "b" and new.dtype.kind in "iufO" and present.isin([0, 1]).all():
            return known.dtype
    if present.empty and new.dtype.kind not in "biu":  # pandas' own integers hold gaps
        return np.dtype(float)
    if all(isinstance(column.dtype, pd.DatetimeTZDtype) for column in (known, new)):
        new = new.dt.tz_convert(known.dt.tz)
    if known.dtype == float and new.dtype.kind in "iuf":
        return known.dtype
    return pd.concat([known.iloc[:1], new.iloc[:1]]).dtype


def _refuse_text_for_numbers(known: pd.Series, new: pd.Series) -> None:
    cells = [c.cat.categories if c.dtype == "category" else c.dropna() for c in (known, new)]
    for numbers, text in (cells, cells[::-1]):
        if (
            not (numbers.empty or text.empty)
            and numbers.dtype.kind in "biufmM"
            and infer_dtype(text) == "string"
        ):
            raise ValueError(
                f"The column {known.name!r} holds {cells[0].dtype} in the background but "
                f"{cells[1].dtype} in the rows to explain (such as {next(iter(text))!r}). "
                "Convert one."
            )


def _range(column: pd.Series) -> tuple[int, int]:
    limits = np.iinfo(getattr(column.dtype, "numpy_dtype", column.dtype))
    return limits.min, limits.max
