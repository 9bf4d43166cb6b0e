"""Pose one game per example for a masker that has to be called."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from shap import maskers

from gemfix_plugins.games.noise import Repeat, is_noisy, noise_level
from gemfix_shap.images import ImageGame
from gemfix_shap.masking import MaskerGame, turn_with
from gemfix_shap.options import Options
from gemfix_shap.text import TextGame

_KINDS = {maskers.Text: TextGame, maskers.Image: ImageGame, object: MaskerGame}


def masker_games(masker: Any, model: Any, inputs: Any, options: Options) -> list[MaskerGame]:
    """The examples' games. As in shap, a masker gets a DataFrame's rows as arrays."""
    arguments = (inputs, *options.further_inputs)
    if options.feature_names is None and all(isinstance(a, pd.DataFrame) for a in arguments):
        options = replace(options, feature_names=[name for frame in arguments for name in frame])
    columns = [_examples(argument) for argument in arguments]
    if len(lengths := {len(column) for column in columns}) > 1:
        raise ValueError(f"Each argument needs one entry per example, got {sorted(lengths)}.")
    games = [_pose(masker, model, args, options) for args in zip(*columns, strict=True)]
    _measure_noise(games, options)
    return games


def _examples(argument: Any) -> Sequence[Any]:
    if isinstance(argument, pd.DataFrame):
        return list(argument.to_numpy())
    return [np.array(example) if isinstance(example, list) else example for example in argument]


def _pose(masker: Any, model: Any, args: tuple[Any, ...], options: Options) -> MaskerGame:
    # These two append the same target to every masked input. Left to itself, the first would
    # generate that target again for each coalition.
    if isinstance(masker, maskers.OutputComposite):
        target = masker.model(args[0]) if len(args) == 1 else np.array(args[1:])
        masker, model, args = masker.masker, _WithTarget(model, target, args[0]), args[:1]
    elif isinstance(masker, maskers.FixedComposite) and len(args) == 1:
        masker, model = masker.masker, _WithTarget(model, np.array(args), args[0])
    kind = next(game for known, game in _KINDS.items() if isinstance(masker, known))
    with turn_with(masker):  # building a game tries the masker out
        return kind(masker, model, args, options)


class _WithTarget:
    def __init__(self, model: Any, target: Any, example: Any) -> None:
        self.model, self.target = model, target
        self(np.array([example]))  # a language model names its outputs after its last target
        self.output_names = getattr(model, "output_names", None)

    def __call__(self, inputs: Any) -> Any:
        return self.model(inputs, np.repeat(self.target, len(inputs), axis=0))


def _measure_noise(games: Sequence[MaskerGame], options: Options) -> None:
    """A random model shows on the full coalition, and a random masker on the empty one."""

    def probes(game: MaskerGame) -> list[Repeat]:
        return [partial(game.repeat, present) for present in (True, False)]

    if "noisy" not in options.shared:
        options.shared["noisy"] = is_noisy(*probes(games[0]))
    for game in games if options.shared["noisy"] else ():
        game.noise = noise_level(*probes(game))
