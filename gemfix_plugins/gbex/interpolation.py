"""Linear interpolation between slots, and its transpose."""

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
        before = values.take(self.slots)
        return before + self.shares * (values.take(self.slots + 1, mode="clip") - before)

    def spread(self, size: int, weights: Floats | float = 1.0) -> Floats:
        """The total of `weights` that falls on each slot."""
        onward = self.shares * weights
        totals = np.bincount(self.slots, weights - onward, size)
        totals[1:] += np.bincount(self.slots, onward, size)[:-1]
        return totals


def look_up_pair(table: Floats, rows: Spots, columns: Spots) -> Floats:
    """Bilinear interpolation in a table."""
    upper = rows.slots * table.shape[1] + columns.slots
    lower = np.minimum(upper + table.shape[1], table.size - 1)
    near, far = (Spots(start, columns.shares).look_up(table) for start in (upper, lower))
    return near + rows.shares * (far - near)
