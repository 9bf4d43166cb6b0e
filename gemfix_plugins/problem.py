"""The problem: what every host hands to a back end, and the one place where games are built."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.files import Location
from gemfix_plugins.games import Example, Game, ModelGame, SharedWork
from gemfix_plugins.games.base import stored_in
from gemfix_plugins.games.checks import Behaviour, predict_alone
from gemfix_plugins.games.evaluation import outputs_by_draw
from gemfix_plugins.games.model_game import CELLS_AT_ONCE
from gemfix_plugins.games.verification import start_again, verified
from gemfix_plugins.results import Samples
from gemfix_plugins.runs.checkpoint import claimed, effort_of, row_names
from gemfix_plugins.store import History, Section, Store, fingerprint


class Problem(Sequence[Game]):
    """The examples of one call, each with its model and imputer. Its items are their games.

    Making a problem calls no model. Building a game does: it sets up what the example shares with
    others, and checks the model, once for each example.

    Parameters
    ----------
    examples
        A plugin's own game may stand in for any of them.
    store
        Where evaluations are kept, if anywhere. `kept_in` sets a checkpoint's.
    resumed
        For a problem of one function of coalitions, evaluations that it starts with.

    Examples
    --------
    >>> from gemfix_plugins.games import Model
    >>> problem = Problem([Example.of_function(Model(lambda z: z @ [1, 2]), ["a", "b"])])
    >>> problem.evaluate(np.eye(2, dtype=bool))[0].ravel(), problem[0].names
    (array([1., 2.]), ('a', 'b'))
    """

    rows_together = 1
    """How many examples a back end should get at once, since they share the model's calls."""
    has_alike_rows = False
    """Whether all examples have the same players and outputs."""

    def __init__(
        self,
        examples: Sequence[Example | Game],
        *,
        store: Store | None = None,
        resumed: Samples | None = None,
    ) -> None:
        self._examples, self.store, self._resumed = examples, store, resumed
        self._rows: Any = None
        self._row_names: list[str] | None = None
        self._behaviours: dict[int, Behaviour] = {}

    @staticmethod
    def of(games: Sequence[Game]) -> "Problem":
        return games if isinstance(games, Problem) else Problem(games)

    def kept_in(
        self,
        folder: Location | None,
        backend: Any,
        settings: Mapping[str, Any] | None = None,
        rows: Any = None,
        scope: str = "",
    ) -> Self:
        """The same problem with a checkpoint in `folder`, if one is given.

        `settings` and `rows` are all that the host's call says, apart from the model: what the
        examples share, and a tuple of the examples and whatever may go with each. Calls of another
        `scope` may have other settings.
        """
        if folder is None:
            return self
        problem = copy.copy(self)
        problem.store, problem._behaviours = claimed(folder, backend, settings or {}, scope), {}
        problem._rows, problem._row_names = rows, None
        return problem

    def __len__(self) -> int:
        return len(self._examples)

    def __iter__(self) -> Iterator[Game]:
        # The default would end quietly at an IndexError from the model.
        return map(self.game, range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        positions = range(len(self))[index]
        return list(map(self.game, positions)) if isinstance(index, slice) else self.game(positions)

    def example(self, position: int) -> Example | Game:
        return self._examples[position]

    def game(self, position: int, seed: int = 0, predicted: Behaviour | None = None) -> Game:
        """One example's view of the problem. The `seed` draws from a large background."""
        example = self.example(position)
        if isinstance(example, Game):
            if self.store is None or example.store_section:
                return example
            if not isinstance(example, ModelGame):
                return stored_in(self.store, self.section(position), example)
            example = example.example
        example, known = example.shared.set_up(example, self.store), self._behaviours.get(position)
        found = known or example.behaviour or predicted
        game = ModelGame(example, found or predict_alone(example.model, example.untouched), seed)
        name = self.section(position) if self.store else ""
        if known is None:
            stored = Section(self.store, name) if self.store else None
            found = verified(game, self._is_trusted(position, game), stored, self._resumed)
            if predicted is None:  # a failed check of the company must leave nothing behind
                found = self._behaviours.setdefault(position, found)
            game = game if found is game.behaviour else game.behaving(found)
        if self.store:  # read again, since the check may have added to it
            game.store_section = Section(self.store, name)
        return game

    def game_for(self, backend: Any, position: int, predicted: Behaviour | None = None) -> Game:
        """The game for one run of `backend`, which may go on from the designs of earlier runs."""
        game = self.game(position, backend.seed, predicted)
        if stored := game.store_section:
            game = copy.copy(game)
            effort = fingerprint([*effort_of(backend), self._resumed])
            game.run_history = History(stored, effort)
            spent = game.context.setup_rows + game.run_history.checked_rows
            game.context = replace(game.context, setup_rows=spent)
        return game

    def games_for(self, backend: Any, positions: list[int]) -> list[Game]:
        """`game_for` several examples, which one call predicts if they are rows of one table."""
        found: Sequence[Any] = self.predict_together(positions) or [None] * len(positions)
        return [self.game_for(backend, *each) for each in zip(positions, found, strict=True)]

    def predict_together(self, positions: list[int]) -> list[Behaviour] | None:
        return None

    def unbatch(self, position: int, game: ModelGame) -> None:
        """After a `BatchDependenceError`: from now on the model gets one input per call."""
        found = self._behaviours[position] = game.probe(is_batch_unsafe=True)
        if game.store_section:
            start_again(game.behaving(found), game.store_section)
        if isinstance(self.example(position), Game):
            self._examples = [*self._examples]
            self._examples[position] = game.example

    def evaluate(self, coalitions: Masks | Callable[[Game], Masks], seed: int = 0) -> list[Floats]:
        """Each example's ``(n, outputs)`` values. The rows of a table share the model's calls.

        `coalitions` are the same for all, or else a function gives each game's own.
        """
        values: list[list[Floats]] = []
        waiting: list[tuple[list[Floats], ModelGame, Masks]] = []
        n_cells = 0
        for game in (self.game(position, seed) for position in range(len(self))):
            own = coalitions(game) if callable(coalitions) else coalitions
            values.append(own_values := [])
            if not isinstance(game, ModelGame):
                own_values.append(game(own))
                continue
            game.require_room(len(own))
            for batch in game.batches(np.asarray(own, bool)):
                waiting.append((own_values, game, batch))
                n_cells += len(batch) * game.count_cells(batch[0])
                if n_cells >= CELLS_AT_ONCE:
                    _evaluate_together(waiting)
                    waiting, n_cells = [], 0
        _evaluate_together(waiting)
        return list(map(np.concatenate, values))

    def varying(self, position: int) -> Masks:
        """The players that can change anything, without a call of the model."""
        example = self.example(position)
        return example.active if isinstance(example, Game) else example.shared.varying(example)

    def count_varying(self) -> Indices:
        return np.array([self.varying(at).sum() for at in range(len(self))], np.intp)

    def representatives(self) -> list[Game]:
        """Games that between them need all one-off work. Their checks warn in this process."""
        firsts: dict[int, int] = {}
        for position, example in enumerate(self._examples):
            firsts.setdefault(
                id(example if isinstance(example, Game) else example.shared), position
            )
        return list(map(self.game, firsts.values()))

    def section(self, position: int) -> str:
        """An example's name in the store: a digest of all that gives its keys their meaning."""
        example = self.example(position)
        if self._row_names is None:
            self._row_names, self._rows = row_names(self._rows, len(self)), None
        facts: list[Any] = [self._row_names[position], example.names]
        if isinstance(example, Example):
            facts += [example.players, example.imputer.n_draws]
        return fingerprint([*facts, self.varying(position)])

    def _is_trusted(self, position: int, game: ModelGame) -> bool:
        """Whether another example's probes serve. One draw shows too little of the model."""
        if game.example.is_trusted is not None:
            return game.example.is_trusted
        if not position or len(game.draws) == 1:
            return False
        if 0 not in self._behaviours:
            self.game(0)
        return 0 in self._behaviours and self._behaviours[0].is_regular


def behaviour_of(example: Example) -> Behaviour:
    """What the probes find, for shared work that needs to know before it can be set up."""
    return cast(ModelGame, Problem([replace(example, shared=SharedWork())]).game(0)).behaviour


def _evaluate_together(waiting: list[tuple[list[Floats], ModelGame, Masks]]) -> None:
    """Add the values of each batch to its list."""
    narrow = [batch.compress(game.active, 1)[:, None] for _, game, batch in waiting]
    by_draw = outputs_by_draw([game for _, game, _ in waiting], narrow)
    for (values, game, batch), outputs in zip(waiting, by_draw, strict=True):
        values.append(game.mean(batch, outputs)[0])
