"""The search: propose rules from the residual, choose among them, and repeat."""

from dataclasses import dataclass

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.gemfix.sparse import tuning
from gemfix_plugins.gemfix.sparse.proposals import beam, common_to_extremes, neighbours
from gemfix_plugins.gemfix.sparse.rules import Literals, Rule
from gemfix_plugins.gemfix.sparse.selection import Choice, Pool, Regression


@dataclass(frozen=True, kw_only=True)
class Plan:
    """One way to search.

    Attributes
    ----------
    limit, patience
        The most rules to select, and the fruitless rounds after which to stop.
    absences
        Whether rules may ask for a player to be absent.
    favour_small
        Whether to trust small coalitions more. They hold few terms, so they fix the main effects.
    longest
        The most literals in a rule, if there is a limit.
    rows
        The most coalitions to look at, unless the players need more.
    price
        The share of its full cost that a rule must earn.
    """

    limit: int
    patience: int = tuning.PATIENCE
    longest: float = np.inf
    rows: int = tuning.PLAN_ROWS
    absences: bool = False
    favour_small: bool = False
    price: float = 1.0


def search(coalitions: Masks, values: Floats, plan: Plan) -> tuple[list[Rule], bool]:
    """The best rules found, main effects included, and whether they fit to rounding.

    Every main effect is fitted if the rows allow it. If rows are scarce, another search selects
    them like any other rule, and the shorter description wins.
    """
    coalitions, values = _enough_rows(coalitions, values, plan.rows)
    n_rows, n_players = coalitions.shape
    literals = Literals(coalitions, absences=plan.absences)
    shares = coalitions.mean(1)
    emphasis = 1 / (1 + tuning.SMALL_EMPHASIS * shares) if plan.favour_small else np.ones(n_rows)
    # Terms not yet found add up to a trend in size, which any large rule would seem to explain.
    trends = np.vander(2 * shares - 1, min(n_players // 3, n_rows // 8, 3) + 1).T
    starts: list[list[Rule]] = []
    if n_rows > tuning.FEWEST_ROWS_FOR_MAINS * n_players + 4:
        starts.append([(player,) for player in range(n_players)])
    if n_rows < tuning.ROWS_FOR_ALL_MAINS * n_players + 4:
        starts.append([])
    found = []
    for mains in starts:
        free = np.vstack([trends, literals.rows(mains) - 0.5])
        best = _improve(Regression(literals, free, values, emphasis), plan)
        if best.perfect:
            return mains + best.rules, True
        found.append((best.length + 2 * len(mains), mains + best.rules))
    return min(found)[1], False


def _enough_rows(coalitions: Masks, values: Floats, most: int) -> tuple[Masks, Floats]:
    """A fixed sample of a very large design, so that the search's cost stops growing."""
    count = max(most, tuning.ROWS_PER_PLAYER * coalitions.shape[1])
    if len(values) <= count:
        return coalitions, values
    sizes = coalitions.sum(1)
    # Rare sizes go first: the largest and smallest coalitions tell most about high orders.
    turns = np.random.default_rng(0).random(len(values)) * np.bincount(sizes)[sizes]
    kept = np.argsort(turns)[:count]
    return coalitions[kept], values[kept]


def _improve(regression: Regression, plan: Plan) -> Choice:
    literals = regression.literals
    best = trial = Pool(regression, [], []).choose(plan.price, 0)
    stalls = 0
    while stalls < plan.patience and not best.perfect and len(best.rules) < plan.limit:
        offered = beam(literals, trial.residual) + neighbours(literals, trial.rules, trial.residual)
        offered += common_to_extremes(literals, trial.residual)
        offered = [rule for rule in offered if len(rule) <= plan.longest]
        pool = Pool(regression, trial.rules, best.rules + offered)
        most = len(best.rules) + tuning.RULES_PER_ROUND
        limit = min(plan.limit, regression.degrees_of_freedom // 3, most)
        trial = pool.choose(tuning.TRIAL_PRICE * plan.price, limit)
        kept = pool.choose(plan.price, limit)
        stalls = 0 if kept.length < best.length - 1 else stalls + 1
        best = min(best, kept, key=lambda choice: (not choice.perfect, choice.length))
    return best
