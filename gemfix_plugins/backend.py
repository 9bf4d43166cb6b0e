"""What a back end is: a way to turn a game into a result."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from numbers import Integral
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.files import Location
from gemfix_plugins.games import FunctionGame, Game, ModelGame
from gemfix_plugins.games.base import checked_names
from gemfix_plugins.games.checks import BatchDependenceError
from gemfix_plugins.games.groups import Groups
from gemfix_plugins.results import Name, Result, Results
from gemfix_plugins.runs import Checkpoint, Run
from gemfix_plugins.runs.questions import questions_about, remember_backgrounds
from gemfix_plugins.tabular.games import TableGames
from gemfix_plugins.tabular.loss_game import MAX_ROWS, LossGame

_MOST_ROWS_PER_CHUNK = 32
_LARGEST_DEFAULT_BUDGET = 8192


class Backend(ABC):
    """Subclass this and write `solve`; the hosts set `budget` and `seed` from their own arguments.

    Attributes
    ----------
    budget
        The most evaluations to spend on one game, the empty and the full coalition included.
        ``None`` leaves the choice to the back end.
    seed
        The only source of randomness. The same seed and game must give the same result.
    """

    budget: int | None = None
    seed: int = 0

    @abstractmethod
    def solve(self, game: Game) -> Result:
        """Explain every output of one game. `Game.result` builds the answer."""

    def solve_all(
        self,
        games: Sequence[Game],
        *,
        n_jobs: int | None = None,
        progress: bool = False,
        checkpoint: Checkpoint | None = None,
    ) -> Results:
        """Explain many games. Override this where they can share work."""
        run = Run(n_jobs, progress, checkpoint)
        counts = getattr(games, "count_active", lambda: [game.active.sum() for game in games])()
        for count in np.unique(counts).tolist():
            self.admit(count)
        if run.is_parallel:
            # Building a table's first game checks the model, and does what all its games share.
            for game in islice(games, 1 if isinstance(games, TableGames) else None):
                self.prepare(game)
            if isinstance(games, list) and games:
                games[0].noise  # noqa: B018  (checks the model here, where a warning is seen)
        if checkpoint:
            remember_backgrounds(checkpoint, games)
        chunks = run.in_chunks(
            type(self).__name__,
            partial(_solve_rows, self, games),
            count=len(games),
            size=run.chunk_size(len(games), 1, _MOST_ROWS_PER_CHUNK),
            take=lambda rows: rows,
            probe=partial(questions_about, games),
        )
        return Results([result for chunk in chunks for result in chunk])

    def admit(self, n_players: int) -> None:  # noqa: B027  (a back end may have no limits)
        """Refuse a game of so many active players, before any game is evaluated."""

    def prepare(self, game: Game) -> None:  # noqa: B027  (most back ends have none)
        """Do the work that `game` shares with others, once, before workers get their rows."""

    def refit(self, result: Result) -> Result:
        """`Result.total` with error bars and interactions from its own samples, if possible."""
        return result

    def explain_game(
        self,
        game: Callable[[Masks], ArrayLike],
        n_players: int,
        *,
        names: Sequence[Name] | None = None,
    ) -> Result:
        """Explain a function from boolean ``(n, n_players)`` to ``(n,)`` or ``(n, outputs)``."""
        # Only a game whose every coalition is evaluated can be called exact, and needs checking.
        players = checked_names(n_players, names)
        probed = len(players) < self.budget_or(_LARGEST_DEFAULT_BUDGET).bit_length()
        return _solve(self, FunctionGame(game, n_players, names=players, probed=probed))

    def explain_loss(
        self,
        model: Any,
        X: Any,
        y: Any,
        *,
        background: Any = None,
        loss: str | Callable[[Any, Floats], ArrayLike] = "squared_error",
        groups: Groups | None = None,
        population: bool = False,
        max_rows: int = MAX_ROWS,
    ) -> Result:
        """How much each feature, and each interaction, lowers the mean loss on `X` (SAGE).

        Parameters
        ----------
        background
            What stands in for absent features: rows, a `Background` or a `Conditional`. Else `X`.
        loss
            ``"squared_error"``, ``"log_loss"``, or a function from labels and predictions to one
            loss per row.
        population
            Whether these rows are all that matter. If not, error bars count their sampling.
        max_rows
            The most rows of `X` to evaluate. A sample of so many stands for a longer table.
        """
        game = LossGame(
            model,
            X,
            y,
            X if background is None else background,
            loss,
            groups=groups,
            population=population,
            max_rows=max_rows,
        )
        budget = game.default_budget(is_ceiling=getattr(self, "tolerance", None) is not None)
        return _solve(self.using(budget=self.budget_or(budget)), game)

    def using(self, **settings: Any) -> Self:
        """A copy with the given attributes replaced; ``None`` keeps the present one."""
        changed = copy.copy(self)
        for name, value in settings.items():
            if value is None:
                continue
            if not hasattr(self, name):
                raise TypeError(f"{type(self).__name__} has no setting {name!r}.")
            setattr(changed, name, value)
        return changed

    def budget_or(self, default: int) -> int:
        """The checked budget, or `default` if none was set."""
        if self.budget is None:
            return default
        if not isinstance(self.budget, Integral) or self.budget < 2:
            raise ValueError(
                "The budget must be a whole number of at least 2 (the empty and the full "
                f"coalition), got {self.budget!r}."
            )
        return int(self.budget)


def solve_resumably(
    backend: Backend,
    games: Sequence[Game],
    folder: Location | None,
    identity: Mapping[str, Any],
    **options: Any,
) -> Results:
    """``solve_all``, with a checkpoint in `folder` if one is given.

    `identity` is all that the host's call says about the games, apart from the model.
    """
    if folder is not None:
        options["checkpoint"] = Checkpoint(folder, backend, identity)
    return backend.solve_all(games, **options)


def _solve(backend: Backend, game: Game) -> Result:
    """A result that does not say what made it gets the name of the back end's class."""
    try:
        result = backend.solve(game)
    except BatchDependenceError:
        result = backend.solve(cast(ModelGame, game).unbatched())
    return result if result.algorithm else replace(result, algorithm=type(backend).__name__)


def _solve_rows(backend: Backend, games: Sequence[Game], rows: range) -> list[Result]:
    return [_solve(backend, games[row]) for row in rows]
