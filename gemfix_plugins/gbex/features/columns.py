"""Each column's bins: the knots or categories at which a surrogate keeps its effects.

A column reads cells as codes, and locates codes among its bins. A position between two bins
interpolates them. The last bin is for unseen cells, and its effect is zero.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.gbex.features.cells import (
    Unit,
    as_categories,
    as_numbers,
    rounded,
    show,
    unit_of,
)

MAX_KNOTS = 512
MAX_LEVELS = 1000
FEW_VALUES = 12
MIN_LEVEL_ROWS = 3
_MAX_CLUSTERED_VALUES = 20_000
_RANGE_MARGIN = 0.05  # as a share of the range: new rows often stray this far


@dataclass(frozen=True, eq=False)
class Ordered:
    """Ordered cells: a bin per knot, then one for missing cells if the fit met any.

    `edges` cut the scale into the ranges that users see; without them each value is shown as it
    is. A `stepped` scale sends a cell to its nearest knot, and others interpolate.
    """

    unit: Unit
    knots: Floats
    edges: Floats
    stepped: bool
    has_missing: bool

    @property
    def size(self) -> int:
        return len(self.knots) + self.has_missing + 1

    def read(self, cells: pd.Series) -> Floats:
        return as_numbers(cells, self.unit)

    def locate(self, codes: Floats) -> Floats:
        if self.stepped:
            borders = (self.knots[:-1] + self.knots[1:]) / 2
            positions = np.searchsorted(borders, codes, side="right").astype(float)
        else:
            positions = np.interp(codes, self.knots, np.arange(len(self.knots), dtype=float))
        positions[np.isnan(codes)] = len(self.knots)
        return positions

    def unseen(self, codes: Floats) -> Masks:
        """Which cells are unseen: the first missing ones, and those well outside the range."""
        has_outer_knots = len(self.edges) and not self.stepped
        low, high = self.knots[[1, -2] if has_outer_knots else [0, -1]]
        margin = _RANGE_MARGIN * (high - low)
        outside = (codes < low - margin) | (codes > high + margin)
        return outside if self.has_missing else outside | np.isnan(codes)

    def label(self, code: float) -> str:
        if np.isnan(code):
            return "missing"
        if not len(self.edges):
            return f"= {show(code, self.unit)}"
        return self._ranges[np.searchsorted(self.edges, code, side="right")]

    @property
    def bin_codes(self) -> Floats:
        return np.r_[self.knots, [np.nan] * self.has_missing]

    @cached_property
    def _ranges(self) -> list[str]:
        edges = _tidy(self.edges, self.knots, self.unit) if self.stepped else self.edges
        ends = [show(edge, self.unit) for edge in edges]
        below = "before" if self.unit == "date" else "below"
        between = (f"{low} to {high}" for low, high in pairwise(ends))
        return [f"{below} {ends[0]}", *between, f"from {ends[-1]}"]


@dataclass(frozen=True, eq=False)
class Categorical:
    """Categories: a bin for each common one, then one for all `rare` and one for missing cells."""

    common: list[str]
    rare: list[str]
    has_missing: bool

    @property
    def size(self) -> int:
        return len(self.common) + bool(self.rare) + self.has_missing + 1

    def read(self, cells: pd.Series) -> Floats:
        codes, texts = as_categories(cells)
        bins = [self._bins.get(text, self.size - 1) for text in texts]
        return np.array([*bins, np.nan])[codes]

    def locate(self, codes: Floats) -> Floats:
        return np.nan_to_num(codes, nan=self.size - 1 - self.has_missing)

    def unseen(self, codes: Floats) -> Masks:
        """Which cells are unseen categories. In a column of ids, none is."""
        return (self.locate(codes) == self.size - 1) & bool(self.common)

    def label(self, code: float) -> str:
        if np.isnan(code):
            return "missing"
        if code < len(self.common):
            return f"= {self.common[int(code)]}"
        return "(unseen)" if code == self.size - 1 and self.common else "(rare)"

    @property
    def bin_codes(self) -> Floats:
        return np.r_[
            np.arange(self.size - 1 - self.has_missing), [np.nan] * self.has_missing, self.size - 1
        ]

    @cached_property
    def _bins(self) -> dict[str, int]:
        bins = {text: bin for bin, text in enumerate(self.common)}
        return bins | dict.fromkeys(self.rare, len(self.common))


Column = Ordered | Categorical


def learn_column(cells: pd.Series, n_ranges: int, *, clustered: bool, seed: int) -> Column:
    """The bins for these cells: the paper's k-means clusters if `clustered`, else fine knots."""
    if (unit := unit_of(cells)) is None:
        return _learn_levels(cells)
    numbers = as_numbers(cells, unit)
    values = np.sort(numbers[np.isfinite(numbers)])
    if not len(values):
        return Categorical([], [], has_missing=True)
    knots, edges = values[np.r_[True, values[1:] > values[:-1]]], np.zeros(0)
    if clustered and len(knots) > n_ranges:
        knots = _cluster_centres(values, n_ranges, seed)
        edges = (knots[:-1] + knots[1:]) / 2
    elif not clustered and len(knots) > FEW_VALUES:
        cuts = np.unique(_spaced(values, n_ranges + 1)[1:-1])
        cuts = cuts[cuts > knots[0]] if cuts[-1] > knots[0] else knots[1:2]
        edges = _tidy(cuts, knots[[0, -1]], unit)
        knots = _fine_knots(values, knots)
    return Ordered(unit, knots, edges, clustered, bool(np.isnan(numbers).any()))


