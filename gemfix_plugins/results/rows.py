"""The row of a table that a result explains: its label and its cells."""

from collections.abc import Hashable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np


class Row(NamedTuple):
    """`cells` has a number or a text for each player, where players are a table's columns."""

    label: Hashable
    index_names: tuple[Hashable, ...] = (None,)
    cells: np.ndarray | None = None


def plain_cells(cells: np.ndarray) -> np.ndarray:
    """Floats if all are numbers. Otherwise floats and texts, which any file can hold."""
    if cells.dtype.kind in "iuf":
        return cells.astype(float)
    import pandas as pd

    gaps = pd.isna(cells)
    return np.array(
        [np.nan if gap else _plain(c) for c, gap in zip(cells, gaps, strict=True)], object
    )


def _plain(cell: Any) -> float | str:
    return float(cell) if isinstance(cell, Real) and not isinstance(cell, bool) else str(cell)


def cell_text(cell: float | str) -> str:
    """Whole numbers in full, and others to four significant digits."""
    if isinstance(cell, str):
        return cell
    if np.isnan(cell):
        return "missing"
    whole = (cell.is_integer() or abs(cell) >= 1000) and abs(cell) < 1e15
    return f"{cell:z.0f}" if whole else f"{cell:.4g}"
