"""Shapley values of a panel, by the most exact route that its evaluations allow."""

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.games.strata import Strata
from gemfix_plugins.gemfix.evaluations import leading_outputs
from gemfix_plugins.gemfix.shapley import Estimate, adding_up, least_squares
from gemfix_plugins.gemfix.sparse import quick_model, rounding_error
from gemfix_plugins.gemfix.stratified.design import Panel
from gemfix_plugins.gemfix.stratified.regression import regress
from gemfix_plugins.gemfix.stratified.terms import exact_parts, has_many_ties


def estimate_panel(panel: Panel, parts: Strata) -> Estimate:
    """Values and standard errors ``(players, outputs)``, and the base values."""
    n_outputs = panel.outputs.shape[-1]
    leaders, factors = leading_outputs(panel.outputs.reshape(-1, n_outputs))
    by_part = np.zeros((*panel.orders.shape, n_outputs))
    std = np.zeros(by_part.shape[1:])
    rough = []
    for k in np.unique(leaders):
        if (found := _exact(panel.output(k))) is None:
            rough.append(k)
        else:
            by_part[..., k], std[:, k] = found, rounding_error(panel.outputs[..., k].ravel())
    if rough:
        by_part[..., rough], std[:, rough] = regress(panel.output(rough), parts.covariates())
    by_part = by_part[..., leaders] * factors + parts.offsets
    std = np.hypot(
        std[:, leaders] * factors, np.hypot(panel.sampling_error(by_part), parts.offset_std)
    )
    full, empty = panel.weights @ panel.outputs[:2]
    base = empty - panel.offsets.sum(0)
    return Estimate(adding_up(np.tensordot(panel.weights, by_part, 1), full - base), std, base)


def _exact(panel: Panel) -> Floats | None:
    """Each part's values, if a line or a few terms leave nothing over in any."""
    if panel.noise is not None:
        return None
    lines = []
    for part in panel.parts():
        if (line := least_squares(part)) is None:
            break
        lines.append(line.values)
    else:
        return np.array(lines)
    if has_many_ties(panel) and (games := exact_parts(panel, quick_model)):
        return np.array([game.shapley() for game in games])
    return None
