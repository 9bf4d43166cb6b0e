"""The errors of the mean game's interaction indices.

Pairs have standard errors of their own. Other indices come from the strata's posterior means,
and are taken to miss as much, for their order, as those means miss the pairs.
"""

from dataclasses import replace

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games.coalitions import drop_repeats
from gemfix_plugins.gemfix.gp.algebra import whitener
from gemfix_plugins.gemfix.stratified import tuning
from gemfix_plugins.gemfix.stratified.design import Design
from gemfix_plugins.results.errors import FitErrors, Kernel
from gemfix_plugins.results.indices import rule_for

_MOST_PAIRS_OF_COALITIONS = 512
_TINY = np.finfo(float).tiny


def fit_errors(
    variances: Floats, passed_on: Floats, missed: Floats, design: Design | None
) -> FitErrors:
    """From three variances of each pair, and a design that sampled strata have, if any do.

    They are that of its estimate, the part of this that comes from noise and from sampling the
    background, and the squared error of the posterior means.
    """
    count = len(variances)
    errors = replace(FitErrors.of_exact_fit(count, 1.0), pairs=np.sqrt(variances), floor=0.0)
    if count < 2:
        return errors
    by_player, n_cells = (passed_on + missed).sum(1), count * (count - 1)
    importance = (by_player + _TINY) / (by_player.mean() + _TINY)
    errors = replace(errors, importance=importance, floor=float(np.sqrt(passed_on.sum() / n_cells)))
    if design is None:
        return errors
    if len(coalitions := _like(design, count)) == 2**count:
        # Each coalition is seen, but on few rows. A triple's error is then up to twice a pair's.
        return replace(errors, floor=2 * float(np.sqrt(by_player.sum() / n_cells)))
    strengths, white = np.full(count, tuning.INTERACTION / count), np.full(count + 1, tuning.NUGGET)
    kernel = Kernel(strengths, np.full(count, 1 / count), white)
    errors = replace(errors, coalitions=coalitions, **vars(kernel))
    some = np.column_stack([np.arange(count - 1), np.arange(1, count)])[:16]
    scale = missed.sum() / n_cells / errors.posterior(some, rule_for("SII", 2, 2, count))[0].mean()
    precisions = np.square(whitener(kernel.gram(coalitions))).sum(1)
    return replace(errors, scale=float(scale), residual=float(np.sqrt(np.mean(scale / precisions))))


def _like(design: Design, n_players: int) -> Masks:
    """The design's coalitions, or as many of like sizes if it lacks some players."""
    pairs = design.pairs[:_MOST_PAIRS_OF_COALITIONS]
    if design.width != n_players:
        draws = np.random.default_rng(0).random((len(pairs), n_players))
        pairs = draws < pairs.mean(1, keepdims=True)
    return drop_repeats(np.vstack([pairs, ~pairs]))
