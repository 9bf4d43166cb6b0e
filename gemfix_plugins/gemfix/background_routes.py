"""How a budget is shared between a background's rows and their coalitions.

Every row is a stratum. It gets every coalition if the budget allows, or else a design of its own,
or else a few pairs that are pooled with the others'. Only below one pair each are rows left out.
"""

from collections.abc import Hashable, Iterator, Sequence
from math import isqrt
from typing import Any

import numpy as np

from gemfix_plugins.games import Game, ModelGame
from gemfix_plugins.games.strata import Strata
from gemfix_plugins.gemfix import pooled, stopping, stratified, tuning
from gemfix_plugins.gemfix.estimates import Answer
from gemfix_plugins.gemfix.pooled.solver import count_pairs
from gemfix_plugins.limits import MAX_POOLED_CELLS

_POOLED = "pooled"
_CELLS_AT_ONCE = 2**23
_WIDTH_STEP = 64  # rows of like widths get the same budget, and so share their design


def cost_of_all(game: Game) -> int:
    """The evaluations that every coalition on every background row would take."""
    return 2 ** int(game.active.sum()) * _cost_of_every_row(game)


def count_strata(game: Game) -> int:
    """How many parts of the game could get coalitions of their own, if enough to gain by it."""
    if not isinstance(game, ModelGame):
        count = len(game.split(tuning.MOST_STRATA))
    elif game.link.function is not None or game.example.sampler or game.active.sum() < 2:
        count = 0
    else:
        count = len(game.population or game.draws)
    return count * (count >= tuning.FEWEST_STRATA)


