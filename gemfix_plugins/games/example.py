"""One example as an adapter reads it, and the model's inputs for its coalitions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games.checks import Behaviour
from gemfix_plugins.games.imputer import Imputer
from gemfix_plugins.games.model import Model
from gemfix_plugins.games.outputs import Link
from gemfix_plugins.games.population import Population
from gemfix_plugins.games.sample import Sample
from gemfix_plugins.results import Context
from gemfix_plugins.store import Store
from gemfix_plugins.store.section import Keep

_FIRST_DRAWS = 128


class SharedWork:
    """What some examples have in common, such as a table. By default, nothing.

    Attributes
    ----------
    join
        Makes one batch of the inputs of several examples, if their model can take them together.
    """

    join: Callable[[Sequence[Any]], Any] | None = None

    def set_up(self, example: Example, store: Store | None) -> Example:
        """The example as it is played. This may call the model, through `store`."""
        return example

    def tabulate(self, example: Example, store: Store | None) -> Any:
        """What `Game.tabulate` gives."""
        return None

    def varying(self, example: Example) -> Masks:
        """The players that some draw can change. This never calls the model."""
        varying, start, count = np.zeros(len(example.names), bool), 0, example.imputer.n_draws
        while start < count and not varying.all():
            draws = np.arange(start, start := min(2 * start + _FIRST_DRAWS, count))
            varying |= example.players_among(example.differs(draws))
        return varying


@dataclass(frozen=True, eq=False)
class Example:
    """All that decides one game. Making it calls no model.

    Attributes
    ----------
    data, untouched
        What the imputer gets, and the same as the model takes it, in a batch of one.
    names, players
        The players, and the one that each of the imputer's features belongs to, if they differ.
    context
        Any of the background's description, notes and one-off rows that the adapter knows.
    draws, sample
        The draws to use, if not all; or a sample of them, with its corrections.
    population
        What is known of all the draws, if they are too many for every coalition to get them.
    sampler
        The user's own coalitions, for a count and a seed.
    most_probes, most_strata
        Limits on the coalitions that check the model, and on the parts of `Game.split`.
    shares_prefixes
        Whether the model is quicker on inputs that begin alike, as a language model may be.
    shared, position
        What it has in common with other examples, and its place among them.
    behaviour, is_trusted
        If `shared` has checked the model: what it found, and whether that saves the probes.
    """

    model: Model
    imputer: Imputer
    data: Any
    untouched: Any
    names: Sequence[Any]
    _: KW_ONLY
    players: Indices | None = None
    link: Link = field(default_factory=Link)
    context: Context | None = None
    draws: Indices | None = None
    sample: Sample | None = None
    population: Population | None = None
    sampler: Callable[[int, int], Masks] | None = None
    most_probes: int | None = None
    most_strata: int | None = None
    shares_prefixes: bool = False
    shared: SharedWork = SharedWork()  # noqa: RUF009  (one for all examples that share nothing)
    position: int = 0
    behaviour: Behaviour | None = None
    is_trusted: bool | None = None

    @classmethod
    def of_function(cls, model: Model, names: Sequence[Any], *, is_probed: bool = False) -> Example:
        """For a function of coalitions. It may be dear, so probes repeat the two ends at most."""
        full = np.ones((1, len(names)), bool)
        return cls(model, _Coalitions(), None, full, names, most_probes=2 * is_probed)

    @property
    def feature_players(self) -> Indices:
        return np.arange(len(self.names)) if self.players is None else self.players

    def differs(self, draws: Indices) -> Masks:
        """``(draws, features)``: where removal changes anything."""
        if (differs := self.imputer.differs(self.data, draws)) is None:
            return np.ones((len(draws), self.feature_players.size), bool)
        return np.asarray(differs, bool).reshape(len(draws), -1)

    def players_among(self, differs: Masks) -> Masks:
        """The players that have a feature which `differs` in any draw."""
        return np.bincount(self.feature_players.ravel(), differs.any(0), len(self.names)) > 0


class Mixer:
    """An example's inputs for coalitions of some `active` players. The others stay present.

    Attributes
    ----------
    places
        Each feature's place among the active players. The others point just past them.
    """

    def __init__(self, example: Example, active: Masks) -> None:
        self._example, self._active = example, active
        self.places = np.where(active, active.cumsum() - 1, active.sum())[example.feature_players]

    def by_player(self, cells: Masks) -> Masks:
        """From ``(n, features)`` to ``(n, active players)``: whether any of its features is set."""
        if self._example.players is None:
            return cells if self._active.all() else cells.compress(self._active, 1)
        order = np.argsort(places := self.places.ravel(), kind="stable")
        starts = places[order].searchsorted(np.arange(self._active.sum() + 1))
        return np.logical_or.reduceat(cells.take(order[: starts[-1]], 1), starts[:-1], axis=1)

    def inputs(self, coalitions: Masks, draws: Indices) -> Any:
        if self._example.players is not None or not self._active.all():
            coalitions = np.c_[coalitions, np.ones(len(coalitions), bool)].take(self.places, 1)
        return self._example.imputer.impute(self._example.data, coalitions, draws)

    def describe(self, coalition: Masks, draw: int) -> str:
        """One input, for an error message."""
        example, present = self._example, ~self._active
        present[self._active] = coalition
        in_words = example.imputer.describe(self.inputs(coalition[None], np.array([draw])))
        return in_words or f"the coalition {list(compress(example.names, present))}"

    def predict(
        self, model: Model, coalitions: Masks, draws: Indices, keep: Keep | None = None
    ) -> Floats:
        """``(inputs, outputs)``, straight from the model."""
        return model.predict(
            lambda rows: self.inputs(coalitions[rows].copy(), draws[rows]),
            len(draws),
            self._example.imputer.rows_per_call(self._example.data),
            lambda row: self.describe(coalitions[row], draws[row]),
            keep,
        ).reshape(len(draws), -1)


class _Coalitions(Imputer):
    description = Context.background

    def impute(self, example: Any, coalitions: Masks, draws: Indices) -> Masks:
        return coalitions

    def rows_per_call(self, example: Any) -> int:
        return 4096
