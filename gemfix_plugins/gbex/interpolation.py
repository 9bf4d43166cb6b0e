"""Linear interpolation between slots, and its transpose."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from gemfix_plugins.arrays import Floats, Indices


class Spots(NamedTuple):
    """Positions among slots, each as the slot before it and the share of the way to the next."""

    slots: Indices
    shares: Floats

    @classmethod
    def at(cls, positions: Floats) -> Self:
        slots = positions.astype(np.intp)
        return cls(slots, positions - slots)

    def look_up(self, values: Floats) -> Floats:
        """Interpolate along the last axis of `values`."""
        before = values.take(self.slots, -1, mode="clip")
        found = values.take(self.slots + 1, -1, mode="clip")
        found -= before
        found *= self.shares
        found += before
        return found

    def spread(self, size: int, weights: Floats | float = 1.0) -> Floats:
        """The total of `weights` that falls on each slot."""
        onward = self.shares * weights
        totals = np.bincount(self.slots, weights - onward, size).astype(float)
        totals[1:] += np.bincount(self.slots, onward, size)[:-1]
        return totals


class Shelf:
    """Vectors or tables laid end to end, to be read all at once with one row of spots for each."""

    def __init__(self, arrays: Sequence[Floats]) -> None:
        self._values = np.concatenate([*(array.ravel() for array in arrays), [0.0]])
        self._starts = np.cumsum([0, *(array.size for array in arrays)])[:-1, None]
        self._widths = np.array([array.shape[-1] for array in arrays], np.intp)[:, None]

    def linear(self, spots: Spots) -> Floats:
        return Spots(spots.slots + self._starts, spots.shares).look_up(self._values)

    def bilinear(self, rows: Spots, columns: Spots) -> Floats:
        upper = rows.slots * self._widths + self._starts + columns.slots
        near = Spots(upper, columns.shares).look_up(self._values)
        far = Spots(upper + self._widths, columns.shares).look_up(self._values)
        return near + rows.shares * (far - near)
