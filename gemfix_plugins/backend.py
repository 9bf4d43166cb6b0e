"""What a back end is: a way to turn a game into a result."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.files import Location
from gemfix_plugins.games import FunctionGame, Game, Model
from gemfix_plugins.games.base import checked_names, require_batch_size
from gemfix_plugins.games.groups import Groups
from gemfix_plugins.games.journal import Journal
from gemfix_plugins.games.memory import Memory
from gemfix_plugins.games.sequences import Games
from gemfix_plugins.progress import counting_evaluations
from gemfix_plugins.results import Name, Result, Results, Samples
from gemfix_plugins.runs import Checkpoint, Run
from gemfix_plugins.runs.batches import on_workers
from gemfix_plugins.runs.resuming import as_result, recorded_in, samples_for
from gemfix_plugins.runs.rows import KeptRow, solve_checked, solve_remembering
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

    def solve_all(
        self,
        games: Sequence[Game],
        *,
        n_jobs: int | None = None,
        progress: bool = False,
        checkpoint: Checkpoint | None = None,
    ) -> Results:
        """Explain many games. Override this where they can share work.

        It gets `checkpoint` only if the user gave one. ``runs.Run`` takes all three options.
        """
        games, run = Games.of(games), Run(n_jobs, progress and len(games) > 1, checkpoint)
        for count in np.unique(games.count_active()).tolist():
            self.admit(count)
        names = checkpoint.row_names(len(games)) if checkpoint else []
        kept = {row: KeptRow(cast(Checkpoint, checkpoint), name) for row, name in enumerate(names)}
        done: dict[int, Any] = dict.fromkeys(range(len(games)))
        done |= {row: own.read(partial(games.__getitem__, row)) for row, own in kept.items()}
        left = [row for row, result in done.items() if result is None]
        if run.is_parallel and left:
            for game in games.representatives():
                self.prepare(game)

        def keep(rows: list[int], outcomes: list[Any]) -> None:
            for row, outcome in zip(rows, outcomes, strict=True):
                done[row] = kept[row].write(outcome) if kept else outcome

        size = run.chunk_size(len(games), 1, _MOST_ROWS_PER_CHUNK)
        run.each(
            type(self).__name__,
            partial(_solve_rows, self, games, progress and len(games) == 1),
            [left[start : start + size] for start in range(0, len(left), size)],
            lambda rows: [(row, kept.get(row)) for row in rows],
            keep,
        )
        return Results(list(done.values()))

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
        resume: Result | Location | None = None,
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
            An earlier result of this game, or the path of a saved one. Its evaluations count
            toward the budget, and are not made again.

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
        (96, 4)
        """
        players, run = checked_names(n_players, names), Run(n_jobs)
        samples = None if resume is None else samples_for(as_result(resume), players)
        backend = self if samples is None else self._with_room_for(samples)
        backend.admit(len(players))
        budget = backend.budget_for(len(players))
        if batch_size is None and (progress or checkpoint is not None):
            batch_size = max(_SMALL_BATCH, (budget or 0) // _SMALL_BATCHES)
        if batch_size is not None:
            require_batch_size(batch_size)
        # Only a game whose every coalition is evaluated can be called exact, and needs checking.
        probed = budget is None or len(players) < budget.bit_length()

        def solve(own: Game) -> Result:
            result = _solve(backend, progress, own)
            return replace(result, recorded=result.recorded or recorded_in(own, result))

        with on_workers(Model(game, rows_per_call=batch_size), run.n_jobs) as model:
            played = FunctionGame(model, n_players, names=players, probed=probed)
            if checkpoint is None:
                return solve_remembering(solve, played, Journal(), "", samples)
            kept = Checkpoint(checkpoint, backend, {"players": players})
            row = KeptRow(kept, kept.row_names(1)[0], samples)
            return row.read(lambda: played) or row.write(row.solve(solve, played))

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
            checkpoint=checkpoint,
        )
        budget = game.default_budget(is_ceiling=getattr(self, "tolerance", None) is not None)
        backend = self.using(budget=self.budget_or(budget))
        if journals := game.journals:
            identity = {"X, the background or the model's answers": journals.name}
            kept = Checkpoint(journals.parent, backend, identity)
            kept.write("loss", journals.name)  # which binds the folder to that identity
            game.memory = Memory(Journal(journals / "plans.journal"), game.active, kept.effort)
        return _solve(backend, progress, game)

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
    rows: Any,
    **options: Any,
) -> Results:
    """``solve_all``, with a checkpoint in `folder` if one is given.

    `identity` and `rows` are all that the host's call says about the games, apart from the model:
    what they share, and a tuple of the examples and whatever may go with each.
    """
    if folder is not None:
        options["checkpoint"] = Checkpoint(folder, backend, identity, rows)
    return backend.solve_all(games, **options)


def _solve(backend: Backend, progress: bool, game: Game) -> Result:
    """A result that does not say what made it gets the name of the back end's class."""
    name, budget = type(backend).__name__, backend.budget_for(int(game.active.sum()))
    with counting_evaluations(name, budget, show=progress) as on_progress:
        if on_progress:
            game = copy.copy(game)
            game.on_progress = on_progress
        result = backend.solve(game)
    return result if result.algorithm else replace(result, algorithm=name)


def _solve_rows(
    backend: Backend, games: Sequence[Game], progress: bool, rows: list[tuple[int, KeptRow | None]]
) -> list[Any]:
    solve = partial(_solve, backend, progress)
    return [(kept.solve if kept else solve_checked)(solve, games[row]) for row, kept in rows]
