"""Results as networkx graphs."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import networkx as nx
import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.limits import require_room_for_graph
from gemfix_plugins.results.context import Context, Name
from gemfix_plugins.results.interactions import Term

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: object) -> str:
    """Text with its control characters spelled out, since neither XML nor a font holds them."""
    return _UNPRINTABLE.sub(lambda match: repr(match[0])[1:-1], str(text))


class _UnprintableName(str):
    """Equal to a name that XML cannot hold, and spelled out when a graph writer prints it."""

    def __str__(self) -> str:
        return printable(super().__str__())


def build_graph(
    names: Sequence[Name],
    values: Floats,
    terms: Iterable[Term],
    context: Context,
    *,
    signed: bool,
    labels: Sequence[str] | None = None,
    std: Floats | None = None,
    **facts: Any,
) -> nx.Graph:
    """One output's features and terms as a graph that ``networkx.write_graphml`` takes.

    ``docs/files.md`` gives the schema. The `facts` that are not ``None`` become its attributes.
    """
    terms = list(terms)
    require_room_for_graph(len(names) + sum(count_items(term.players) for term in terms))
    facts |= {
        "signed": signed,
        "output": context.outputs[0] if context.outputs else "output",
        "scale": context.scale,
        "background": context.background,
        "notes": "; ".join(context.notes) or None,
    }
    graph = nx.Graph(**{name: _plain(fact) for name, fact in facts.items() if fact is not None})
    keys = [name if printable(name) == str(name) else _UnprintableName(name) for name in names]
    shown = [printable(label) for label in (names if labels is None else labels)]
    errors = np.full(len(keys), np.nan) if std is None else std
    for key, label, value, error in zip(keys, shown, values, errors, strict=True):
        graph.add_node(key, kind="feature", label=label, value=float(value), **_error(error))
    for players, coefficient, error in terms:
        members = tuple(keys[player] for player in players)
        link = {"weight": float(coefficient), **_error(error)}
        if len(members) == 2:
            graph.add_edge(*members, kind="pair", **link)
            continue
        hub = {"label": " × ".join(shown[player] for player in players), "order": len(members)}
        graph.add_node(members, kind="hub", value=float(coefficient), **hub, **_error(error))
        graph.add_edges_from(((members, member) for member in members), kind="spoke", **link)
    return graph


def count_items(players: Sequence[int]) -> int:
    """A pair is one edge. A larger term is a hub, with a spoke to each member."""
    return 1 if len(players) == 2 else 1 + len(players)


def _error(std: float) -> dict[str, float]:
    return {} if math.isnan(std) else {"std": float(std)}


def _plain(fact: Any) -> Any:
    """GraphML takes plain Python scalars only."""
    return printable(fact) if isinstance(fact, str) else np.asarray(fact).item()
