"""How a table's columns depend on each other: a Gaussian copula, or a plain Gaussian."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
import pandas as pd

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games.imputer import rows_that_fit
from gemfix_plugins.limits import require_at_most
from gemfix_plugins.tabular.cells import as_frame, cells_of, comparable
from gemfix_plugins.tabular.conditional.gaussian import Gaussian
from gemfix_plugins.tabular.conditional.margins import FEWEST_ROWS, MOST_CATEGORIES, Margin
from gemfix_plugins.tabular.rows import ArrayRows, FrameRows, Picks, Rows

MOST_TERMS = 512
_ROWS_PER_TERM = 10
_CELLS_IN_CACHE = 2**17


class Law(ABC):
    """The joint Gaussian of latent terms, fitted to rows whose `weights` sum to one.

    Attributes
    ----------
    columns
        The column that each term belongs to.
    notes
        What a result should say about the fit.
    needs_means
        Whether a draw depends on the conditional means themselves, beside their shifts.
    """

    needs_means = False

    def __init__(self, columns: Indices, weights: Floats) -> None:
        self.columns, self.weights, width = columns, weights, len(columns)
        what = "latent terms (one for each number, and for each common category)"
        require_at_most(width, MOST_TERMS, what, "Drop columns, or merge categories.")
        if len(weights) <= width + 1:
            raise ValueError(
                f"Conditional needs more rows than its {width} {what}, got {len(weights)}. With "
                "so few, any columns predict all others. Pass the whole training table."
            )
        self.notes: tuple[str, ...] = (
            "A feature gets credit for what it implies about others, even if the model ignores it.",
        )
        if len(weights) < _ROWS_PER_TERM * width:
            self.notes += (
                f"The dependence of {width} terms was fitted to only {len(weights):,} rows, so "
                "some of it is chance.",
            )
        self._mean = np.sum([weights[rows] @ self._terms(rows) for rows in self.chunks()], axis=0)
        self._scale, covariance = np.ones(width), np.zeros((width, width))
        for rows in self.chunks():
            centred = self.latent(rows)
            covariance += centred.T * weights[rows] @ centred
        self._scale = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1))
        self.gaussian = Gaussian(covariance / np.outer(self._scale, self._scale))

    def chunks(self) -> Iterator[Indices]:
        count, size = len(self.weights), rows_that_fit(len(self.columns))
        return (np.arange(start, min(start + size, count)) for start in range(0, count, size))

    def latent(self, rows: Indices) -> Floats:
        """The standardised terms of some of the rows that it was fitted to."""
        return (self._terms(rows) - self._mean) / self._scale

    def encode(self, rows: Rows) -> Floats:
        """The standardised terms of new rows, with NaN where a cell says nothing of the others."""
        return (self._encode(rows) - self._mean) / self._scale

    def absent_cells(self, background: Rows, points: Floats, keep: Masks, picks: Picks) -> Rows:
        """Each pick's background row, moved to suit the kept cells of its encoded point."""
        draws, keep = picks.background, picks.of(keep)
        distinct, places = np.unique(draws, return_inverse=True)
        latent, size = self.latent(distinct), _CELLS_IN_CACHE // (len(self.columns) + 1)
        means = np.empty((1 + self.needs_means, len(self.columns), len(draws)))
        for some in (slice(start, start + size) for start in range(0, len(draws), size)):
            own, present = latent[places[some]], keep[some].take(self.columns, 1)
            gaps = points[picks.explained[some]] - own
            is_unknown = np.isnan(gaps)
            gaps[is_unknown] = 0
            given = np.stack([gaps, own][: len(means)], axis=1)
            found = self.gaussian.expected(present & ~is_unknown, given) * self._scale
            means[..., some] = found.transpose(1, 2, 0)
        before = means[1] + self._mean[:, None] if self.needs_means else means[0]
        return self._shifted(background, draws, ~keep.T, means[0], before)

    @abstractmethod
    def _terms(self, rows: Indices) -> Floats: ...

    @abstractmethod
    def _encode(self, rows: Rows) -> Floats: ...

    @abstractmethod
    def _shifted(
        self, background: Rows, draws: Indices, absent: Masks, shifts: Floats, means: Floats
    ) -> Rows:
        """The last axis of `absent`, of the terms' `shifts` and of their `means` is for draws."""


