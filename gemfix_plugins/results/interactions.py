"""The Möbius terms that a result lists, and the fitted game that they come from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.results.closed_form import ClosedForm, MobiusSum, Part
from gemfix_plugins.results.context import Name
from gemfix_plugins.results.errors import FitErrors
from gemfix_plugins.results.explained import Coverage, coverage, shortfall
from gemfix_plugins.results.quadrature import Index
from gemfix_plugins.threads import one_blas_thread

if TYPE_CHECKING:
    import pandas as pd


class Term(NamedTuple):
    """One Möbius coefficient: sorted player indices, its value, and its standard error or NaN."""

    players: tuple[int, ...]
    value: float
    std: float = float("nan")

    @property
    def strength(self) -> float:
        return abs(self.value)

    @property
    def is_term(self) -> bool:
        """False for one player alone, which is how plots hold a feature."""
        return len(self.players) > 1


def ranked(terms: Iterable[Term]) -> list[Term]:
    return sorted(terms, key=lambda term: (-term.strength, term.players))


class FittedGame(Protocol):
    """What a `ClosedForm` offers. Another game may work out its parts only when they are saved."""

    @property
    def n_players(self) -> int: ...

    @property
    def parts(self) -> tuple[Part, ...]: ...

    def index(self, players: Sequence[int], index: Index) -> float: ...

    def pairs(self) -> Floats: ...


class Fit(Protocol):
    """One output's fitted game. It pickles, holds no model, and may compute on first use.

    Its indices have error bars if it also has `errors`, a `FitErrors`.
    """

    @property
    def game(self) -> FittedGame: ...

    @property
    def terms(self) -> Sequence[Term]:
        """The terms of order two and up that are worth listing."""


@dataclass(frozen=True, eq=False)
class KnownFit:
    """A `Fit` with nothing left to compute."""

    game: FittedGame
    terms: Sequence[Term]
    errors: FitErrors | None = None


@one_blas_thread()
def coverage_of(fit: Fit, settled: bool) -> Coverage:
    """A fit without interactions makes the game additive only if its values are `settled`."""
    game, terms = ClosedForm(fit.game.n_players, fit.game.parts), ranked(fit.terms)
    members = np.zeros((len(terms), game.n_players), bool)
    for row, term in zip(members, terms, strict=True):
        row[list(term.players)] = True
    listed, errors = MobiusSum(members, np.array([t.value for t in terms])), errors_of(fit)
    found = coverage(game, listed, errors.unit * errors.residual if errors else 0.0)
    return found._replace(additive=found.additive and settled)


@one_blas_thread()
def errors_of(fit: Fit) -> FitErrors | None:
    return getattr(fit, "errors", None)


class RankedTerms(Mapping[tuple[Name, ...], float]):
    """A read-only mapping from tuples of names to numbers, largest first.

    Keys list their names in the players' order; a look-up takes them in any order.
    """

    def __init__(self, terms: Iterable[Term], names: Sequence[Name]) -> None:
        self.terms, self._names = tuple(ranked(terms)), names
        self._keys = [tuple(names[player] for player in term.players) for term in self.terms]
        self._by_members = dict(zip(map(frozenset, self._keys), self.terms, strict=True))

    def __getitem__(self, key: tuple[Name, ...]) -> float:
        if not isinstance(key, tuple) or frozenset(key) not in self._by_members:
            raise KeyError(key)
        return self._by_members[frozenset(key)].value

    def __iter__(self) -> Iterator[tuple[Name, ...]]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __repr__(self) -> str:
        return "{" + ", ".join(f"{key!r}: {value:.4g}" for key, value in self.items()) + "}"

    def to_frame(self) -> pd.DataFrame:
        """One row per term, with the columns ``term``, ``order``, ``value`` and ``std``."""
        import pandas as pd

        rows = [
            (key, len(key), term.value, term.std)
            for key, term in zip(self._keys, self.terms, strict=True)
        ]
        return pd.DataFrame(rows, columns=["term", "order", "value", "std"])


class Interactions(RankedTerms):
    """The listed Möbius coefficients, and how well they describe the game.

    They describe it if they explain 90% of its non-additive variance, and the strongest twelve
    alone are not worse than none.
    """

    def __init__(
        self, terms: Iterable[Term], names: Sequence[Name], measure: Callable[[], Coverage]
    ) -> None:
        super().__init__(terms, names)
        self._measure = measure

    def where(self, keeps: Callable[[tuple[Name, ...]], bool]) -> Interactions:
        """Some of the terms. `explained` still speaks of them all."""
        kept = (term for key, term in zip(self, self.terms, strict=True) if keeps(key))
        return Interactions(kept, self._names, self._measure)

    @cached_property
    def coverage(self) -> Coverage:
        return self._measure()

    @property
    def explained(self) -> float:
        """The share of the game's non-additive variance that the terms reproduce, from 0 to 1.

        Coalitions of every size count alike, and what the fit itself misses is unexplained. It is 1
        for an additive game.
        """
        return self.coverage.explained

    def __repr__(self) -> str:
        if self.coverage.describes:
            return super().__repr__()
        advice = 'Read interaction_index("k-SII").'
        return f"{super().__repr__()}\n{shortfall(self.explained)} {advice}"
