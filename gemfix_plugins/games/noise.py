"""Notice a model that answers the same input in different ways."""

import warnings
from collections.abc import Callable

import numpy as np

from gemfix_plugins.arrays import Floats

REPEATS_TO_DETECT = 4
REPEATS_TO_MEASURE = 32
_ROUNDING = 1e-4  # float32 models differ by about this much with a row's place in the batch


class NoisyModelWarning(UserWarning):
    """The model gives different outputs for the same input."""


def is_noisy(repeat: Callable[[int], Floats], count: int = REPEATS_TO_DETECT) -> bool:
    """Whether ``repeat(n)``, the outputs for n copies of one input, vary. Warns if they do."""
    outputs = repeat(count)
    noisy = bool(np.ptp(outputs, axis=0).max() > _ROUNDING * np.abs(outputs).max())
    if noisy:
        warnings.warn(
            "The model gives different outputs for the same input. If it is a network with "
            "dropout, call model.eval() first. The error bars include this noise.",
            NoisyModelWarning,
            stacklevel=2,
        )
    return noisy


def noise_level(repeat: Callable[[int], Floats]) -> Floats:
    """The standard deviation of each output over copies of one input."""
    return repeat(REPEATS_TO_MEASURE).reshape(REPEATS_TO_MEASURE, -1).std(0, ddof=1)