class Copula(Law):
    """Every drawn cell is one that the background has in that column.

    The yes-or-no columns of one of `players` are drawn together, so a one-hot code stays valid.
    """

    def __init__(self, background: Rows, weights: Floats, players: Indices) -> None:
        frame = background.to_frame()
        self._variables = list(_variables(frame, players))
        self._margins = [Margin(_cells(frame, columns), weights) for columns in self._variables]
        widths = [margin.width for margin in self._margins]
        self._edges = np.cumsum([0, *widths])
        self.needs_means = any(margin.n_indicators for margin in self._margins)
        firsts = np.array([columns[0] for columns in self._variables])
        super().__init__(firsts.repeat(widths), weights)
        if pooled := list(frame.columns[firsts[[margin.pools for margin in self._margins]]]):
            self.notes += (
                f"In {pooled}, categories of under {FEWEST_ROWS} rows, or past the commonest "
                f"{MOST_CATEGORIES}, count as one in predicting other columns.",
            )

    def _terms(self, rows: Indices) -> Floats:
        return np.hstack([margin.terms(rows) for margin in self._margins])

    def _encode(self, rows: Rows) -> Floats:
        frame, each = rows.to_frame(), zip(self._margins, self._variables, strict=True)
        return np.hstack([margin.encode(_cells(frame, columns)) for margin, columns in each])

    def _shifted(
        self, background: Rows, draws: Indices, absent: Masks, shifts: Floats, means: Floats
    ) -> Rows:
        donors = np.tile(draws, (background.n_columns, 1))
        for at, (margin, columns) in enumerate(zip(self._margins, self._variables, strict=True)):
            rows, terms = np.flatnonzero(absent[columns[0]]), slice(*self._edges[at : at + 2])
            found = margin.shifted(
                draws[rows], shifts[terms].take(rows, 1), means[terms].take(rows, 1)
            )
            for column in columns:
                donors[column, rows] = found
        if isinstance(background, FrameRows):
            cells = (c.take(d) for c, d in zip(cells_of(background.data), donors, strict=True))
            return FrameRows(as_frame(cells, background.data.columns))
        flat = background.data.reshape(len(background), -1)
        taken = [column[rows] for column, rows in zip(flat.T, donors, strict=True)]
        return ArrayRows(np.stack(taken, axis=1).reshape(-1, *background.row_shape))


class Normal(Law):
    """The columns themselves are Gaussian, so a drawn cell may be any number."""

    def __init__(self, background: Rows, weights: Floats) -> None:
        varying = np.flatnonzero(~background.constant_columns())
        self._numbers = background.numbers(np.arange(background.n_columns))
        super().__init__(varying, weights)

    def _terms(self, rows: Indices) -> Floats:
        return self._numbers[rows][:, self.columns]

    def _encode(self, rows: Rows) -> Floats:
        numbers = rows.numbers(self.columns)
        return np.where(np.isfinite(numbers), numbers, np.nan)

    def _shifted(
        self, background: Rows, draws: Indices, absent: Masks, shifts: Floats, means: Floats
    ) -> Rows:
        cells = self._numbers[draws]
        cells[:, self.columns] += shifts.T
        if isinstance(data := background.data, pd.DataFrame):
            return FrameRows(pd.DataFrame(cells, columns=data.columns).astype(data.dtypes))
        return ArrayRows(cells.astype(data.dtype))


def _variables(frame: pd.DataFrame, players: Indices) -> Iterator[Indices]:
    """The sets of columns that have one margin."""
    for columns in pd.Series(players).groupby(players).indices.values():
        if len(columns) > 1 and _is_one_hot(frame.iloc[:, columns]):
            yield columns
        else:
            yield from columns[:, None]


def _is_one_hot(cells: pd.DataFrame) -> bool:
    """Whether each column has two values, and together they have few patterns."""
    is_binary = all(comparable(column).nunique(dropna=False) <= 2 for _, column in cells.items())
    return is_binary and _patterns(cells).nunique() <= cells.shape[1] + 1


def _cells(frame: pd.DataFrame, columns: Indices) -> pd.Series:
    return frame.iloc[:, columns[0]] if len(columns) == 1 else _patterns(frame.iloc[:, columns])


def _patterns(cells: pd.DataFrame) -> pd.Series:
    """Each row's cells as one category."""
    return pd.util.hash_pandas_object(cells.apply(comparable), index=False).astype("category")
