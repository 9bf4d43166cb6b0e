"""Background rows that all coalitions share, and what makes them stand for the whole."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games.outputs import Link

ERROR_DRAWS = 12


@dataclass(frozen=True, eq=False)
class Sample:
    """The draws of an imputer that are in use.

    Attributes
    ----------
    weights
        Each draw's share of the background. A rare, far-out row stands for fewer than the others.
    unsampled
        Each draw's sampling variance, as a share of what a row drawn at random from an endless
        background would have. It is zero for one that stands for itself.
    effects
        ``(draws, players, outputs)``, on the link's scale: how far each cell moves the output
        from the whole background's mean. They are a control variate, and make the base value the
        whole background's.
    effect_std
        ``(players, outputs)``: the standard error of their mean, with the sign of the likely error.
    """

    draws: Indices
    weights: Floats
    unsampled: Floats
    effects: Floats
    effect_std: Floats

    def take(self, rows: Indices) -> Self:
        names = ("draws", "weights", "unsampled", "effects")
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def mean(self, outputs: Floats, absent: Masks, link: Link) -> tuple[Floats, Floats | None]:
        """From ``(coalitions, draws, outputs)`` to what `Game.with_errors` gives."""
        effects = np.tensordot(absent, self.effects, (1, 1))
        means = np.average(outputs, 1, self.weights, keepdims=True)
        values = link(means[:, 0]) - np.average(effects, 1, self.weights)
        errors = (absent @ self.effect_std)[:, None]
        if not self.unsampled.any():
            return values, errors if self.effect_std.any() else None
        # Random groups: each of a few subsets of the rows gives one draw of the sampling error.
        deviations = (outputs - means) * link.slope(means) - effects
        deviations -= np.average(deviations, 1, self.weights * self.unsampled, keepdims=True)
        shares = self.weights / self.weights.sum() * np.sqrt(self.unsampled * ERROR_DRAWS)
        groups = np.eye(ERROR_DRAWS)[:, np.arange(len(shares)) % ERROR_DRAWS] * shares
        return values, groups @ deviations + errors
