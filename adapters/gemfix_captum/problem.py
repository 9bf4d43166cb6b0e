"""Read one Captum call into a problem."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from gemfix_captum.answers import answer_example
from gemfix_captum.arguments import (
    Tensors,
    as_tuple,
    read_baselines,
    read_inputs,
    read_players,
    read_targets,
    select,
)
from gemfix_captum.device import Device
from gemfix_captum.examples import BatchPart, split
from gemfix_captum.forward import Forward
from gemfix_captum.interpretable import Prompts
from gemfix_captum.masking import Baselines
from gemfix_captum.perturbation import draw_coalitions
from gemfix_captum.tables import Flattening, SharedBaselines, shared_table
from gemfix_plugins.arrays import Floats
from gemfix_plugins.games import Example, Imputer, Model
from gemfix_plugins.games.calls import PerInput, as_batch_function
from gemfix_plugins.games.checks import epsilon_of
from gemfix_plugins.games.imputer import plugin_imputer
from gemfix_plugins.problem import Problem
from gemfix_plugins.registry import plugin_games
from gemfix_plugins.results import Context, Name
from gemfix_plugins.results.context import distinct_names
from gemfix_plugins.tabular.conditional import Conditional
from gemfix_plugins.tabular.problem import SharedTable, in_groups
from gemfix_plugins.tabular.table import MAX_WHOLE_BACKGROUND
from gemfix_plugins.tabular.weights import Background
from gemfix_transformers.scoring import Scorer


def read_call(baselines: Any, device: Device, inputs: Any, options: Mapping[str, Any]) -> Problem:
    """One example per row, or one in all if the model returns one output per batch."""
    if isinstance(baselines, Prompts):
        return Problem([_prompt_example(baselines, device, inputs, options)])
    if (games := plugin_games("captum", baselines, device.function, inputs, options)) is not None:
        return Problem(games)
    tensors, stranger = read_inputs(inputs), plugin_imputer("captum", baselines)
    conditional = stranger if isinstance(stranger, Conditional) else None
    is_set, perturb = options["is_set"] or conditional is not None, options["perturb_func"]
    given = conditional.data if conditional else None if stranger else baselines
    rows, weights = _read_rows(given, tensors, is_set=is_set)
    parts = split(device, tensors, options)
    names = _names(options["feature_names"], parts[0].players.ids.tolist())
    keys = list(map(_table_key, parts))
    if conditional and (perturb or None in keys):
        raise ValueError(
            "Conditional needs one output per example and every id of the feature mask in each "
            "example, and takes no perturb_func."
        )

    def example_of(part: BatchPart) -> Example:
        own = _baselines(rows, weights, part, is_set=is_set)
        model = _model(part, options, (stranger or own).n_draws)
        spent = (len(tensors[0]) > 1) * len(tensors[0])
        draw = partial(draw_coalitions, perturb, isinstance(inputs, tuple), own, part.inputs)
        known: dict[str, Any] = {
            "context": Context(background=(stranger or own).description, setup_rows=spent),
            "sampler": perturb and draw,
        }
        if stranger:
            return _with_imputer(model, stranger, part, names, **known)
        return Example(model, own, part.inputs, part.inputs, names, **known)

    def problem_of(positions: list[int]) -> Problem:
        alike = [parts[position] for position in positions]
        build = partial(_table, alike, _model(alike[0], options, 1), rows, weights, names)
        if conditional:
            return conditional.problem(build())
        if not is_set or len(rows[0]) == 1 or keys[positions[0]] is None:
            return Problem(list(map(example_of, alike)))
        is_sampled = len(rows[0]) > MAX_WHOLE_BACKGROUND and not perturb
        shared = SharedBaselines(build, is_sampled=is_sampled)
        examples = enumerate(map(example_of, alike))
        return Problem([replace(own, shared=shared, position=place) for place, own in examples])

    return in_groups(keys, problem_of)


def _prompt_example(
    prompts: Prompts, device: Device, prompt: Any, options: Mapping[str, Any]
) -> Example:
    """For an interpretable input: of a language model's answer, or of any forward function."""
    names, ones = _names(options["feature_names"], prompts.feature_names(None)), prompt.to_tensor()
    untouched, perturb = [prompt.to_model_input()], options["perturb_func"]
    zeros = Baselines((0 * ones[None],), read_players(None, (ones,)), 1, 1)
    shared: dict[str, Any] = {
        "sample": prompts.sample,
        "sampler": perturb and partial(draw_coalitions, perturb, False, zeros, (ones,)),
    }
    calling: dict[str, Any] = {
        "rows_per_call": _per_call(options),
        "on_call": partial(_count_coalitions, options["on_batch"], prompts.n_draws),
    }
    if isinstance(device.function, Scorer):
        return answer_example(device.function, calling, prompts, untouched, names, **shared)
    given = options["additional_forward_args"]
    (target,) = read_targets(options["target"], 1)
    if isinstance(untouched[0], str) and given is None:
        device = Device(as_batch_function(device.function))
    if isinstance(device.function, PerInput):
        calling["rows_per_call"] = 1
    forward = Forward(device, target, () if given is None else as_tuple(given))
    if isinstance(untouched[0], Tensor):
        calling["rows_per_call"] = calling["rows_per_call"] or forward.most_copies((untouched[0],))
    model = Model(forward, title=forward.output_name, threads=options["threads"], **calling)
    model = model.after(partial(_as_batch, device.function))
    return Example(model, prompts, None, untouched, names, **shared)


