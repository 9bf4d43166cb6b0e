"""What a checkpoint asks the model, to know that its results still hold."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games import Game, ModelGame
from gemfix_plugins.games.checks import BatchDependenceError
from gemfix_plugins.games.coalitions import probe_coalitions
from gemfix_plugins.runs.checkpoint import Checkpoint, Question
from gemfix_plugins.tabular.cache import background_answers
from gemfix_plugins.tabular.games import TableGames


def remember_backgrounds(checkpoint: Checkpoint, games: Sequence[Game]) -> None:
    """For backgrounds that are sampled, and so are not all in any one game."""
    found = [games] if isinstance(games, TableGames) else [game.tabulate() for game in games]
    tables = {id(each.table): each.table for each in found if each and each.aligned.sampled}
    for at, table in enumerate(tables.values()):
        checkpoint.remember(f"background-{at}", partial(background_answers, table))


def questions_about(games: Sequence[Game], rows: range) -> list[Question]:
    """Both ends of every game. Of the first, also its probes and the user's own sampler."""
    rng = np.random.default_rng(0)
    questions: list[Question] = []
    for row in rows:
        game, is_first = games[row], row == rows[0]
        coalitions = game.widen(probe_coalitions(int(game.active.sum()))[: None if is_first else 2])
        if is_first and (proposed := game.propose(4, rng)) is not None:
            coalitions = np.vstack([coalitions, proposed])
        questions.append(partial(_outputs, game, coalitions))
    return questions


def _outputs(game: Game, coalitions: Masks) -> Floats:
    """For each background row apart, since their mean would hide a change on a few."""
    if not isinstance(game, ModelGame):
        return game(coalitions)
    active = coalitions[:, None, game.active]
    try:
        return np.vstack(list(game.by_draw(active)))
    except BatchDependenceError:
        return np.vstack(list(game.unbatched().by_draw(active)))
