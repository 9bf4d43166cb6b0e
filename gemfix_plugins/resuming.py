"""The samples that ``resume=`` goes on from: of a result, its file, or a checkpoint."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gemfix_plugins.files import Location
from gemfix_plugins.games import Game
from gemfix_plugins.results import Name, Recorded, Result, Samples, archive
from gemfix_plugins.results.storage import result_fields
from gemfix_plugins.store.reading import StoredEvaluations, evaluations_in, read_checkpoint

Earlier = Result | StoredEvaluations | list[StoredEvaluations] | Location


def samples_for(resume: Earlier, names: Sequence[Name]) -> Samples:
    """Its evaluations, if they are of these players."""
    earlier = _opened(resume)
    if (samples := earlier.samples) is None:
        raise ValueError(
            "Cannot resume a result that holds no samples, such as one that averages a background "
            "in strata, or one saved by an earlier release. Leave resume out. For a host's call, "
            "pass checkpoint= instead."
        )
    if (count := samples.coalitions.shape[1]) != len(names):
        raise ValueError(f"Cannot resume a result of {count} players with {len(names)}.")
    for position, (theirs, ours) in enumerate(zip(earlier.names or names, names, strict=True)):
        if theirs != ours:
            raise ValueError(
                f"Cannot resume a result of other players: its player {position} is {theirs!r}, "
                f"not {ours!r}. Pass the same names in the same order."
            )
    return samples


def with_samples(result: Result, game: Game) -> Result:
    """A `result` that kept no samples, with those that its game has stored, so it can resume."""
    if not (game.store_section and game.store_section.evaluations):
        return result
    stored = evaluations_in(game.store_section)
    outputs = stored.values.reshape(len(stored.values), -1)
    if (result.n_outputs, len(result.covered)) != (outputs.shape[1], game.n_players):
        return result
    return replace(result, recorded=Recorded(stored.coalitions, outputs))


def _opened(resume: Earlier) -> Result | StoredEvaluations:
    if isinstance(resume, str | os.PathLike):
        if (path := Path(resume).expanduser()).is_dir():
            return _opened(read_checkpoint(path))
        kind, state = archive.read(resume)
        if kind != "result":
            raise TypeError(f"resume takes one Result, but {os.fspath(resume)!r} holds {kind!r}.")
        with archive.reporting_damage(resume):
            return Result(**result_fields(state))
    if isinstance(resume, list) and all(isinstance(game, StoredEvaluations) for game in resume):
        if len(resume) != 1:
            raise ValueError(f"resume takes one game, but the checkpoint holds {len(resume)}.")
        return resume[0]
    if not isinstance(resume, Result | StoredEvaluations):
        raise TypeError(
            f"resume takes one Result, its file or a checkpoint, got {type(resume).__name__}."
        )
    return resume
