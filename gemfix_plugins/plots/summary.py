"""What a plot shows: one list of features and one of terms."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, zip_longest
from math import inf
from numbers import Integral
from typing import Any, Literal, get_args

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.plots.style import OVERLAP, colour, counted, product
from gemfix_plugins.results import Name, Result, Term
from gemfix_plugins.results.explained import shortfall
from gemfix_plugins.results.frames import STANDARD_ERRORS, standard_errors_of_mean
from gemfix_plugins.results.interactions import ranked

Kind = Literal["all", "features", "terms"]
OVERLAP_KEY = "overlap: either would do"


def largest(items: Iterable[Term]) -> float:
    """The greatest strength, or 1 where all are zero, so that it can divide."""
    return max((item.strength for item in items), default=0) or 1.0


def display_limit(max_display: int | None) -> int | None:
    if max_display is not None and (not isinstance(max_display, Integral) or max_display < 1):
        raise ValueError(f"max_display must be 1 or more, or None for all, got {max_display!r}.")
    return max_display


def tally(items: Sequence[Term], adjective: str) -> str:
    """Such as ``3 weaker features and 1 weaker term``."""
    terms = sum(item.is_term for item in items)
    counts = {"feature": len(items) - terms, "term": terms}
    return " and ".join(counted(n, f"{adjective} {noun}") for noun, n in counts.items() if n)


@dataclass(frozen=True)
class Summary:
    """`features` are in the players' order and `terms` strongest first; `cut` is what was pruned.

    `facts` are the graph's attributes, and `results` the rows behind it, if there are any.
    Terms are of one `index`, and leave out so many `doubtful` ones that may be zero.
    """

    names: Sequence[Name]
    labels: Sequence[str]
    features: Sequence[Term]
    terms: Sequence[Term]
    facts: Mapping[str, Any]
    results: Sequence[Result]
    cut: Sequence[Term] = ()
    index: str = "mobius"
    doubtful: int = 0

    @property
    def signed(self) -> bool:
        return self.facts["signed"]

    @property
    def is_surrogate(self) -> bool:
        return "fidelity" in self.facts or "residual" in self.facts

    @property
    def measure(self) -> str:
        """What a feature's number is."""
        name = "effect" if self.is_surrogate else "Shapley value"
        return name if self.signed else f"mean |{name}|"

    @property
    def term_measure(self) -> str:
        name = "interaction" if self.index == "mobius" else self.index
        return name if self.signed else f"mean |{name}|"

    @property
    def index_note(self) -> str:
        """What the terms are, and how far they can be trusted."""
        notes, has_terms = [], any(item.is_term for item in (*self.terms, *self.cut))
        describes = self.facts.get("describes", True)
        if self.index != "mobius":
            why = "" if describes else ", as they are too many for a list of Möbius terms"
            notes.append(f"Interactions are shown as {self.index}{why}.")
        elif not describes:
            notes.append(shortfall(self.facts["explained"]))
        if self.doubtful and has_terms:
            notes.append(f"Left out: {self.doubtful:,} that may be zero.")
        elif self.doubtful:
            notes.append("This budget is too low to tell any from zero.")
        elif self.facts.get("additive") and self.names:
            notes.append("The game is additive.")
        elif not has_terms and self.names:
            notes.append("No interactions are listed.")
        return " ".join(notes)

    @property
    def note(self) -> str:
        cut = f" Not shown: {tally(self.cut, 'weaker')}." if self.cut else ""
        return (self.index_note + cut).strip()

    @cached_property
    def _values(self) -> dict[tuple[int, ...], float]:
        return {feature.players: feature.value for feature in self.features}

    def overlaps(self, item: Term) -> bool:
        """Whether a pair goes against both its features: either does much of the other's work."""
        if not self.signed or len(item.players) != 2:
            return False
        return all(item.value * self._values.get((player,), 0) < 0 for player in item.players)

    def colour(self, item: Term) -> str:
        return OVERLAP if self.overlaps(item) else colour(item.value, self.signed)

    def margins(self, items: Sequence[Term]) -> Floats:
        """How far each item's 95% interval reaches down and up, or zero where that is unknown."""
        rows = len(self.results)
        reach = standard_errors_of_mean(rows) if rows > 1 else STANDARD_ERRORS
        up = reach * np.nan_to_num([item.std for item in items], posinf=0)
        return np.array([up if self.signed else np.minimum(up, [i.strength for i in items]), up])

    def label(self, item: Term) -> str:
        return product([self.labels[member] for member in item.players])

    def items(self, kind: Kind) -> list[Term]:
        """The features, the terms or all, strongest first."""
        if kind not in get_args(Kind):
            raise ValueError(f"items must be one of {list(get_args(Kind))}, got {kind!r}.")
        return ranked([*self.features, *self.terms] if kind == "all" else getattr(self, kind))

    def pruned(self, threshold: float, max_display: int | None) -> Summary:
        """At most `max_display` features, and as many terms, each with all of its members.

        Features and terms take turns, so that large main effects leave room for interactions.
        An index has a value for every set, which would make a web, so it gets half as many terms.
        """
        floor, room = self._floor(threshold), display_limit(max_display) or inf
        most_terms = room if self.index == "mobius" else room / 2
        members: set[int] = set()
        terms: list[Term] = []
        for item in chain.from_iterable(zip_longest(ranked(self.features), self.terms)):
            if item is None or item.strength < floor or (item.is_term and len(terms) >= most_terms):
                continue
            if len(members) + len(set(item.players) - members) <= room:
                members.update(item.players)
                if item.is_term:
                    terms.append(item)
        return self._keeping([self.features[member] for member in sorted(members)], terms)

    def with_top_terms(self, threshold: float, max_display: int | None) -> Summary:
        """Every feature, and at most `max_display` terms."""
        floor = self._floor(threshold)
        terms = [term for term in self.terms if term.strength >= floor]
        return self._keeping(self.features, terms[: display_limit(max_display)])

    def _floor(self, threshold: float) -> float:
        if not 0 <= threshold <= 1:
            raise ValueError(
                f"threshold is a share of the strongest item, from 0 to 1, got {threshold!r}."
            )
        return threshold * max((item.strength for item in self.items("all")), default=0)

    def _keeping(self, features: Sequence[Term], terms: Sequence[Term]) -> Summary:
        kept = {item.players for item in (*features, *terms)}
        cut = [item for item in self.items("all") if item.players not in kept]
        return replace(self, features=features, terms=terms, cut=cut)
