"""What a back end is: a way to turn a game into a result."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.files import Location
from gemfix_plugins.games import Example, Game, Model, ModelGame
from gemfix_plugins.games.base import checked_names, require_batch_size
from gemfix_plugins.games.checks import BatchDependenceError
from gemfix_plugins.games.groups import Groups
from gemfix_plugins.problem import Problem
from gemfix_plugins.progress import OnProgress, counting_evaluations
from gemfix_plugins.registry import backends, choices, refit
from gemfix_plugins.results import Name, Result, Results, Samples
from gemfix_plugins.resuming import Earlier, samples_for, with_samples
from gemfix_plugins.runs import Run
from gemfix_plugins.runs.batches import on_workers
from gemfix_plugins.runs.checkpoint import claimed
from gemfix_plugins.runs.spool import MOST_ROWS_IN_MEMORY, Spool
from gemfix_plugins.store import Store
from gemfix_plugins.tabular.loss_game import MAX_ROWS, LossGame

_MOST_ROWS_PER_CHUNK = 32
_SMALL_BATCH, _SMALL_BATCHES = 8, 128  # a bar moves and a kill loses little, and calls stay few


class Backend(ABC):
    """Subclass this and write `solve`; the hosts set `budget` and `seed` from their own arguments.

    The hosts' ``tolerance=`` and ``confirm=`` set attributes of those names, and are an error for a
    back end that has none. With a tolerance, give each result its ``converged``.

    Attributes
    ----------
    budget
        The most evaluations to spend on one game, the empty and the full coalition included.
        ``None`` leaves the choice to the back end.
    seed
        The only source of randomness. The same seed and game must give the same result.

    Examples
    --------
    >>> class Equal(Backend):
    ...     def solve(self, game):
    ...         empty, full = game(np.repeat([[False], [True]], game.n_players, axis=1))
    ...         values = np.tile((full - empty) / game.n_players, (game.n_players, 1))
    ...         return game.result(values=values, base_value=empty, evaluations=2)
    >>> Equal().explain_game(lambda z: 6.0 * z[:, 0], 3).values
    array([2., 2., 2.])
    """

    budget: int | None = None
    seed: int = 0

    @abstractmethod
    def solve(self, game: Game) -> Result:
        """Explain every output of one game. `Game.result` builds the answer."""

    def solve_together(self, games: Sequence[Game]) -> list[Result]:
        """`solve` for some rows of one table. Override this where arrays can hold them all."""
        return list(map(self.solve, games))

    def solve_all(
        self,
        games: Sequence[Game],
        *,
        n_jobs: int | None = None,
        progress: bool = False,
        checkpoint: Location | None = None,
    ) -> Results:
        """Explain many games. Override this where they can share work.

        A host's `games` are built as they are asked for, and bring their own checkpoint. Others
        can be given the folder of one. ``runs.Run`` shares out rows among workers.
        """
        problem = Problem.of(games).kept_in(checkpoint, self)
        count, run = len(problem), Run(n_jobs, progress and len(problem) > 1, problem.store)
        for n_players in np.unique(problem.count_varying()).tolist():
            self.admit(n_players)
        for game in problem.representatives() if run.is_parallel else ():
            self.prepare(game)
        solve_in_chunks = partial(
            run.in_chunks,
            type(self).__name__,
            partial(_solve_each, self, problem, progress and count == 1),
            count=count,
            size=run.chunk_size(
                count, min(_rows_together(problem), run.share_of(count)), _MOST_ROWS_PER_CHUNK
            ),
            take=list,
            sections=lambda positions: map(problem.section, positions),
        )
        if count <= MOST_ROWS_IN_MEMORY:
            return Results([result for chunk in solve_in_chunks() for result in chunk])
        with closing(Spool(alike=problem.has_alike_rows)) as spool:
            return spool.results(solve_in_chunks(keep=spool.add))

    def budget_for(self, n_players: int) -> int | None:
        """The most evaluations that a game of so many active players gets, if that is known."""
        return None if self.budget is None else self.budget_or(0)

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
        batch_size: int | None = None,
        n_jobs: int | None = None,
        progress: bool = False,
        checkpoint: Location | None = None,
        resume: Earlier | None = None,
    ) -> Result:
        """Explain a function from boolean ``(n, n_players)`` to ``(n,)`` or ``(n, outputs)``.

        Parameters
        ----------
        names
            One for each player.
        batch_size
            The most coalitions in one call. By default 4,096; with `progress` or a `checkpoint`,
            8, or a 128th of the budget if that is more. It changes no result.
        n_jobs
            How many of joblib's workers share the batches. It changes no result.
        progress
            Whether a slow call shows a bar that counts evaluations.
        checkpoint
            A folder that keeps each finished batch. The same call resumes from it, and so does
            one with a larger budget.
        resume
            An earlier result of this game, the path of a saved one, or a checkpoint of it. Its
            evaluations count toward the budget. Only a few are made again, as a check.

        Raises
        ------
        ValueError
            If `resume` is of other players, holds no samples or more than the budget, or if the
            game no longer answers as it did.

        Examples
        --------
        >>> from gemfix_plugins import GemFix
        >>> def game(coalitions):
        ...     return np.sqrt(coalitions @ np.arange(20))
        >>> rough = GemFix(budget=64).explain_game(game, 20)
        >>> finer = GemFix(budget=96).explain_game(game, 20, resume=rough)  # evaluates 32 more
        >>> finer.evaluations, finer.context.setup_rows
        (96, 18)
        """
        players, run = checked_names(n_players, names), Run(n_jobs)
        samples = None if resume is None else samples_for(resume, players)
        backend = self if samples is None else self._with_room_for(samples)
        backend.admit(len(players))
        budget = backend.budget_for(len(players))
        if batch_size is None and (progress or checkpoint is not None):
            batch_size = max(_SMALL_BATCH, (budget or 0) // _SMALL_BATCHES)
        if batch_size is not None:
            require_batch_size(batch_size)
        # Only a game whose every coalition is evaluated can be called exact, and needs checking.
        probed = budget is None or len(players) < budget.bit_length()
        with on_workers(Model(game, rows_per_call=batch_size), run.n_jobs) as model:
            example = Example.of_function(model, players, is_probed=probed)
            problem = Problem([example], store=Store(), resumed=samples)
            problem = problem.kept_in(checkpoint, backend, {"players": players})
            (result,) = _solve_each(backend, problem, progress, [0])
            return result if result.recorded else with_samples(result, problem.game(0))

    def _with_room_for(self, samples: Samples) -> Self:
        """No evaluation is dropped: a default budget grows, and a given one must have room."""
        n_players, sizes = samples.coalitions.shape[1], samples.coalitions.sum(1)
        count = len(sizes) + len({0, n_players} - set(sizes.tolist()))  # the ends are always needed
        if count <= (self.budget_for(n_players) or count):
            return self
        if self.budget is None:
            return self.using(budget=count)
        raise ValueError(
            f"The budget of {self.budget:,} is less than the {count:,} evaluations to resume from, "
            f"which count toward it. For {self.budget:,} more, pass budget={count + self.budget}."
        )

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
        progress: bool = False,
        checkpoint: Location | None = None,
    ) -> Result:
        """How much each feature, and each interaction, lowers the mean loss on `X` (SAGE).

        One evaluation is a model row for each row of `X` and each background row in use. The
        default budget spends about four million model rows, within 64 to 1,024 evaluations and at
        least three per feature. From a background of over 128 rows, each row draws 64 of its own.
        The loss of such a mean is too high on average, so the two halves of the draws estimate that
        bias, which is taken off. For squared error none is left.

        Parameters
        ----------
        model, X, groups
            A function or a fitted model, a table, and named sets of its columns, as in shap.
        y
            A classifier's labels, read by its ``classes_``, or for a plain function as positions
            among its outputs. With one probability per row, 0 or 1. With a column per output,
            targets or each class's probability. A loss function gets it as an array. A Series with
            the index of `X` in another order is refused as ambiguous: pass ``y.loc[X.index]`` or
            ``y.to_numpy()``.
        background
            What stands in for absent features: rows, a `Background` or a `Conditional`. Else `X`.
        loss
            ``"squared_error"``, which for a classifier is the Brier score; ``"log_loss"``, which
            clips probabilities at 1e-15, with a note; or a function from labels and predictions to
            one loss per row.
        population
            Whether these rows are all that matter. If not, error bars count their sampling. The
            background and the model are always taken as given.
        max_rows
            The most rows of `X` to evaluate. A sample of so many stands for a longer table, which
            the error bars count. Both ends of the game are still those of all rows.
        progress
            Whether a slow call shows a bar that counts evaluations.
        checkpoint
            A folder that keeps each finished batch. The same call resumes from it, and so does
            one with a larger budget.

        Examples
        --------
        >>> from gemfix_plugins import GemFix
        >>> X = np.array([[-1.0, 5.0], [1.0, 7.0]])
        >>> result = GemFix().explain_loss(lambda x: 2 * x[:, 0], X, [-2, 2], population=True)
        >>> np.allclose(result.base_value, -4), np.allclose(result.values, [4, 0])
        (True, True)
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
            seed=self.seed,
            open_store=partial(claimed, checkpoint, self),
        )
        budget = game.default_budget(is_ceiling=getattr(self, "tolerance", None) is not None)
        backend = self.using(budget=self.budget_or(budget))
        return _solve_each(backend, Problem([game]), progress, [0])[0]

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


