"""Whether rows are still the same to the model in the form that games give them."""

import pandas as pd

from gemfix_plugins.arrays import Floats
from gemfix_plugins.games.agreement import agree
from gemfix_plugins.tabular.background import BackgroundRows
from gemfix_plugins.tabular.rows import FrameRows, Rows
from gemfix_plugins.tabular.table import Table

_ROWS_FOR_SCALE = 8


def require_harmless_cast(table: Table, given: Rows, cast: Rows, noise: Floats | None) -> None:
    try:
        theirs = table.predict(given)
    except Exception:  # so it needs the cast
        return
    if not _gives(table, cast, theirs, noise):
        before, after = (set(map(str, rows.to_frame().dtypes)) for rows in (given, cast))
        raise ValueError(
            "The rows to explain have another dtype than the background, and the model answers "
            f"differently once {sorted(before - after or before)} is cast to share one. Give both "
            "the dtypes that the model expects."
        )


def require_unread_labels(table: Table, rows: Rows, noise: Floats | None) -> None:
    """For a back end that plays no row's game, whose own checks would see this."""
    if not isinstance(rows, FrameRows) or rows.data.index.equals(pd.RangeIndex(len(rows))):
        return
    if not _gives(table, FrameRows(rows.data.reset_index(drop=True)), table.predict(rows), noise):
        raise ValueError(
            f"The model answers differently without the rows' labels. {BackgroundRows.advice}"
        )


def _gives(table: Table, rows: Rows, expected: Floats, noise: Floats | None) -> bool:
    among = table.predict(table.background.take(slice(_ROWS_FOR_SCALE)))
    return agree(expected, table.predict(rows), among=among, noise=noise)
