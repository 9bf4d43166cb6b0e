"""The catalogue of tables, and the one tidying that both routes to a table end in."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from gemfix_bench.data import columns, publishers
from gemfix_bench.data.downloads import downloading, reading


@dataclass(frozen=True)
class Source:
    """A table's file in the user's folder, its publisher, and its columns, parted by spaces.

    `texts` are the columns that are not numbers, `gaps` those that may have empty cells, and
    `unused` the identifiers and those that give the target away.
    """

    file: str
    download: Callable[[], pd.DataFrame]
    columns: str
    target: str
    rows: int
    texts: Sequence[str] = ()
    gaps: Sequence[str] = ()
    unused: Sequence[str] = ()


_TOTAL = re.compile(r"((grand|sub)[ -]?)?(totals?|sum):?", re.IGNORECASE)
_ROUNDED_SUM = 1e-3
_ADULT_GAPS = ("workclass", "occupation", "native-country")
_SOURCES = (
    Source(
        "adult.csv.gz",
        publishers.adult,
        columns.ADULT,
        "income",
        48_842,
        texts=(
            *_ADULT_GAPS,
            "education",
            "marital-status",
            "relationship",
            "race",
            "sex",
            "income",
        ),
        gaps=_ADULT_GAPS,
    ),
    Source(
        "australian_credit.csv",
        publishers.australian_credit,
        "A1 A2 A3 A4 A5 A6 A7 A8 A9 A10 A11 A12 A13 A14 class",
        "class",
        690,
    ),
    Source(
        "bike_day.csv",
        publishers.bike_day,
        columns.BIKE,
        "cnt",
        731,
        texts=("dteday",),
        unused=("instant", "dteday", "casual", "registered"),
    ),
    Source("california.csv.gz", publishers.california, columns.CALIFORNIA, "MedHouseVal", 20_640),
    Source(
        "communities_crime.csv.gz",
        publishers.communities_crime,
        columns.CRIME,
        "ViolentCrimesPerPop",
        1994,
    ),
    Source(
        "german_credit.csv",
        publishers.german_credit,
        columns.GERMAN,
        "credit_risk",
        1000,
        texts=(*columns.GERMAN_CODES, "credit_risk"),
    ),
    Source("heart.csv", publishers.heart, columns.HEART, "num", 303, gaps=("ca", "thal")),
    Source(
        "mode_choice.csv",
        publishers.mode_choice,
        "individual mode choice ttme invc invt gc hinc psize",
        "choice",
        840,
        unused=("individual",),
    ),
    Source(
        "reviews_long.csv", publishers.clothing_reviews, "text label", "label", 100, texts=("text",)
    ),
    *(
        Source(
            f"sentiment_{name}.csv",
            partial(publishers.sentiment, site),
            "text label",
            "label",
            1000,
            texts=("text",),
        )
        for name, site in {"amazon": "amazon_cells", "imdb": "imdb", "yelp": "yelp"}.items()
    ),
    Source("skin.csv.gz", publishers.skin, "B G R label", "label", 245_057),
    Source(
        "wine_quality.csv", publishers.wine_quality, columns.WINE, "quality", 6497, texts=("color",)
    ),
)
SOURCES = {source.file.split(".")[0]: source for source in _SOURCES}


def table(name: str, folder: Path | None) -> pd.DataFrame:
    """Every column of a table, from `folder`, or else downloaded once from its publisher."""
    source = SOURCES[name]
    names = source.columns.split()
    if folder is None:
        with downloading(source.file):
            return _tidy(source.download().set_axis(names, axis="columns"), source)
    path = folder / source.file
    with reading(path, f"a UTF-8 table whose first line is {','.join(names)}"):
        cells = pd.read_csv(
            path, sep=None, engine="python", encoding="utf-8-sig", skipinitialspace=True
        )
        return _tidy(cells.dropna(how="all"), source)


def supervised(name: str, folder: Path | None) -> tuple[pd.DataFrame, pd.Series]:
    """A table's features and its target. Two small tables always come with their libraries."""
    if name == "diabetes":
        from sklearn.datasets import load_diabetes

        return load_diabetes(return_X_y=True, as_frame=True)
    if name == "fair":
        from statsmodels.datasets import fair

        survey = fair.load_pandas()
        return survey.exog, survey.endog
    features = table(name, folder).drop(columns=list(SOURCES[name].unused))
    return features, features.pop(SOURCES[name].target)


def _tidy(cells: pd.DataFrame, source: Source) -> pd.DataFrame:
    names = source.columns.split()
    spellings = {name.lower(): name for name in names}
    cells = cells.rename(columns=lambda name: spellings.get(name.strip().lower(), name))
    if cells.columns.has_duplicates:
        raise ValueError("two of its columns have the same name")
    if absent := [name for name in names if name not in cells]:
        raise ValueError(f"it has no column {absent[0]!r}")
    if not 0 < len(cells) <= source.rows:
        raise ValueError(f"it has {len(cells):,} rows, and the published table has {source.rows:,}")
    cells = cells.reset_index(drop=True)
    tidied = pd.DataFrame({name: _column(cells[name], source) for name in names})
    if (is_total := _is_total(tidied)).any():
        raise ValueError(f"row {is_total.idxmax() + 1} is a total of other rows, not data")
    return tidied


def _is_total(table: pd.DataFrame) -> pd.Series:
    """Which rows say "total", or hold the sum of all other rows in most columns of numbers."""
    numbers, texts = table.select_dtypes("number"), table.select_dtypes(exclude="number")
    says_so = texts.map(lambda cell: bool(_TOTAL.fullmatch(str(cell)))).any(axis="columns")
    is_sum = (2 * numbers - numbers.sum()).abs() <= _ROUNDED_SUM * numbers.abs()
    # With two entries other than zero, the "sum" would merely be a repeat.
    is_sum = is_sum.loc[:, (numbers.fillna(0) != 0).sum() > 2]
    return says_so | (2 * is_sum.sum(axis="columns") > is_sum.shape[1])


def _column(cells: pd.Series, source: Source) -> pd.Series:
    """Text without outer spaces, or numbers, as integers where all are whole."""
    if cells.name in source.texts:
        column = cells.astype(str).str.strip().where(cells.notna())
        valid = column.notna()
    else:
        column = pd.to_numeric(cells, errors="coerce")
        valid = np.isfinite(column)
        column = column.astype(int) if (column % 1 == 0).all() else column
    if cells.name in source.gaps:
        valid |= cells.isna()
    if not valid.all():
        cell = cells[valid.idxmin()]
        found = "is empty" if pd.isna(cell) else f"holds {str(cell)!r}, which is not a number"
        raise ValueError(f"row {valid.idxmin() + 1} of column {cells.name!r} {found}")
    return column
