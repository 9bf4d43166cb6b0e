"""Turn one shap call into games, and say where their numbers go."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from shap import maskers

from gemfix_plugins.games import Game, ModelGame
from gemfix_plugins.games.groups import assign_players
from gemfix_plugins.registry import plugin_games, plugin_imputer
from gemfix_plugins.tabular.cells import require_exact
from gemfix_plugins.tabular.conditional import Conditional
from gemfix_plugins.tabular.rows import as_rows
from gemfix_plugins.text import for_each_text
from gemfix_shap.examples import Example, example_for
from gemfix_shap.images import regions
from gemfix_shap.layout import Cells, Layout, example_layouts, table_layout
from gemfix_shap.masking import MaskerImputer, inner_masker, turn_with
from gemfix_shap.options import Options, flat_names
from gemfix_shap.tables import is_table, table_games
from gemfix_shap.text import word_in


def build_games(
    masker: Any, model: Any, inputs: Any, options: Options
) -> tuple[Sequence[Game], list[Layout]]:
    """One game per example, and one layout per argument of the model."""
    games, layouts = _games(masker, model, inputs, options)
    has_index = isinstance(inputs, pd.DataFrame | pd.Series)
    if has_index and not inputs.index.equals(pd.RangeIndex(len(inputs))):
        index = inputs.index.map(str) if inputs.index.nlevels > 1 else inputs.index  # no tuples
        layouts = [replace(own, instance_names=index.to_numpy()) for own in layouts]
    return games, layouts


def _games(
    masker: Any, model: Any, inputs: Any, options: Options
) -> tuple[Sequence[Game], list[Layout]]:
    if (games := plugin_games("shap", masker, model, inputs, vars(options))) is not None:
        cells = [[Cells(np.arange(game.n_players), game.names, None)] for game in games]
        return games, _layouts(games[0], cells, inputs, np.arange(games[0].n_players))
    if (imputer := plugin_imputer("shap", masker)) is None and is_table(masker):
        return table_games(masker, model, inputs, options)
    if isinstance(imputer, Conditional):
        return table_games(imputer, model, inputs, options)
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
    built: list[ModelGame] = []
    cells = []
    inner, count = inner_masker(masker), len(inputs)
    is_text = isinstance(inner, maskers.Text)
    segments = for_each_text(options.segments, count) if is_text else [options.segments] * count
    for row, args in enumerate(zip(*map(_examples, arguments), strict=True)):
        own = replace(options, segments=segments[row])
        frame = inputs.iloc[[row]] if imputer and isinstance(inputs, pd.DataFrame) else None
        with turn_with(masker):
            example = example_for(imputer or masker, model, args, own, row, frame)
            game, shown = _game(example, inner, own, built[0] if built else None)
        built.append(game)
        cells.append(shown)
    is_plain = not any(hasattr(inner, kind) for kind in ("data_transform", "image_data"))
    return built, _layouts(built[0], cells, inputs if is_plain else None, built[0].players)


def _layouts(first: Game, cells: list[list[Cells]], inputs: Any, players: Any) -> list[Layout]:
    if getattr(inputs, "shape", None) == (len(cells), players.size):
        return [table_layout(as_rows(inputs), players, first.names)]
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


def _game(
    example: Example, masker: Any, options: Options, like: ModelGame | None
) -> tuple[ModelGame, list[Cells]]:
    model, imputer, data, untouched, shapes, shown = example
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
    game = ModelGame(
        model, imputer, data, untouched, names, players=players, link=options.link, like=like
    )
    if options.groups:
        return game, [Cells(np.arange(game.n_players), game.names, None)]
    parts = np.split(players.ravel(), np.cumsum(list(map(prod, shapes)))[:-1])
    return game, [
        Cells(
            part.reshape(shape),
            [names[player] for player in part] if len(shape) == 1 else None,
            np.asarray(cells) if np.shape(cells) == shape else None,
            is_text,
        )
        for part, shape, cells in zip(parts, shapes, shown, strict=False)
    ]