def _spaced(values: Floats, count: int) -> Floats:
    """Up to `count` evenly spaced entries, the first and the last among them."""
    return values[np.linspace(0, len(values) - 1, min(count, len(values))).round().astype(int)]


def _fine_knots(values: Floats, distinct: Floats) -> Floats:
    """Knots at quantiles, along the thin tails, and one span beyond each end to carry trends on."""
    low, high = distinct[[0, -1]]
    if len(distinct) > MAX_KNOTS:
        along = np.searchsorted(distinct, np.linspace(low, high, MAX_KNOTS // 8))
        distinct = np.union1d(_spaced(values, MAX_KNOTS - len(along)), distinct[along])
    return np.r_[2 * low - high, distinct, 2 * high - low]


def _cluster_centres(values: Floats, count: int, seed: int) -> Floats:
    distinct, weights = np.unique(values, return_counts=True)
    if len(distinct) > _MAX_CLUSTERED_VALUES:
        distinct, weights = np.unique(_spaced(values, _MAX_CLUSTERED_VALUES), return_counts=True)
    means = KMeans(min(count, len(distinct)), n_init=3, random_state=seed % 2**32)
    return np.sort(means.fit(distinct[:, None], sample_weight=weights).cluster_centers_.ravel())


def _tidy(edges: Floats, landmarks: Floats, unit: Unit) -> Floats:
    """Round each edge, by much less than its distance from the next edge or landmark."""
    marks = np.union1d(edges, landmarks)
    gaps = np.r_[np.inf, np.diff(marks), np.inf]
    leeways = np.minimum(gaps[:-1], gaps[1:])[np.searchsorted(marks, edges)] / 3
    return np.array([rounded(*pair, unit) for pair in zip(edges, leeways, strict=True)])


def _learn_levels(cells: pd.Series) -> Categorical:
    codes, texts = as_categories(cells)
    counts = np.bincount(codes[codes >= 0], minlength=len(texts))
    by_count: Indices = np.argsort(-counts, kind="stable")[:MAX_LEVELS]
    if len(texts) > FEW_VALUES:
        by_count = by_count[counts[by_count] >= MIN_LEVEL_ROWS]
    common = {texts[level] for level in by_count}
    # A column of ids has no common level, and nothing is gained by remembering them.
    rare = sorted(set(texts) - common) if common else []
    is_category = isinstance(cells.dtype, pd.CategoricalDtype)
    order = as_categories(cells.cat.categories.to_series())[1] if is_category else sorted(common)
    return Categorical([text for text in order if text in common], rare, bool((codes < 0).any()))
