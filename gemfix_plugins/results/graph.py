"""Results as networkx graphs. `build_graph` gives the schema."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.limits import MAX_GRAPH_ITEMS, require_at_most
from gemfix_plugins.results.context import Context, Name
from gemfix_plugins.results.interactions import Term

if TYPE_CHECKING:
    import pandas as pd

    from gemfix_plugins.results.result import Result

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

    - A **feature** is a node keyed by its name, with ``kind="feature"``, ``label`` and ``value``.
    - A **pair** is an edge with ``kind="pair"`` and its coefficient as ``weight``.
    - A **larger term** is a node keyed by the tuple of its names, with ``kind="hub"``, ``label``,
      ``order`` and its coefficient as ``value``. An edge with ``kind="spoke"`` and the same number
      as ``weight`` joins it to each member.
    - Each of these has ``std`` where a standard error is known.
    - The **graph** has ``signed`` (false where the numbers are mean absolute strengths),
      ``output``, ``scale``, ``background``, any ``notes``, and the `facts` that are not ``None``:
      ``algorithm``, ``evaluations``, ``exact``, ``base_value``, ``prediction`` for one row,
      ``rows`` for many, and a surrogate's ``fidelity`` and ``residual``.
    """
    terms = list(terms)
    size = len(names) + sum(1 + len(players) * (len(players) > 2) for players, *_ in terms)
    fix = "Group the features, or take fewer rows."
    require_at_most(size, MAX_GRAPH_ITEMS, "nodes and edges in a graph", fix)
    graph = nx.Graph()
    graph.graph.update(
        _attributes(
            signed=signed,
            output=context.outputs[0] if context.outputs else "output",
            scale=context.scale,
            background=context.background,
            notes="; ".join(context.notes) or None,
            **facts,
        )
    )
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


def _error(std: float) -> dict[str, float]:
    return {} if math.isnan(std) else {"std": float(std)}


def _attributes(**facts: Any) -> dict[str, Any]:
    """GraphML takes plain Python scalars only."""
    return {
        name: printable(fact) if isinstance(fact, str) else np.asarray(fact).item()
        for name, fact in facts.items()
        if fact is not None
    }


def _node_values(result: Result) -> Floats:
    return result.values if result.node_values is None else result.node_values


def _listed_terms(result: Result) -> Sequence[Term]:
    return result.interactions.terms if result.fits else ()


def local_graph(result: Result) -> nx.Graph:
    """One row's graph. Nodes hold Shapley values, or a surrogate's own node effects."""
    return build_graph(
        result.names,
        _node_values(result),
        _listed_terms(result),
        result.context,
        signed=True,
        labels=result.labels,
        std=result.std,
        algorithm=result.algorithm,
        evaluations=result.evaluations,
        exact=result.exact,
        base_value=result.base_value,
        prediction=result.prediction,
        fidelity=result.fidelity,
        residual=result.residual,
    )


@dataclass
class _Total:
    strength: float = 0.0
    value: float = 0.0
    rows: int = 0


class _Tally:
    """Sums over rows by name, so that rows may have different players. Absence counts as zero."""

    def __init__(self) -> None:
        self.positions: dict[Name, int] = {}
        self.strengths: list[float] = []
        self.terms: dict[tuple[int, ...], _Total] = {}

    def add(self, result: Result) -> None:
        places = [self.positions.setdefault(name, len(self.positions)) for name in result.names]
        self.strengths += [0.0] * (len(self.positions) - len(self.strengths))
        for place, value in zip(places, _node_values(result).tolist(), strict=True):
            self.strengths[place] += abs(value)
        for term in _listed_terms(result):
            members = tuple(sorted(places[player] for player in term.players))
            total = self.terms.setdefault(members, _Total())
            total.strength += abs(term.value)
            total.value += term.value
            total.rows += 1

    def ranked(self) -> list[tuple[tuple[int, ...], _Total]]:
        return sorted(self.terms.items(), key=lambda entry: (-entry[1].strength, entry[0]))


def general_graph(results: Sequence[Result]) -> nx.Graph:
    """Many rows as one graph of mean absolute strengths. Evaluations are summed over rows."""
    if not (rows := len(results)):
        return build_graph((), np.zeros(0), (), Context(), signed=False, rows=0)
    tally, facts = _Tally(), []
    contexts: dict[Context, None] = {}
    for row in results:
        result = row.single()
        tally.add(result)
        contexts[result.context] = None
        facts.append((result.evaluations, result.base_value, result.residual, result.fidelity))
    evaluations, base_values, residuals, fidelities = zip(*facts, strict=True)
    return build_graph(
        list(tally.positions),
        np.array(tally.strengths) / rows,
        (Term(members, total.strength / rows) for members, total in tally.ranked()),
        _merged(list(contexts)),
        signed=False,
        rows=rows,
        algorithm=result.algorithm,
        evaluations=sum(evaluations),
        base_value=np.mean(base_values),
        fidelity=None if None in fidelities else np.mean(fidelities),
        residual=None if None in residuals else np.abs(residuals).mean(),
    )


def _merged(contexts: Sequence[Context]) -> Context:
    """What the rows are about; each row may explain an output of its own."""

    def shared(texts: Iterable[str]) -> str:
        first, *others = dict.fromkeys(texts)
        return "varying by row" if others else first

    outputs = [context.outputs[0] for context in contexts if context.outputs]
    return Context(
        outputs=(shared(outputs),) if outputs else None,
        scale=shared(context.scale for context in contexts),
        background=shared(context.background for context in contexts),
        notes=tuple(dict.fromkeys(note for context in contexts for note in context.notes)),
    )


def recurring_terms(results: Sequence[Result]) -> pd.DataFrame:
    """The terms that any row lists, strongest first.

    The columns are ``term``, ``order``, ``mean_abs`` and ``mean`` (over all rows, with zero where
    a row does not list the term), ``rows`` (how many list it) and ``share`` (of all rows).
    """
    import pandas as pd

    tally, rows = _Tally(), len(results)
    for result in results:
        tally.add(result.single())
    names = list(tally.positions)
    table = [
        (
            tuple(names[member] for member in members),
            len(members),
            total.strength / rows,
            total.value / rows,
            total.rows,
            total.rows / rows,
        )
        for members, total in tally.ranked()
    ]
    return pd.DataFrame(table, columns=["term", "order", "mean_abs", "mean", "rows", "share"])
