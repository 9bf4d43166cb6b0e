"""A table as a population: its predictions, and what each cell's effect may follow.

One covariate is the cell's own number. The others are its Shapley value in a simple model of the
black box, by default an additive one. Their means over the table are known, so they serve as
control variates: a poor fit costs precision, and adds no bias.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from gemfix_plugins.arrays import CoarseFloats, Floats, Indices
from gemfix_plugins.games.population import Population, principal_components
from gemfix_plugins.games.sampler import standardised, visit_rows
from gemfix_plugins.tabular.cells import as_numbers, comparable
from gemfix_plugins.tabular.rows import Picks
from gemfix_plugins.tabular.table import Table
from gemfix_plugins.threads import one_blas_thread

FITTED_ROWS = 8192
_MOST_COLUMNS, _MOST_CELLS = 2048, 2**26  # past these a table gets no covariates
_MOST_COMPONENTS = 3
_MOST_BINS, _ROWS_PER_BIN = 64, 4
_SWEEPS = 6
_PRIOR_ROWS = 20  # that pull each bin towards the straight line, if that explains nothing
_SLOPE_PRIOR = 100  # times as many for the slope within a bin, which only a smooth model shows


class _Pieces(NamedTuple):
    """Each cell's bin, and its place in that bin in standard deviations."""

    bins: Indices
    offsets: CoarseFloats

    @classmethod
    def of(cls, column: pd.Series, count: int) -> Self:
        if column.dtype.kind in "iu":  # from the lowest, which keeps large ones apart
            column = column - column.min()
        if column.dtype == object or (positions := as_numbers(column)) is None:
            return cls(_bins(column, None, count), np.zeros(len(column), np.float32))
        bins = _bins(column, positions, count)
        positions = standardised(positions, np.full(len(column), 1 / len(column)))
        counts = np.maximum(np.bincount(bins), 1)
        offsets = positions - (np.bincount(bins, positions) / counts)[bins]
        spreads = np.sqrt(np.bincount(bins, offsets**2) / counts)
        offsets /= np.where(spreads > 1e-12, spreads, np.inf)[bins]
        return cls(bins, offsets.astype(np.float32))

    def take(self, rows: Indices) -> Self:
        return type(self)(self.bins[rows].astype(np.intp), self.offsets[rows].astype(float))


def population_of(
    table: Table,
    rows_per_evaluation: int,
    effects_of: Callable[[Floats], CoarseFloats] | None = None,
    *,
    is_sample: bool = False,
) -> Population:
    """`effects_of` shares the rows' ``(rows, k)`` scores out, as ``(players, rows, k)``."""
    background, shares = table.background, table.shares
    outputs = table.predict(background).reshape(len(background), -1)
    columns, n_players = np.flatnonzero(~table.constant_columns), len(table.names)
    width = max(len(columns), n_players)
    if not len(columns) or width > _MOST_COLUMNS or len(background) * width > _MOST_CELLS:
        nothing = np.zeros((len(background), n_players, 0)), np.zeros((0, outputs.shape[1]))
        return Population(shares, outputs, *nothing, rows_per_evaluation, is_sample)

    numbers = np.asfortranarray(standardised(background.numbers(columns), shares))
    targets = outputs
    if effects_of is None:  # a sample is drawn for one example, too few to pay for mixed rows
        sources, targets = _training_inputs(table, outputs, may_mix=not is_sample)
        effects_of = partial(_additive_effects, table, columns, numbers, sources)
    with one_blas_thread():
        scores, loadings = principal_components(targets - targets.mean(0), _MOST_COMPONENTS)
        effects = effects_of(scores)
    covariates = np.zeros((len(shares), n_players, 1 + len(loadings)), np.float32)
    covariates[..., 1:] = effects.swapaxes(0, 1)
    for player, own in zip(table.players[columns], numbers.T, strict=True):
        covariates[:, player, 0] += own
    loadings = np.r_[0 * loadings[:1], loadings]
    return Population(shares, outputs, covariates, loadings, rows_per_evaluation, is_sample)


