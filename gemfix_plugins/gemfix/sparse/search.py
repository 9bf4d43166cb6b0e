"""The search: propose rules from the residual, choose among them, and repeat."""

from dataclasses import dataclass

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.gemfix.sparse.evaluations import rounding_error
from gemfix_plugins.gemfix.sparse.proposals import beam, neighbours
from gemfix_plugins.gemfix.sparse.rules import Literals, Rule
from gemfix_plugins.gemfix.sparse.selection import Choice, Regression

DISCOUNT = 0.4
KEEP = 16
NEAR = 64
STEP = 16


@dataclass(frozen=True)
class Effort:
    """How hard to look: the most rules to fit, and the beam's width after each fruitless round."""

    limit: int
    widths: tuple[int, ...]
    absences: bool = False


def search(coalitions: Masks, values: Floats, effort: Effort) -> tuple[list[Rule], bool]:
    """The best rules found, main effects included, and whether they fit to rounding.

    Every main effect is fitted if the rows allow it. If rows are scarce, another search selects
    them like any other rule, and the shorter description wins.
    """
    n_rows, n_players = coalitions.shape
    literals = Literals(coalitions, absences=effort.absences)
    singles: list[Rule] = [(player,) for player in range(n_players)]
    starts = [singles] * (n_rows > 1.25 * n_players + 4) + [[]] * (n_rows < 4 * n_players + 4)
    # Terms not yet found add up to a trend in size, which any large rule would seem to explain.
    trends = np.vander(2 * coalitions.mean(1) - 1, min(n_players // 3, n_rows // 8, 3) + 1).T
    found = []
    for mains in starts:
        free = np.vstack([trends, literals.rows(mains) - 0.5])
        best = _improve(
            Regression(literals, free, values - np.median(values), rounding_error(values)), effort
        )
        found.append((not best.perfect, best.length + 2 * len(mains), mains + best.rules))
        if best.perfect:
            break
    imperfect, _, rules = min(found)
    return rules, not imperfect


def _improve(regression: Regression, effort: Effort) -> Choice:
    literals = regression.literals
    limit = min(effort.limit, regression.freedom // 3)
    best = loose = regression.choose([], [()], [1], 0)[0]
    stalls = 0
    while stalls < len(effort.widths) and not best.perfect:
        offered = beam(literals, loose.residual, effort.widths[stalls], KEEP)
        offered += neighbours(literals, loose.rules, loose.residual, NEAR)
        loose, strict = regression.choose(
            loose.rules, best.rules + offered, [DISCOUNT, 1], min(limit, len(best.rules) + STEP)
        )
        stalls = 0 if strict.length < best.length - GAIN else stalls + 1
        best = min(best, strict, key=lambda choice: choice.length)
    return best


GAIN = 1
