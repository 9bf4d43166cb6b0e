"""Read one shap call into a problem, and say where their numbers go."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from shap import maskers

from gemfix_plugins.games import Example
from gemfix_plugins.games.base import checked_names
from gemfix_plugins.games.groups import assign_players
from gemfix_plugins.games.imputer import plugin_imputer
from gemfix_plugins.problem import Problem
from gemfix_plugins.registry import plugin_games
from gemfix_plugins.tabular.cells import require_exact
from gemfix_plugins.tabular.conditional import Conditional
from gemfix_plugins.tabular.rows import as_rows
from gemfix_plugins.text import for_each_text
from gemfix_shap.examples import Reading, read_example
from gemfix_shap.images import regions
from gemfix_shap.layout import Cells, Layout, example_layouts, table_layout
from gemfix_shap.masking import MaskerImputer, inner_masker, turn_with
from gemfix_shap.options import Options, flat_names
from gemfix_shap.tables import Call, is_table, read_table
from gemfix_shap.text import word_in


def read_call(masker: Any, model: Any, inputs: Any, options: Options) -> Call:
    call = _read(masker, model, inputs, options)
    has_index = isinstance(inputs, pd.DataFrame | pd.Series)
    if has_index and not inputs.index.equals(pd.RangeIndex(len(inputs))):
        index = inputs.index.map(str) if inputs.index.nlevels > 1 else inputs.index  # no tuples
        named = [replace(own, instance_names=index.to_numpy()) for own in call.layouts]
        return call._replace(layouts=named)
    return call


def _read(masker: Any, model: Any, inputs: Any, options: Options) -> Call:
    if (games := plugin_games("shap", masker, model, inputs, vars(options))) is not None:
        cells = [[Cells(np.arange(game.n_players), game.names, None)] for game in games]
        layouts = _layouts(games[0].names, cells, inputs, np.arange(games[0].n_players))
        return Call(Problem(games), layouts, masker, inputs)
    if (imputer := plugin_imputer("shap", masker)) is None and is_table(masker):
        return read_table(masker, model, inputs, options)
    if isinstance(imputer, Conditional):
        return read_table(imputer, model, inputs, options)
    if imputer is None and not callable(masker):
        raise TypeError(
            f"No plugin turns shap's {type(masker).__name__} into a game. Pass background data, "
            "a masker or a gemfix_plugins.Imputer, or write the gemfix_games hook."
        )
    arguments = (inputs, *options.further_inputs)
    if options.feature_names is None and all(isinstance(a, pd.DataFrame) for a in arguments):
        options = replace(options, feature_names=[name for frame in arguments for name in frame])
    if len(lengths := {len(argument) for argument in arguments}) > 1:
        raise ValueError(f"Each argument needs one entry per example, got {sorted(lengths)}.")
    examples, cells = [], []
    inner, count = inner_masker(masker), len(inputs)
    is_text = isinstance(inner, maskers.Text)
    segments = for_each_text(options.segments, count) if is_text else [options.segments] * count
    for row, args in enumerate(zip(*map(_examples, arguments), strict=True)):
        own = replace(options, segments=segments[row])
        frame = inputs.iloc[[row]] if imputer and isinstance(inputs, pd.DataFrame) else None
        with turn_with(masker):
            reading = read_example(imputer or masker, model, args, own, row, frame)
            example, shown = _with_players(reading, inner, own)
        examples.append(example)
        cells.append(shown)
    is_plain = not any(hasattr(inner, kind) for kind in ("data_transform", "image_data"))
    layouts = _layouts(examples[0].names, cells, inputs if is_plain else None, examples[0].players)
    return Call(Problem(examples), layouts, masker, inputs)


def _layouts(
    names: Sequence[Any], cells: list[list[Cells]], inputs: Any, players: Any
) -> list[Layout]:
    if getattr(inputs, "shape", None) == (len(cells), players.size):
        return [table_layout(as_rows(inputs), players, names)]
    return example_layouts(cells)


def _examples(argument: Any) -> Sequence[Any]:
    """As in shap, a masker gets a DataFrame's rows as arrays."""
    if isinstance(argument, pd.DataFrame):
        cells = argument.to_numpy()
        for _, column in argument.items():
            require_exact(column.to_numpy(), cells.dtype)
        return list(cells)
    return [_as_array(example) if isinstance(example, list) else example for example in argument]


def _as_array(cells: list[Any]) -> np.ndarray:
    array = np.array(cells)
    require_exact(np.array(cells, object), array.dtype)
    return array


def _with_players(reading: Reading, masker: Any, options: Options) -> tuple[Example, list[Cells]]:
    model, imputer, data, untouched, shapes, shown = reading
    is_text = isinstance(masker, maskers.Text)
    names: Sequence[Any]
    if isinstance(masker, maskers.Image) or (options.segments is not None and not is_text):
        image = np.asarray(shown[0])
        players, names = regions(
            image, getattr(masker, "input_shape", np.atleast_3d(image).shape), options.segments
        )
    else:
        given = None if is_text else options.feature_names
        listed = flat_names(imputer.feature_names(data) if given is None else given, shapes)
        is_unnamed = is_text and isinstance(imputer, MaskerImputer)
        players, names = assign_players(
            list(map(word_in, listed)) if is_unnamed else listed, options.groups
        )
        players = players.reshape(shapes[0] if len(shapes) == 1 else -1)
    if options.batch_size:
        model = replace(model, rows_per_call=options.batch_size * imputer.n_draws)
    distinct = checked_names(len(names), names)
    example = Example(model, imputer, data, untouched, distinct, players=players, link=options.link)
    if options.groups:
        return example, [Cells(np.arange(len(names)), distinct, None)]
    parts = np.split(players.ravel(), np.cumsum(list(map(prod, shapes)))[:-1])
    return example, [
        Cells(
            part.reshape(shape),
            [names[player] for player in part] if len(shape) == 1 else None,
            np.asarray(cells) if np.shape(cells) == shape else None,
            is_text,
        )
        for part, shape, cells in zip(parts, shapes, shown, strict=False)
    ]
