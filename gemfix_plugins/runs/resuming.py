"""Go on from the evaluations of an earlier result."""

import os
from collections.abc import Sequence

import numpy as np

from gemfix_plugins.files import Location
from gemfix_plugins.games import Game, ModelGame
from gemfix_plugins.games.journal import Journal
from gemfix_plugins.games.memory import batches_in, keys_of, read_keys, since_last_model
from gemfix_plugins.results import Name, Recorded, Result, Samples, archive
from gemfix_plugins.results.storage import result_fields
from gemfix_plugins.runs.spot_checks import ChangedModelError, SpotCheck, start_journal


def as_result(resume: Result | Location) -> Result:
    if isinstance(resume, Result):
        return resume
    if not isinstance(resume, str | os.PathLike):
        raise TypeError(
            f"resume takes one Result or the path of a saved one, got {type(resume).__name__}."
        )
    kind, state = archive.read(resume)
    if kind != "result":
        raise TypeError(f"resume takes one Result, but {os.fspath(resume)!r} holds {kind!r}.")
    with archive.reporting_damage(resume):
        return Result(**result_fields(state))


def samples_for(earlier: Result, names: Sequence[Name]) -> Samples:
    """Its evaluations, if they are of these players."""
    if earlier.n_players != len(names):
        raise ValueError(
            f"Cannot resume a result of {earlier.n_players} players with {len(names)}."
        )
    for position, (theirs, ours) in enumerate(zip(earlier.names, names, strict=True)):
        if theirs != ours:
            raise ValueError(
                f"Cannot resume a result of other players: its player {position} is {theirs!r}, "
                f"not {ours!r}. Pass the same names in the same order."
            )
    if (samples := earlier.samples) is None:
        raise ValueError(
            "Cannot resume a result that holds no samples, such as one that averages a background "
            "in strata, or one saved by an earlier release. Leave resume out. For a host's call, "
            "pass checkpoint= instead."
        )
    return samples


def adopt(samples: Samples, game: ModelGame, journal: Journal) -> ModelGame:
    """Add `samples` to the game's journal, if the game still gives a few of them."""
    coalitions, outputs = samples.coalitions, samples.values.reshape(len(samples.values), -1)
    keys = keys_of(np.packbits(~coalitions, axis=1), np.zeros(len(outputs), np.intp))
    is_full, given = coalitions.all(1), Journal()
    prediction = outputs[is_full] if is_full.any() else game.behaviour.prediction
    given.append("model", prediction, np.empty(0), note={})
    given.append("outputs", keys[~is_full], outputs[~is_full])
    try:
        game = SpotCheck.of(given, game.n_players).verified(game)
    except ChangedModelError as error:
        raise ValueError(
            f"Cannot resume, since the game no longer answers as it did: {error}. Pass the game "
            "and the whole result that belong together, or leave resume out."
        ) from None
    if not journal.entries:
        start_journal(journal, game)
    journal.append("design", np.packbits(coalitions, axis=1))
    journal.append("outputs", keys, outputs)
    return game


def recorded_in(game: Game, result: Result) -> Recorded | None:
    """All evaluations of a `FunctionGame`, for the `result` of a back end that keeps none."""
    assert isinstance(game, ModelGame) and game.memory is not None
    if (result.n_outputs, len(result.covered)) != (game.behaviour.prediction.size, game.n_players):
        return None
    full = keys_of(np.packbits(np.zeros((1, game.n_players), bool), axis=1), np.zeros(1, np.intp))
    batches = batches_in(since_last_model(game.memory.journal))
    prediction = game.behaviour.prediction.reshape(1, -1)
    keys, outputs = map(np.concatenate, zip((full, prediction), *batches, strict=True))
    first = np.unique(keys, axis=0, return_index=True)[1]
    return Recorded(read_keys(keys[first], game.n_players)[0], outputs[first])
