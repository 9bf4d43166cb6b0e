"""Which players lie side by side in the input."""

import numpy as np

from gemfix_plugins.arrays import Indices


def touching(layout: Indices) -> Indices:
    """``(pairs, 2)``: the players that share an edge in `layout`, each pair in both orders.

    >>> touching(np.array([[0, 0], [1, 1]])).tolist()
    [[0, 1], [1, 0]]
    """
    count, codes = layout.max(initial=0) + 1, [np.zeros(0, np.intp)]
    for axis in range(layout.ndim):
        along = np.moveaxis(layout, axis, 0)
        differ = along[:-1] != along[1:]
        first, second = along[:-1][differ], along[1:][differ]
        codes += [first * count + second, second * count + first]
    return np.column_stack(np.divmod(np.unique(np.concatenate(codes)), count))
