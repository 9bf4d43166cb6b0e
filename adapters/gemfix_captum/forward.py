"""Call a Captum forward function on copies of one example."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from gemfix_captum import device
from gemfix_captum.arguments import Target, Tensors
from gemfix_captum.device import Batch, Device
from gemfix_plugins.games.imputer import CELLS_IN_CACHE

# The most cells, and copies, in one call. An accelerator's are about 100 images or 32,000 tokens.
ON_CPU, ON_ACCELERATOR = (CELLS_IN_CACHE, 1024), (2**24, 2**16)
CELLS_PER_TOKEN = 512  # an integer input is usually embedded, and costs what its vector does


@dataclass(frozen=True)
class Forward:
    """A forward function with one example's target and extra arguments.

    Attributes
    ----------
    rows, row
        For examples that only work together, how many they are, and whose output is wanted.
    """

    device: Device
    target: Target
    extras: tuple[Any, ...]
    rows: int = 1
    row: int | None = None

    def __call__(self, inputs: Tensors) -> Tensor | np.ndarray:
        """``(copies,)`` or ``(copies, outputs)``, from inputs that stack copies of the example."""
        copies = len(inputs[0]) // self.rows
        output = self.raw(inputs, copies)
        if self.row is not None:
            output = output[self.row, None]
        if copies > 1 and output.shape[:1] != (copies,):
            raise ValueError(f"The forward function got {copies} rows, and gave {output.shape}.")
        try:
            chosen = output[:, *self.target] if self.target else output
        except IndexError as error:
            raise IndexError(
                f"The target {self.target} is not in an output of shape {tuple(output.shape)}."
            ) from error
        outputs = chosen.reshape(copies, -1)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    @property
    def output_name(self) -> str | None:
        """A name for the output that the target picks."""
        return f"output {', '.join(map(str, self.target))}" if self.target else None

    def raw(self, inputs: Tensors, copies: int = 1) -> Tensor | np.ndarray:
        tiled = [copies > 1 and _has_one_row(extra) for extra in self.extras]
        pairs = zip(self.extras, tiled, strict=True)
        extras = [
            extra.repeat_interleave(copies, dim=0) if tile else extra for extra, tile in pairs
        ]
        output = self.device(Batch((*inputs, *extras), (*[True] * len(inputs), *tiled), copies))
        return output if isinstance(output, Tensor) else _as_array(output)

    def most_copies(self, example: Tensors) -> int:
        """How many copies of the example make a batch of moderate size."""
        cells = sum(x.numel() * (1 if x.is_floating_point() else CELLS_PER_TOKEN) for x in example)
        cells += sum(extra.numel() for extra in self.extras if _has_one_row(extra))
        most_cells, most = ON_ACCELERATOR if device.is_accelerated(example[0]) else ON_CPU
        return int(np.clip(most_cells // max(cells, 1), 1, most))


def _as_array(output: Any) -> np.ndarray:
    if isinstance(output, tuple | dict):
        raise TypeError(
            f"The forward function returned a {type(output).__name__}. Wrap it to return one "
            "tensor, as in lambda x: model(x).logits."
        )
    return np.asanyarray(output)


def _has_one_row(extra: Any) -> bool:
    return isinstance(extra, Tensor) and extra.shape[:1] == (1,)