def _as_batch(function: Any, prompts: list[Any]) -> tuple[Any]:
    """Texts stay a list. Token ids become one tensor, on a module's own device."""
    if not isinstance(prompts[0], Tensor):
        return (prompts,)
    weights = function.parameters() if isinstance(function, nn.Module) else iter(())
    return (torch.cat(prompts).to(next(weights, prompts[0]).device),)


def _names(given: Sequence[Any] | None, default: Sequence[Any]) -> tuple[Name, ...]:
    names = distinct_names(default if given is None else given)
    if len(names) != len(default):
        raise ValueError(f"Got {len(names)} names for {len(default)} players.")
    return names


def _per_call(options: Mapping[str, Any]) -> int | None:
    per_call = options["perturbations_per_eval"]
    if per_call is not None and (not isinstance(per_call, Integral) or per_call < 1):
        raise ValueError(f"perturbations_per_eval must be 1 or more, got {per_call!r}.")
    return None if per_call is None else int(per_call)


def _read_rows(baselines: Any, inputs: Tensors, *, is_set: bool) -> tuple[Tensors, Floats | None]:
    """The rows that count, and their weights unless all are the same."""
    weighted = Background.of(baselines)
    if not is_set and weighted.data is not baselines:
        raise TypeError("Weighted rows are a set to average over. Pass them as background=.")
    baselines = (
        weighted.data.to_numpy() if isinstance(weighted.data, pd.DataFrame) else weighted.data
    )
    if not all(isinstance(part, Tensor | np.ndarray | Real | None) for part in as_tuple(baselines)):
        raise TypeError(
            "baselines must be a number, a tensor, a tuple of those, or a gemfix_plugins.Imputer, "
            f"not a {type(baselines).__name__}."
        )
    rows = read_baselines(baselines, inputs)
    if not is_set and len(rows[0]) not in (1, len(inputs[0])):
        raise ValueError(
            f"baselines has {len(rows[0])} rows. As in Captum it needs one, or one for each of the "
            f"{len(inputs[0])} examples. To average over a set of them, pass it as background=."
        )
    counted, weights = weighted.counted(len(rows[0]))
    return tuple(part[counted] for part in rows), weights


def _baselines(
    rows: Tensors, weights: Floats | None, part: BatchPart, *, is_set: bool
) -> Baselines:
    if not is_set and part.position is not None:
        rows = select(rows, part.position)
    sets = tuple(own[:, None] if is_set else own[None] for own in rows)
    forward = part.forward
    copies = forward.most_copies(part.inputs)
    return Baselines(sets, part.players, copies, forward.rows, weights)


def _model(part: BatchPart, options: Mapping[str, Any], n_draws: int) -> Model:
    per_call, forward = _per_call(options), part.forward
    if forward.rows > 1 and forward.row is None and per_call not in (None, 1):
        raise ValueError(
            "The forward function returns one output per batch, so perturbations_per_eval "
            f"must be 1, got {per_call}."
        )
    return Model(
        forward,
        title=forward.output_name,
        rows_per_call=1 if forward.rows > 1 else int(per_call or forward.most_copies(part.inputs)),
        precision=max(map(epsilon_of, part.inputs)),
        on_call=partial(_count_coalitions, options["on_batch"], n_draws),
    )


def _count_coalitions(on_batch: Callable[[float], Any], n_draws: int, n_inputs: int) -> None:
    on_batch(n_inputs / n_draws)


def _with_imputer(
    model: Model, imputer: Imputer, part: BatchPart, names: Sequence[Any], **options: Any
) -> Example:
    """It sees one input as an array of its shape, and several as one flat array."""
    flat, (first, *others) = Flattening(part.inputs), part.inputs
    shape = (-1,) if others else first.squeeze(0).shape
    cells, players = flat.cells(part.inputs), flat.players(part.players)
    model, players = model.after(flat.tensors), players.reshape(shape)
    return Example(
        model, imputer, cells.reshape(shape), part.inputs, names, players=players, **options
    )


def _table_key(part: BatchPart) -> Hashable:
    """The same for parts that can be rows of one table, and ``None`` for one that can be none's."""
    if part.position is None or not part.players.all_have_cells:
        return None
    return repr(part.forward.target), *map(id, (*part.forward.extras, *part.players.cells))


def _table(
    parts: list[BatchPart],
    model: Model,
    baselines: Tensors,
    weights: Floats | None,
    names: Sequence[Any],
) -> SharedTable:
    first, inputs, model = parts[0], [part.inputs for part in parts], replace(model, on_call=None)
    variant = first.forward.target, first.forward.extras
    return shared_table(model, inputs, baselines, weights, first.players, names, variant)
