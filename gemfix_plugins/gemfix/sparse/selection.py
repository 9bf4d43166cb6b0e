"""Choose among candidate rules by stepwise least squares and a description length."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import comb, log

import numpy as np
from scipy.linalg.blas import dger

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gemfix.sparse import tuning
from gemfix_plugins.gemfix.sparse.least_squares import DEPENDENT, orthonormalise
from gemfix_plugins.gemfix.sparse.rules import Literals, Rule
from gemfix_plugins.gemfix.sparse.screening import rounding_error

_SWEEP_PRECISION = 1e-13


@cache
def description_length(order: int, n_literals: int) -> float:
    """Twice the nats that describe one rule: its order, then its literals."""
    return 2 * log(max(order - 1, 1)) + 2 * log(comb(n_literals, order))


@dataclass(frozen=True, eq=False)
class Choice:
    """Rules, their weighted residual, the description length, and whether the fit is exact."""

    rules: list[Rule]
    residual: Floats
    length: float
    perfect: bool


class Regression:
    """What is left of the values beside the `free` rows, which are in every fit.

    Each coalition's error is multiplied by its `emphasis`, which is at most one.
    """

    def __init__(self, literals: Literals, free: Floats, values: Floats, emphasis: Floats) -> None:
        self.literals, self.emphasis = literals, emphasis
        kept, whitener = orthonormalise(free * emphasis)
        self.basis = whitener @ (free[kept] * emphasis)
        self.degrees_of_freedom = len(values) - len(kept)
        centred = (values - np.median(values)) / (np.ptp(values) or 1)
        self.target = self.outside(self.outside(centred * emphasis))
        rounding = rounding_error(values) / np.ptp(values) if np.ptp(values) else 1
        self.floor = max(
            rounding**2 * emphasis @ emphasis, _SWEEP_PRECISION * self.target @ self.target
        )

    def outside(self, vector: Floats) -> Floats:
        return vector - (self.basis @ vector) @ self.basis


class Pool:
    """Candidates, with `start` in the fit. Their Gram matrix is swept as rules come and go."""

    def __init__(self, regression: Regression, start: list[Rule], offered: Sequence[Rule]) -> None:
        self._regression = regression
        self._rules = list(dict.fromkeys([*start, *offered]))
        self._rows = regression.literals.rows(self._rules) * regression.emphasis
        bordered = np.vstack([self._rows, regression.target])
        shared = bordered @ regression.basis.T
        self._table = (bordered @ bordered.T - shared @ shared.T).T
        n_literals = len(regression.literals)
        self._costs = tuning.MARGIN + np.array(
            [description_length(len(r), n_literals) for r in self._rules]
        )
        self._chosen = np.zeros(len(self._rules), bool)
        for position in range(len(start)):
            if self._table[position, position] > DEPENDENT:
                self._sweep(position)

    def choose(self, price: float, limit: int) -> Choice:
        """Add or drop the rule that helps most until none does, at `price` times each cost."""
        table, chosen, floor = self._table, self._chosen, self._regression.floor
        for _ in range(4 * limit):
            size, pivots, error = chosen.sum(), table.diagonal()[:-1], table[-1, -1]
            movable = chosen | ((pivots > DEPENDENT) & (size < limit))
            errors = error - table[:-1, -1] ** 2 / np.where(movable, pivots, np.inf)
            spare = self._regression.degrees_of_freedom - size - 1 + chosen
            changes = spare * np.log(np.maximum(errors, floor) / max(error, floor))
            changes += np.where(chosen, -price, price) * self._costs
            if changes.min() >= 0:
                break
            self._sweep(int(changes.argmin()))
        return self._choice(price)

    def _choice(self, price: float) -> Choice:
        regression, chosen = self._regression, self._chosen
        fitted = self._table[:-1, -1][chosen] @ self._rows[chosen]
        residual = regression.outside(regression.target - fitted)
        error = max(residual @ residual, regression.floor)
        variance = error / max(regression.degrees_of_freedom - chosen.sum(), 1)
        return Choice(
            rules=[self._rules[position] for position in np.flatnonzero(chosen)],
            residual=residual * regression.emphasis,
            length=len(residual) * log(variance) + price * self._costs[chosen].sum(),
            perfect=error == regression.floor,
        )

    def _sweep(self, position: int) -> None:
        """Move one rule into or out of the fit. The last column then holds the weights."""
        table = self._table
        column, pivot = table[:, position].copy(), table[position, position]
        dger(-1 / pivot, column, column, a=table, overwrite_a=True)
        table[position] = table[:, position] = column / abs(pivot)
        table[position, position] = -1 / pivot
        self._chosen[position] ^= True
