"""What a back end is: a way to turn a game into a result."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, Self

from joblib import Parallel, delayed
from numpy.typing import ArrayLike

from gemfix_plugins.arrays import Masks
from gemfix_plugins.games import FunctionGame, Game
from gemfix_plugins.progress import progress_bar
from gemfix_plugins.results import Name, Result, Results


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
        self, games: Sequence[Game], *, n_jobs: int | None = None, progress: bool = False
    ) -> Results:
        """Explain many games. Override this where they can share work."""
        solved = Parallel(n_jobs, return_as="generator")(map(delayed(self.solve), games))
        return Results(list(progress_bar(solved, len(games), type(self).__name__, show=progress)))

    def explain_game(
        self,
        game: Callable[[Masks], ArrayLike],
        n_players: int,
        *,
        names: Sequence[Name] | None = None,
    ) -> Result:
        """Explain a function from boolean ``(n, n_players)`` to ``(n,)`` or ``(n, outputs)``."""
        return self.solve(FunctionGame(game, n_players, names=names))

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