def default_budget(game: Game, usual: int) -> int:
    """Many strata average their errors, and so need fewer coalitions than one game does."""
    if count_strata(game) < tuning.MANY_STRATA:
        return max(usual, tuning.BASE_BUDGET) if _cost_of_every_row(game) > 1 else usual
    width = int(game.active.sum())
    if width <= tuning.ENUMERATED_PLAYERS and cost_of_all(game) == usual:
        return usual
    if width > 2 * _WIDTH_STEP and isinstance(game, ModelGame):  # as a sparse table is
        width = -(-int(game.differs.sum(1).max()) // _WIDTH_STEP) * _WIDTH_STEP
    budget = (
        tuning.LARGE_BACKGROUND_BUDGET if _cost_of_every_row(game) > 1 else tuning.STRATIFIED_BUDGET
    )
    budget += int(tuning.STRATIFIED_PER_PLAYER * width)
    return cost_of_all(game) if cost_of_all(game) <= tuning.EXACT_MULTIPLE * budget else budget


def is_split(game: Game, stages: list[int]) -> bool:
    """Whether the background's rows get coalitions of their own."""
    # A tolerance ends with every coalition only if that is one game's design, grown by stages.
    last = stages[0] if _cost_of_every_row(game) > 1 else stages[-1]
    if last >= cost_of_all(game) or not count_strata(game):
        return False
    return _is_pooled(game, stages[0]) or _per_stratum(game, stages[0]) >= tuning.FEWEST_EVALUATIONS


def company(game: Game, budget: int) -> Hashable:
    """The same for games that can be solved together."""
    if not isinstance(game, ModelGame) or game.noise is not None or game.run_history:
        return id(game)
    if (is_pooled := _is_pooled(game, budget)) and game.population is None:
        return id(game)
    return id(game.example.shared), game.active.tobytes(), is_pooled


def most_together(game: Game, budget: int) -> int:
    if not isinstance(game, ModelGame):
        return 1
    per_input = max(int(game.active.sum()), 32 * game.behaviour.prediction.size)
    return max(_CELLS_AT_ONCE // (budget * game.inputs_per_evaluation * per_input), 1)


def answers(games: Sequence[Any], stages: list[int], seed: int) -> Iterator[list[Answer]]:
    """Those of games in one `company`, after each of the growing budgets in `stages`."""
    if not _is_pooled(games[0], stages[0]):
        yield from _stratified(games, stages, seed)
        return
    for game in games:
        game.follow(_POOLED, None)
    yield from pooled.solve(games, stages, seed)


def with_more_background(game: Game, budget: int, *, may_stop: bool) -> tuple[int, Game]:
    """For coalitions that all see the same rows: what each costs, and the game on so many rows."""
    if not (isinstance(game, ModelGame) and game.population):
        return 1, game
    n_coalitions, fewest = 2 ** int(game.active.sum()), stopping.fewest_trusted(game)
    cost, spare = _cost_of_every_row(game), max(budget // min(n_coalitions, fewest), 1)
    if budget < cost_of_all(game) or (may_stop and cost_of_all(game) > fewest):
        # Rows and coalitions share a larger budget, unless every coalition is in it already.
        cost = min(
            cost, spare if n_coalitions <= fewest and not may_stop else min(spare, 2 * isqrt(spare))
        )
    return cost, game.from_wider_sample(cost)


def _cost_of_every_row(game: Game) -> int:
    if isinstance(game, ModelGame) and game.population:
        return -(-len(game.population) // game.inputs_per_evaluation)
    return 1


def _per_stratum(game: Game, budget: int) -> int:
    if isinstance(game, ModelGame) and game.population:
        return min(budget * game.inputs_per_evaluation // len(game.population) + 1, budget)
    return budget


def _is_pooled(game: Game, budget: int) -> bool:
    if not isinstance(game, ModelGame) or game.example.sample:
        return False
    n_pairs, width = count_pairs(game, budget), int(game.active.sum())
    if n_pairs < width:
        return False
    if (own := _per_stratum(game, budget)) < tuning.FEWEST_EVALUATIONS:
        return True
    if game.population is None or n_pairs * width > MAX_POOLED_CELLS:
        return False
    if game.population.is_sample or game.earlier_plans(_POOLED):
        return True
    # A row's own fit gains only once its pairs nearly match the players in which it differs.
    # It also gives all rows equal budgets, which uneven weights waste by Kish's design effect.
    needed = tuning.OWN_PER_PLAYER * width * game.population.design_effect
    return own < needed and own < needed * game.differs.mean()


def _layout(game: Game, budget: int) -> list[int]:
    """As many strata as the solver can afford, and the draws that they share."""
    most, n_outputs, n_draws = tuning.MOST_STRATA, 1, 0
    if isinstance(game, ModelGame):
        n_outputs, n_draws = game.behaviour.prediction.size, len(game.population or game.draws)
        most = n_draws if game.population else min(most, n_draws, game.example.most_strata or most)
    affordable = tuning.MOST_VALUES // (_per_stratum(game, budget) * n_outputs)
    return [min(most, max(affordable, tuning.FEWEST_STRATA)), n_draws]


def _stratified(games: Sequence[Any], stages: list[int], seed: int) -> Iterator[list[Answer]]:
    """The first stage takes in the largest design that an earlier run has paid for."""
    first, layout = games[0], _layout(games[0], stages[-1])
    stages = [_per_stratum(first, stage) for stage in stages]
    cost = 1.0
    if getattr(first, "population", None):
        cost = len(first.population) / first.inputs_per_evaluation
        games = [game.using(np.arange(len(game.population))) for game in games]
    each = [Strata.of(game, layout[0]) for game in games]
    sample = stratified.StratifiedSample(each, np.random.default_rng(seed), cost)
    fitting = (plan for plan in first.earlier_plans(layout) if plan[-1][-1] <= stages[-1])
    plan: stratified.Plan = max(fitting, key=lambda plan: plan[-1][-1], default=[])
    spent, background = 0, games[0].context.background
    for at, stage in enumerate(stopping.from_paid(plan[-1][-1] if plan else 0, stages)):
        plan = stratified.extended(plan, stage, grow=not at)
        for game in games:
            game.follow(layout, plan)
        for budgets in plan[spent:]:
            sample.spend(*budgets)
        spent = len(plan)
        yield [answer._replace(background=background) for answer in stratified.solve(sample)]
