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
    """

    values: Floats
    std: Floats | None
    base: Floats
    route: str
    fits: Sequence[Fit]
    evaluated: Floats
    known: Evaluations | None
    provisional: bool = False


def adding_up(values: Floats, totals: Floats) -> Floats:
    """`values` with what they lack of `totals` shared out by size."""
    shares = np.abs(values) + ~values.any(0)
    return values + shares / shares.sum(0) * (totals - values.sum(0))
