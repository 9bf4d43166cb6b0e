import copy
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import shap
from numpy.testing import assert_allclose
from sklearn.tree import DecisionTreeRegressor

import gemfix_plugins as gf

ROWS = pd.DataFrame(np.arange(1.0, 17).reshape(4, 4), columns=list("abcd"))


def model(x):
    """As many outputs as rows and features, so that no axis can be told by its length."""
    return np.c_[x.a * x.b + x.b * x.c * x.d, x.c * x.d, x.a, x.a * x.d]


def terms(row):
    a, b, c, d = ROWS.iloc[row]
    return {("a", "b"): a * b, ("b", "c", "d"): b * c * d}


@pytest.fixture(scope="module")
def e():
    return shap.Explainer(model, 0 * ROWS[:1], algorithm="gemfix", output_names=list("wxyz"))(ROWS)


ROUTES_TO_ROW_2 = {
    "direct": lambda e: e[2, :, 0],
    "chained": lambda e: e[2][:, 0],
    "output first": lambda e: e[..., 0][2],
    "output name": lambda e: e[:, :, "w"][-2],
    "name after dots": lambda e: e[..., "w"][2],
    "NumPy integer after dots": lambda e: e[2, ..., np.int64(0)],
    "chained name": lambda e: e[2][:, "w"],
    "list": lambda e: e[[3, 2]][1, :, 0],
    "slice": lambda e: e[::-1][1, :, 0],
    "boolean": lambda e: e[ROWS.a.to_numpy() > 6][0, :, 0],
    "output list": lambda e: e[:, :, [3, 0]][2, :, 1],
    "cohort": lambda e: e[..., 0].cohorts(["p", "q", "q", "p"]).cohorts["q"][1],
    "sample": lambda e: e[2:3].sample(1)[0, :, 0],
    "copy": lambda e: copy.copy(e[2])[:, 0],
    "deep copy": lambda e: copy.deepcopy(e)[2, :, 0],
    "pickle": lambda e: pickle.loads(pickle.dumps(e[1:]))[1, :, 0],
}


@pytest.mark.parametrize("route", ROUTES_TO_ROW_2)
def test_extras_follow_the_values(e, route):
    row = ROUTES_TO_ROW_2[route](e)
    assert row.feature_names == list("abcd")
    assert dict(row.interactions) == pytest.approx(terms(2))
    assert row.graph.edges["a", "b"]["weight"] == pytest.approx(90)
    assert row.interaction_values[0, 1] == pytest.approx(45)
    assert_allclose(row.interaction_values.sum(1), row.values, atol=1e-9)
    assert_allclose(row.result.values, e.values[2, :, 0])
    assert row.error_std.shape == (4,)


def test_a_pickled_row_leaves_its_batch_behind():
    table = pd.concat([ROWS] * 20)
    batch = shap.Explainer(model, 0 * ROWS[:1], algorithm="gemfix")(table, outputs=0)
    assert len(pickle.dumps(batch[2])) < len(pickle.dumps(batch)) / 10
    assert dict(pickle.loads(pickle.dumps(batch[2])).interactions) == pytest.approx(terms(2))


def test_a_list_of_features_keeps_the_terms_among_them(e):
    first = e[..., 0]
    part = first[1][["b", "a"]]
    assert dict(part.interactions) == pytest.approx({("a", "b"): 30})
    assert set(part.graph) == {"a", "b"}
    assert_allclose(part.interaction_values, first.interaction_values[1][1::-1, 1::-1])
    assert first[:, 1:].interactions["term"].tolist() == [("b", "c", "d")]


def test_one_feature_keeps_the_terms_that_it_is_part_of(e):
    assert dict(e[1, "b", 0].interactions) == pytest.approx(terms(1))
    assert e[:, "a", 0].interactions["term"].tolist() == [("a", "b")]
    assert set(e[:, "a", 0].graph) == {"a", "b"}
    assert_allclose(e[:, "a", 0].interaction_values, e.interaction_values[:, 0, :, 0])


def test_several_rows_give_one_table_and_one_graph(e):
    rows = e[[0, 3]][..., 0]
    assert rows.interactions["term"].tolist() == [("b", "c", "d"), ("a", "b")]
    assert rows.graph.edges["a", "b"]["weight"] == pytest.approx((2 + 182) / 2)
    assert isinstance(rows.result, gf.Results)
    assert_allclose(rows.result.values, rows.values)


@pytest.mark.parametrize("extra", ["interactions", "graph"])
def test_several_outputs_ask_for_a_choice(e, extra):
    for part in (e, e[0], e[:, :, :2]):
        with pytest.raises(ValueError, match=r"Choose one.*e\[\.\.\., 1\]"):
            getattr(part, extra)


