"""Learn from a few rows how a forward function behaves."""

from dataclasses import dataclass, replace

import numpy as np

from gemfix_captum.masking import Example
from gemfix_plugins.arrays import Floats
from gemfix_plugins.games.noise import (
    REPEATS_TO_DETECT,
    is_noisy,
    noise_level,
)

_BATCH_ROUNDING = 1e-3


@dataclass(frozen=True)
class Behaviour:
    """Whether outputs are random, how many copies a call may hold, and the rows spent to know."""

    noisy: bool
    per_call: int
    rows: int

    def noise(self, example: Example) -> Floats | None:
        """The standard deviation of one of the example's values, if the model is random."""
        if not self.noisy:
            return None
        level = noise_level(lambda count: _repeat(example, count, self.per_call))
        return level / np.sqrt(example.n_baselines)


def probe(example: Example, per_call: int | None) -> Behaviour:
    """Choose `per_call` if it is not given: a large batch if that changes no output, else 1."""
    if per_call is not None:
        noisy = is_noisy(lambda count: _repeat(example, count, per_call))
        return Behaviour(noisy, per_call, REPEATS_TO_DETECT)
    alone = _repeat(example, REPEATS_TO_DETECT, 1)
    noisy = is_noisy(lambda count: alone)
    safe = _takes_batches(example, alone[0], noisy)
    most = example.forward.most_copies(example.inputs)
    return Behaviour(noisy, most if safe else 1, REPEATS_TO_DETECT + 2)


def _repeat(example: Example, count: int, per_call: int) -> Floats:
    return _outputs(example, [True] * count, per_call)


def _outputs(example: Example, present: list[bool], per_call: int) -> Floats:
    """The outputs for the input itself, or for its first baseline."""
    first = replace(example, baselines=tuple(rows[:1] for rows in example.baselines))
    coalitions = np.repeat(np.array(present)[:, None], len(example.players.ids), axis=1)
    return first.outputs(coalitions, per_call)[:, 0]


def _takes_batches(example: Example, alone: Floats, noisy: bool) -> bool:
    # KernelShap passes one row at a time, so a function written for it may fail in any way on
    # two, as LLMAttribution's does, or may let one row change another's output.
    try:
        pair = _outputs(example, [False, True], 2)
    except Exception:
        return False
    if pair[1].shape != alone.shape:
        return False
    return noisy or bool(np.abs(pair[1] - alone).max() <= _BATCH_ROUNDING * np.abs(pair).max())
