"""Read a column's cells as users hold them, and write them back as text."""

from numbers import Real
from typing import Literal

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from gemfix_plugins.arrays import Floats, Indices

Unit = Literal["number", "flag", "date", "duration"]

_UNITS: dict[str, Unit] = {
    **dict.fromkeys(("floating", "integer", "mixed-integer-float", "decimal"), "number"),
    **dict.fromkeys(("datetime64", "datetime", "date", "period"), "date"),
    **dict.fromkeys(("timedelta64", "timedelta"), "duration"),
    "boolean": "flag",
}
_EPOCH = pd.Timestamp(0, unit="s", tz="UTC")
_SECOND = np.timedelta64(1, "s")
_CLOCK_STEPS = (86_400, 3_600, 60, 1)


def unit_of(cells: pd.Series) -> Unit | None:
    """What ordered cells measure; ``None`` for categories."""
    if cells.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: split the column {cells.name!r} in two.")
    return _UNITS.get(infer_dtype(cells.dropna() if cells.dtype == object else cells))


def as_numbers(cells: pd.Series, unit: Unit) -> Floats:
    """Floats with NaN for missing cells. Dates and durations are in seconds."""
    if unit == "number" and cells.dtype.kind in "iuf":
        return cells.array.to_numpy(float, na_value=np.nan)
    if cells.isna().all():
        return np.full(len(cells), np.nan)
    try:
        if (found := unit_of(cells)) not in (None, unit) and {found, unit} != {"number", "flag"}:
            raise TypeError(f"each cell is a {found}")
        if isinstance(cells.dtype, pd.PeriodDtype):
            cells = cells.dt.to_timestamp()
        if unit == "date":
            cells = (pd.to_datetime(cells, utc=True) - _EPOCH) / _SECOND
        elif unit == "duration":
            cells = pd.to_timedelta(cells) / _SECOND
        return cells.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The column {cells.name!r} held a {unit} in each row when GBEx was fitted, but "
            f"does not now ({error}). Convert it."
        ) from error


def as_categories(cells: pd.Series) -> tuple[Indices, list[str]]:
    """Each cell's position among the distinct texts, or -1 if it is missing, and those texts."""
    try:
        codes, values = pd.factorize(cells)
    except TypeError as error:
        raise TypeError(
            f"The column {cells.name!r} holds cells that are neither numbers, dates nor "
            f"categories ({error}). Split it into columns that are."
        ) from error
    merged, texts = pd.factorize(np.array(list(map(_text, values.tolist())), dtype=object))
    return np.r_[merged, -1][codes], texts.tolist()


def _text(value: object) -> str:
    """3 and 3.0 are one category, since a missing cell turns a column of integers into floats."""
    return str(value).removesuffix(".0") if isinstance(value, Real) else str(value)


def show(value: float, unit: Unit) -> str:
    if unit == "date":
        return str(pd.Timestamp(value, unit="s").round("us")).removesuffix(" 00:00:00")
    if unit == "duration":
        return str(pd.Timedelta(value, unit="s")).removesuffix(" 00:00:00").removeprefix("0 days ")
    return str(bool(value)) if unit == "flag" else f"{value + 0.0:.15g}"


def rounded(value: float, leeway: float, unit: Unit) -> float:
    """The roundest number that is within half of `leeway` of `value`."""
    if unit in ("date", "duration") and leeway >= 1:
        step = next(step for step in _CLOCK_STEPS if step <= leeway)
        return float(round(value / step) * step)
    return round(float(value), -int(np.floor(np.log10(leeway))))
