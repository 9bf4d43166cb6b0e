"""Solve games so that a checkpoint keeps each finished batch, and each finished row's result."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.games import Game, ModelGame
from gemfix_plugins.games.agreement import answers_as_before
from gemfix_plugins.games.checks import BatchDependenceError
from gemfix_plugins.games.coalitions import probe_coalitions
from gemfix_plugins.games.journal import Journal
from gemfix_plugins.games.memory import Memory, batches_in, has_run, since_last_model
from gemfix_plugins.results import Result, Samples
from gemfix_plugins.runs.checkpoint import Checkpoint
from gemfix_plugins.runs.resuming import adopt
from gemfix_plugins.runs.spot_checks import ChangedModelError, SpotCheck, start_journal
from gemfix_plugins.tabular.fingerprints import fingerprint

Solve = Callable[[Game], Result]

_PROPOSALS = 4
_FEWEST_PROBES = 3  # both ends and a mix


class Finished(NamedTuple):
    """A result, with what shows whether it still holds: its `players` and some of its answers."""

    result: Result
    players: str
    answers: SpotCheck | Floats


@dataclass(frozen=True)
class KeptRow:
    """One game's files in a checkpoint. `resumed` are evaluations that its run starts with."""

    checkpoint: Checkpoint
    name: str
    resumed: Samples | None = None

    def read(self, build: Callable[[], Game]) -> Result | None:
        """The result of an earlier run with the same settings, if there was one."""
        if (finished := self.checkpoint.read(self._result_name)) is None:
            return None
        if finished.players != _players_of(game := build()):
            return None
        with self._refusing():
            if isinstance(game, ModelGame):
                finished.answers.verified(game)
            elif not answers_as_before(finished.answers, _probe(game), lambda: _probe(game)):
                raise ChangedModelError("a game's values have changed")
        return finished.result

    def solve(self, solve: Solve, game: Game) -> Finished:
        """On any worker. The evaluations go to the row's journal as they finish."""
        players = _players_of(game)
        if not isinstance(game, ModelGame):
            return Finished(solve(game), players, _probe(game))
        journal = Journal(self.checkpoint.folder / f"{self.name}-{players[:8]}.journal")

        def solve_with_answers(game: Game) -> Result:
            result = solve(game)
            if not batches_in(since_last_model(journal)):
                _probe(game, _FEWEST_PROBES)  # a back end that fits the whole model plays no game
            return result

        with self._refusing():
            result = solve_remembering(
                solve_with_answers, game, journal, self._settings, self.resumed
            )
        return Finished(result, players, SpotCheck.of(journal, int(game.active.sum())))

    def write(self, finished: Finished) -> Result:
        self.checkpoint.write(self._result_name, finished)
        return finished.result

    @property
    def _settings(self) -> str:
        return fingerprint([self.checkpoint.effort, self.resumed])[:12]

    @property
    def _result_name(self) -> str:
        return f"{self.name}-{self._settings}"

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except ChangedModelError as error:
            raise self.checkpoint.refusal(f"the model's answers ({error})") from None


def solve_checked(solve: Solve, game: Game) -> Result:
    """Start again with one input per call if a batch turns out to change the model's answers."""
    try:
        return solve(game)
    except BatchDependenceError:
        return solve(cast(ModelGame, game).unbatched())


def solve_remembering(
    solve: Solve, game: ModelGame, journal: Journal, settings: str, resumed: Samples | None = None
) -> Result:
    """As `solve_checked`, with the model asked only what neither `journal` nor `resumed` holds."""
    if journal.entries:
        game = SpotCheck.of(journal, int(game.active.sum())).verified(game)
    if resumed is not None and not has_run(journal, settings):
        game = adopt(resumed, game, journal)
    if not journal.entries:
        start_journal(journal, game)
    try:
        return solve(_with_memory(game, journal, settings))
    except BatchDependenceError:
        start_journal(journal, game := game.unbatched())
        return solve(_with_memory(game, journal, settings))


def _with_memory(game: ModelGame, journal: Journal, settings: str) -> ModelGame:
    own = copy.copy(game)
    own.memory = Memory(journal, game.active, settings)
    return own


def _players_of(game: Game) -> str:
    """A digest of what single answers do not show: the players, the draws, the user's sampler."""
    facts = [repr(game.names), game.active, game.propose(_PROPOSALS, np.random.default_rng(0))]
    if isinstance(game, ModelGame):
        return fingerprint([*facts, game.players, game.imputer.n_draws, game.imputer.weights])
    return fingerprint(facts)


def _probe(game: Game, count: int | None = None) -> Floats:
    if game.memory:
        game.memory.end_design()
    return game(game.widen(probe_coalitions(int(game.active.sum()))[:count]))
