"""The game that back ends solve."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import compress
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games.coalitions import drop_repeats
from gemfix_plugins.games.outputs import Link, as_outputs, require_finite
from gemfix_plugins.limits import (
    MAX_COALITION_CELLS,
    MAX_FEATURES,
    MAX_OUTPUTS,
    MAX_VALUES,
    require_at_most,
)
from gemfix_plugins.registry import refit
from gemfix_plugins.results import Context, Name, Result
from gemfix_plugins.results.context import distinct_names
from gemfix_plugins.results.result import PER_OUTPUT_FIELDS
from gemfix_plugins.store import History, Keys, Section, Store, keys_of, read_keys
from gemfix_plugins.store.section import Keep

_PER_PLAYER_FIELDS = ("values", "std", "node_values")


def require_room(n_values: int, n_outputs: int) -> None:
    """Refuse so many values of so many outputs if they could not be held."""
    require_at_most(n_outputs, MAX_OUTPUTS, "outputs", "Explain some of them.")
    fix = "Lower the budget, or explain fewer outputs."
    require_at_most(n_values * n_outputs, MAX_VALUES, "evaluations times outputs", fix)


def require_batch_size(batch_size: int) -> None:
    if not isinstance(batch_size, Integral) or batch_size < 1:
        raise ValueError(f"batch_size must be a whole number, 1 or more, got {batch_size!r}.")


def checked_names(n_players: int, names: Iterable[object] | None) -> tuple[Name, ...]:
    if not isinstance(n_players, Integral) or n_players < 0:
        raise ValueError(f"n_players must be a whole number, 0 or more, got {n_players!r}.")
    require_at_most(n_players, MAX_FEATURES, "features", "Group them.")
    distinct = tuple(range(n_players)) if names is None else distinct_names(names)
    if len(distinct) != n_players:
        raise ValueError(f"Got {len(distinct)} names for {n_players} players.")
    return distinct


class Game(ABC):
    """A value for every coalition of players. Subclasses write `evaluate`; back ends call the game.

    Parameters
    ----------
    names
        One per player; positions by default. Repeated names gain their position.
    batch_size
        The most coalitions that `evaluate` gets at once.
    link
        Applied to what `evaluate` returns.
    active
        False for each player known to change nothing, such as a cell equal to its baseline.

    Attributes
    ----------
    noise
        For a model that answers at random, the standard deviation of one value, per output.
    on_progress
        Told how many more evaluations are done, which may be a fraction of one.

    Examples
    --------
    >>> class Majority(Game):
    ...     def evaluate(self, coalitions):
    ...         return coalitions.sum(1) > self.n_players / 2
    >>> Majority(3)(np.array([[True, True, False], [True, False, False]]))
    array([[1.],
           [0.]])
    """

    noise: Floats | None = None
    on_progress: Callable[[float], Any] | None = None
    # For a checkpoint or ``resume=``. The problem sets them, and no back end reads them.
    store_section: Section | None = None
    run_history: History | None = None

    def __init__(
        self,
        n_players: int,
        *,
        names: Iterable[object] | None = None,
        context: Context | None = None,
        batch_size: int = 4096,
        link: Link | None = None,
        active: Masks | None = None,
    ) -> None:
        require_batch_size(batch_size)
        self.names: tuple[Name, ...] = checked_names(n_players, names)
        self.n_players: int = int(n_players)
        self.context: Context = context or Context()
        self.batch_size: int = int(batch_size)
        self.link: Link = link or Link()
        self.active: Masks = (
            np.ones(n_players, bool) if active is None else np.asarray(active, bool)
        )

    @abstractmethod
    def evaluate(self, coalitions: Masks) -> ArrayLike:
        """The model's output for one batch: ``(n,)`` or ``(n, outputs)``, in any array-like."""

    def __call__(self, coalitions: Masks) -> Floats:
        """Checked float64 values, always ``(n, outputs)``, for any number of coalitions."""
        batches = []
        self._add_to_design(coalitions)
        for start in range(0, len(coalitions), self.batch_size):
            batch = coalitions[start : start + self.batch_size].astype(np.bool_, copy=False)
            batches.append(self._recall_or_evaluate(batch))
            require_room(len(coalitions), batches[-1][0].size)
            if self.on_progress:
                self.on_progress(len(batch))
        return self.link(np.concatenate(batches)).reshape(len(coalitions), -1)

    @property
    def neighbours(self) -> Indices | None:
        """The ``(pairs, 2)`` active players that lie side by side, as words or patches do."""
        return None

    def has_output_axis(self, n_outputs: int) -> bool:
        return n_outputs > 1

    def widen(self, coalitions: Masks) -> Masks:
        """Coalitions of the active players as coalitions of all, with the others present."""
        if self.active.all():
            return coalitions
        cells, fix = len(coalitions) * self.n_players, "Lower the budget, or group the features."
        require_at_most(cells, MAX_COALITION_CELLS, "evaluations times features", fix)
        wide = np.ones((*coalitions.shape[:-1], self.n_players), bool)
        wide[..., self.active] = coalitions
        return wide

    def with_errors(self, coalitions: Masks) -> tuple[Floats, Floats | None]:
        """The values, and ``(n, draws, outputs)`` typical errors if they come from a sample.

        The mean square over the draws of any linear combination is its sampling variance.
        """
        return self(coalitions), None

    def split(self, count: int) -> Sequence[tuple[float, "Game"]]:
        """Up to `count` cheaper games, with the weights that average them to this one.

        Evaluating one coalition in each costs as much as one evaluation of the whole.
        ``games.strata.Strata.of(game, count)`` evaluates them together.
        """
        return [(1.0, self)]

    def propose(self, count: int, rng: np.random.Generator) -> Masks | None:
        """Up to `count` coalitions from the user's own sampler, to replace the back end's."""
        return None

    def earlier(self, budget: int) -> Masks | None:
        """Up to `budget` coalitions of the active players that earlier runs have paid for.

        The full and the empty one come first. A design that starts with them pays for the rest.
        """
        if not self.run_history or (asked := self.run_history.coalitions(self.active)) is None:
            return None
        ends = np.repeat([[True], [False]], asked.shape[1], axis=1)
        coalitions = drop_repeats(np.vstack([ends, asked]))
        return coalitions if len(coalitions) <= budget else coalitions[: budget // 2 * 2]

    def earlier_plans(self, layout: Any) -> list[Any]:
        """The designs of this `layout` that earlier runs have paid for, as `follow` got them."""
        return self.run_history.plans(layout) if self.run_history else []

    def follow(self, layout: Any, plan: Any) -> None:
        """Say which design the next evaluations belong to, in any form that JSON takes."""
        if self.run_history:
            self.run_history.add_plan(layout, plan)

    def beyond_budget(self) -> Self:
        """The same game, for evaluations that are no part of a design, such as confirmations."""
        game = copy.copy(self)
        game.run_history = None
        return game

    def tabulate(self) -> Any:
        """This game as a `TableProblem` of one row, if it has a table, for a back end to fit on."""
        return None

    def describe(self, coalition: Masks) -> str:
        """The input behind a coalition, for error messages."""
        kept = [self.names[player] for player in np.flatnonzero(coalition)]
        return f"the coalition {kept}"

    def result(
        self,
        *,
        route: str = "",
        background: str | None = None,
        evaluated: Floats | None = None,
        **fields: Any,
    ) -> Result:
        """A `Result` with this game's names and context, from numbers with a last output axis.

        That axis is dropped if the model returns one number per input. `evaluated` are the
        values that the back end saw, so that the result can say if the link clipped any.
        `background` replaces the context's own words for it.

        `values`, `base_value` and `evaluations` are enough. For error bars pass `std`. For
        interactions and graphs pass `fits`: a ``results.KnownFit`` per output, built from the parts
        in ``results.closed_form``. `algorithm` is the back end's class name unless given.
        """
        base = np.asarray(fields["base_value"])
        for name in PER_OUTPUT_FIELDS:
            if fields.get(name) is None:
                continue
            axes = ["players", "outputs"] if name in _PER_PLAYER_FIELDS else ["outputs"]
            axes = ["players", "draws", "outputs"] if name == "error_draws" else axes
            if np.ndim(fields[name]) != len(axes):
                raise ValueError(
                    f"{name} needs the shape ({', '.join(axes)}), got {np.shape(fields[name])}. "
                    "Keep the last axis of the game's values, even for one output."
                )
            if not self.has_output_axis(base.size):
                fields[name] = np.asarray(fields[name])[..., 0]
        if evaluated is None:
            evaluated = np.array([base, base + np.sum(fields["values"], 0)])
        context = replace(
            self.link.describe(self.context, evaluated),
            route=route,
            background=background or self.context.background,
        )
        fields.setdefault("context", context)
        return Result(names=self.names, refit=refit, **fields)

    def _add_to_design(self, coalitions: Masks) -> None:
        if self.run_history:
            self.run_history.add_coalitions(np.asarray(coalitions, bool), self.active)

    def _recall_or_evaluate(self, coalitions: Masks) -> Floats:
        if self.store_section is None:
            return _finite_outputs(self, coalitions)

        def evaluate(missing: Indices, keep: Keep) -> Floats:
            keep(slice(None), outputs := _finite_outputs(self, coalitions[missing]))
            return outputs

        keys = keys_of(np.packbits(~coalitions[:, self.active], axis=1))
        return self.store_section.fill(keys, evaluate, is_random=self.noise is not None)


def stored_in(store: Store, name: str, game: Game) -> Game:
    """A game of a plugin's own, whose `evaluate` is asked only for what `store` lacks."""
    section, names = Section(store, name), list(compress(game.names, game.active))

    def ask(keys: Keys) -> Floats:
        coalitions = game.widen(read_keys(keys, len(names)).coalitions)
        batches = np.split(coalitions, range(game.batch_size, len(keys), game.batch_size))
        return np.concatenate([_finite_outputs(game, batch) for batch in batches])

    section.open_game(ask, names, noise=game.noise)
    own = copy.copy(game)
    own.store_section = section
    return own


def _finite_outputs(game: Game, coalitions: Masks) -> Floats:
    outputs = as_outputs(game.evaluate(coalitions.copy()), len(coalitions))
    require_finite(outputs, lambda row: game.describe(coalitions[row]))
    return outputs
