"""Read the many forms that Captum allows for inputs, baselines, masks and targets."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor

Tensors = tuple[Tensor, ...]
Target = tuple[Any, ...]
"""An index into one example's output; empty for all of it."""


def as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def read_inputs(inputs: Any) -> Tensors:
    tensors = as_tuple(inputs)
    if not tensors or not all(isinstance(tensor, Tensor) for tensor in tensors):
        kinds = [type(tensor).__name__ for tensor in tensors]
        raise TypeError(f"inputs must be a tensor or a tuple of tensors, got {kinds}.")
    lengths = {len(tensor) if tensor.ndim else 0 for tensor in tensors}
    if len(lengths) > 1 or lengths == {0}:
        raise ValueError(
            "Every input needs a first axis with the same number of examples, at least one. "
            f"Got the shapes {[tuple(tensor.shape) for tensor in tensors]}."
        )
    return tuple(tensor.detach() for tensor in tensors)


def read_baselines(baselines: Any, inputs: Tensors) -> Tensors:
    """One tensor per input, with its axes, device and dtype, and all of the same length."""
    given = 0 if baselines is None else baselines
    parts = _one_per_input(given if isinstance(given, tuple) else (given,) * len(inputs), inputs)
    tensors = [
        _with_axes_of(cast_like(part, tensor), tensor, "baseline")
        for part, tensor in zip(parts, inputs, strict=True)
    ]
    lengths = {len(tensor) for tensor in tensors}
    if len(lengths - {1}) > 1 or 0 in lengths:
        raise ValueError(
            "Each input's baseline needs one row, or as many as the others. "
            f"Got {[len(tensor) for tensor in tensors]} rows."
        )
    return tuple(tensor.expand(max(lengths), *tensor.shape[1:]) for tensor in tensors)


@dataclass(frozen=True)
class Players:
    """The distinct ids of a feature mask, in order, and each cell's position among them.

    `cells` has one tensor per input, which broadcasts against it.
    """

    ids: Tensor
    cells: Tensors

    @property
    def span(self) -> int:
        """How many features Captum counts: every id from the lowest to the highest."""
        return int(self.ids[-1] - self.ids[0]) + 1 if len(self.ids) else 0

    @property
    def all_have_cells(self) -> bool:
        """False for an example whose own mask lacks an id that another example's has."""
        return len(torch.cat([cells.flatten().cpu() for cells in self.cells]).unique()) == len(
            self.ids
        )

    def of(self, example: int) -> "Players":
        return Players(self.ids, select(self.cells, example))


def read_players(feature_mask: Any, inputs: Tensors) -> Players:
    if feature_mask is None:
        sizes = [tensor[0].numel() for tensor in inputs]
        runs = torch.arange(sum(sizes)).split(sizes)
        feature_mask = tuple(run.reshape(x.shape[1:]) for run, x in zip(runs, inputs, strict=True))
    masks = []
    for given, tensor in zip(_one_per_input(as_tuple(feature_mask), inputs), inputs, strict=True):
        mask = _with_axes_of(torch.as_tensor(given), tensor, "feature_mask")
        if len(mask) not in (1, len(tensor)):
            raise ValueError(
                f"The feature_mask has {len(mask)} rows. It needs one, or one for each of the "
                f"{len(tensor)} examples."
            )
        if (fractional := mask.long() != mask).any():
            raise ValueError(
                f"The ids in feature_mask must be whole numbers, got {mask[fractional][0]:g}."
            )
        masks.append(mask.long().contiguous())
    ids = torch.cat([mask.flatten().cpu() for mask in masks]).unique()
    cells = (
        torch.searchsorted(ids.to(tensor.device), mask.to(tensor.device))
        for mask, tensor in zip(masks, inputs, strict=True)
    )
    return Players(ids, tuple(cells))


def read_targets(target: Any, n_examples: int) -> list[Target]:
    """Each example's index into its output."""
    if isinstance(target, Tensor | np.ndarray):
        target = target.item() if np.prod(target.shape) == 1 else target.tolist()
    targets = target if isinstance(target, list) else [target] * n_examples
    if len(targets) != n_examples:
        raise ValueError(f"Got {len(targets)} targets for {n_examples} examples.")
    return [() if entry is None else tuple(map(_index, as_tuple(entry))) for entry in targets]


def select(tensors: Tensors, example: int) -> Tensors:
    """One example's part of tensors that have a row per example, or one row for all.

    It is a copy, since a view would take the whole batch with it to a worker.
    """
    return tuple(part if len(part) == 1 else part[example, None].clone() for part in tensors)


def _index(entry: Any) -> int | slice:
    position = entry.item() if isinstance(entry, Tensor) and entry.numel() == 1 else entry
    if not isinstance(position, Integral | slice):
        raise TypeError(
            "target must be an integer, a tuple of integers, or a list or tensor with one for "
            f"each example. Got {entry!r}."
        )
    return position if isinstance(position, slice) else int(position)


def _one_per_input(parts: tuple[Any, ...], inputs: Tensors) -> tuple[Any, ...]:
    if len(parts) != len(inputs):
        raise ValueError(
            f"With {len(inputs)} inputs, baselines and feature_mask each need a tuple of "
            f"{len(inputs)}, got {len(parts)}."
        )
    return parts


def cast_like(baseline: Any, like: Tensor) -> Tensor:
    exact = torch.as_tensor(baseline if isinstance(baseline, Tensor) else np.array(baseline))
    cast = exact.detach().to(like.dtype)
    if not like.is_floating_point() and (changed := cast != exact).any():
        raise ValueError(
            f"The baseline {exact[changed][0]:g} does not fit an input of {like.dtype}. "
            "Pass a whole number, such as the padding id, or make the input float."
        )
    return cast


def _with_axes_of(tensor: Tensor, like: Tensor, name: str) -> Tensor:
    padded = tensor[(None,) * (like.ndim - tensor.ndim)]
    sizes = zip(padded.shape[1:], like.shape[1:], strict=False)
    if padded.ndim > like.ndim or any(size not in (1, wanted) for size, wanted in sizes):
        raise ValueError(
            f"The {name} has shape {tuple(tensor.shape)}, which does not broadcast to an input "
            f"of shape {tuple(like.shape)}."
        )
    return padded.to(like.device)
