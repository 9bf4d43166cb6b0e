import io
import pickle

import networkx as nx
import numpy as np
import pytest

from gemfix_plugins.results import Context, Result, Results
from planted import planted_result

NAMES = ("a", "b", "c", "d")


def through_graphml(graph):
    file = io.BytesIO()
    nx.write_graphml(graph, file)
    return nx.parse_graphml(file.getvalue())


def test_a_row_has_feature_nodes_pair_edges_and_hubs():
    context = Context(outputs=("churn",), scale="log-odds", background="zeros")
    terms = {(0, 1): -2.0, (1, 2, 3): 3.0}
    graph = planted_result([1, 0, 0, 0], terms, names=NAMES, context=context).graph
    hub = ("b", "c", "d")
    assert dict(graph.nodes(data="value")) == {"a": 0, "b": 0, "c": 1, "d": 1, hub: 3}
    assert graph.edges["a", "b"] == {"kind": "pair", "weight": -2, "std": 0.05}
    assert (graph.nodes[hub]["kind"], set(graph[hub])) == ("hub", set(hub))
    assert graph.number_of_edges() == 4
    assert graph.graph == {
        "signed": True,
        "output": "churn",
        "scale": "log-odds",
        "background": "zeros",
        "algorithm": "planted",
        "evaluations": 64,
        "exact": False,
        "base_value": 10,
        "prediction": 12,
        "explained": 1,
        "describes": True,
        "additive": False,
    }


def test_a_surrogate_shows_its_own_nodes():
    fields = {"labels": ("0 low", "1 high"), "fidelity": 0.9, "residual": -0.25}
    graph = planted_result([1, 2], node_values=[5, 6], **fields).graph
    assert graph.nodes[1] == {"kind": "feature", "label": "1 high", "value": 6}
    assert (graph.graph["fidelity"], graph.graph["residual"]) == (0.9, -0.25)


def test_a_back_end_without_interactions_gives_nodes_only():
    graph = Result(values=[1.0, -2.0], base_value=0, evaluations=4).graph
    assert (dict(graph.nodes(data="value")), len(graph.edges)) == ({0: 1, 1: -2}, 0)


@pytest.mark.parametrize(
    "names",
    [("<a>&", '"$x$"', "日本", ""), ("\x00", "\x1b[0m", "a\nb", "\ud800\uffff"), (7, 0, "x", 3)],
)
def test_graphml_takes_any_names(names):
    context = Context(outputs=("\x07",), notes=("\x00",))
    terms = {(0, 1): 2.0, (1, 2, 3): 3.0}
    result = planted_result([1, 1, 1, 1], terms, names=names, context=context, std=[np.nan] * 4)
    for graph in (result.graph, Results([result, result]).graph):
        assert pickle.loads(pickle.dumps(graph)).edges[names[:2]]["weight"] == 2
        restored = through_graphml(graph)
        assert len(restored) == 5
        assert sorted(weight for *_, weight in restored.edges(data="weight")) == [2, 3, 3, 3]


def test_rows_with_different_players_merge_by_name():
    rows = Results(
        [
            planted_result([1, 1], {(0, 1): 4.0}, names=("not", "bad")),
            planted_result([0, 0, -6], {(0, 1): -2.0, (1, 2): 1.0}, names=("bad", "not", "so")),
        ]
    )
    graph = rows.graph
    assert dict(graph.nodes(data="value")) == {"not": 1.75, "bad": 2, "so": 2.75}
    assert list(graph.edges(data="weight")) == [("not", "bad", 3), ("not", "so", 0.5)]
    assert (graph.graph["signed"], graph.graph["rows"]) == (False, 2)
    assert rows.interactions.to_dict("list") == {
        "term": [("not", "bad"), ("not", "so")],
        "order": [2, 2],
        "mean_abs": [3, 0.5],
        "mean": [1, 0.5],
        "rows": [2, 1],
        "share": [1, 0.5],
    }


def test_rows_that_explain_different_outputs_say_so():
    rows = [planted_result([1], context=Context(outputs=(name,))) for name in ("cat", "dog")]
    assert Results(rows).graph.graph["output"] == "varying by row"


def test_no_rows_give_an_empty_graph_and_table():
    assert len(through_graphml(Results([]).graph)) == len(Results([]).interactions) == 0


def test_several_outputs_ask_for_a_choice():
    result = Result(values=np.ones((2, 3)), base_value=np.zeros(3), evaluations=4)
    with pytest.raises(ValueError, match="Choose one"):
        _ = Results([result, result]).graph
