"""Turn one shap call into games, and say where their numbers go."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from shap import maskers

from gemfix_plugins.games import Game, Imputer, Model, ModelGame
from gemfix_plugins.games.groups import assign_players
from gemfix_plugins.registry import plugin_games, plugin_imputer
from gemfix_plugins.tabular.alignment import like_frame, with_label
from gemfix_plugins.tabular.cells import require_exact
from gemfix_plugins.tabular.conditional import Conditional
from gemfix_plugins.tabular.containers import in_container
from gemfix_plugins.tabular.rows import as_rows
from gemfix_plugins.threads import lock_for
from gemfix_shap.images import ImageImputer, regions
from gemfix_shap.layout import Cells, Layout, example_layouts, table_layout
from gemfix_shap.masking import Arguments, MaskerImputer, averaged, turn_with
from gemfix_shap.options import Options, flat_names
from gemfix_shap.tables import is_table, table_games
from gemfix_shap.text import TextImputer, as_texts, with_every_label, word_in


class Example(NamedTuple):
    """One example as its imputer and the model take it, and as each argument's cells are shown."""

    model: Model
    imputer: Imputer
    data: Any
    untouched: Any
    shapes: list[tuple[int, ...]]
    shown: Sequence[Any]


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
    for row, args in enumerate(zip(*map(_examples, arguments), strict=True)):
        with turn_with(masker):
            if imputer:
                frame = inputs.iloc[[row]] if isinstance(inputs, pd.DataFrame) else None
                example = _for_imputer(imputer, options.model(model, row), args, frame, options)
            else:
                example = _for_masker(masker, model, args, options, row)
            game, shown = _game(example, _inner(masker), options, built[0] if built else None)
        built.append(game)
        cells.append(shown)
    is_plain = not any(hasattr(_inner(masker), kind) for kind in ("data_transform", "image_data"))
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


def _inner(masker: Any) -> Any:
    is_composite = isinstance(masker, maskers.OutputComposite | maskers.FixedComposite)
    return masker.masker if is_composite else masker


def _for_imputer(
    imputer: Imputer, model: Model, args: Arguments, frame: pd.DataFrame | None, options: Options
) -> Example:
    data, *others = args
    names = imputer.feature_names(data)
    if others or (names is None and not np.ndim(data)):
        raise TypeError("An imputer takes one array per example, unless it has feature_names.")
    untouched: Any = data[None] if np.ndim(data) else [data]
    if options.container:
        pair = untouched.repeat(2, 0) if frame is None else frame.iloc[[0, 0]]
        model = in_container(model, options.container, pair)
    if frame is not None:
        model = model.after(partial(with_label, frame.index)) if options.keep_index else model
        model, untouched = model.after(partial(like_frame, frame)), frame
    shape = np.shape(data) or (len(names or ()),)
    return Example(model, imputer, data, untouched, [shape], [data if np.ndim(data) else names])


def _for_masker(masker: Any, function: Any, args: Arguments, options: Options, row: int) -> Example:
    # These two append the same target to every masked input. Left to itself, the first would
    # generate that target again for each coalition.
    if isinstance(masker, maskers.OutputComposite):
        target = masker.model(args[0]) if len(args) == 1 else np.array(args[1:])
        masker, function, args = masker.masker, _WithTarget(function, target, args[0]), args[:1]
    elif isinstance(masker, maskers.FixedComposite) and len(args) == 1:
        masker, function = masker.masker, _WithTarget(function, np.array(args), args[0])
    model, shapes = options.model(with_every_label(function, options.batch_size), row), None
    if options.container:
        model = in_container(model, options.container, as_texts([args[0]] * 2))
    if isinstance(masker, maskers.Text) and (text := TextImputer.of(masker, *args)):
        tokens = np.array(text.tokens, str)
        return Example(model, text, args[0], as_texts([*args]), [tokens.shape], [tokens])
    if isinstance(masker, maskers.Image):
        image = np.asarray(*args)
        shapes, filler = [image.shape], ImageImputer(masker, image)
        if type(masker).__call__ is maskers.Image.__call__:
            return Example(model, filler, image, image[None], shapes, [image])
    imputer = MaskerImputer(masker, args, shapes)
    model = replace(model, function=partial(averaged, model.function))
    shown = masker.data_transform(*args) if hasattr(masker, "data_transform") else args
    return Example(model, imputer, args, imputer.untouched, imputer.shapes, shown)


def _game(
    example: Example, masker: Any, options: Options, like: ModelGame | None
) -> tuple[ModelGame, list[Cells]]:
    model, imputer, data, untouched, shapes, shown = example
    is_text = isinstance(masker, maskers.Text)
    names: Sequence[Any]
    if isinstance(masker, maskers.Image) or options.segments is not None:
        image = np.asarray(shown[0])
        players, names = regions(
            image, getattr(masker, "input_shape", np.atleast_3d(image).shape), options.segments
        )
    else:
        given = None if is_text else options.feature_names
        listed = flat_names(imputer.feature_names(data) if given is None else given, shapes)
        players, names = assign_players(
            list(map(word_in, listed)) if is_text else listed, options.groups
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


class _WithTarget:
    """shap's language models keep their latest target, so one thread at a time may use each."""

    def __init__(self, model: Any, target: Any, example: Any) -> None:
        self.model, self.target = model, target
        with lock_for(model):
            self(np.array([example]))  # it names its outputs after that target
            self.output_names = getattr(model, "output_names", None)

    def __call__(self, inputs: Any) -> Any:
        with lock_for(self.model):
            return self.model(inputs, np.repeat(self.target, len(inputs), axis=0))
