"""Shapley values of one output, by the most exact route that its evaluations allow."""

from typing import NamedTuple

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gemfix.evaluations import Evaluations, for_all, leading_outputs
from gemfix_plugins.gemfix.process import Posterior, Prior, capacity, learn, pooled_shapley
from gemfix_plugins.gemfix.process.algebra import cholesky, solve_factored, whitener
from gemfix_plugins.gemfix.remainder import regress_remainder
from gemfix_plugins.gemfix.sparse import exact_model, rounding_error
from gemfix_plugins.results.closed_form import MobiusSum, PointSum, coalition_weights

SEARCHED_ROWS = 16_384
_SPARE_ROWS = 8


class Estimate(NamedTuple):
    values: Floats
    std: Floats
    base: float


def estimate_outputs(
    parts: list[Evaluations], guides: dict[int, Prior]
) -> tuple[Floats, Floats, Floats]:
    """Values and standard errors ``(players, outputs)``, and the base values."""
    leaders, factors = leading_outputs(parts)
    found = {
        k: _estimate([p.output(k) for p in parts], guides.get(k)) for k in set(leaders.tolist())
    }
    values, std, base = (
        np.array(column).T for column in zip(*map(found.get, leaders), strict=True)
    )
    anchors = np.sum([part.weight * part.outputs[0] for part in parts], axis=0)
    values, base = values * factors, anchors + (base - anchors[leaders]) * factors

    # Evaluated ends hold exactly, whatever rounding the solve has left.
    empty, full = (_value_at(parts, size) for size in (0, parts[0].n_players))
    base = base if empty is None else empty
    if full is not None:
        shares = np.abs(values) + ~values.any(0)
        values += shares / shares.sum(0) * (full - base - values.sum(0))
    return values, std * np.abs(factors), base


def _value_at(parts: list[Evaluations], size: int) -> Floats | None:
    """The outputs at the empty or the full coalition, if it was evaluated."""
    rows = np.flatnonzero(parts[0].coalitions.sum(1) == size)
    return np.sum([p.weight * p.outputs[rows[0]] for p in parts], axis=0) if len(rows) else None


def _estimate(parts: list[Evaluations], guide: Prior | None) -> Estimate:
    """The weighted mean over the parts of a game. `guide` is a prior from earlier evaluations."""
    found = for_all(_enumerated, parts) or for_all(_linear, parts) or for_all(_sparse, parts)
    return _mean(found, parts) if found else _learned(parts, guide)


def _mean(found: list[Estimate], parts: list[Evaluations]) -> Estimate:
    shares = np.array([part.weight for part in parts])
    values, stds, bases = map(np.array, zip(*found, strict=True))
    return Estimate(shares @ values, np.hypot.reduce(shares[:, None] * stds), shares @ bases)


def _enumerated(part: Evaluations) -> Estimate | None:
    if not part.complete:
        return None
    sizes = part.coalitions.sum(1)
    base, std = part.values[sizes.argmin()], np.zeros(part.n_players)
    if not part.n_players:
        return Estimate(std, std, base)
    if part.uncertain:
        weights = np.r_[coalition_weights("shapley", part.n_players - 1), 0]
        std = part.spread(
            np.where(part.coalitions, weights[sizes - 1, None], -weights[sizes, None])
        )
    return Estimate(PointSum(part.coalitions, part.values - base).shapley(), std, base)


def _linear(part: Evaluations) -> Estimate | None:
    """Least squares, if it leaves nothing over. Pair terms cancel from the odd part."""
    observed = part.observed()
    design, targets = observed.points.signs, observed.targets
    if not part.paired:
        design = np.c_[design, np.ones(len(design))]
    # With no rows to spare, the even part is the only evidence.
    spare = 0 if part.looks_additive else min(_SPARE_ROWS, part.n_players - 1)
    if len(design) < design.shape[1] + spare:
        return None
    # A trace of ridge, refined away, gives the shortest slopes if some players never part.
    ridge = 1e-10 * len(design)
    factor = cholesky(design.T @ design + ridge * np.eye(design.shape[1]))
    slopes = np.zeros(len(factor))
    for _ in range(3):
        slopes += solve_factored(factor, (targets - design @ slopes) @ design)
    if np.abs(targets - design @ slopes).max() > 8 * rounding_error(part.values) / observed.unit:
        return None
    values = 2 * observed.unit * slopes[: part.n_players]
    base = (
        part.values[1]
        if part.paired
        else observed.centre + observed.unit * slopes[-1] - values.sum() / 2
    )
    unknown = ridge * np.sum(whitener(factor) ** 2, axis=0)[: part.n_players]
    doubt = np.sqrt(unknown * (unknown > 1e-3)) * np.abs(values).max()
    return Estimate(values, np.hypot(doubt, _linear_spread(part)), base)


def _sparse(part: Evaluations) -> Estimate | None:
    if part.errors is not None:
        return None  # the background's sampling error would dwarf what the search can gain
    model = exact_model(part.coalitions[:SEARCHED_ROWS], part.values[:SEARCHED_ROWS])
    if model is None:
        return None
    game = MobiusSum(model.terms, model.weights)
    missed = part.values - model.intercept - game.inside(part.coalitions) @ game.weights
    if np.abs(missed).max() > 64 * rounding_error(part.values):
        return None
    return Estimate(game.shapley(), _linear_spread(part), model.intercept)


def _linear_spread(part: Evaluations) -> Floats:
    """The error of a fit that leaves only rounding."""
    std = np.full(part.n_players, rounding_error(part.values))
    if not part.uncertain:
        return std
    signs = part.observed(whole=True).points.signs
    return np.hypot(std, part.spread(2 * np.linalg.pinv(signs - signs.mean(0)).T))


def _learned(parts: list[Evaluations], guide: Prior | None) -> Estimate:
    most = capacity(parts[0].n_players)
    blocks = [part.observed().head(most) for part in parts]
    prior = learn(blocks, guide=guide or learn(blocks))
    if len(parts) > 1 and len(parts) * len(blocks[0].targets) <= most:
        shares = np.array([part.weight for part in parts])
        values, std, weights = pooled_shapley(prior, blocks, shares)
        for part, block, own in zip(parts, blocks, weights, strict=True):
            std = np.hypot(std, part.spread(block.on_values(own)))
        return Estimate(values, std, shares @ [part.values[1] for part in parts])
    found = []
    for part, block in zip(parts, blocks, strict=True):
        posterior = Posterior(prior, block)
        values, std = posterior.shapley, posterior.shapley_std
        if len(block.values) < len(part.values):
            values, std = regress_remainder(posterior, part.observed())
        if part.observed().follows_size:
            values = np.full_like(values, values.mean())  # nothing tells the players apart
        std = np.hypot(std, part.spread(block.on_values(posterior.shapley_weights)))
        base = part.values[1] if part.paired else posterior.base_value
        found.append(Estimate(values, std, base))
    return _mean(found, parts)
