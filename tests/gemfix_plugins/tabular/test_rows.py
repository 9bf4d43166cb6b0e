import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from gemfix_plugins.tabular.cells import select
from gemfix_plugins.tabular.rows import Picks, as_rows

NUMBERS = np.random.default_rng(0).integers(3, size=(6, 4)) / 2
MIXED = pd.DataFrame(
    {
        "number": [0.5, np.nan, -0.0, np.inf, np.nan, 2],
        "large": 2**62 + np.arange(6) // 2,
        "flag": [True, False] * 3,
        "category": pd.Categorical(["b", None, "a"] * 2, ["b", "a"]),
        "text": pd.array(["x", None, "y"] * 2, "string"),
        "object": pd.Series(["x", "y", "z"] * 2, dtype=object),
        "nullable": pd.array([1, None, 3] * 2, "Int64"),
        "time": pd.date_range("2020", periods=6),
        "zoned": pd.date_range("2020", periods=6, tz="Asia/Tokyo"),
    }
)
TABLES = [
    NUMBERS,
    np.asfortranarray(NUMBERS),
    sparse.csr_array(NUMBERS),
    pd.DataFrame(NUMBERS),
    MIXED,
]


@pytest.mark.parametrize("dtype", [bool, "i1", "u2", "i8", "f2", "f4", "f8", ">f8", "g", "U3", "O"])
def test_select_is_where(dtype):
    rng = np.random.default_rng(1)
    cells = rng.choice([0, 1, 7, np.nan if np.dtype(dtype).kind == "f" else 3], (9, 5)).astype(
        dtype
    )
    keep = rng.random((8, 5)) < 0.5
    expected = np.where(keep, cells[:1], cells[1:])
    np.testing.assert_array_equal(select(keep, cells[:1], cells[1:], np.arange(8)), expected)


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("sources", [[4], [5, 0, 1]])
def test_each_mixed_cell_comes_from_the_row_that_was_picked(table, sources):
    rng, rows = np.random.default_rng(2), as_rows(table)
    keep = rng.random((7, rows.n_columns)) < 0.5
    picks = Picks(*(rng.integers(count, size=30) for count in (7, len(rows), len(sources))))
    mixed = rows.mix(rows.take(sources), keep, picks)
    origins = np.where(keep[picks.masks].T, np.take(sources, picks.explained), picks.background)
    columns = zip(rows.to_frame().items(), origins, strict=True)
    expected = {name: column.iloc[at].reset_index(drop=True) for (name, column), at in columns}
    assert type(mixed) is type(table)
    pd.testing.assert_frame_equal(
        as_rows(mixed).to_frame(), pd.DataFrame(expected), check_exact=True
    )


def test_cells_differ_unless_they_are_equal_or_both_missing():
    rows, text = as_rows(MIXED), MIXED.astype(object).map(repr).to_numpy()
    for at in range(len(rows)):
        np.testing.assert_array_equal(rows.differs(rows.take([at])), text != text[at])


@pytest.mark.parametrize("table", [*TABLES[:-1], NUMBERS.astype(object)])
def test_numbers_are_read_from_any_container(table):
    np.testing.assert_array_equal(as_rows(table).numbers(np.array([3, 0])), NUMBERS[:, [3, 0]])


def test_gaps_and_other_cells_are_not_numbers():
    found = as_rows(MIXED).numbers(np.arange(MIXED.shape[1]))
    numeric = MIXED[["number", "large", "flag", "nullable"]].astype(float)
    np.testing.assert_array_equal(found, numeric.reindex(columns=MIXED.columns))