def get_backend(algorithm: str | Backend, **settings: Any) -> Backend:
    """The back end for a name or a configured instance, with `settings` that are not ``None``.

    Examples
    --------
    >>> get_backend("gemfix", budget=64).budget
    64
    """
    if isinstance(algorithm, Backend):
        return algorithm.using(**settings)
    offered = backends()
    if not isinstance(algorithm, str) or algorithm not in offered:
        raise ValueError(f"Unknown algorithm {algorithm!r}. Pass one of {choices()}.")
    return offered[algorithm]().using(**settings)


def _rows_together(problem: Problem) -> int:
    """With a checkpoint the model is costly, so rows are finished and kept one by one."""
    return 1 if problem.store else problem.rows_together


def _solve_each(
    backend: Backend, problem: Problem, progress: bool, positions: list[int]
) -> list[Result]:
    """On any worker. A result that does not say what made it gets the back end's class name."""
    results = None
    if len(positions) > 1 and _rows_together(problem) > 1:
        with suppress(BatchDependenceError):  # the rows are then looked at one by one
            results = backend.solve_together(problem.games_for(backend, positions))
    name = type(backend).__name__
    return [
        replace(result, algorithm=result.algorithm or name, refit=refit)
        for result in results or (_solve_one(backend, problem, progress, at) for at in positions)
    ]


def _solve_one(backend: Backend, problem: Problem, progress: bool, position: int) -> Result:
    game = problem.game_for(backend, position)
    is_large = isinstance(game, ModelGame) and game.population
    budget = backend.budget if is_large else backend.budget_for(int(game.active.sum()))
    with counting_evaluations(type(backend).__name__, budget, show=progress) as on_progress:
        try:
            return backend.solve(_reporting(game, on_progress))
        except BatchDependenceError:
            problem.unbatch(position, cast(ModelGame, game))
            return backend.solve(_reporting(problem.game_for(backend, position), on_progress))


def _reporting(game: Game, on_progress: OnProgress | None) -> Game:
    if on_progress:
        game = copy.copy(game)
        game.on_progress = on_progress
    return game
