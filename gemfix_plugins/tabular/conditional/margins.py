"""One column as latent terms, and the way back to cells that the column really holds.

A column's cells fall into levels: each common category, a gap, a number that fills half the column,
and the rest. Each level but the first has an indicator. Numbers in the rest have a normal score.
"""

import zlib
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.tabular.cells import as_numbers, comparable

MOST_CATEGORIES = 64
FEWEST_ROWS = 5  # a rarer category would tell of its few rows, not of itself
_FEW_NUMBERS = 4  # so few values need no order
_UNIFORMS = 4093
_GRID_PER_SCORE, _LARGEST_GRID = 16, 2**17
_NORMAL_MISFIT = 4  # few normal samples have more, whatever their size
_REST = -1


class Margin:
    """Fitted to a `column` whose rows have `weights` that sum to one.

    Attributes
    ----------
    codes
        Each row's place among the distinct values. A gap comes after them all.
    width
        The number of terms: the indicators, then the score if there is one.
    pools
        Whether several categories share the rest, and so cannot be told apart.
    """

    def __init__(self, column: pd.Series, weights: Floats) -> None:
        self._is_ordered = (numbers := as_numbers(column)) is not None
        cells = comparable(column) if numbers is None or column.dtype != object else numbers
        codes, values = pd.factorize(cells, sort=self._is_ordered)
        self.codes = np.where(codes < 0, len(values), codes).astype(np.int32)
        shares = np.bincount(self.codes, weights, len(values) + 1).astype(float)
        self._donors = np.zeros(len(shares), np.intp)
        self._donors[self.codes] = np.arange(len(codes))
        self._values: Any = (
            pd.Index(values, object) if numbers is None else numbers[self._donors[:-1]]
        )

        kinds = np.where(self._has_own_level(shares), np.arange(len(shares)), _REST)
        levels, self._kinds = pd.factorize(kinds[self.codes])
        self._levels = np.full(len(shares), -1, np.int8)
        self._levels[self.codes] = levels
        self._rest = np.flatnonzero((kinds == _REST) & (shares > 0))
        self._shares = shares[self._rest] / (shares[self._rest].sum() or 1)
        self._scores, self._ladder = np.zeros(len(shares)), None
        if has_score := self._is_ordered and len(self._rest) > 1:
            self._ladder = _Ladder(
                _normal_scores(self._values[self._rest], self._shares, len(codes))
            )
            self._scores[self._rest] = self._ladder.scores

        self.n_indicators = len(self._kinds) - 1
        self.width = self.n_indicators + has_score
        self.pools = not self._is_ordered and len(self._rest) > 1
        # Duplicate columns get the same numbers, and so stay alike when both are drawn.
        seed = zlib.crc32(pd.factorize(self.codes[:_UNIFORMS])[0].astype("<i4").tobytes())
        self._uniforms = np.random.default_rng(seed).uniform(1e-3, 1 - 1e-3, (2, _UNIFORMS))

    def _has_own_level(self, shares: Floats) -> np.ndarray:
        own = np.bincount(self.codes, minlength=len(shares)) >= FEWEST_ROWS
        if not self._is_ordered:
            own[np.argsort(-shares[:-1], kind="stable")[MOST_CATEGORIES:]] = False
        elif len(self._values) > _FEW_NUMBERS:
            own &= shares >= 0.5
        own[-1] = True
        return own

    def terms(self, rows: Indices) -> Floats:
        """``(rows, width)`` for some of the rows that it was fitted to."""
        codes = self.codes[rows]
        return self._terms(self._levels[codes], self._scores[codes])

    def encode(self, column: pd.Series) -> Floats:
        """The terms of new cells. They are NaN for a category or a gap that was never seen."""
        is_gap, count = column.isna().to_numpy(), len(self._values)
        codes, scores = np.full(len(column), -1), np.zeros(len(column))
        if not self._is_ordered:
            codes = self._values.get_indexer(comparable(column).astype(object))
        elif count and (numbers := as_numbers(column)) is not None:
            numbers = np.nan_to_num(numbers)
            codes = np.interp(numbers, self._values, np.arange(count)).round().astype(int)
            if self._ladder:
                between = np.interp(numbers, self._values[self._rest], self._ladder.scores)
                scores = between * ((self._kinds[self._levels[codes]] == _REST) & ~is_gap)
        levels = np.where(is_gap, self._levels[-1], np.where(codes < 0, -1, self._levels[codes]))
        return np.where(levels[:, None] < 0, np.nan, self._terms(levels, scores))

    def shifted(self, rows: Indices, shifts: Floats, means: Floats) -> Indices:
        """Rows whose cells replace those of `rows`, as their ``(width, rows)`` `means` shift."""
        own, turns = self.codes.take(rows), rows % _UNIFORMS
        if len(self._rest) <= 1:
            rest = self._rest.sum()
        elif self._ladder:
            scores = self._scores.take(own) + shifts[-1]
            rest = self._rest.take(self._ladder.round(scores, self._uniforms[0].take(turns)))
        else:
            others = self._rest[self._shares.cumsum().searchsorted(self._uniforms[0].take(turns))]
            rest = np.where(self._kinds[self._levels[own]] == _REST, own, others)
        if not (count := self.n_indicators):
            return self._donors.take(rest if len(self._rest) else own)
        before, after = _probabilities(means[:count]), _probabilities((means + shifts)[:count])
        kinds = self._kinds[_coupled(self._levels[own], self._uniforms[1, turns], before, after)]
        return self._donors.take(np.where(kinds == _REST, rest, kinds))

    def _terms(self, levels: np.ndarray, scores: Floats) -> Floats:
        terms = (levels[:, None] == np.arange(1, self.width + 1)).astype(float)
        if self._ladder:
            terms[:, -1] = scores
        return terms


