"""Choose among candidate rules by stepwise least squares and a description length."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import comb, log

import numpy as np
from scipy.linalg.blas import dger

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.gemfix.sparse.least_squares import DEPENDENT, orthonormalise
from gemfix_plugins.gemfix.sparse.rules import Literals, Rule

_EVIDENCE = 8.0


@cache
def rule_cost(order: int, n_literals: int) -> float:
    """Twice the nats that name one rule of this order, and a margin against chance."""
    return 2 * log(comb(n_literals, order)) + 2 * log(max(order - 1, 1)) + _EVIDENCE


@dataclass(frozen=True)
class Choice:
    rules: list[Rule]
    residual: Floats
    length: float
    perfect: bool


class Regression:
    """Least squares on rules, beside `free` rows that are always in the fit."""

    def __init__(self, literals: Literals, free: Floats, values: Floats, rounding: float) -> None:
        kept, whitener = orthonormalise(free)
        self.literals = literals
        self.basis = whitener @ free[kept]
        self.target = self._outside(self._outside(values))
        self.freedom = len(values) - len(kept)
        self.floor = max(len(values) * rounding**2, 1e-13 * self.target @ self.target, 1e-300)

    def _outside(self, vector: Floats) -> Floats:
        return vector - (self.basis @ vector) @ self.basis

    def choose(
        self, start: Sequence[Rule], offered: Sequence[Rule], discounts: Sequence[float], limit: int
    ) -> list[Choice]:
        pool = list(dict.fromkeys([*start, *offered]))
        single = self.literals.rows(pool)
        rows = single.astype(float)
        shared = rows @ self.basis.T
        products = rows @ self.target
        table = np.empty((len(pool) + 1,) * 2, order="F")
        table[:-1, :-1] = single @ single.T - shared @ shared.T
        table[-1] = table[:, -1] = np.r_[products, self.target @ self.target]
        costs = np.array([rule_cost(len(rule), len(self.literals)) for rule in pool])
        chosen = np.zeros(len(pool), bool)
        for position in range(len(start)):
            if table[position, position] > DEPENDENT:
                _sweep(table, chosen, position)
        choices = []
        for discount in discounts:
            self._descend(table, chosen, costs * discount, limit)
            residual = self._outside(self.target - table[:-1, -1][chosen] @ rows[chosen])
            error = residual @ residual
            length = len(residual) * log(
                max(error, self.floor) / max(self.freedom - chosen.sum(), 1)
            )
            rules = [pool[position] for position in np.flatnonzero(chosen)]
            choices.append(
                Choice(rules, residual, length + costs[chosen].sum(), error <= self.floor)
            )
        return choices

    def _descend(self, table: Floats, chosen: Masks, costs: Floats, limit: int) -> None:
        """Add or drop the one rule that shortens the description most, until none does."""
        for _ in range(4 * limit):
            size, pivots, error = (
                chosen.sum(),
                table.diagonal()[:-1],
                max(table[-1, -1], self.floor),
            )
            allowed = chosen | ((pivots > DEPENDENT) & (size < limit))
            errors = table[-1, -1] - table[:-1, -1] ** 2 / np.where(allowed, pivots, np.inf)
            spare = self.freedom - size - 1 + chosen
            changes = spare * np.log(np.maximum(errors, self.floor) / error) + np.where(
                chosen, -costs, costs
            )
            best = int(changes.argmin())
            if changes[best] >= 0:
                return
            _sweep(table, chosen, best)


def _sweep(table: Floats, chosen: Masks, position: int) -> None:
    """Move one column into or out of the fit, in place. The last column holds the weights."""
    column, pivot = table[:, position].copy(), table[position, position]
    dger(-1 / pivot, column, column, a=table, overwrite_a=True)
    table[position] = table[:, position] = column / abs(pivot)
    table[position, position] = -1 / pivot
    chosen[position] ^= True
