"""Whatever a plot is given, as one list of features and one of terms."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from math import inf, nan
from numbers import Integral
from typing import Any, Literal, get_args

import networkx as nx

from gemfix_plugins.plots.style import counted, product
from gemfix_plugins.results import Name, Result, Results, Term
from gemfix_plugins.results.interactions import ranked

Kind = Literal["all", "features", "terms"]

_ROUNDING = 1e-12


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
    """

    names: Sequence[Name]
    labels: Sequence[str]
    features: Sequence[Term]
    terms: Sequence[Term]
    facts: Mapping[str, Any]
    results: Sequence[Result]
    cut: Sequence[Term] = ()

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
        return "interaction" if self.signed else "mean |interaction|"

    @property
    def note(self) -> str:
        return f"Not shown: {tally(self.cut, 'weaker')}." if self.cut else ""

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
        """
        floor, room = self._floor(threshold), display_limit(max_display) or inf
        members: set[int] = set()
        terms: list[Term] = []
        for item in chain.from_iterable(zip_longest(ranked(self.features), self.terms)):
            if item is None or item.strength < floor or (item.is_term and len(terms) >= room):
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


def summarise(source: Any) -> Summary:
    """Read a result, many results, a fitted surrogate, a graph, or a host's explanation."""
    source = getattr(source, "result", source)
    if isinstance(by_label := getattr(source, "results", None), dict):  # lime's explanations
        source, *others = set(by_label.values())  # a regression has one result under two labels
        if others:
            raise ValueError(
                f"This explanation has the labels {list(by_label)}. Plot one: exp.results[label]."
            )
    if isinstance(source, Result):
        source = [source]
    if isinstance(source, Results | list | tuple) and all(
        isinstance(row, Result) for row in source[:1]
    ):
        graph = source[0].graph if len(source) == 1 else Results(source).graph
        return _read(graph, source)
    graph = source if isinstance(source, nx.Graph) else getattr(source, "graph", None)
    if not isinstance(graph, nx.Graph) or "signed" not in graph.graph:
        raise TypeError(
            f"Cannot plot this {type(source).__name__}. Pass a result, a fitted GBEx, the .graph "
            "of either, or an explanation made with algorithm='gemfix' or 'gbex'."
        )
    return _read(graph, ())


def summarise_row(source: Any, plot: str) -> Summary:
    """`summarise`, for plots that show one prediction."""
    summary = summarise(source)
    if not summary.signed:
        raise ValueError(
            f"The {plot} plot shows one row. Pass results[0], or surrogate.explain(row)."
        )
    return summary


def _read(graph: nx.Graph, results: Sequence[Result]) -> Summary:
    nodes = graph.nodes
    names = [name for name in graph if nodes[name]["kind"] == "feature"]
    position = {name: place for place, name in enumerate(names)}
    found: list[tuple[tuple[Name, ...], float, Mapping[str, Any]]]
    found = [((name,), nodes[name]["value"], nodes[name]) for name in names]
    found += [
        ((first, second), edge["weight"], edge)
        for first, second, edge in graph.edges(data=True)
        if edge["kind"] == "pair"
    ]
    # A user's subgraph may have cut some of a hub's members away.
    found += [
        (tuple(graph[hub]), node["value"], node)
        for hub, node in nodes.items()
        if node["kind"] == "hub" and graph.degree[hub] == node["order"]
    ]
    noise = _ROUNDING * max((abs(value) for _, value, _ in found), default=0)
    items = [
        Term(
            tuple(sorted(position[member] for member in members)),
            value if abs(value) > noise else 0.0,
            attributes.get("std", nan),
        )
        for members, value, attributes in found
    ]
    labels = [nodes[name].get("label", "") for name in names]
    # A term of bare positions would read as arithmetic.
    if labels == [str(place) for place in range(len(names))]:
        labels = [f"feature {label}" for label in labels]
    features, terms = items[: len(names)], ranked(items[len(names) :])
    return Summary(names, labels, features, terms, graph.graph, results)
