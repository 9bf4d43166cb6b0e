"""A table as a population: its predictions, and what each cell's effect may follow.

One covariate is the cell's own number. The others are its effect in an additive model, fitted to
the black box by backfitting. Their means over the table are known, so they serve as control
variates: a poor fit costs precision, and adds no bias.
"""

import numpy as np
import pandas as pd

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.games.population import Population, principal_components
from gemfix_plugins.games.sampler import standardised, visit_rows
from gemfix_plugins.tabular.cells import comparable
from gemfix_plugins.tabular.rows import Picks
from gemfix_plugins.tabular.table import Table
from gemfix_plugins.threads import one_blas_thread

FITTED_ROWS = 8192
_MOST_COLUMNS, _MOST_CELLS = 2048, 2**26  # past these a table gets no covariates
_MOST_COMPONENTS = 3
_MOST_BINS, _ROWS_PER_BIN = 64, 4
_SWEEPS = 4
_PRIOR_ROWS = 5  # that pull each bin towards the straight line


def population_of(
    table: Table, rows_per_evaluation: int, *, may_mix: bool = True, is_sample: bool = False
) -> Population:
    """Unless it `may_mix` rows, the additive model learns from the table's own predictions."""
    background, shares, rng = table.background, table.shares, np.random.default_rng(0)
    outputs = table.predict(background).reshape(len(background), -1)
    columns, n_players = np.flatnonzero(~table.constant_columns), len(table.names)
    width = max(len(columns), n_players)
    if not len(columns) or width > _MOST_COLUMNS or len(background) * width > _MOST_CELLS:
        nothing = np.zeros((len(background), n_players, 0)), np.zeros((0, outputs.shape[1]))
        return Population(shares, outputs, *nothing, rows_per_evaluation, is_sample)

    count = FITTED_ROWS if may_mix else min(FITTED_ROWS, len(background))
    rows = visit_rows(shares, outputs[:, 0], count, rng)[0]
    sources, targets = np.broadcast_to(rows[:, None], (count, n_players)), outputs[rows]
    if may_mix:  # which parts features that move together in the table
        others, is_other = rng.permutation(rows), rng.random((count, n_players)) < 0.5
        sources = np.where(is_other, others[:, None], sources)
        targets = table.predict_mixed(background, background, is_other, Picks(None, rows, others))
    covariates, loadings = _fit(table, columns, sources[:, table.players[columns]], targets)
    return Population(shares, outputs, covariates, loadings, rows_per_evaluation, is_sample)


@one_blas_thread()
def _fit(
    table: Table, columns: Indices, sources: Indices, targets: Floats
) -> tuple[Floats, Floats]:
    """`sources` has the table's row behind each cell of the inputs that gave the `targets`."""
    shares, players = table.shares, table.players[columns]
    scores, loadings = principal_components(targets - targets.mean(0), _MOST_COMPONENTS)
    numbers = standardised(table.background.numbers(columns), shares)
    design = np.take_along_axis(numbers, sources, 0)
    design -= design.mean(0)
    ridge = 1e-10 * len(design) * np.eye(len(columns))
    slopes = np.linalg.solve(design.T @ design + ridge, design.T @ scores)

    n_bins = int(np.clip(len(design) // (_ROWS_PER_BIN * len(columns)), 2, _MOST_BINS))
    bins = [_bins(table.background.column(column), n_bins) for column in columns]
    seen = [own[rows] for own, rows in zip(bins, sources.T, strict=True)]
    curves = np.stack([_backfit(seen, left) for left in (scores - design @ slopes).T], axis=-1)

    covariates = np.zeros((len(table.names), len(shares), 1 + len(loadings)), np.float32)
    for at, player in enumerate(players):
        effects = numbers[:, at, None] * slopes[at] + curves[at, bins[at]]
        covariates[player] += np.c_[numbers[:, at], effects - shares @ effects]
    return np.ascontiguousarray(covariates.swapaxes(0, 1)), np.r_[0 * loadings[:1], loadings]


def _backfit(bins: list[Indices], residuals: Floats) -> Floats:
    """``(columns, bins)``: a level for each bin, so that they add up to the `residuals`."""
    curves = np.zeros((len(bins), _MOST_BINS + 1))
    counts = [np.bincount(own, minlength=_MOST_BINS + 1) + _PRIOR_ROWS for own in bins]
    for _ in range(_SWEEPS):
        for curve, own, count in zip(curves, bins, counts, strict=True):
            residuals = residuals + curve[own]
            curve[:] = np.bincount(own, residuals, len(curve)) / count
            residuals -= curve[own]
    return curves


def _bins(column: pd.Series, count: int) -> Indices:
    """Ranges of a number or a time, or the commonest categories. Gaps have a bin of their own."""
    is_ordered = column.dtype.kind in "biufmM"
    codes = pd.factorize(comparable(column), sort=is_ordered)[0]
    frequencies = np.bincount(codes[codes >= 0], minlength=1)
    if len(frequencies) <= _MOST_BINS // (1 + is_ordered):
        by_code = np.arange(len(frequencies))
    elif is_ordered:
        # Narrower towards both ends, where a curve is usually steepest and its rows far apart.
        places = (frequencies / frequencies.sum() + 1 / len(frequencies)).cumsum() - 1
        by_code = np.minimum(np.arccos(-places.clip(-1, 1)) / np.pi * count, count - 1).astype(int)
    else:
        by_code = np.minimum(np.argsort(-frequencies, kind="stable").argsort(), _MOST_BINS - 1)
    return np.r_[by_code, _MOST_BINS].astype(np.uint8)[codes]
