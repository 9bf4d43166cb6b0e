"""Which of a game's outputs need a fit of their own, and in what unit."""

from typing import NamedTuple, Self

import numpy as np

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.games.population import event_height
from gemfix_plugins.gemfix.evaluations import leading_outputs
from gemfix_plugins.gemfix.sparse import rounding_error

_INSPECTED_VALUES = 256


class Scale(NamedTuple):
    """A power of two near one output's range. Its `spread` and `rounding` are in that unit."""

    unit: float
    spread: float
    rounding: float


class Outputs(NamedTuple):
    """Each output is its leader, in the leader's unit, times a factor and plus a constant."""

    leaders: Indices
    factors: Floats
    distinct: dict[int, Scale]

    @classmethod
    def of(cls, values: Floats) -> Self:
        """From ``(outputs, n)``."""
        inspected = values[:, :: values.shape[1] // _INSPECTED_VALUES | 1]
        leaders, factors = np.arange(len(values)), np.ones(len(values))
        # Outputs that move together may yet part where they were not inspected.
        if len(values) > 1 and (leading_outputs(inspected.T)[0] != leaders).any():
            leaders, factors = leading_outputs(values.T)
        distinct = {}
        for leader in dict.fromkeys(leaders.tolist()):
            low, high = values[leader].min(), values[leader].max()
            unit = 2.0 ** int(np.frexp(high - low)[1])
            rounding = rounding_error(np.append(inspected[leader], (low, high)))
            distinct[leader] = Scale(unit, float(event_height(high - low)) / unit, rounding / unit)
        return cls(leaders, factors * [distinct[k].unit for k in leaders.tolist()], distinct)
