"""How long each method takes to reach one error."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from time import process_time
from typing import NamedTuple

import numpy as np

from gemfix_bench.methods import OURS, global_seed
from gemfix_bench.scores import FLOOR, geometric_mean, relative_error
from gemfix_bench.timing.clock import uninterrupted
from gemfix_bench.units import Record
from gemfix_plugins.arrays import Floats

Runner = Callable[[int, slice], Floats]
"""Builds an explainer, and gives ``(examples, players)`` for a budget and some of the examples."""

FEWEST_EVALUATIONS = 16


class Lap(NamedTuple):
    budget: float
    error: float
    seconds: float


@dataclass(frozen=True)
class Race:
    """The error of the first of `peers` at `budget` is the one to reach.

    `truth_error` is the truth's own relative error.
    """

    ours: Runner
    peers: Mapping[str, Runner]
    budget: int
    truth: Floats
    truth_error: float = 0.0
    fewest_evaluations: int = FEWEST_EVALUATIONS

    def run(self) -> list[Record]:
        """A record per method, with its evaluations and its seconds per example."""
        reached = self.of_peers()
        target = next(iter(reached.values())).error
        reached[OURS] = self.of_ours(target)
        return [
            {"method": name, "truth's error": self.truth_error, **lap._asdict()}
            for name, lap in reached.items()
        ]

    def of_peers(self) -> dict[str, Lap]:
        firsts = {name: self._first_lap(peer, self.budget) for name, peer in self.peers.items()}
        target = next(iter(firsts.values())).error
        return {
            name: _extended(lap, target)
            if lap.error >= target and not np.isclose(lap.error, FLOOR)
            else self._search(self.peers[name], lap, target, self._one_ordering)
            for name, lap in firsts.items()
        }

    def of_ours(self, target: float) -> Lap:
        first = self._first_lap(self.ours, max(self.budget // 8, FEWEST_EVALUATIONS))
        return self._search(self.ours, first, target, self.fewest_evaluations)

    @property
    def _one_ordering(self) -> int:
        """The least budget that every peer takes."""
        return 2 * self.truth.shape[1] + 2

    def _first_lap(self, runner: Runner, budget: int) -> Lap:
        with global_seed(0):
            runner(min(budget, self._one_ordering), slice(1))  # imports and compilation
        return self._lap(runner, budget)

    def _lap(self, runner: Runner, budget: int) -> Lap:
        with global_seed(0), uninterrupted():
            started = process_time()
            values = runner(budget, slice(None))
            seconds = (process_time() - started) / len(values)
        return Lap(budget, geometric_mean(map(relative_error, values, self.truth)), seconds)

    def _search(self, runner: Runner, lap: Lap, target: float, least: int) -> Lap:
        """Halve or double the budget until two laps lie on either side of the target."""
        step = 0.5 if lap.error <= target else 2
        while least <= (budget := int(lap.budget * step)) <= 8 * self.budget:
            previous, lap = lap, self._lap(runner, budget)
            if (lap.error <= target) != (previous.error <= target):
                share = np.log(target / previous.error) / np.log(lap.error / previous.error)
                return Lap(*np.power(previous, 1 - share) * np.power(lap, share))
        return lap if lap.error <= target else _extended(lap, target)


def _extended(lap: Lap, target: float) -> Lap:
    """A mean of independent draws needs four times as many for half the error."""
    factor = (lap.error / target) ** 2
    return Lap(lap.budget * factor, target, lap.seconds * factor)
