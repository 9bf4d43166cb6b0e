"""The evaluations that a result rests on."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from gemfix_plugins.arrays import Floats, Masks


class Samples(NamedTuple):
    """Boolean `coalitions` ``(n, players)``, and their `values` ``(n,)`` or ``(n, outputs)``."""

    coalitions: Masks
    values: Floats


@dataclass(frozen=True, eq=False)
class Recorded:
    """Distinct coalitions of the active players, with `outputs` ``(n, outputs)``.

    Attributes
    ----------
    noise
        The standard deviation of each value, if the model answers at random.
    errors
        The draws of `Game.with_errors`, if the game was estimated from a sample.
    """

    coalitions: Masks
    outputs: Floats
    noise: Floats | None = None
    errors: Floats | None = None

    def combined(self, weights: Floats) -> Self:
        """One output that is this weighted sum. Noise is taken to move all outputs together."""
        column = np.asarray(weights, float)[:, None]
        return replace(
            self,
            outputs=self.outputs @ column,
            noise=None if self.noise is None else self.noise @ np.abs(column),
            errors=None if self.errors is None else self.errors @ column,
        )
