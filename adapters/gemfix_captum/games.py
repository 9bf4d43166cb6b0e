"""Turn one Captum call into games."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from gemfix_captum.answers import AnswerGame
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
from gemfix_captum.examples import Example, split
from gemfix_captum.forward import Forward
from gemfix_captum.interpretable import Prompts
from gemfix_captum.masking import Baselines
from gemfix_captum.perturbation import draw_coalitions
from gemfix_captum.tables import Flattening, table_games
from gemfix_plugins.arrays import Floats
from gemfix_plugins.games import Game, Imputer, Model, ModelGame
from gemfix_plugins.games.calls import PerInput, as_batch_function
from gemfix_plugins.games.checks import epsilon_of
from gemfix_plugins.registry import plugin_games, plugin_imputer
from gemfix_plugins.results import Context, Name
from gemfix_plugins.results.context import distinct_names
from gemfix_plugins.tabular.conditional import Conditional
from gemfix_plugins.tabular.games import TableGames
from gemfix_plugins.tabular.table import MAX_WHOLE_BACKGROUND
from gemfix_plugins.tabular.weights import Background
from gemfix_transformers.scoring import Scorer


def build_games(
    baselines: Any, device: Device, inputs: Any, options: Mapping[str, Any]
) -> Sequence[Game]:
    """One game per example, or one in all if the model returns one output per batch."""
    if isinstance(baselines, Prompts):
        return [_prompt_game(baselines, device, inputs, options)]
    if (games := plugin_games("captum", baselines, device.function, inputs, options)) is not None:
        return games
    tensors, stranger = read_inputs(inputs), plugin_imputer("captum", baselines)
    rows, weights = _read_rows(None if stranger else baselines, tensors, is_set=options["is_set"])
    examples = split(device, tensors, options)
    names = _names(options["feature_names"], examples[0].players.ids.tolist())
    if isinstance(stranger, Conditional):
        return _conditional(stranger, tensors, examples, names, options)
    perturb, tables = options["perturb_func"], {}
    if options["is_set"] and len(rows[0]) > 1 and examples[0].position is not None:
        tables = _tables(examples, rows, weights, names, options)
    built: list[ModelGame] = []
    for at, example in enumerate(examples):
        own = _baselines(rows, weights, example, is_set=options["is_set"])
        model = _model(example, options, (stranger or own).n_draws)
        context = Context(
            background=(stranger or own).description,
            setup_rows=(len(tensors[0]) > 1) * len(tensors[0]),
        )
        draw = partial(draw_coalitions, perturb, isinstance(inputs, tuple), own, example.inputs)
        shared: dict[str, Any] = {"like": built[0] if built else None, "sampler": perturb and draw}
        if stranger:
            built.append(_with_imputer(model, stranger, example, names, context=context, **shared))
            continue
        if (table := tables.get(at)) and own.n_draws > MAX_WHOLE_BACKGROUND and not perturb:
            shared["sample"], sampled = table().sample_for(0)
            context = replace(sampled, setup_rows=context.setup_rows + sampled.setup_rows)
        built.append(
            ModelGame(
                model,
                own,
                example.inputs,
                example.inputs,
                names,
                context=context,
                table=table,
                **shared,
            )
        )
    return built


def _prompt_game(
    prompts: Prompts, device: Device, prompt: Any, options: Mapping[str, Any]
) -> ModelGame:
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
        return AnswerGame(device.function, calling, prompts, untouched, names, **shared)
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
    return ModelGame(model, prompts, None, untouched, names, **shared)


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
    rows: Tensors, weights: Floats | None, example: Example, *, is_set: bool
) -> Baselines:
    if not is_set and example.position is not None:
        rows = select(rows, example.position)
    sets = tuple(part[:, None] if is_set else part[None] for part in rows)
    forward = example.forward
    copies = forward.most_copies(example.inputs)
    return Baselines(sets, example.players, copies, forward.rows, weights)


def _model(example: Example, options: Mapping[str, Any], n_draws: int) -> Model:
    per_call, forward = _per_call(options), example.forward
    if forward.rows > 1 and forward.row is None and per_call not in (None, 1):
        raise ValueError(
            "The forward function returns one output per batch, so perturbations_per_eval "
            f"must be 1, got {per_call}."
        )
    return Model(
        forward,
        title=forward.output_name,
        rows_per_call=1
        if forward.rows > 1
        else int(per_call or forward.most_copies(example.inputs)),
        precision=max(map(epsilon_of, example.inputs)),
        on_call=partial(_count_coalitions, options["on_batch"], n_draws),
    )


def _count_coalitions(on_batch: Callable[[float], Any], n_draws: int, n_inputs: int) -> None:
    on_batch(n_inputs / n_draws)


def _with_imputer(
    model: Model, imputer: Imputer, example: Example, names: Sequence[Any], **options: Any
) -> ModelGame:
    """It sees one input as an array of its shape, and several as one flat array."""
    flat, (first, *others) = Flattening(example.inputs), example.inputs
    shape = (-1,) if others else first.squeeze(0).shape
    cells, players = flat.cells(example.inputs), flat.players(example.players)
    model, players = model.after(flat.tensors), players.reshape(shape)
    return ModelGame(
        model, imputer, cells.reshape(shape), example.inputs, names, players=players, **options
    )


def _conditional(
    conditional: Conditional,
    inputs: Tensors,
    examples: list[Example],
    names: Sequence[Any],
    options: Mapping[str, Any],
) -> list[ModelGame]:
    is_table = all(each.position is not None and each.players.all_have_cells for each in examples)
    if options["perturb_func"] or not is_table:
        raise ValueError(
            "Conditional needs one output per example and every id of the feature mask in each "
            "example, and takes no perturb_func."
        )
    rows, weights = _read_rows(conditional.data, inputs, is_set=True)
    tables = _tables(examples, rows, weights, names, options)
    return [conditional.games(tables[at]())[0] for at in range(len(examples))]


def _tables(
    examples: list[Example],
    baselines: Tensors,
    weights: Floats | None,
    names: Sequence[Any],
    options: Mapping[str, Any],
) -> dict[int, Callable[[], TableGames]]:
    """For each example that can have one, its game against a table, which is built on first use."""
    members: dict[Any, list[int]] = {}
    for at, example in enumerate(examples):
        if example.players.all_have_cells:
            own = (*example.forward.extras, *example.players.cells)
            members.setdefault((repr(example.forward.target), *map(id, own)), []).append(at)
    built: dict[int, TableGames] = {}

    def table(alike: list[int], place: int) -> TableGames:
        if alike[0] not in built:
            first, inputs = examples[alike[0]], [examples[at].inputs for at in alike]
            model = replace(_model(first, options, 1), on_call=None)
            built[alike[0]] = table_games(
                model, inputs, baselines, weights, first.players, names, options["checkpoint"]
            )
        return built[alike[0]].take([place])

    return {
        at: partial(table, alike, place)
        for alike in members.values()
        for place, at in enumerate(alike)
    }