class _Ladder:
    """Rising `scores`, with a grid that finds most numbers' places among them without a search."""

    def __init__(self, scores: Floats) -> None:
        count = min(_GRID_PER_SCORE * len(scores), _LARGEST_GRID)
        self.scores, self._step = scores, (np.ptp(scores) or 1) / count
        self._grid = self._search(scores[0] + self._step * np.arange(count + 1)).astype(np.int32)

    def round(self, numbers: Floats, uniforms: Floats) -> Indices:
        """Round up or down at random, which keeps the mean however far apart the scores are."""
        scores, numbers = self.scores, numbers.clip(self.scores[0], self.scores[-1])
        below = self._grid.take(((numbers - scores[0]) / self._step).astype(np.intp))
        missed = np.flatnonzero(numbers > scores.take(below + 1))
        below[missed] = self._search(numbers[missed])
        low, high = scores.take(below), scores.take(below + 1)
        return below + (numbers - low > uniforms * (high - low))

    def _search(self, numbers: Floats) -> Indices:
        return self.scores[1:-1].searchsorted(numbers, "right")


def _normal_scores(values: Floats, shares: Floats, count: int) -> Floats:
    """The scores of their ranks, shrunk to the standardised `values` as far as those look normal.

    Ranks add noise of their own, which a normal column can do without.
    """
    ranked = ndtri(shares.cumsum() - shares / 2).clip(-8, 8)
    centred = (values - shares @ values) / (np.ptp(values) or 1)
    standard = centred / (np.sqrt(shares @ centred**2) or 1)
    misfit = count * shares @ (ranked - standard) ** 2  # as in the Shapiro-Francia test
    return ranked + (standard - ranked) * _NORMAL_MISFIT / max(misfit, 1.01 * _NORMAL_MISFIT)


def _probabilities(indicators: Floats) -> Floats:
    """Each level's probability, from a linear model of all indicators but the first."""
    chances = np.vstack([1 - indicators.sum(0), indicators]).clip(0)
    return (chances / chances.sum(0)).T


def _coupled(levels: np.ndarray, uniforms: Floats, before: Floats, after: Floats) -> np.ndarray:
    """The maximal coupling: as few `levels` change as will turn `before` into `after`."""
    own = np.arange(len(levels)), levels
    lost = (before[own] - after[own]) / np.maximum(before[own], 1e-9)
    moved, levels = np.flatnonzero(uniforms < lost), levels.copy()
    gains = (after[moved] - before[moved]).clip(0).cumsum(1)
    thresholds = uniforms[moved] / lost[moved] * gains[:, -1]
    levels[moved] = (gains < thresholds[:, None]).sum(1)
    return levels
