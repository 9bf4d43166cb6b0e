"""Rules: conjunctions of literals. Literal j says that player j is present, and d + j, absent.

A Möbius term is a rule without absences. With them, a leaf of a tree or an OR is one rule.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np

from gemfix_plugins.arrays import Floats, Masks

Rule = tuple[int, ...]
"""Sorted literals. The empty rule always holds."""


class Literals:
    """Where each literal holds among the coalitions."""

    def __init__(self, coalitions: Masks, *, absences: bool) -> None:
        self.n_rows, self.n_players = coalitions.shape
        holds = np.vstack([coalitions.T, ~coalitions.T]) if absences else coalitions.T
        self.table = np.ascontiguousarray(holds, np.float32)
        self._bits = np.packbits(np.vstack([holds, np.ones(self.n_rows, bool)]), axis=1)

    def __len__(self) -> int:
        return len(self.table)

    def rows(self, rules: Sequence[Rule]) -> np.ndarray:
        """Ones where each rule holds, in single precision, in which their products are exact."""
        longest = max(map(len, rules), default=0)
        padded = np.array([rule + (-1,) * (longest - len(rule)) for rule in rules], np.intp)
        bits = np.bitwise_and.reduce(self._bits[padded.reshape(len(rules), longest)], axis=1)
        return np.unpackbits(bits, axis=1, count=self.n_rows).astype(np.float32)


def shortened(rules: Iterable[Rule]) -> list[Rule]:
    """Each rule without each of its literals in turn."""
    return [short for rule in rules if rule for short in combinations(rule, len(rule) - 1)]


def expand(rule: Rule, n_players: int) -> dict[Rule, int]:
    """A rule's Möbius terms with their signs, from ``absent = 1 - present``."""
    present = tuple(literal for literal in rule if literal < n_players)
    absent = [literal - n_players for literal in rule[len(present) :]]
    return {
        tuple(sorted(present + some)): (-1) ** size
        for size in range(len(absent) + 1)
        for some in combinations(absent, size)
    }


def mobius_terms(rules: Sequence[Rule], weights: Floats, n_players: int) -> dict[Rule, float]:
    """The Möbius coefficients of a weighted sum of rules."""
    totals: dict[Rule, float] = defaultdict(float)
    for rule, weight in zip(rules, weights.tolist(), strict=True):
        for term, sign in expand(rule, n_players).items():
            totals[term] += sign * weight
    return totals
