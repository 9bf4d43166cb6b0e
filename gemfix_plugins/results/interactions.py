"""The Möbius terms that a result lists, and the fitted game that they come from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

from gemfix_plugins.arrays import Floats
from gemfix_plugins.results.closed_form import Index, Part
from gemfix_plugins.results.context import Name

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
    """One output's fitted game. It pickles, holds no model, and may compute on first use."""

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


class Interactions(Mapping[tuple[Name, ...], float]):
    """A read-only mapping from tuples of names to Möbius coefficients, largest first.

    Keys list their names in the players' order; a look-up takes them in any order.
    """

    def __init__(self, terms: Iterable[Term], names: Sequence[Name]) -> None:
        self.terms = tuple(ranked(terms))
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
