"""Learn from a few rows how a forward function behaves."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from torch import nn

from gemfix_captum.masking import Example
from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games.noise import REPEATS_TO_DETECT, is_noisy, noise_level

_BATCH_ROUNDING = 1e-3


def warn_if_normalising_in_training(model: Any) -> None:
    """Such a layer is not random, so no probe would tell it from a function that scales a batch."""
    layers = model.modules() if isinstance(model, nn.Module) else ()
    if any(layer.training and getattr(layer, "track_running_stats", False) for layer in layers):
        warnings.warn(
            "The model has BatchNorm layers in training mode. They will normalise each masked copy "
            "by itself, and their running statistics will change. Call model.eval() first.",
            stacklevel=2,
        )


class Habits(NamedTuple):
    is_noisy: bool
    has_one_output: bool
    copies_per_call: int
    copies_spent: int


@dataclass(frozen=True)
class Probe:
    """Two complementary masked copies of an example, against its first baseline.

    Masked copies show more than the input does: a baseline that is redrawn on every call, or a
    function that scales by its whole batch.
    """

    example: Example
    pair: Masks

    @classmethod
    def of(cls, example: Example, *, may_mix: bool) -> "Probe":
        first = replace(example, baselines=tuple(rows[:1] for rows in example.baselines))
        half = np.ones(len(first.players.ids), bool)
        half[np.flatnonzero(first.differing_players())[1::2]] = not may_mix
        return cls(first, np.array([half, ~half]))

    def learn(self, per_call: int | None) -> Habits:
        """Unless `per_call` is given it is a large batch if that changes no output, and else 1."""
        repeats, spent = self._repeat(REPEATS_TO_DETECT, per_call or 1), REPEATS_TO_DETECT
        noisy = is_noisy(lambda count: repeats)
        if per_call is None:
            alone = np.concatenate([repeats[:1], self._outputs(self.pair[1:], 1)])
            most = self.example.forward.most_copies(self.example.inputs)
            per_call, spent = most if self._takes_batches(alone, noisy) else 1, spent + 3
        return Habits(noisy, repeats.ndim == 1, per_call, spent)

    def noise(self, per_call: int) -> Floats:
        """The standard deviation of each output."""
        return noise_level(lambda count: self._repeat(count, per_call))

    def _repeat(self, count: int, per_call: int) -> Floats:
        return self._outputs(self.pair[[0] * count], per_call)

    def _outputs(self, coalitions: Masks, per_call: int) -> Floats:
        return self.example.outputs(coalitions, per_call)[:, 0]

    def _takes_batches(self, alone: Floats, noisy: bool) -> bool:
        # KernelShap passes one row at a time, so a function written for it may fail in any way on
        # two, as LLMAttribution's does.
        try:
            together = self._outputs(self.pair, 2)
        except Exception:
            return False
        tolerance = np.inf if noisy else _BATCH_ROUNDING * np.abs(alone).max()
        return together.shape == alone.shape and bool(np.abs(together - alone).max() <= tolerance)
