"""GBEx on a plain game: a present and an absent node per player, fitted on sampled coalitions."""

from collections.abc import Callable
from math import comb

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games import Game
from gemfix_plugins.games.coalitions import (
    all_coalitions,
    draw_pairs,
    drop_repeats,
    pair_keys,
    with_more_pairs,
)
from gemfix_plugins.gbex.explaining.quadratic import MAX_CANDIDATES, Quadratic, fit_sparse
from gemfix_plugins.gbex.explaining.residual import NEGLIGIBLE_SHARE
from gemfix_plugins.gbex.explaining.rows import known_fit, share_residual
from gemfix_plugins.gbex.holdout import hold_out, r_squared
from gemfix_plugins.gbex.training.paper import require_room_for_paper
from gemfix_plugins.limits import require_at_most
from gemfix_plugins.results import Result
from gemfix_plugins.threads import one_blas_thread

MIN_HELD_OUT = 8
MAX_PLAYERS = 4096
MAX_DESIGN_CELLS = 2**26
MIN_BUDGET, BUDGET_PER_PLAYER = 512, 4

Fitter = Callable[[Masks, Floats], Quadratic]


def require_room_for_game(n_players: int, budget: int, is_paper: bool) -> None:
    require_at_most(n_players, MAX_PLAYERS, "features in a game for GBEx", "Group the features.")
    evaluations = min(budget, 2**n_players)
    # The design has a column for each player, and then one for each candidate pair.
    most = MAX_DESIGN_CELLS // max(n_players, min(comb(n_players, 2), MAX_CANDIDATES), 1)
    require_at_most(
        evaluations, most, f"evaluations of {n_players:,} features", "Lower the budget."
    )
    if is_paper:
        require_room_for_paper(evaluations, [3] * n_players)


def solve_game(game: Game, budget: int, seed: int, fit: Fitter) -> Result:
    rng, active = np.random.default_rng(seed), np.flatnonzero(game.active)
    coalitions = _design(game, budget, rng)
    outputs = game(game.widen(coalitions))
    values, nodes = np.zeros((2, game.n_players, outputs.shape[1]))
    residual, fidelity, fits = np.zeros(outputs.shape[1]), np.ones(outputs.shape[1]), []
    for at, output in enumerate(outputs.T):
        if not len(active):
            fits.append(known_fit(np.zeros(0), []))
            continue
        with one_blas_thread():
            surrogate = fit(coalitions, output)
            fidelity[at] = _fidelity(surrogate, fit, coalitions, output, seed)
        shapley = surrogate.shapley()
        residual[at] = output[1] - output[0] - shapley.sum()
        if abs(residual[at]) > NEGLIGIBLE_SHARE * np.abs(shapley).sum():
            # Only the paper's fit leaves a residual. The same evaluations show whose it is.
            with one_blas_thread():
                shapley += fit_sparse(coalitions, output - surrogate(coalitions)).shapley()
        else:
            share_residual(shapley[:, None], residual[[at]], np.ones(len(active)))
        values[active, at], nodes[active, at] = shapley, surrogate.nodes
        edges = zip(map(tuple, surrogate.pairs.tolist()), surrogate.edges.tolist(), strict=True)
        fits.append(known_fit(surrogate.nodes, edges))
    return game.result(
        values=values,
        base_value=outputs[0],
        evaluated=outputs,
        node_values=nodes,
        residual=residual,
        fidelity=fidelity,
        evaluations=len(coalitions),
        algorithm="gbex",
        route="surrogate of the coalitions",
        fits=tuple(fits),
        active=tuple(active.tolist()),
    )


def _design(game: Game, budget: int, rng: np.random.Generator) -> Masks:
    """Distinct coalitions of the active players: the empty one, the full one, then the rest."""
    count = int(game.active.sum())
    if not count:
        return np.zeros((1, 0), bool)
    if 2**count <= budget:
        inner = all_coalitions(count)
    elif (proposed := game.propose(budget - 2, rng)) is not None:
        inner = proposed[:, game.active]
    elif (earlier := game.earlier(budget)) is not None:
        inner = with_more_pairs(earlier, budget, rng)
    else:
        half = draw_pairs(count, budget // 2 - 1, rng)
        inner = np.vstack([half, ~half])
    return drop_repeats(np.vstack([np.zeros(count, bool), np.ones(count, bool), inner]))


def _fidelity(
    surrogate: Quadratic, fit: Fitter, coalitions: Masks, values: Floats, seed: int
) -> float:
    """R² over the whole game if it is all known, else of a second fit on coalitions it lacks."""
    held = np.ones(len(coalitions), bool)
    if len(coalitions) < 2 ** coalitions.shape[1]:
        if len(coalitions) < MIN_HELD_OUT:
            return np.nan
        groups = np.unique(pair_keys(coalitions), return_inverse=True)[1]
        held = hold_out(groups, np.random.default_rng(seed)) & (groups != groups[0])
        if held.sum() < MIN_HELD_OUT:
            return np.nan
        surrogate = fit(coalitions[~held], values[~held])
    return r_squared(values[held, None], surrogate(coalitions[held])[:, None]).item()
