"""Tables as text, as cells of a page, and as JSON and CSV."""

import json
import re
from collections.abc import Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gemfix_plugins.plots.style import tint
from gemfix_plugins.results.graph import printable

_FORMAT = {"format": "gemfix-bench report", "version": 1}
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_DEEPEST_SHADE = 0.4


class Cell(NamedTuple):
    text: str
    is_number: bool
    shade: str | None


def show(value: Any) -> str:
    """Three significant digits, a dash for what is missing, and text without control codes."""
    if isinstance(value, tuple):
        return ", ".join(show(part) for part in value if part != "")
    if pd.isna(value) is True:
        return "–"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Real):
        whole = isinstance(value, Integral) or 999.5 <= abs(float(value)) < 1e12
        return f"{value:,.0f}" if whole else f"{value:z.3g}"
    return printable(str(value))


def flat(table: pd.DataFrame) -> pd.DataFrame:
    """With its index as leading columns, unless that only counts the rows, and text as heads."""
    if not isinstance(table.index, pd.RangeIndex) or table.index.name:
        names = [name or "" for name in table.index.names]
        index = table.index.to_frame(index=False).set_axis(names, axis=1)
        heads = [show(head) for head in table.columns]
        table = pd.concat([index, table.set_axis(heads, axis=1).reset_index(drop=True)], axis=1)
    return table.set_axis([show(head) for head in table.columns], axis=1)


def cells(table: pd.DataFrame, shaded: bool) -> list[list[Cell]]:
    """The shades are scaled to the first row, so that one wild row does not wash out the rest."""
    largest = np.nanmax(table[:1].select_dtypes("number").abs().to_numpy(float), initial=0)

    def cell(value: Any) -> Cell:
        tinted = shaded and isinstance(value, float) and abs(value) * largest > 0
        shade = tint(value, _DEEPEST_SHADE * min(abs(value) / largest, 1)) if tinted else None
        return Cell(show(value), not isinstance(value, str), shade)

    return [list(map(cell, row)) for row in flat(table).itertuples(index=False, name=None)]


def as_text(table: pd.DataFrame) -> str:
    return flat(table).astype(object).map(show).to_string(index=False) if len(table) else "None."


def as_json(
    words: Mapping[str, Any], tables: Mapping[str, pd.DataFrame], runs: pd.DataFrame
) -> str:
    def plain(frame: pd.DataFrame, **options: Any) -> Any:
        return json.loads(frame.to_json(double_precision=15, default_handler=str, **options))

    records = [
        {name: value for name, value in run.items() if value is not None}
        for run in plain(runs.convert_dtypes(), orient="records")
    ]
    split = {
        title: plain(flat(each), orient="split", index=False) for title, each in tables.items()
    }
    return json.dumps({**_FORMAT, **words, "tables": split, "runs": records})


def as_csv(runs: pd.DataFrame) -> str:
    """Without the columns of lists, which the JSON holds."""
    scalars = runs.loc[:, ~runs.map(lambda cell: isinstance(cell, list | dict)).any()]
    safe = scalars.map(_defuse).rename(columns=_defuse).convert_dtypes()
    return safe.to_csv(index=False, lineterminator="\r\n")


def require_suffix(path: Path) -> None:
    if path.suffix.lower() not in ("", ".html", ".htm", ".json", ".csv"):
        raise ValueError(f"A report is saved as .html, .json or .csv, not as {path.suffix}.")


def _defuse(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