def _training_inputs(table: Table, outputs: Floats, *, may_mix: bool) -> tuple[Indices, Floats]:
    """The row behind each player, and the outputs. Mixing parts features that move together."""
    background, rng = table.background, np.random.default_rng(0)
    shape = FITTED_ROWS if may_mix else min(FITTED_ROWS, len(background)), len(table.names)
    # Rows count alike here, so that a rare category is learned too.
    rows = visit_rows(np.ones(len(outputs)), outputs[:, 0], shape[0], rng)[0]
    if not may_mix:
        return np.broadcast_to(rows[:, None], shape), outputs[rows]
    others, is_other = rng.permutation(rows), rng.random(shape) < 0.5
    mixed = table.predict_mixed(background, background, is_other, Picks(None, rows, others))
    return np.where(is_other, others[:, None], rows[:, None]), mixed


def _additive_effects(
    table: Table, columns: Indices, numbers: Floats, sources: Indices, scores: Floats
) -> CoarseFloats:
    """By backfitting. `sources` has the table's rows behind the inputs that gave the `scores`."""
    shares, players = table.shares, table.players[columns]
    sources = sources[:, players]
    design = np.take_along_axis(numbers, sources, 0)
    design -= design.mean(0)
    ridge = 1e-10 * len(design) * np.eye(len(columns))
    slopes = np.linalg.solve(design.T @ design + ridge, design.T @ scores)

    n_bins = int(np.clip(len(design) // (_ROWS_PER_BIN * len(columns)), 2, _MOST_BINS))
    pieces = [_Pieces.of(table.background.column(column), n_bins) for column in columns]
    seen = [own.take(rows) for own, rows in zip(pieces, sources.T, strict=True)]
    curves = np.stack([_backfit(seen, left) for left in (scores - design @ slopes).T], axis=-1)

    by_player = np.zeros((len(table.names), len(shares), scores.shape[1]), np.float32)
    for at, (player, (bins, offsets)) in enumerate(zip(players, pieces, strict=True)):
        levels, tilts = curves[at].take(bins, 1)
        effects = numbers[:, at, None] * slopes[at] + levels + offsets[:, None] * tilts
        by_player[player] += effects - shares @ effects
    return by_player


def _backfit(columns: list[_Pieces], residuals: Floats) -> Floats:
    """``(columns, 2, bins)``: a level and a slope in each bin, which add up to the `residuals`."""
    curves = np.zeros((len(columns), 2, _MOST_BINS + 1))
    total = partial(np.bincount, minlength=_MOST_BINS + 1)
    sizes = [(total(bins), total(bins, offsets**2)) for bins, offsets in columns]
    for _ in range(_SWEEPS):
        prior = _PRIOR_ROWS * np.mean(residuals**2) + 1e-9
        for (levels, slopes), (bins, offsets), (count, squares) in zip(
            curves, columns, sizes, strict=True
        ):
            step = (total(bins, residuals) - prior * levels) / (count + prior)
            levels += step
            residuals = residuals - step[bins]
            step = (total(bins, residuals * offsets) - _SLOPE_PRIOR * prior * slopes) / (
                squares + _SLOPE_PRIOR * prior
            )
            slopes += step
            residuals -= step[bins] * offsets
    return curves


def _bins(column: pd.Series, positions: Floats | None, count: int) -> Indices:
    """Ranges of the `positions`, or else the commonest categories. Gaps have a bin of their own."""
    if positions is None:
        codes = pd.factorize(comparable(column))[0]
        ranks = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable").argsort()
        return np.r_[np.minimum(ranks, _MOST_BINS - 1), _MOST_BINS].astype(np.uint8)[codes]
    is_gap = np.isnan(positions)
    starts, frequencies = np.unique(positions[~is_gap], return_counts=True)
    if len(starts) > _MOST_BINS // 2:
        # Narrower towards both ends, where a curve is usually steepest and its rows far apart.
        places = (frequencies / frequencies.sum() + 1 / len(frequencies)).cumsum() - 1
        edges = -np.cos(np.arange(count) * np.pi / count)
        starts = starts[np.unique(places[:-1].searchsorted(edges))]
    bins = starts[1:].searchsorted(positions, "right")
    return np.where(is_gap, _MOST_BINS, bins).astype(np.uint8)
