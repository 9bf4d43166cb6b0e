"""Shapley values of a sample, by the most exact route that its evaluations allow."""

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.games.strata import Strata
from gemfix_plugins.gemfix.estimates import Estimate, adding_up
from gemfix_plugins.gemfix.evaluations import leading_outputs
from gemfix_plugins.gemfix.solvers import least_squares
from gemfix_plugins.gemfix.sparse import quick_model, rounding_error
from gemfix_plugins.gemfix.stratified.design import StratifiedSample
from gemfix_plugins.gemfix.stratified.regression import regress
from gemfix_plugins.gemfix.stratified.terms import exact_strata, has_many_ties
from gemfix_plugins.threads import one_blas_thread


@one_blas_thread()
def estimate(sample: StratifiedSample, strata: Strata) -> Estimate:
    """Values and standard errors ``(players, outputs)``, and the base values."""
    n_outputs = sample.outputs.shape[-1]
    leaders, factors = leading_outputs(sample.outputs.reshape(-1, n_outputs))
    by_stratum = np.zeros((*sample.orders.shape, n_outputs))
    std = np.zeros(by_stratum.shape[1:])
    inexact = []
    for k in np.unique(leaders):
        if (found := _exact(sample.output(k))) is None:
            inexact.append(k)
        else:
            by_stratum[..., k], std[:, k] = found, rounding_error(sample.outputs[..., k].ravel())
    if inexact:
        by_stratum[..., inexact], std[:, inexact] = regress(
            sample.output(inexact), strata.covariates()
        )
    by_stratum = by_stratum[..., leaders] * factors + strata.offsets
    std = np.hypot(
        std[:, leaders] * factors, np.hypot(sample.sampling_error(by_stratum), strata.offset_std)
    )
    full, empty = sample.weights @ sample.outputs[:2]
    base = empty - sample.offsets.sum(0)
    values = adding_up(np.tensordot(sample.weights, by_stratum, 1), full - base)
    return Estimate(values, std, base, "Gaussian process" if inexact else "sparse model")


def _exact(sample: StratifiedSample) -> Floats | None:
    """Each stratum's values, if a line or a few terms leave nothing over in any."""
    if sample.noise is not None:
        return None
    lines = []
    for stratum in sample.strata():
        if (line := least_squares(stratum)) is None:
            break
        lines.append(line.values)
    else:
        return np.array(lines)
    if has_many_ties(sample) and (games := exact_strata(sample, quick_model)):
        return np.array([game.shapley() for game in games])
    return None
