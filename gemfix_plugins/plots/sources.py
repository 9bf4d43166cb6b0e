"""Read whatever a plot is given: results, a fitted surrogate, a graph, or a host's explanation."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import nan
from typing import Any

import networkx as nx
import numpy as np
from scipy.stats import false_discovery_control, norm

from gemfix_plugins.plots.style import feature_name
from gemfix_plugins.plots.summary import Summary
from gemfix_plugins.results import Name, Result, Results, Term
from gemfix_plugins.results.aggregation import general_graph
from gemfix_plugins.results.frames import standard_errors_of_mean
from gemfix_plugins.results.graph import printable
from gemfix_plugins.results.interactions import ranked
from gemfix_plugins.results.means import feature_means
from gemfix_plugins.results.rows import cell_text

LISTED = "mobius"
_ROUNDING = 1e-12
_FALSE_DISCOVERIES = 0.2  # two-sided, so a drawn index has the wrong sign far less often than this
_LEAST_SCORE = 1.5  # standard errors, however many other sets stand out


def cohorts_of(source: Any) -> Mapping[Any, Any] | None:
    """shap's ``Cohorts`` or a dict of sources, by name. ``None`` for a single source."""
    groups = getattr(source, "cohorts", source)
    if isinstance(groups, Mapping) and not groups:
        raise ValueError("There is no cohort to show. Pass a dict of results by name.")
    return groups if isinstance(groups, Mapping) else None


def results_of(source: Any) -> Results | None:
    """The rows behind a source, or ``None`` if it has none."""
    if isinstance(source, list | tuple):
        each = [results_of(entry) for entry in source]
        return None if None in each else Results([row for rows in each for row in rows or ()])
    source = getattr(source, "result", source)
    if isinstance(by_label := getattr(source, "results", None), dict):  # lime's explanations
        source, *others = set(by_label.values())  # a regression has one result under two labels
        if others:
            raise ValueError(
                f"This explanation has the labels {list(by_label)}. Plot one: exp.results[label]."
            )
    if isinstance(source, Result):
        return Results([source])
    return source if isinstance(source, Results) else None


def default_index(sources: Sequence[Any]) -> str:
    """The listed Möbius terms where they describe the games, and else k-SII."""
    each = [rows for rows in map(results_of, sources) if rows and rows[0].single().has_own_game]
    return LISTED if all(rows.coverage.describes for rows in each) else "k-SII"


def summarise(
    source: Any, index: str | None = None, max_order: int = 2, *, has_terms: bool = True
) -> Summary:
    """Unless it `has_terms`, no row's interactions are worked out."""
    if cohorts_of(source):
        raise TypeError("This plot shows one result. Pass one of the cohorts.")
    if (results := results_of(source)) is None:
        return _of_graph(source, index)
    if not has_terms and len(results) > 1:
        return _with_row_errors(_read(general_graph(results, listed=False), results), results)
    index, signed = index or default_index([results]), len(results) == 1
    if signed:
        summary = _read(results[0].graph, results)
        summary = replace(summary, labels=_with_cells(summary, results[0]))
    else:
        graph = results.graph if index == LISTED else general_graph(results, listed=False)
        summary = _with_row_errors(_read(graph, results), results)
    if index == LISTED:
        return summary
    found = _of_row(results[0], index, max_order) if signed else _of_rows(summary, index, max_order)
    terms, doubtful = found
    facts = (
        results.coverage.facts | dict(summary.facts) if results[0].has_own_game else summary.facts
    )
    return replace(summary, terms=terms, facts=facts, index=index, doubtful=doubtful)


def summarise_row(source: Any, plot: str, index: str | None, max_order: int) -> Summary:
    """`summarise`, for plots that show one prediction."""
    results = None if cohorts_of(source) else results_of(source)
    if (results and len(results) > 1) or not (
        summary := summarise(source, index, max_order)
    ).signed:
        raise ValueError(
            f"The {plot} plot shows one row. Pass results[0], or surrogate.explain(row)."
        )
    return summary


def stands_out(values: Any, std: Any) -> Any:
    """Which estimates can be told from zero, allowing for their number (Benjamini-Hochberg)."""
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = np.nan_to_num(np.abs(values) / np.nan_to_num(std))
    chances = false_discovery_control(2 * norm.sf(scores)) if len(scores) else scores
    return (chances <= _FALSE_DISCOVERIES) & (scores >= _LEAST_SCORE)


def _of_row(result: Result, index: Any, max_order: int) -> tuple[list[Term], int]:
    """The interactions that stand out, and how many others there are."""
    terms = result.interaction_index(index, max_order, min_order=2).terms
    clear = stands_out([term.value for term in terms], [term.std for term in terms])
    kept = [term for term, is_clear in zip(terms, clear, strict=True) if is_clear]
    return kept, sum(term.std > 0 for term in terms) - sum(term.std > 0 for term in kept)


def _of_rows(summary: Summary, index: Any, max_order: int) -> tuple[list[Term], int]:
    table = Results(summary.results).interaction_index(index, max_order, min_order=2)
    position = {name: place for place, name in enumerate(summary.names)}
    columns = table[table["mean_abs"] > 0][["term", "mean_abs", "std"]].itertuples(index=False)
    return [Term(tuple(sorted(map(position.__getitem__, t))), *rest) for t, *rest in columns], 0


def _with_cells(summary: Summary, result: Result) -> Sequence[str]:
    """``age = 21``, unless the result has a label of its own."""
    if result.row is None or result.row.cells is None:
        return summary.labels
    own = result.labels or map(str, result.names)
    return [
        f"{label} = {printable(cell_text(cell))}" if given == str(name) else label
        for name, given, label, cell in zip(
            result.names, own, summary.labels, result.row.cells, strict=True
        )
    ]


def _with_row_errors(summary: Summary, results: Results) -> Summary:
    """A mean over rows gets a standard error that reaches the further end of its interval."""
    if summary.is_surrogate or not results:
        return summary
    means = feature_means(results)
    reach = np.maximum(means["upper"] - means["mean_abs"], means["mean_abs"] - means["lower"])
    errors = (reach / standard_errors_of_mean(len(results))).tolist()
    features = [item._replace(std=std) for item, std in zip(summary.features, errors, strict=True)]
    return replace(summary, features=features)


def _of_graph(source: Any, index: str | None) -> Summary:
    graph = source if isinstance(source, nx.Graph) else getattr(source, "graph", None)
    if not isinstance(graph, nx.Graph) or "signed" not in graph.graph:
        raise TypeError(
            f"Cannot plot this {type(source).__name__}. Pass a result, a fitted GBEx, the .graph "
            "of either, or an explanation made with algorithm='gemfix' or 'gbex'."
        )
    if index not in (None, LISTED):
        raise ValueError(f"A graph holds only Möbius terms. For {index}, pass the results.")
    return _read(graph, ())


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
    labels = [
        feature_name(name) if isinstance(name, str) and label == printable(name) else label
        for name, label in zip(names, labels, strict=True)
    ]
    # A term of bare positions would read as arithmetic.
    if labels == [str(place) for place in range(len(names))]:
        labels = [f"feature {label}" for label in labels]
    features, terms = items[: len(names)], ranked(items[len(names) :])
    return Summary(names, labels, features, terms, graph.graph, results)
