"""One index of one fitted game: its value for any sets, and the search for the strongest."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, islice
from math import comb
from numbers import Integral
from typing import NamedTuple

import numpy as np

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.limits import MAX_INDEX_SETS, require_at_most
from gemfix_plugins.results.closed_form import ClosedForm
from gemfix_plugins.results.context import Name
from gemfix_plugins.results.errors import MOST_SETS, FitErrors
from gemfix_plugins.results.indices import is_shapley, rule_for
from gemfix_plugins.results.interactions import Fit, RankedTerms, Term, errors_of
from gemfix_plugins.results.quadrature import Rule, quadrature
from gemfix_plugins.threads import one_blas_thread

DEFAULT_TOP = 1000
_BEAM = 96  # sets that the search extends at each order: wider misses fewer, in more time
_PROBES = [Rule(np.array([u]), np.ones(1)) for u in (0.15, 0.85)]
_LAST_DIGITS = 1e-11  # of the largest value: what lies below is the closed forms' rounding


class Estimates(NamedTuple):
    """By set. `noise` is the part of `std` that is added to an estimate rather than missed."""

    values: Floats
    std: Floats
    noise: Floats


def every_set(n_players: int, order: int) -> Indices:
    fix = "Lower max_order or top."
    require_at_most(comb(n_players, order), MAX_INDEX_SETS, "sets of one order", fix)
    sets = np.array(list(combinations(range(n_players), order)), np.intp)
    return sets.reshape(len(sets), order)


def how_many(n_players: int, order: int, top: int | None) -> int:
    """The number of sets of one order that are listed."""
    count = comb(n_players, order)
    if top is None:
        return count if count <= MOST_SETS or order == 1 else DEFAULT_TOP
    if not isinstance(top, Integral) or top < 1:
        raise ValueError(f"top must be 1 or more, or None, got {top!r}.")
    return min(count, top)


@dataclass(frozen=True, eq=False)
class FitIndex:
    """`values` and `std` are the Shapley values of the players that `fit` covers."""

    fit: Fit
    name: str
    max_order: int
    values: Floats
    std: Floats | None
    exact: bool

    @cached_property
    def errors(self) -> FitErrors | None:
        errors = errors_of(self.fit)
        return errors or (FitErrors.of_exact_fit(len(self.values)) if self.exact else None)

    @one_blas_thread()
    def estimate(self, sets: Indices, *, unbiased: bool = False) -> Estimates:
        """Of sets of one order. A standard error that is not known is NaN.

        Shrinking suits one row, but its bias stays in a mean of many. `unbiased` undoes it, where
        the fit says how.
        """
        order, errors, values = sets.shape[1], self.errors, self.values_of(sets)
        std, noise = np.full(len(sets), np.nan), np.zeros(len(sets))
        shapley = is_shapley(self.name, order, self.max_order)
        if shapley and order == 1:
            return Estimates(values, std if self.std is None else self.std[sets[:, 0]], noise)
        if errors and shapley and order == 2 and unbiased and errors.unshrunk.size:
            values += errors.unit * errors.shrunk_by[sets[:, 0], sets[:, 1]]
            std = noise = errors.unit * errors.unshrunk[sets[:, 0], sets[:, 1]]
        elif errors and shapley and order == 2 and errors.pairs.size:
            std = errors.unit * errors.pairs[sets[:, 0], sets[:, 1]]
        elif errors:
            unseen, passed_on = errors.variances(sets, self._rule(order), values)
            std, noise = errors.unit * np.sqrt([unseen + passed_on, passed_on])
        if order == 1 and self.std is not None:
            std = np.maximum(std, self.std[sets[:, 0]])
        return Estimates(values, std, noise)

    def cell_errors(self) -> Floats | None:
        """For k-SII of order 2, the standard errors in shap's layout: half a pair per cell."""
        if self.errors is None:
            return None
        count = len(self.values)
        table, pairs = np.zeros((count, count)), np.triu_indices(count, 1)
        if count > 1:
            table[pairs] = self.estimate(np.transpose(pairs)).std / 2
        own = self.estimate(every_set(count, 1)).std if count else np.zeros(0)
        return table + table.T + np.diag(own)

    @one_blas_thread()
    def strongest(self, order: int, count: int) -> Indices:
        """`count` sets: by ranking all of that order where they are few, else by a beam search."""
        n_players = len(self.values)
        if count == comb(n_players, order):
            return every_set(n_players, order)
        if comb(n_players, order - 1) <= (width := max(_BEAM, 4 * count // n_players)):
            beam = every_set(n_players, order - 1)
        elif order == 2 and is_shapley(self.name, order, self.max_order):
            return _largest(every_set(n_players, 1), self.fit.game.pairs(), count)
        else:
            beam = self._beam(order - 1, width)
        if order == 1:
            return np.argsort(-np.abs(self.values_of(every_set(n_players, 1))))[:count, None]
        return _largest(beam, self._game.extend(beam, self._rule(order)), count)

    def _beam(self, order: int, width: int) -> Indices:
        """Sets that are part of strong larger ones.

        A set's derivative holds every term above it. Terms of both signs can cancel at one
        coalition size, so it is read among few players and among many.
        """
        if not order:
            return every_set(len(self.values), 0)
        beam = self._beam(order - 1, width)
        low, high = (self._game.extend(beam, probe) for probe in _PROBES)
        found = _largest(beam, np.hypot(low, high), width)
        listed = sorted(self.fit.terms, key=lambda term: -term.strength)[:width]
        inside = [islice(combinations(term.players, order), _BEAM) for term in listed]
        return np.unique(np.vstack([found, *(each for some in inside for each in some)]), axis=0)

    @one_blas_thread()
    def values_of(self, sets: Indices) -> Floats:
        order = sets.shape[1]
        shapley = is_shapley(self.name, order, self.max_order)
        if shapley and order == 1:
            return self.values[sets[:, 0]]
        if shapley and order == 2:
            values = self.fit.game.pairs()[sets[:, 0], sets[:, 1]]
        else:
            heads, places = np.unique(sets[:, :-1], axis=0, return_inverse=True)
            values = self._game.extend(heads, self._rule(order))[places.ravel(), sets[:, -1]]
        if order == 1 and self.name not in ("BII", "FBII"):
            # A surrogate's values hold its residual too, and an efficient index adds up as they do.
            values += (self.values - self._game.extend(heads, "shapley")[0])[sets[:, 0]]
        return np.where(np.abs(values) > _LAST_DIGITS * np.abs(self.values).max(), values, 0.0)

    def mean_gain(self) -> float:
        """The mean value of all coalitions, less that of the empty one."""
        nodes, weights = quadrature("shapley", len(self.values))
        slopes = self._game.extend(np.zeros((1, 0), int), Rule(nodes / 2, weights))
        return float(slopes.sum() / 2)

    def _rule(self, order: int) -> Rule:
        return rule_for(self.name, order, self.max_order, len(self.values))

    @cached_property
    def _game(self) -> ClosedForm:
        return ClosedForm(len(self.values), self.fit.game.parts)


def _largest(beam: Indices, extended: Floats, count: int) -> Indices:
    """The `count` distinct sets with the largest of the `extended` numbers."""
    sizes = np.abs(extended)
    np.put_along_axis(sizes, beam, -1, axis=1)
    repeats = beam.shape[1] + 1
    best = np.argsort(-sizes, axis=None, kind="stable")[: count * repeats]
    rows, players = np.unravel_index(best[sizes.flat[best] >= 0], sizes.shape)
    sets = np.sort(np.column_stack([beam[rows], players]), axis=1)
    return sets[np.sort(np.unique(sets, axis=0, return_index=True)[1])[:count]]


class IndexValues(RankedTerms):
    """An interaction index by tuples of names, largest first. Any set can be looked up.

    Attributes
    ----------
    index, max_order
        As they were asked for.
    complete
        Whether every set is listed, apart from those with a player that changes nothing.
    """

    def __init__(
        self,
        source: FitIndex,
        names: Sequence[Name],
        covered: Sequence[int],
        min_order: int,
        top: int | None,
    ) -> None:
        self.index, self.max_order, self.complete = source.name, source.max_order, True
        self._source, self._orders = source, (min_order, source.max_order)
        self._places = {names[player]: place for place, player in enumerate(covered)}
        terms: list[Term] = []
        for order in range(min_order, min(source.max_order, len(covered)) + 1):
            sets = source.strongest(order, how_many(len(covered), order, top))
            values, std, _ = source.estimate(sets)
            players: Iterable = map(tuple, np.array(covered)[sets].tolist())
            terms += map(Term, players, values.tolist(), std.tolist())
            self.complete &= len(sets) == comb(len(covered), order)
        super().__init__(terms, names)

    def __getitem__(self, key: tuple[Name, ...]) -> float:
        return self.term(key).value

    def term(self, key: tuple[Name, ...]) -> Term:
        """The value and standard error of any set, whether or not it is listed."""
        members = frozenset(key if isinstance(key, tuple) else ())
        if members in self._by_members:
            return self._by_members[members]
        low, high = self._orders
        if not low <= len(members) <= high or not members <= set(self._names):
            raise KeyError(key)
        players = tuple(sorted(map(self._names.index, members)))
        if not members <= self._places.keys():
            return Term(players, 0.0, 0.0)
        found = self._source.estimate(np.array([sorted(map(self._places.__getitem__, members))]))
        return Term(players, found.values.item(), found.std.item())

    def __repr__(self) -> str:
        shown = ", ".join(f"{key!r}: {value:.4g}" for key, value in islice(self.items(), 20))
        extent = "" if self.complete else "the strongest "
        more = ", ..." * (len(self) > 20)
        return (
            f"{self.index} to order {self.max_order}, {extent}{len(self):,} sets: {{{shown}{more}}}"
        )
