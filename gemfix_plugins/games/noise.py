"""Notice a model that answers the same input in different ways."""

import warnings
from collections.abc import Callable

import numpy as np

from gemfix_plugins.arrays import Floats

Repeat = Callable[[int], Floats]
"""The model's outputs for so many copies of one input."""

REPEATS_TO_DETECT = 4
REPEATS_TO_MEASURE = 32
_ROUNDING = 1e-4  # float32 models differ by about this much with a row's place in the batch


class NoisyModelWarning(UserWarning):
    """The model gives different outputs for the same input."""


def is_noisy(*probes: Repeat, count: int = REPEATS_TO_DETECT) -> bool:
    """Whether the outputs of any probe vary. Warns if they do."""
    repeated = (probe(count) for probe in probes)
    noisy = any(np.ptp(found, 0).max() > _ROUNDING * np.abs(found).max() for found in repeated)
    if noisy:
        warnings.warn(
            "The model gives different outputs for the same input. If it is a network with "
            "dropout, call model.eval() first. The error bars include this noise.",
            NoisyModelWarning,
            stacklevel=2,
        )
    return noisy


def noise_level(*probes: Repeat) -> Floats:
    """The standard deviation of each output, at the probe where it is largest."""
    repeated = np.array([probe(REPEATS_TO_MEASURE) for probe in probes])
    return repeated.reshape(len(probes), REPEATS_TO_MEASURE, -1).std(1, ddof=1).max(0)
