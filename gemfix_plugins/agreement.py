"""Whether two sets of a model's outputs are the same, as far as its arithmetic can tell."""

import numpy as np

from gemfix_plugins.arrays import Floats

NEGLIGIBLE = 1e-3
"""As a share of an output's range. Rounding inside a deep float32 network stays well below it."""

_ROUNDINGS = 16
STANDARD_DEVIATIONS = 8


def agree(
    first: Floats,
    second: Floats,
    *,
    among: Floats | None = None,
    noise: Floats | float | None = None,
    share: float = NEGLIGIBLE,
) -> bool:
    """Compare each output, along the first axis, at that output's own scale.

    Parameters
    ----------
    among
        Further outputs, which show that scale.
    noise
        The standard deviation of each output, for a random or a low-precision model.
    share
        The difference to allow, as a share of the output's range.
    """
    if first.shape != second.shape:
        return False
    seen = np.concatenate([first, second] if among is None else [first, second, among])
    return bool((np.abs(first - second) <= allowance(seen, share, noise)).all())


def allowance(seen: Floats, share: float, noise: Floats | float | None) -> Floats:
    """For each output: that share of its range among those `seen`, its rounding and its noise."""
    is_single = (np.frexp(seen)[0] * 2**24 % 1 == 0).all(0) & (seen % 1 != 0).any(0)
    epsilon = np.where(is_single, np.finfo(np.float32).eps, np.finfo(float).eps)
    slack = share * np.ptp(seen, 0) + _ROUNDINGS * epsilon * np.abs(seen).max(0)
    return slack + STANDARD_DEVIATIONS * (0 if noise is None else noise)
