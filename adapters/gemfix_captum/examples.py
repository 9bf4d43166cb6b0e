"""Split a Captum batch into the parts that are each explained as one example."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from torch import Tensor, nn

from gemfix_captum.arguments import Players, Tensors, as_tuple, read_players, read_targets, select
from gemfix_captum.device import Device
from gemfix_captum.forward import Forward
from gemfix_plugins.agreement import agree
from gemfix_plugins.games import as_outputs
from gemfix_plugins.games.checks import epsilon_of


class BatchPart(NamedTuple):
    """Usually one row, whose `position` in the batch it has; or the whole batch, with none."""

    forward: Forward
    inputs: Tensors
    players: Players
    position: int | None


def split(device: Device, inputs: Tensors, options: Mapping[str, Any]) -> list[BatchPart]:
    """One per row, or one in all if the model returns one output per batch."""
    count, is_training = len(inputs[0]), _warn_if_normalising_in_training(device.function)
    players = read_players(options["feature_mask"], inputs)
    targets = read_targets(options["target"], count)
    given = options["additional_forward_args"]
    extras = () if given is None else as_tuple(given)
    apart = [
        BatchPart(
            Forward(device, targets[at], tuple(_own_part(extra, at, count) for extra in extras)),
            select(inputs, at),
            players.of(at),
            at,
        )
        for at in range(count)
    ]
    if count == 1:
        return apart
    whole = BatchPart(Forward(device, targets[0], extras, count), inputs, players, None)
    together = _output(whole)
    if together.shape[:1] in ((), (1,)):
        return [whole]
    if len(together) != count:
        raise ValueError(
            f"The forward function got {count} examples and returned shape "
            f"{tuple(together.shape)}. It must return one output per example, or one for the "
            "whole batch."
        )
    if is_training or not _are_coupled(whole, apart, together):
        return apart
    forwards = (replace(whole.forward, target=targets[at], row=at) for at in range(count))
    return [whole._replace(forward=forward) for forward in forwards]


def _output(example: BatchPart) -> Any:
    return example.forward.raw(tuple(x.clone() for x in example.inputs))


def _are_coupled(whole: BatchPart, apart: list[BatchPart], together: Any) -> bool:
    """Whether the rows are parts of one input, as the nodes of a graph are.

    They are if a row cannot be run alone, or if the mask spans rows that change each other.
    """
    spans_rows = any(len(cells) > 1 for cells in whole.players.cells)
    try:
        alone = [_output(example) for example in (apart if spans_rows else apart[:1])]
    except Exception:
        return True
    if not spans_rows:
        return False
    outputs, again = (as_outputs(o.reshape(len(o), -1), len(o)) for o in (together, _output(whole)))
    rows = (as_outputs(output.reshape(1, -1), 1) for output in alone)
    noise = epsilon_of(together) * abs(outputs).max(0)
    same = (agree(row, outputs[[at]], among=outputs, noise=noise) for at, row in enumerate(rows))
    return agree(outputs, again) and not all(same)


def _own_part(extra: Any, example: int, count: int) -> Any:
    listed = isinstance(extra, list) or (isinstance(extra, Tensor) and extra.ndim > 0)
    if not (listed and len(extra) == count > 1):
        return extra
    return [extra[example]] if isinstance(extra, list) else select((extra,), example)[0]


def _warn_if_normalising_in_training(model: Any) -> bool:
    """Such a layer is not random, so no probe would tell it from a function that scales a batch."""
    layers = model.modules() if isinstance(model, nn.Module) else ()
    found = any(layer.training and getattr(layer, "track_running_stats", False) for layer in layers)
    if found:
        warnings.warn(
            "The model has BatchNorm layers in training mode. They will normalise each masked copy "
            "by itself, and their running statistics will change. Call model.eval() first.",
            stacklevel=2,
        )
    return found
