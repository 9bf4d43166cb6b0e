"""Which route a game takes: a design for its coalitions, then a solver for each output.

`choose_design` and `choose_solver` make those choices, and ``result.context.route`` names them.
A game whose background rows get coalitions of their own takes one of the `background_routes`.
"""

from collections.abc import Iterator
from itertools import accumulate

import numpy as np

from gemfix_plugins.arrays import Masks
from gemfix_plugins.games import Game
from gemfix_plugins.games.coalitions import all_coalitions
from gemfix_plugins.gemfix import log_odds, solvers, stopping
from gemfix_plugins.gemfix.adaptive import AdaptiveDesign
from gemfix_plugins.gemfix.estimates import Answer, Estimate, adding_up
from gemfix_plugins.gemfix.evaluations import Evaluations, leading_outputs, proposed_by
from gemfix_plugins.gemfix.fits import fit_of
from gemfix_plugins.gemfix.gp import Prior
from gemfix_plugins.gemfix.rare_rules import miss_chance
from gemfix_plugins.gemfix.sparse import SparseModel, quick_model
from gemfix_plugins.threads import one_blas_thread


def choose_design(game: Game, stages: list[int], rng: np.random.Generator) -> Iterator[Answer]:
    """An answer after each of the growing budgets in `stages`, evaluated only when asked for."""
    n_players, budget = int(game.active.sum()), stages[-1]
    if stages == [2**n_players]:
        return _given("every coalition", game, all_coalitions(n_players), stages)
    if (proposed := proposed_by(game, budget, rng)) is not None:
        return _given("the game's own sampler", game, proposed, stages)
    return _adaptive(game, stages, rng)


def choose_solver(
    known: Evaluations, warm_start: Prior | None, n_outputs: int, search: bool
) -> tuple[Estimate, SparseModel | None]:
    """One output's estimate by the most exact solver that applies, and what a search found."""
    if known.complete:
        return solvers.enumeration(known), None
    if estimate := solvers.least_squares(known):
        return estimate, None
    if estimate := solvers.symmetry(known):
        return estimate, None
    model = quick_model(known.coalitions, known.values) if search else None
    if model and model.exact and (estimate := solvers.sparse_model(known, model)):
        return estimate, model
    plain = solvers.gaussian_process(known, warm_start, model, n_outputs)
    return log_odds.improve(plain, known, warm_start), model


@one_blas_thread()
def solve(design: str, known: Evaluations, warm_starts: dict[int, Prior] | None = None) -> Answer:
    """Every output's answer. `warm_starts` are priors from earlier evaluations, by output."""
    leaders, factors = leading_outputs(known.outputs)
    distinct, found, models = np.unique(leaders).tolist(), {}, {}
    search = known.errors is None  # a sampled background's error would dwarf a search's gain
    for k in distinct:
        warm_start = (warm_starts or {}).get(k)
        found[k], model = choose_solver(known.output(k), warm_start, len(distinct), search)
        models[k] = model
        search &= model is None or model.exact  # the other outputs would fail as slowly
    *columns, names = zip(*map(found.get, leaders), strict=True)
    values, std, base = (np.array(column).T for column in columns)
    anchors = known.outputs[0]
    values, base = values * factors, anchors + (base - anchors[leaders]) * factors

    # Evaluated ends hold exactly, whatever rounding the solve has left.
    sizes = known.coalitions.sum(1)
    base = next(iter(known.outputs[sizes == 0]), base)
    for full in known.outputs[sizes == known.n_players]:
        values = adding_up(values, full - base)
    route = f"{design} + {', '.join(dict.fromkeys(names))}"
    leading = zip(map(models.get, leaders), factors, strict=True)
    searched = [model and model.scaled(factor) for model, factor in leading]
    fits = [fit_of(known.output(k), values[:, k], model) for k, model in enumerate(searched)]
    std *= np.abs(factors)
    provisional = not solvers.EXACT_FITS.isdisjoint(names) and miss_chance(known.coalitions) > 0
    return Answer(values, std, base, route, fits, known.outputs, known, provisional)


def _given(design: str, game: Game, coalitions: Masks, stages: list[int]) -> Iterator[Answer]:
    batches = (batch for batch in np.split(coalitions, stages[:-1]) if len(batch))
    for known in accumulate((Evaluations.of(game, batch) for batch in batches), Evaluations.joined):
        yield solve(design, known)


def _adaptive(game: Game, stages: list[int], rng: np.random.Generator) -> Iterator[Answer]:
    earlier = game.earlier(stages[-1])
    design, solved = AdaptiveDesign(game, stages[-1], rng, earlier), False
    for stage in stopping.from_paid(0 if earlier is None else len(earlier), stages):
        answer = solve("adaptive design", design.spend(stage, solved=solved), design.warm_starts)
        solved = solvers.GAUSSIAN_PROCESS not in answer.route
        yield answer