def assign(e):
    changed = copy.copy(e)
    assert changed.result is not None
    changed.values = changed.values * 2
    return changed


CHANGES = {
    "mean": lambda e: e.mean(0),
    "abs": lambda e: e.abs,
    "sum": lambda e: e.sum(1),
    "percentile": lambda e: e.percentile(50, 0),
    "product": lambda e: 2 * e,
    "difference": lambda e: e[0] - e[1],
    "sliced after": lambda e: (e + 1)[0],
    "chain": lambda e: e.abs.max(0)[:2],
    "assigned": assign,
}


@pytest.mark.parametrize("change", CHANGES)
def test_extras_are_never_stale(e, change):
    source = e[..., 0]
    changed = CHANGES[change](source)
    assert changed.error_std is None
    for extra in ("interactions", "interaction_values", "graph", "result"):
        with pytest.raises(ValueError, match="reduced or changed"):
            getattr(changed, extra)
    assert dict(source[2].interactions) == pytest.approx(terms(2))


@pytest.mark.parametrize("change", [name for name in CHANGES if name != "assigned"])
def test_reductions_give_what_they_give_in_shap(e, change):
    ours = e[..., 0]
    plain = shap.Explanation(ours.values, ours.base_values, ours.data, feature_names=list("abcd"))
    assert_allclose(CHANGES[change](ours).values, CHANGES[change](plain).values)


def test_interaction_values_equal_tree_shaps_on_a_full_grid():
    # On a full grid, averaging along a tree's paths is averaging over the background.
    grid = np.indices((2, 2, 2, 2)).reshape(4, -1).T.astype(float)
    tree = DecisionTreeRegressor().fit(grid, np.random.default_rng(0).normal(size=(16, 2)))
    ours = shap.Explainer(tree, grid, algorithm="gemfix")(grid[:5]).interaction_values
    assert_allclose(ours, shap.TreeExplainer(tree).shap_interaction_values(grid[:5]), atol=1e-6)


@pytest.fixture(scope="module")
def mixed():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "job": rng.choice(["cook", "nurse", None], 12),
            "calls": pd.array(rng.choice([1, 2, None], 12), "Int64"),
            "age": rng.normal(size=12),
        }
    )

    def score(x):
        return (x.job == "cook") * x.age + x.calls.isna()

    return frame, shap.Explainer(score, frame[:4], algorithm="gemfix")(frame, error_bounds=True)


def test_text_is_shown_and_its_codes_are_the_data(mixed):
    frame, e = mixed
    assert e.display_data[:, 0].tolist() == frame.job.fillna("missing").tolist()
    assert e.data[:, 0].tolist() == frame.job.map({"cook": 0, "nurse": 1}).fillna(2).tolist()
    assert_allclose(e.data[:, 1:], frame[["calls", "age"]].astype(float))


PLOTS = {
    "bar": lambda X, e: shap.plots.bar(e, show=False),
    "cohorts": lambda X, e: shap.plots.bar(e.cohorts(["p", "q"] * 6).abs.mean(0), show=False),
    "beeswarm": lambda X, e: shap.plots.beeswarm(e, show=False),
    "waterfall": lambda X, e: shap.plots.waterfall(e[0], show=False),
    "scatter": lambda X, e: shap.plots.scatter(e[:, "job"], color=e, show=False),
    "heatmap": lambda X, e: shap.plots.heatmap(e, show=False),
    "violin": lambda X, e: shap.plots.violin(e, show=False),
    "force": lambda X, e: shap.plots.force(e[0], matplotlib=True, show=False),
    "summary": lambda X, e: shap.summary_plot(e.interaction_values, X, show=False),
    "graph": lambda X, e: gf.plots.graph(e),
}


@pytest.mark.parametrize("plot", PLOTS)
def test_plots_take_a_frame_with_text_and_gaps(mixed, plot):
    plt.switch_backend("agg")
    frame, e = mixed
    values = e.values.copy()
    PLOTS[plot](frame, e)
    labels = [text.get_text() for text in plt.gcf().findobj(plt.Text)]
    plt.close("all")
    assert any("job" in label for label in labels)
    assert_allclose(e.values, values)
    assert e.interactions["term"].tolist() == [("job", "age")]


def test_too_many_interaction_values_are_refused_before_any_is_computed():
    explainer = shap.Explainer(lambda x: x.sum(1), np.zeros((1, 24_000)), algorithm="gemfix")
    e = explainer(np.eye(1, 24_000))
    assert e.converged is None
    with pytest.raises(ValueError, match="fewer rows"):
        _ = e.interaction_values


def test_plots_advise_a_way_to_choose_an_output_that_works(e):
    with pytest.raises(ValueError, match=r"e\[\.\.\., 1\]"):
        gf.plots.graph(e[0])
    assert gf.plots.graph(e[0][..., 1]).has_data()
