"""Linear interpolation between bins, and its transpose."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from gemfix_plugins.arrays import Floats, Indices


class Interpolation(NamedTuple):
    """Interpolation weights: for each position, the bin before it and the share of the next."""

    bins: Indices
    shares: Floats

    @classmethod
    def at(cls, positions: Floats) -> Self:
        bins = positions.astype(np.intp)
        return cls(bins, positions - bins)

    def apply(self, values: Floats) -> Floats:
        """Interpolate along the last axis of `values`."""
        before = values.take(self.bins, -1, mode="clip")
        found = values.take(self.bins + 1, -1, mode="clip")
        found -= before
        found *= self.shares
        found += before
        return found

    def transpose(self, size: int, weights: Floats | float = 1.0) -> Floats:
        """The total of `weights` that falls on each bin."""
        onward = self.shares * weights
        totals = np.bincount(self.bins, weights - onward, size).astype(float)
        totals[1:] += np.bincount(self.bins, onward, size)[:-1]
        return totals


class PackedArrays:
    """Vectors or tables laid end to end, so that one call interpolates them all."""

    def __init__(self, arrays: Sequence[Floats]) -> None:
        self._values = np.concatenate([*(array.ravel() for array in arrays), [0.0]])
        self._starts = np.cumsum([0, *(array.size for array in arrays)])[:-1, None]
        self._widths = np.array([array.shape[-1] for array in arrays], np.intp)[:, None]

    def linear(self, weights: Interpolation) -> Floats:
        return Interpolation(weights.bins + self._starts, weights.shares).apply(self._values)

    def bilinear(self, rows: Interpolation, columns: Interpolation) -> Floats:
        upper = rows.bins * self._widths + self._starts + columns.bins
        near = Interpolation(upper, columns.shares).apply(self._values)
        far = Interpolation(upper + self._widths, columns.shares).apply(self._values)
        return near + rows.shares * (far - near)
