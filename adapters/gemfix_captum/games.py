"""Turn one Captum call into games."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from torch import Tensor

from gemfix_captum.arguments import (
    Tensors,
    as_tuple,
    read_baselines,
    read_inputs,
    read_players,
    read_targets,
    select,
)
from gemfix_captum.forward import Forward
from gemfix_captum.masking import Example, MaskingGame
from gemfix_captum.perturbation import draw_coalitions
from gemfix_captum.probe import Probe, warn_if_normalising_in_training
from gemfix_captum.tables import BaselineTable
from gemfix_plugins.games import Game
from gemfix_plugins.results import Context
from gemfix_plugins.results.context import distinct_names
from gemfix_plugins.tabular.games import TableGames
from gemfix_plugins.tabular.table import MAX_WHOLE_BACKGROUND


def pose(baselines: Any, model: Any, inputs: Any, options: Mapping[str, Any]) -> list[Game] | None:
    """One game per example, or one in all if the model returns one output per batch."""
    if isinstance(baselines, list):
        raise TypeError("baselines must be a number, a tensor, or a tuple of those, not a list.")
    if not all(isinstance(part, Tensor | np.ndarray | Real | None) for part in as_tuple(baselines)):
        return None
    per_call = options["perturbations_per_eval"]
    if per_call is not None and (not isinstance(per_call, Integral) or per_call < 1):
        raise ValueError(f"perturbations_per_eval must be 1 or more, got {per_call!r}.")
    tensors = read_inputs(inputs)
    warn_if_normalising_in_training(model)
    examples = _split(baselines, model, tensors, options)
    first = examples[0]
    if whole_batch := len(first.inputs[0]) > 1:
        if per_call not in (None, 1):
            raise ValueError(
                "The forward function returns one output per batch, so perturbations_per_eval "
                f"must be 1, got {per_call}."
            )
        per_call = 1
    given_names = options["feature_names"]
    names = distinct_names(first.players.ids.tolist() if given_names is None else given_names)
    perturb = options["perturb_func"]
    probe = partial(Probe.of, may_mix=perturb is None)
    most_telling = max(examples, key=lambda example: example.differing_players().sum())
    noisy, one_output, per_call, copies = probe(most_telling).learn(per_call and int(per_call))
    count, n_examples = first.n_baselines, len(tensors[0])
    context = Context(
        background="the baseline" if count == 1 else f"the mean over {count:,} baselines",
        setup_rows=copies * len(first.inputs[0]) + (n_examples > 1) * n_examples,
    )
    tables = _tables(examples, names, per_call, one_output, possible=count > 1 and not whole_batch)
    draw = partial(draw_coalitions, perturb, isinstance(inputs, tuple))
    games: list[Game] = []
    for example, table in zip(examples, tables, strict=True):
        if table and count > MAX_WHOLE_BACKGROUND and not perturb:
            games.append(table()[0])
            continue
        game = MaskingGame(
            example,
            per_call,
            on_batch=options["on_batch"],
            sampler=partial(draw, example) if perturb else None,
            table=table,
            names=names,
            context=replace(context, outputs=example.forward.output_names if one_output else None),
        )
        if noisy:
            game.noise = probe(example).noise(per_call) / np.sqrt(count)
        games.append(game)
    return games


def _split(
    baselines: Any, model: Any, inputs: Tensors, options: Mapping[str, Any]
) -> list[Example]:
    count = len(inputs[0])
    players = read_players(options["feature_mask"], inputs)
    targets = read_targets(options["target"], count)
    given = options["additional_forward_args"]
    extras = () if given is None else as_tuple(given)
    rows = read_baselines(baselines, inputs)
    is_set = options["is_set"] or len(rows[0]) not in (1, count)
    whole = Forward(model, targets[0], extras)
    if count > 1 and _has_one_output(whole, inputs):
        sets = tuple(part[:, None] if is_set else part[None] for part in rows)
        return [Example(whole, inputs, sets, players)]
    return [
        Example(
            Forward(model, targets[at], tuple(_own_part(extra, at, count) for extra in extras)),
            select(inputs, at),
            tuple(part[:, None] for part in (rows if is_set else select(rows, at))),
            players.of(at),
        )
        for at in range(count)
    ]


def _has_one_output(forward: Forward, inputs: Tensors) -> bool:
    shape = tuple(forward.raw(tuple(x.clone() for x in inputs), forward.extras).shape)
    if shape[:1] not in ((), (1,), (len(inputs[0]),)):
        raise ValueError(
            f"The forward function got {len(inputs[0])} examples and returned shape {shape}. It "
            "must return one output per example, or one for the whole batch."
        )
    return shape[:1] in ((), (1,))


def _own_part(extra: Any, example: int, count: int) -> Any:
    listed = isinstance(extra, list) or (isinstance(extra, Tensor) and extra.ndim > 0)
    if not (listed and len(extra) == count > 1):
        return extra
    return [extra[example]] if isinstance(extra, list) else select((extra,), example)[0]


def _tables(
    examples: Sequence[Example],
    names: Sequence[Any],
    per_call: int,
    one_output: bool,
    *,
    possible: bool,
) -> list[Callable[[], TableGames] | None]:
    """For each example, a way to get its game against a table, which is built on first use."""
    shared: dict[Any, BaselineTable] = {}

    def kind(example: Example) -> tuple[Any, ...]:
        own = (*example.forward.extras, *example.players.cells)
        return repr(example.forward.target), *map(id, own)

    def table(example: Example, key: tuple[Any, ...]) -> TableGames:
        if key not in shared:
            outputs = example.forward.output_names if one_output else None
            shared[key] = BaselineTable(example, names, outputs, per_call)
        return shared[key].games(example.inputs)

    return [
        partial(table, example, kind(example))
        if possible and example.players.all_have_cells
        else None
        for example in examples
    ]
