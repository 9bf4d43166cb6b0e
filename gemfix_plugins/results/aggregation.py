"""Many rows' results as one graph, or as one table of terms.

Rows are matched by name, so they may have different players. Absence counts as zero.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import networkx as nx
import numpy as np
import pandas as pd

from gemfix_plugins.limits import require_room_for_graph
from gemfix_plugins.results.context import Context, Name
from gemfix_plugins.results.graph import build_graph, count_items
from gemfix_plugins.results.interactions import Term, ranked
from gemfix_plugins.results.result import Result


class _Totals:
    """Each feature's absolute value summed over rows, and each term's value in the rows with it."""

    def __init__(self) -> None:
        self.positions: dict[Name, int] = {}
        self.strengths: dict[int, float] = defaultdict(float)
        self.terms: dict[tuple[int, ...], list[float]] = defaultdict(list)
        self.n_term_items = 0

    def add(self, result: Result, listed: bool = True) -> None:
        places = [self.positions.setdefault(name, len(self.positions)) for name in result.names]
        for place, value in zip(places, result.nodes.tolist(), strict=True):
            self.strengths[place] += abs(value)
        for term in result.listed_terms if listed else ():
            members = tuple(sorted(places[player] for player in term.players))
            self.n_term_items += 0 if members in self.terms else count_items(members)
            self.terms[members].append(term.value)

    def mean_strengths(self, rows: int) -> list[Term]:
        return ranked(Term(key, sum(map(abs, each)) / rows) for key, each in self.terms.items())


def general_graph(results: Sequence[Result], listed: bool = True) -> nx.Graph:
    """Many rows as one graph of mean absolute strengths, with the `listed` terms or none."""
    if not (rows := len(results)):
        return build_graph((), np.zeros(0), (), Context(), signed=False, rows=0)
    totals, facts = _Totals(), []
    contexts: dict[Context, None] = {}
    for row in results:
        result = row.single()
        totals.add(result, listed)
        require_room_for_graph(len(totals.positions) + totals.n_term_items)
        contexts[result.context] = None
        facts.append((result.evaluations, result.base_value, result.residual, result.fidelity))
    evaluations, base_values, residuals, fidelities = zip(*facts, strict=True)
    return build_graph(
        list(totals.positions),
        np.array(list(totals.strengths.values())) / rows,
        totals.mean_strengths(rows),
        merged_context(list(contexts)),
        signed=False,
        rows=rows,
        algorithm=result.algorithm,
        evaluations=sum(evaluations),
        base_value=np.mean(base_values),
        fidelity=None if None in fidelities else np.mean(fidelities),
        residual=None if None in residuals else np.abs(residuals).mean(),
    )


def merged_context(contexts: Sequence[Context]) -> Context:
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
    totals, rows = _Totals(), len(results)
    for result in results:
        totals.add(result.single())
    names, table = list(totals.positions), []
    for members, strength, _ in totals.mean_strengths(rows):
        term, values = tuple(names[member] for member in members), totals.terms[members]
        table.append(
            (term, len(term), strength, sum(values) / rows, len(values), len(values) / rows)
        )
    return pd.DataFrame(table, columns=["term", "order", "mean_abs", "mean", "rows", "share"])
