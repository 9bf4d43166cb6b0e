"""What solvers and routes hand back. All numbers here cover the active players only."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gemfix.evaluations import Evaluations
from gemfix_plugins.results import Fit


class Estimate(NamedTuple):
    """Shapley values, their standard errors and the base value, with the solver's name."""

    values: Floats
    std: Floats
    base: Any
    solver: str


class Answer(NamedTuple):
    """The numbers of a result, with a last axis for the outputs.

    Attributes
    ----------
    evaluated
        What the model gave, with a first axis for the evaluations. Strata have a second.
    known
        The evaluations, if they are of the whole game.
    provisional
        Whether it rests on an exact fit of too few coalitions to have exposed an ordinary rule.
    error_draws
        As in `Result`.
    evaluations, background
        What it cost and what it is against, unless `evaluated` and the game's context say so.
    """

    values: Floats
    std: Floats | None
    base: Floats
    route: str
    fits: Sequence[Fit]
    evaluated: Floats
    known: Evaluations | None
    provisional: bool = False
    error_draws: Floats | None = None
    evaluations: int | None = None
    background: str | None = None

    @property
    def cost(self) -> int:
        return self.evaluations or len(self.evaluated)


def adding_up(values: Floats, totals: Floats) -> Floats:
    """`values` with what they lack of `totals` shared out by size."""
    shares = np.abs(values) + ~values.any(0)
    return values + shares / shares.sum(0) * (totals - values.sum(0))


def with_length(draws: Floats, std: Floats) -> Floats:
    """``(players, draws)`` with this root mean square. An error that none shows is in them all."""
    draws = draws + ~draws.any(1, keepdims=True)
    draws = draws / np.abs(draws).max(1, keepdims=True)
    return draws * (std / np.sqrt(np.mean(draws**2, axis=1)))[:, None]
