"""The solvers: each turns one output's evaluations into Shapley values with standard errors."""

from dataclasses import replace

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gemfix import rare_rules, tuning
from gemfix_plugins.gemfix.estimates import Estimate
from gemfix_plugins.gemfix.evaluations import Evaluations
from gemfix_plugins.gemfix.gp import (
    Observed,
    Points,
    Posterior,
    Prior,
    Rules,
    capacity,
    learn,
    pilot_estimates,
)
from gemfix_plugins.gemfix.gp.algebra import cholesky, solve_factored
from gemfix_plugins.gemfix.residual_correction import correct_by_residuals
from gemfix_plugins.gemfix.sparse import SparseModel, exact_within, rounding_error
from gemfix_plugins.results.closed_form import MobiusSum, PointSum
from gemfix_plugins.results.quadrature import coalition_weights

EXACT_FITS = frozenset({"least squares", "symmetry", "sparse model"})
"""The solvers that reproduce every evaluation, and take that to hold for the others too."""

GAUSSIAN_PROCESS = "Gaussian process"


def enumeration(known: Evaluations) -> Estimate:
    """Shapley's formula, on every coalition."""
    sizes = known.coalitions.sum(1)
    base, std = known.values[sizes.argmin()], np.zeros(known.n_players)
    if not known.n_players:
        return Estimate(std, std, base, "enumeration")
    if known.uncertain:
        weights = np.r_[coalition_weights("shapley", known.n_players - 1), 0]
        std = known.standard_error(
            np.where(known.coalitions, weights[sizes - 1, None], -weights[sizes, None])
        )
    values = PointSum(known.coalitions, known.values - base).shapley()
    return Estimate(values, std, base, "enumeration")


def least_squares(known: Evaluations) -> Estimate | None:
    """Least squares, if it leaves nothing over. Pair terms cancel from the odd part."""
    observed = known.observed()
    design, targets = observed.points.signs, observed.targets
    if not known.paired:
        design = np.c_[design, np.ones(len(design))]
    # With no rows to spare, the even part is the only evidence.
    spare = 0 if known.looks_additive else min(tuning.SPARE_ROWS, known.n_players - 1)
    if len(design) < design.shape[1] + spare:
        return None
    # Iterated Tikhonov regularisation gives the minimum-norm slopes if some players never part.
    ridge = 1e-10 * len(design)
    factor = cholesky(design.T @ design + ridge * np.eye(design.shape[1]))
    slopes = np.zeros(len(factor))
    for _ in range(3):
        slopes += solve_factored(factor, (targets - design @ slopes) @ design)
    if np.abs(targets - design @ slopes).max() > exact_within(known.values) / observed.unit:
        return None
    values = 2 * observed.unit * slopes[: known.n_players]
    base = (
        known.values[1]
        if known.paired
        else observed.centre + observed.unit * slopes[-1] - values.sum() / 2
    )
    # A game of pairs alone can have values of zero, and a constant has no scale but the unit.
    largest = max(np.abs(values).max(), np.ptp(known.values) / known.n_players) or 1.0
    unseen = rare_rules.beside_exact_fit(known, largest)
    unknown = ridge * solve_factored(factor, np.eye(len(factor))).diagonal()[: known.n_players]
    unidentified = np.sqrt(unknown * (unknown > 1e-3)) * np.abs(values).max()
    return Estimate(
        values, np.hypot(unidentified, _exact_std(known, unseen)), base, "least squares"
    )


def symmetry(known: Evaluations) -> Estimate | None:
    """Equal shares, if the values follow the coalition's size alone."""
    sizes = known.coalitions.sum(1)
    if np.ptp(sizes) < known.n_players or not known.observed().follows_size:
        return None
    base, full = known.values[[sizes.argmin(), sizes.argmax()]]
    values = np.full(known.n_players, (full - base) / known.n_players)
    return Estimate(values, _exact_std(known, rare_rules.beside_symmetry(known)), base, "symmetry")


def sparse_model(known: Evaluations, model: SparseModel) -> Estimate | None:
    """An exact model's values, if it also gives the evaluations that the search did not see."""
    game = MobiusSum(model.terms, model.weights)
    missed = known.values - model.intercept - game.at(known.coalitions)
    if np.abs(missed).max() > 64 * rounding_error(known.values):
        return None
    unseen = rare_rules.beside_exact_fit(known, np.abs(model.weights).max(initial=0))
    return Estimate(game.shapley(), _exact_std(known, unseen), model.intercept, "sparse model")


def _exact_std(known: Evaluations, unseen: float) -> Floats:
    """The standard errors of a fit that leaves only rounding, beside those from `unseen` rules."""
    std = np.full(known.n_players, np.hypot(rounding_error(known.values), unseen))
    if not known.uncertain:
        return std
    signs = known.observed(whole=True).points.signs
    return np.hypot(std, known.standard_error(2 * np.linalg.pinv(signs - signs.mean(0)).T))


def gaussian_process(
    known: Evaluations, warm_start: Prior | None, model: SparseModel | None, n_outputs: int
) -> Estimate:
    """The posterior under a learned prior. Many outputs learn from fewer rows, to save time."""
    rows = max(int(tuning.LEARNING_ROWS / n_outputs**0.5), tuning.FEWEST_LEARNING_ROWS)
    precision = float if n_outputs <= tuning.MOST_PRECISE_OUTPUTS else np.float32
    observed = known.observed()
    head = replace(observed.head(capacity(known.n_players)), precision=precision)
    if warm_start is None and len(head.targets) < 2 * known.n_players:
        warm_start = learn(head, pilot_estimates(head), rows=rows)  # a line is a poor pilot here
    rules = [_rules(model, head)] if model and not model.exact else []
    slopes = pilot_estimates(head, warm_start)
    prior = learn(head, slopes, rules, rows=rows, warm_start=warm_start)
    posterior = Posterior(prior, head)
    values, std = posterior.shapley, posterior.shapley_std
    if len(head.values) < len(known.values):
        values, std = correct_by_residuals(posterior, observed)
    std = np.hypot(std, rare_rules.beside_posterior(known, posterior, model))
    std = np.hypot(std, known.standard_error(head.on_values(posterior.shapley_weights)))
    base = known.values[1] if known.paired else posterior.base_value
    return Estimate(values, std, base, GAUSSIAN_PROCESS)


def _rules(model: SparseModel, observed: Observed) -> Rules:
    """The rules as a kernel, less those on so few coalitions that they may be chance."""
    literals = model.terms.astype(float) - model.absent
    orders = model.orders
    holds = np.sum(Points.of(observed.coalitions).signs @ literals.T == orders, axis=0)
    # The odd part of a shorter rule is a line, which the prior has already.
    kept = (orders > 2 * observed.paired) & (holds >= tuning.FEWEST_RULE_ROWS)
    variances = tuning.RULE_VARIANCE * (model.weights[kept] / observed.unit) ** 2
    return Rules(literals[kept], variances, observed.paired)
