"""The explanation of one game."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.files import Location
from gemfix_plugins.limits import MAX_PAIRWISE_CELLS, require_at_most, require_room_for_graph
from gemfix_plugins.results import archive
from gemfix_plugins.results.context import Context, Name
from gemfix_plugins.results.index_values import FitIndex, IndexValues
from gemfix_plugins.results.indices import IndexName, require_index
from gemfix_plugins.results.interactions import Fit, Interactions, Term, coverage_of
from gemfix_plugins.results.quadrature import Index
from gemfix_plugins.results.rows import Row
from gemfix_plugins.results.samples import Recorded, Samples
from gemfix_plugins.results.storage import result_state
from gemfix_plugins.results.totals import SummedFit
from gemfix_plugins.threads import one_blas_thread

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

PER_OUTPUT_FIELDS = (
    "values",
    "base_value",
    "std",
    "error_draws",
    "fidelity",
    "residual",
    "node_values",
)
ERROR_DRAWS = 16
_ROUNDING = 1e-5


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """Shapley values with error bars, and the interactions behind them.

    With several outputs every number gains a last axis, and `output` chooses one.

    Attributes
    ----------
    values, base_value
        The Shapley values, and the game's value with every player absent. They add up to the
        `prediction`.
    std
        The standard error of each value, if the back end gives one. ±1.96 of them is a 95%
        interval.
    error_draws
        ``(players, 16)`` draws of those errors. Rows that share a design share part of its error,
        and their draws move together by that much. Without them, all of it is taken to be shared.
    evaluations, confirmations
        Coalitions evaluated within the budget, and beyond it to measure listed terms. On a table,
        GBEx counts model rows, and confirmations are those spent on a large residual.
    exact
        Whether every coalition was evaluated, on the whole background, by a model without noise.
    context
        What the numbers mean: a `~gemfix_plugins.results.Context`.
    converged
        Whether the error bars reached the `tolerance` that was asked for, or ``None`` without one.
    names, labels
        Each player's distinct name, and longer text for plots, such as ``"temp 0.2 to 0.4"``.
    fidelity, residual, node_values
        For a surrogate: its held-out R², what it leaves unexplained here, and its node effects.
    row
        The explained row's label and cells, if the host knows them.
    fits, active
        The fitted game of each output, and the players that it covers (all, by default).
    recorded
        What `samples` reads: the evaluations of those players.
    refit
        What gives `total` error bars and interactions of its own; see `Backend.refit`.

    Examples
    --------
    >>> from gemfix_plugins import GemFix
    >>> result = GemFix().explain_game(lambda z: 6.0 * z.all(1), 3, names=["a", "b", "c"])
    >>> result.values.round(6), result.exact, result.interactions
    (array([2., 2., 2.]), True, {('a', 'b', 'c'): 6})
    >>> round(result.shapley_interaction(["a", "b"]), 6)
    3.0
    """

    values: Floats
    base_value: Any
    evaluations: int
    std: Floats | None = None
    error_draws: Floats | None = field(default=None, repr=False)
    exact: bool = False
    converged: bool | None = None
    algorithm: str = ""
    names: tuple[Name, ...] = ()
    context: Context = field(default_factory=Context)
    confirmations: int = 0
    labels: tuple[str, ...] | None = None
    fidelity: Any = None
    residual: Any = None
    node_values: Floats | None = None
    row: Row | None = field(default=None, repr=False)
    fits: tuple[Fit, ...] = field(default=(), repr=False)
    active: tuple[int, ...] | None = field(default=None, repr=False)
    recorded: Recorded | None = field(default=None, repr=False)
    refit: Callable[[Result], Result] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for name in PER_OUTPUT_FIELDS:
            if (given := getattr(self, name)) is not None:
                array = np.array(given, dtype=float)
                array.flags.writeable = False
                object.__setattr__(self, name, array if array.ndim else float(array))
        if not self.names:
            object.__setattr__(self, "names", tuple(range(len(self.values))))

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Arrays come back from a worker or a pickle writeable.
        self.__dict__.update(state)
        self.__post_init__()

    @property
    def n_players(self) -> int:
        return len(self.values)

    @property
    def n_outputs(self) -> int:
        return 1 if self.values.ndim == 1 else self.values.shape[1]

    @property
    def has_own_game(self) -> bool:
        """Whether the interactions are estimates of the model's own, and not a surrogate's."""
        return bool(self.fits) and self.node_values is None

    @property
    def prediction(self) -> Any:
        """The game's value with every player present."""
        return self.base_value + self.values.sum(0)

    def output(self, which: int | str) -> Result:
        """The result for one output, by position or name."""
        position, context = self.context.choose_output(which, self.n_outputs)
        if self.values.ndim == 1:
            return self
        chosen = {
            name: getattr(self, name)[..., position]
            for name in PER_OUTPUT_FIELDS
            if getattr(self, name) is not None
        }
        recorded = self.recorded and self.recorded.combined(np.arange(self.n_outputs) == position)
        fits = self.fits[position : position + 1]
        return replace(self, context=context, fits=fits, recorded=recorded, **chosen)

    def total(self) -> Result:
        """The result for the sum of all outputs, such as a whole answer's log-probability.

        Its values are the sums of the outputs' values. Its error bars and interactions come from
        a fit to the summed `samples`, with no model call. Without samples the outputs' standard
        errors are added, which is an upper bound.

        Examples
        --------
        >>> from gemfix_plugins import GemFix
        >>> both = GemFix().explain_game(lambda z: np.c_[z[:, 0] & z[:, 1], 2 * z[:, 1]], 2)
        >>> both.total().values, both.total().interactions
        (array([0.5, 2.5]), {(0, 1): 1})
        """
        return self.single() if self.n_outputs == 1 else self._total

    @cached_property
    def _total(self) -> Result:
        sums: dict[str, Any] = {
            name: getattr(self, name).sum(-1)
            for name in PER_OUTPUT_FIELDS
            if getattr(self, name) is not None
        }
        sums["fidelity"] = None
        summed = replace(
            self,
            context=replace(self.context, outputs=("total",)),
            fits=(SummedFit(self.fits),) if self.fits else (),
            recorded=self.recorded and self.recorded.combined(np.ones(self.n_outputs)),
            converged=None,
            **sums,
        )
        return self.refit(summed) if self.refit else summed

    @property
    def samples(self) -> Samples | None:
        """The coalitions that were evaluated, and their values.

        ``None`` where no coalition has one value of its own: for GBEx, and where the rows of a
        background got different coalitions. A player that changes nothing is always present.
        """
        if self.recorded is None:
            return None
        coalitions = np.ones((len(self.recorded.coalitions), self.n_players), bool)
        coalitions[:, list(self.covered)] = self.recorded.coalitions
        values = self.recorded.outputs.reshape(len(coalitions), *self.values.shape[1:])
        return Samples(coalitions, values.copy())

    def single(self) -> Result:
        """This result without an output axis, or an error that says how to choose an output."""
        if self.n_outputs > 1:
            raise ValueError(
                f"This result has {self.n_outputs} outputs. Choose one first: result.output(1), "
                "or e[..., 1] for a shap explanation. For their sum, such as a language model's "
                "whole answer, use total()."
            )
        return self.output(0)

    @cached_property
    def interactions(self) -> Interactions:
        """The Möbius terms of order two and up that stand out, largest first."""
        covered = self.covered
        with one_blas_thread():
            terms = self._fit.terms
        return Interactions(
            (term._replace(players=tuple(covered[p] for p in term.players)) for term in terms),
            self.names,
            partial(coverage_of, self._fit, self._is_settled),
        )

    def interaction_index(
        self,
        index: IndexName = "k-SII",
        max_order: int = 2,
        *,
        min_order: int = 1,
        top: int | None = None,
    ) -> IndexValues:
        """An interaction index as shapiq defines it, with standard errors and no model call.

        The standard errors allow for unseen coalitions, a sampled background and a noisy model.
        GBEx, ``kernel="paper"`` and files from release 0.2.0 have none.

        Parameters
        ----------
        index
            - ``"SII"``: the Shapley interaction index, which at order 1 is the Shapley value.
            - ``"k-SII"``: SII at the top order, with lower orders made to add up.
            - ``"STII"``: Shapley-Taylor, with Möbius coefficients below the top order, which takes
              the rest.
            - ``"FSII"``: faithful Shapley, the best polynomial of that order under the Shapley
              kernel.
            - ``"BII"``: the Banzhaf interaction index.
            - ``"FBII"``: faithful Banzhaf, the best polynomial with all coalitions weighing the
              same.

            k-SII, STII and FSII add up to the prediction less the base value.
        max_order, min_order
            The sizes of the sets. ``min_order=2`` leaves out single features.
        top
            List this many sets of each order. By default all of them, or the strongest 1,000 of an
            order that has more than 8,192, which a beam search finds. Any other set can still be
            looked up.
        """
        require_index(index, max_order, min_order)
        source = self.fit_index(index, max_order)
        return IndexValues(source, self.names, self.covered, min_order, top)

    def fit_index(self, index: str, max_order: int) -> FitIndex:
        """That index for arrays of sets, which number the `covered` players."""
        fit, one, covered = self._fit, self.single(), list(self.covered)
        std = None if one.std is None else one.std[covered]
        return FitIndex(fit, index, max_order, one.values[covered], std, self.exact)

    def to_shapiq(self, index: IndexName = "k-SII", max_order: int = 2) -> Any:
        """Every set's index as a ``shapiq.InteractionValues``. It needs the ``shapiq`` extra."""
        from gemfix_plugins.results.export import to_shapiq

        require_index(index, max_order)
        return to_shapiq(self.fit_index(index, max_order), self.covered, self.single())

    def to_frame(self) -> pd.DataFrame:
        """A line per feature: its ``data`` if known, ``value``, ``std`` and 95% bounds."""
        from gemfix_plugins.results import frames

        if self.n_outputs > 1:
            each = [self.output(k).to_frame() for k in range(self.n_outputs)]
            return frames.by_output(each, self.context.outputs)
        one = self.single()
        return frames.feature_frame(self.names, one.values, one.std, self.row)

    @cached_property
    def pairwise(self) -> Floats:
        """Shapley interaction values as in shap, with half a pair per cell. Rows sum to values."""
        self._require_room_for_pairs()
        if self.values.ndim == 2:
            table = np.stack([self.output(k).pairwise for k in range(self.n_outputs)], axis=-1)
        else:
            table = np.zeros((self.n_players, self.n_players))
            with one_blas_thread():
                table[np.ix_(self.covered, self.covered)] = self._fit.game.pairs() / 2
            np.fill_diagonal(table, self.values - table.sum(1))
        table.flags.writeable = False
        return table

    @cached_property
    def pairwise_std(self) -> Floats | None:
        """The standard error of each cell of `pairwise`, or ``None`` if the fit gives none."""
        self._require_room_for_pairs()
        if self.values.ndim == 2:
            each: Any = [self.output(k).pairwise_std for k in range(self.n_outputs)]
            table = None if each[0] is None else np.stack(each, axis=-1)
        elif (inner := self.fit_index("k-SII", 2).cell_errors()) is None:
            return None
        else:
            table = np.zeros((self.n_players, self.n_players))
            table[np.ix_(self.covered, self.covered)] = inner
        if table is not None:
            table.flags.writeable = False
        return table

    @property
    def graph(self) -> nx.Graph:
        """A node per player, an edge per listed pair, and a hub node per larger term."""
        from gemfix_plugins.results.graph import build_graph  # networkx is slow to import

        one = self.single()
        require_room_for_graph(self.n_players)  # before the search for terms
        graph = build_graph(
            one.names,
            one.nodes,
            one.listed_terms,
            one.context,
            signed=True,
            labels=one.labels,
            std=one.std,
            algorithm=one.algorithm,
            evaluations=one.evaluations,
            exact=one.exact,
            base_value=one.base_value,
            prediction=one.prediction,
            fidelity=one.fidelity,
            residual=one.residual,
        )
        if self.has_own_game:
            graph.graph.update(one.interactions.coverage.facts)
        return graph

    @property
    def nodes(self) -> Floats:
        """What `graph` gives each player: its Shapley value, or a surrogate's node effect."""
        return self.values if self.node_values is None else self.node_values

    @property
    def listed_terms(self) -> Sequence[Term]:
        return self.interactions.terms if self.fits else ()

    def mobius(self, players: Iterable[Name]) -> float:
        """The Möbius coefficient of any set of players, given by name or position."""
        return self._index(players, "mobius")

    def shapley_interaction(self, players: Iterable[Name]) -> float:
        """The Shapley interaction index of any set of players. Of one, it is its Shapley value."""
        return self._index(players, "shapley")

    def banzhaf_interaction(self, players: Iterable[Name]) -> float:
        """The Banzhaf interaction index of any set of players."""
        return self._index(players, "banzhaf")

    def save(self, path: Location) -> None:
        """Write a file that `gemfix_plugins.load` restores without the model."""
        archive.write(path, "result", result_state(vars(self)))

    @property
    def covered(self) -> tuple[int, ...]:
        """The players that the fits cover. The others change nothing."""
        return tuple(range(self.n_players)) if self.active is None else self.active

    @property
    def _is_settled(self) -> bool:
        """Whether the error bars leave no room for anything but rounding."""
        return self.exact or (
            self.std is not None and bool(np.all(self.std <= _ROUNDING * np.abs(self.values).sum()))
        )

    @property
    def _fit(self) -> Fit:
        if not self.fits:
            raise ValueError(f"The back end {self.algorithm!r} gives no interactions.")
        return self.single().fits[0]

    def _require_room_for_pairs(self) -> None:
        cells = self.n_players * self.values.size
        fix = "Read `interactions`, which lists only the terms that matter."
        require_at_most(cells, MAX_PAIRWISE_CELLS, "cells in a table of pairs", fix)

    def _position(self, player: Name) -> int:
        if player in self.names:
            return self.names.index(player)
        if isinstance(player, Integral) and 0 <= int(player) < self.n_players:
            return int(player)
        raise KeyError(f"No player {player!r}. Pass a name, or a position below {self.n_players}.")

    def _index(self, players: Iterable[Name], index: Index) -> float:
        fit, covered = self._fit, self.covered
        members = [players] if isinstance(players, str | Integral) else players
        positions = sorted({self._position(player) for player in members})
        if not positions:
            if index != "mobius":
                raise ValueError("An interaction index needs at least one player.")
            return float(self.single().base_value)
        if not set(positions) <= set(covered):
            return 0.0
        inner = tuple(covered.index(position) for position in positions)
        with one_blas_thread():
            return fit.game.index(inner, index)
