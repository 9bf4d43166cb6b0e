"""Whether two sets of a model's outputs are the same, as far as its arithmetic can tell."""

from collections.abc import Callable

import numpy as np

from gemfix_plugins.arrays import Floats

NEGLIGIBLE = 1e-3
"""As a share of an output's range. Rounding inside a deep float32 network stays well below it."""

UNCHANGED = 1e-5
"""The same, for the same inputs in the same batch, in another process or on another machine."""

_MOST_REPEATS = 8
_FEWEST_REPEATS = 3  # noise in steps, such as an accuracy's, may spare one or two
_ROUNDINGS = 16
_STANDARD_DEVIATIONS = 8


def agree(
    first: Floats,
    second: Floats,
    *,
    among: Floats | None = None,
    noise: Floats | float | None = None,
    share: Floats | float = NEGLIGIBLE,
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
    is_single = (np.frexp(seen)[0] * 2**24 % 1 == 0).all(0) & (seen % 1 != 0).any(0)
    epsilon = np.where(is_single, np.finfo(np.float32).eps, np.finfo(float).eps)
    slack = share * np.ptp(seen, 0) + _ROUNDINGS * epsilon * np.abs(seen).max(0)
    slack += _STANDARD_DEVIATIONS * (0 if noise is None else noise)
    return bool((np.abs(first - second) <= slack).all())


def answers_as_before(
    saved: Floats,
    fresh: Floats,
    ask: Callable[[], Floats],
    *,
    noise: Floats | None = None,
    share: Floats | float = UNCHANGED,
) -> bool:
    """Whether `fresh` answers are the `saved` ones, up to rounding and the model's own noise.

    If they seem not to be, `ask` repeats them for as long as noise might be the cause.
    """
    repeats = [fresh]
    while not agree(saved, fresh, noise=noise, share=share):
        if len(repeats) > _MOST_REPEATS or saved.shape != fresh.shape:
            return False
        repeats.append(ask())
        noise = np.std(np.subtract(repeats, fresh), axis=0).max(0)
        if len(repeats) > _FEWEST_REPEATS and not noise.any():
            return False
    return True
