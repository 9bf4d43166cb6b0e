"""How a feature's value moves the prediction: points for numbers, and bars for categories."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.plots import style
from gemfix_plugins.reporting.sections import MOST_ROWS, Bar, shift_bar
from gemfix_plugins.results import Result, Results
from gemfix_plugins.results.frames import STANDARD_ERRORS
from gemfix_plugins.results.means import feature_means
from gemfix_plugins.results.rows import cell_text, plain_cells

WIDTH, HEIGHT = 340, 200
LEFT, RIGHT, TOP, BOTTOM = 48, 326, 8, 176
_PANELS, _FEWEST_ROWS = 6, 5
_FEW_VALUES, _MOST_CATEGORIES = 4, 8


class Scatter(NamedTuple):
    """In pixels. Points are ``(x, y, margin, colour)``, and ticks ``(place, text)``."""

    points: list[tuple[float, float, float, str]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


class Panel(NamedTuple):
    """`bars` are for categories, and for the rows that a `scatter` cannot place."""

    label: str
    scatter: Scatter | None
    bars: list[Bar]


def panels(results: Results, names: Sequence[Hashable]) -> list[Panel]:
    if not results.has_data or len(results) < _FEWEST_ROWS:
        return []
    data, values, std = map(results.to_frame, ("data", "values", "std"))  # type: ignore[arg-type]
    rows = list(results)
    return [
        _panel(
            name,
            rows,
            plain_cells(data[name].to_numpy()),
            values[name].to_numpy(),
            std[name].to_numpy(),
        )
        for name in names[:_PANELS]
    ]


def _panel(
    name: Hashable, results: list[Result], cells: np.ndarray, values: Floats, std: Floats
) -> Panel:
    label, distinct = style.feature_name(name), pd.unique(cells)
    by_category = partial(_by_category, name, results, cells)
    if any(isinstance(cell, str) for cell in distinct):
        return Panel(
            label, None, sorted(by_category(np.arange(len(cells))), key=lambda bar: -bar.value)
        )
    numbers = cells.astype(float)
    placed = np.isfinite(numbers)
    if len(np.unique(numbers[placed])) <= _FEW_VALUES:
        return Panel(label, None, by_category(np.argsort(numbers)))
    rows = np.flatnonzero(placed)
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), MOST_ROWS), dtype=int)]
    scatter = _scatter(numbers[rows], values[rows], STANDARD_ERRORS * np.nan_to_num(std[rows]))
    return Panel(label, scatter, by_category(np.flatnonzero(~placed)))


def _by_category(
    name: Hashable, results: list[Result], cells: np.ndarray, rows: Indices
) -> list[Bar]:
    texts = pd.Series(list(map(cell_text, cells[rows])), dtype=object)
    common = texts.value_counts().index[:_MOST_CATEGORIES]
    bars = []
    for text, own in pd.Series(rows).groupby(
        texts.where(texts.isin(common), "all others"), sort=False
    ):
        means = feature_means([results[row] for row in own]).loc[name]
        bars.append(shift_bar(text, f"{text} ({style.counted(len(own), 'case')})", means, len(own)))
    return bars


def _scatter(x: Floats, y: Floats, margins: Floats) -> Scatter:
    low, high = min((y - margins).min(), 0), max((y + margins).max(), 0)
    x_range, y_range = (x.min(), x.max()), (low, high if high > low else 1.0)
    across, up = np.interp(x, x_range, (LEFT + 6, RIGHT)), np.interp(y, y_range, (BOTTOM, TOP))
    lengths = margins * (BOTTOM - TOP) / np.ptp(y_range)
    points = zip(*np.round([across, up, lengths], 1).tolist(), map(style.colour, y), strict=True)
    return Scatter(list(points), _ticks(x_range, (LEFT + 6, RIGHT)), _ticks(y_range, (BOTTOM, TOP)))


def _ticks(span: tuple[float, float], places: tuple[float, float]) -> list[tuple[float, str]]:
    ticks = np.array(MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(*span))
    return [
        (round(float(np.interp(tick, span, places)), 1), f"{tick:z,.8g}".replace("-", "−"))
        for tick in ticks[(ticks >= span[0]) & (ticks <= span[1])]
    ]
