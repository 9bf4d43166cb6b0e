"""A model input is known by its example, the imputer's draw, and the players that are absent."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemfix_plugins.arrays import Indices, Masks

Keys = NDArray[np.uint8]
"""A row of bytes for each input: its example, its draw, and a bit for each absent player."""

_POSITION = np.dtype("<u4")
_BITS_START = 2 * _POSITION.itemsize


class KeyFields(NamedTuple):
    coalitions: Masks
    draws: Indices
    examples: Indices


def keys_of(
    absent: NDArray[np.uint8], draws: Indices | int = 0, examples: Indices | int = 0
) -> Keys:
    """`absent` holds the players' bits, as ``np.packbits`` gives them."""
    positions = np.empty((len(absent), 2), _POSITION)
    positions[:, 0], positions[:, 1] = examples, draws
    return np.hstack([positions.view(np.uint8), absent])


def read_keys(keys: Keys, n_players: int) -> KeyFields:
    examples, draws = keys[:, :_BITS_START].copy().view(_POSITION).astype(np.intp).T
    return KeyFields(
        np.unpackbits(keys[:, _BITS_START:], axis=1, count=n_players) == 0, draws, examples
    )


def count_absent(keys: Keys) -> Indices:
    return np.bitwise_count(keys[:, _BITS_START:]).sum(1, dtype=np.intp)


def sortable(keys: Keys) -> np.ndarray:
    return np.ascontiguousarray(keys).view(f"S{keys.shape[1]}").ravel()
