import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import gemfix_plugins as gf
import truth
from gemfix_plugins.games.checks import NoisyModelWarning

pytest.importorskip("lime")

from lime.explanation import Explanation
from lime.lime_tabular import LimeTabularExplainer, RecurrentTabularExplainer
from lime.submodular_pick import SubmodularPick

from gemfix_lime import Explainer

DATA = np.random.default_rng(0).normal(size=(400, 4)) + np.array([0, 1, 2, 3])


def regressor(data, algorithm="gemfix", **options):
    return Explainer(LimeTabularExplainer(data, mode="regression", **options), algorithm)


def values(exp, label=1):
    return [weight for _, weight in sorted(exp.as_map()[label])]


def total(rows):
    return rows.sum(axis=1)


def softmax(rows):
    scores = np.exp(np.column_stack([rows[:, 0] * rows[:, 1], rows[:, 2], rows[:, 3] - 2]))
    return scores / scores.sum(1, keepdims=True)


class Recorded:
    def __init__(self, model):
        self.model, self.calls = model, []

    def __call__(self, rows):
        self.calls.append(rows.copy())
        return self.model(rows)

    @property
    def rows(self):
        return sum(map(len, self.calls))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"discretizer": "decile"},
        {"discretize_continuous": False},
        {"discretize_continuous": False, "sample_around_instance": True},
    ],
    ids=["quartile", "decile", "gaussian", "around the row"],
)
def test_values_match_enumeration_over_limes_own_samples(options):
    data = np.column_stack([DATA[:, :2], np.exp(DATA[:, 2] / 2), DATA[:, 3] > 3.5])
    lime = LimeTabularExplainer(data, categorical_features=[3], random_state=0, **options)
    row, drawn = np.array([1.5, 2, 1, 1]), Recorded(softmax)
    lime.explain_instance(row, drawn, num_samples=20_000)
    wanted = truth.shapley(truth.tabular_game(softmax, row, drawn.calls[0][1:]), 4)
    exp = Explainer(lime).explain_instance(row, softmax, labels=(2, 0))
    assert isinstance(exp, Explanation)
    for label in (0, 2):
        np.testing.assert_allclose(values(exp, label), wanted[:, label], atol=0.015)
        assert exp.intercept[label] + sum(values(exp, label)) == pytest.approx(
            exp.predict_proba[label]
        )


@pytest.mark.parametrize("discretize", [True, False])
@pytest.mark.parametrize(
    ("model", "row", "background", "wanted"),
    [
        (lambda x: x @ np.arange(1, 13), [1] * 12, 0, range(1, 13)),
        (lambda x: x @ np.arange(1, 41), [1] * 40, 0, range(1, 41)),
        (total, [1] * 300, 0, [1] * 300),
        (total, [0.5, 1.5, 2.5], 0, [0.5, 1.5, 2.5]),
        (total, [8, 7], 7, [1, 0]),
        (lambda x: x[:, 0] / 3600, [1.7e9 + 7200], 1.7e9, [2]),
        (lambda x: total(x) + 1e9, [1, 2, 3], 0, [1, 2, 3]),
        (lambda x: 3 * np.isnan(x[:, 0]) + x[:, 1], [np.nan, 1], 0, [3, 1]),
        (lambda x: total(x).tolist(), [1, 2], 0, [1, 2]),
        (lambda x: pd.DataFrame({"y": total(x)}), [1, 2], 0, [1, 2]),
        (lambda x: np.ones(len(x)), [1, 2], 0, [0, 0]),
        (total, [0, 0], 0, [0, 0]),
    ],
)
def test_known_answers(model, row, background, wanted, discretize):
    explainer = regressor(np.full((4, len(row)), background), discretize_continuous=discretize)
    exp = explainer.explain_instance(np.array(row), model, num_samples=max(200, 3 * len(row)))
    np.testing.assert_allclose(values(exp), wanted, atol=1e-5)


def test_rare_large_values_count_in_full():
    data = np.zeros((1000, 3))
    data[:5, 0] = 200
    exp = regressor(data).explain_instance(np.zeros(3), total)
    assert exp.intercept[1] == pytest.approx(1)
    np.testing.assert_allclose(values(exp), [-1, 0, 0], atol=1e-9)


def test_interactions_and_graph():
    explainer = regressor(np.zeros((4, 3)), feature_names=["a", "b", "c"])
    exp = explainer.explain_instance([2, 0, 3], lambda x: x[:, 0] * x[:, 2] + x[:, 1])
    assert dict(exp.interactions[1]) == {("a", "c"): pytest.approx(6)}
    assert exp.graph[1].has_edge("a", "c")
    assert values(exp)[1] == 0


def test_one_pair_among_thirty_features():
    exp = regressor(np.zeros((4, 30))).explain_instance(
        np.ones(30), lambda x: total(x) + 2 * x[:, 4] * x[:, 17], num_samples=256
    )
    assert dict(exp.interactions[1]) == {("4", "17"): pytest.approx(2, abs=1e-3)}


def test_names_and_regression_labels_are_limes():
    data = np.column_stack([DATA[:, :3], DATA[:, 3] > 3])
    options = {"categorical_features": [3], "categorical_names": {3: ["no", "yes"]}}
    explainer = regressor(data, feature_names=list("abcd"), **options)
    ours = explainer.explain_instance(data[0], total)
    theirs = explainer.explainer.explain_instance(data[0], total, num_samples=50)
    assert dict(ours.as_list()).keys() == dict(theirs.as_list()).keys()
    assert values(ours, 0) == [-value for value in values(ours, 1)]
    assert ours.min_value <= ours.predicted_value == theirs.predicted_value <= ours.max_value


def test_num_features_cuts_only_the_list():
    exp = regressor(np.zeros((4, 4))).explain_instance([1, -4, 3, 2], total, num_features=2)
    assert exp.as_map()[1] == [(1, pytest.approx(-4)), (2, pytest.approx(3))]
    np.testing.assert_allclose(exp.results[1].values, [1, -4, 3, 2])


def test_labelled_rows_match_by_name():
    explainer = regressor(np.zeros((4, 2)), feature_names=["a", "b"])
    for row in (pd.Series({"b": 1, "a": 5}), pd.DataFrame({"b": [1], "a": [5]})):
        exp = explainer.explain_instance(row, lambda x: 2 * x["a"])
        assert values(exp) == pytest.approx([10, 0])
    with pytest.raises(ValueError, match=r"lack the columns \['b'\].*extra columns \['c'\]"):
        explainer.explain_instance(pd.Series({"a": 5, "c": 1}), total)


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_a_pipeline_gets_its_categories_back(dtype):
    codes = np.arange(400) % 4
    plans = np.array(["free", "home", "pro", "team"])
    frame = pd.DataFrame({"plan": pd.Series(plans[codes], dtype=dtype), "paid": codes > 1})
    encoder = make_column_transformer((OneHotEncoder(), ["plan"]), remainder="passthrough")
    pipeline = make_pipeline(encoder, LinearRegression()).fit(frame, codes**2)
    model = Recorded(pipeline.predict)
    explainer = regressor(
        np.column_stack([codes, codes > 1]),
        feature_names=["plan", "paid"],
        categorical_features=[0, 1],
        categorical_names={0: plans},
    )
    exp = explainer.explain_instance(frame.iloc[[3]], model)
    assert all(seen.dtypes.equals(frame.dtypes) for seen in model.calls)
    assert dict(exp.as_list()).keys() == {"plan=team", "paid=1"}
    paid = pipeline[-1].coef_[-1] / 2
    np.testing.assert_allclose(values(exp), [9 - 3.5 - paid, paid])
    with pytest.raises(ValueError, match="'gold'"):
        explainer.explain_instance(pd.Series({"plan": "gold", "paid": True}), model)


@pytest.mark.parametrize("algorithm", ["gemfix", "gbex"])
def test_a_fitted_classifier_is_explained_on_probabilities(algorithm):
    model = LogisticRegression().fit(DATA, np.where(DATA[:, 0] > 0, "up", "down"))
    exp = Explainer(LimeTabularExplainer(DATA), algorithm).explain_instance(
        DATA[0], model, top_labels=2
    )
    likeliest = model.predict_proba(DATA[:1]).argmax()
    assert exp.available_labels() == [likeliest, 1 - likeliest]
    assert exp.class_names == ["down", "up"]
    assert (exp.results[1].context.scale, exp.results[1].context.outputs) == (
        "probability",
        ("up",),
    )


@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csr_matrix])
@pytest.mark.parametrize("stored", [{7: 1, 500: 2, 1999: 3}, {}])
def test_a_sparse_row_plays_only_its_stored_cells(container, stored):
    row = np.zeros((1, 2000))
    row[0, list(stored)] = list(stored.values())

    def model(rows):
        assert isinstance(rows, container)
        return rows.sum(axis=1)

    exp = regressor(container((5, 2000))).explain_instance(container(row), model, num_samples=8)
    assert dict(exp.as_map()[1]) == pytest.approx(stored)
    assert "show_raw_tabular" in exp.as_html()


def test_recurrent_cells_keep_limes_names():
    lime = RecurrentTabularExplainer(np.zeros((5, 4, 2)), "regression", feature_names=["a", "b"])
    block = np.arange(1.0, 9).reshape(4, 2)
    exp = Explainer(lime).explain_instance(block, lambda x: x.sum((1, 2)) + x[:, 0, 1] * x[:, 3, 0])
    assert dict(exp.interactions[1]) == {("a_t-0", "b_t-3"): pytest.approx(14)}
    np.testing.assert_allclose(values(exp), [1, 3, 5, 14, 9, 4, 6, 8])


@pytest.mark.parametrize(("d", "num_samples"), [(3, 100), (4, 5000), (30, 1000), (50, 5000)])
def test_num_samples_counts_model_rows(d, num_samples):
    data, model = np.random.default_rng(d).normal(size=(100, d)), Recorded(total)
    regressor(data).explain_instance(data[0], model, num_samples=num_samples)
    assert 0.4 * num_samples < model.rows <= num_samples


def test_calls_repeat_and_leave_random_state_alone():
    data = np.random.default_rng(1).normal(size=(100, 15))
    explainer, state = Explainer(LimeTabularExplainer(data)), np.random.get_state()  # noqa: NPY002
    first, _, again = (explainer.explain_instance(data[at], softmax) for at in (0, 1, 0))
    first.as_html()
    assert first.as_list() == again.as_list()
    np.testing.assert_equal(state, np.random.get_state())  # noqa: NPY002


def test_a_configured_budget_holds_unless_num_samples_is_given():
    explainer = regressor(np.zeros((4, 20)), gf.GemFix(budget=60))
    for options, budget in (({}, 60), ({"num_samples": 90}, 90)):
        exp = explainer.explain_instance(np.ones(20), total, **options)
        assert budget - 10 < exp.results[1].evaluations <= budget


def test_gbex_is_fitted_once_and_again_when_the_model_changes():
    fitted = LinearRegression().fit(DATA, DATA @ [1, 2, 3, 4])
    explainer, model = (
        regressor(DATA, "gbex", discretize_continuous=False),
        Recorded(fitted.predict),
    )
    explainer.explain_instance(DATA[0], model)
    model.calls.clear()
    exp = explainer.explain_instance(DATA[1], model)
    assert model.rows < 2500  # a check that the model is the same, where a fit takes over 5,000
    assert exp.score > 0.95
    np.testing.assert_allclose(values(exp), (DATA[1] - DATA.mean(0)) * [1, 2, 3, 4], atol=0.1)
    fitted.fit(DATA, DATA[:, 0])
    exp = explainer.explain_instance(DATA[1], model)
    np.testing.assert_allclose(values(exp), (DATA[1] - DATA.mean(0)) * [1, 0, 0, 0], atol=0.1)


@pytest.mark.parametrize("algorithm", ["gemfix", "gbex"])
def test_wrapper_and_result_pickle(algorithm):
    explainer = Explainer(LimeTabularExplainer(DATA), algorithm)
    exp = explainer.explain_instance(DATA[0], softmax)
    restored_explainer, restored = pickle.loads(pickle.dumps((explainer, exp)))
    assert restored_explainer.explain_instance(DATA[0], softmax).as_list() == exp.as_list()
    assert dict(restored.interactions[1]) == dict(exp.interactions[1])


@pytest.mark.parametrize(("mode", "model"), [("regression", total), ("classification", softmax)])
def test_submodular_pick(mode, model):
    explainer = Explainer(LimeTabularExplainer(DATA, mode=mode))
    pick = SubmodularPick(explainer, DATA[:4], model, "full", num_exps_desired=2, num_features=3)
    assert len(pick.sp_explanations) == 2
    assert all(exp.results for exp in pick.sp_explanations)


def test_a_random_model_warns():
    rng = np.random.default_rng(0)
    with pytest.warns(NoisyModelWarning):
        exp = regressor(DATA).explain_instance(
            DATA[0], lambda x: total(x) + rng.normal(size=len(x))
        )
    assert (exp.results[1].std > 0).all()


@pytest.mark.parametrize(
    ("row", "model", "options", "error", "message"),
    [
        ([1, 2], softmax, {}, ValueError, "4 features"),
        (["a", 1, 2, 3], softmax, {}, TypeError, "take numbers"),
        (DATA[0], total, {}, ValueError, "mode='regression'"),
        (DATA[0], softmax, {"labels": (3,)}, ValueError, "No label 3"),
        (DATA[0], softmax, {"num_samples": 1}, ValueError, "num_samples"),
        (
            DATA[0],
            lambda x: np.where(x > 4, np.nan, x),
            {"labels": [3]},
            ValueError,
            "nan.*for the row",
        ),
    ],
)
def test_bad_calls_are_named(row, model, options, error, message):
    with pytest.raises(error, match=message):
        Explainer(LimeTabularExplainer(DATA)).explain_instance(row, model, **options)


def test_several_outputs_in_regression_mode_are_refused():
    with pytest.raises(ValueError, match="3 outputs"):
        regressor(DATA).explain_instance(DATA[0], softmax)


def test_missing_training_values_name_the_feature_and_a_fix_that_works():
    data = np.where(np.arange(400)[:, None] == [-1, 0, -1, -1], np.nan, DATA)
    with pytest.raises(ValueError, match=r"'1'.*discretize_continuous=False"):
        regressor(data).explain_instance(DATA[0], total)
    exp = regressor(data, discretize_continuous=False).explain_instance(DATA[0], total)
    np.testing.assert_allclose(values(exp), DATA[0] - np.nanmean(data, axis=0))


def test_category_names_may_be_a_dict_and_may_lack_the_row():
    codes = np.tile([[10.0], [20.0]], (50, 1))
    explainer = regressor(
        codes,
        feature_names=["kind"],
        categorical_features=[0],
        categorical_names={0: {10: "x", 20: "y"}},
    )
    exp = explainer.explain_instance(pd.Series({"kind": "y"}), lambda rows: rows.kind == "y")
    assert exp.as_list() == [("kind=y", pytest.approx(0.5))]
    exp = explainer.explain_instance(np.array([2.5]), total)
    assert exp.as_list() == [("kind=2.5", pytest.approx(-12.5))]


def test_a_category_that_is_missing_in_training_is_drawn():
    codes = np.tile([[0], [1], [1], [np.nan]], (25, 1))
    explainer = regressor(codes, categorical_features=[0], discretize_continuous=False)
    exp = explainer.explain_instance(codes[0], lambda rows: np.isnan(rows[:, 0]))
    assert values(exp) == pytest.approx([-0.25])


def test_labels_may_be_one_number_but_not_none_at_all():
    explainer = Explainer(LimeTabularExplainer(DATA))
    assert explainer.explain_instance(DATA[0], softmax, labels=2).available_labels() == [2]
    with pytest.raises(ValueError, match="no label to explain"):
        explainer.explain_instance(DATA[0], softmax, labels=())


def test_a_dict_is_a_row_matched_by_name():
    explainer = regressor(np.zeros((2, 2)), feature_names=["a", "b"])
    exp = explainer.explain_instance({"b": 1, "a": 5}, lambda rows: 2 * rows.a)
    assert values(exp) == pytest.approx([10, 0])


def with_column(first, d):
    return np.column_stack([first, np.random.default_rng(0).normal(size=(len(first), d - 1))])


@pytest.mark.parametrize("d", [2, 20, 150])
@pytest.mark.parametrize("flagged", [1, 60, 70])
@pytest.mark.parametrize("at", [0, -1])
def test_a_rare_category_has_its_true_weight(d, flagged, at):
    data = with_column(np.arange(2000) < flagged, d)
    explainer, model = regressor(data, categorical_features=[0]), Recorded(lambda x: 100 * x[:, 0])
    exp = explainer.explain_instance(data[at], model)
    assert values(exp)[0] == pytest.approx(100 * data[at, 0] - flagged / 20, rel=1e-3)
    assert exp.intercept[1] == pytest.approx(flagged / 20)
    assert model.rows <= 5000


def test_a_rare_category_counts_when_nothing_else_varies():
    data, model = np.eye(1000, 12), Recorded(total)
    explainer = regressor(data, categorical_features=range(12))
    exp = explainer.explain_instance(data[-1], model, num_samples=500)
    assert (np.abs(np.add(values(exp), 0.001)) < 2 * exp.results[1].std).all()
    assert model.rows <= 500
    np.testing.assert_allclose(values(explainer.explain_instance(data[-1], model)), -0.001, 0.01)


def test_more_categories_than_rows_are_weighed_or_noted():
    rng = np.random.default_rng(0)
    data, worth = with_column(rng.integers(200, size=2000), 20), rng.normal(size=200)
    explainer = regressor(data, categorical_features=[0])

    def model(rows):
        return worth[rows[:, 0].astype(int)]

    result = explainer.explain_instance(data[0], model).results[1]
    assert result.values[0] == pytest.approx(model(data)[0] - model(data).mean())
    assert not result.context.notes
    (note,) = explainer.explain_instance(data[0], model, num_samples=500).results[1].context.notes
    assert "every category of '0'" in note


def test_a_threshold_on_a_numbers_rare_value_counts():
    data = with_column(np.arange(2000) < 40, 20)
    exp = regressor(data).explain_instance(data[-1], lambda x: 100 * (x[:, 0] > 0.5))
    assert abs(values(exp)[0] + 2) < 2 * exp.results[1].std[0] < 0.4


@pytest.mark.parametrize("d", [6, 20])
def test_error_bars_count_how_the_background_pairs_interacting_features(d):
    data = np.random.default_rng(0).normal(size=(500, d))
    explainer = regressor(data, discretize_continuous=False)

    def model(rows):
        return np.prod(rows[:, :3] > data.mean(0)[:3], axis=1) + rows[:, 3]

    result = explainer.explain_instance(np.ones(d), model).results[1]
    assert not result.exact
    assert (np.abs(result.values[:3] - 7 / 24) < 3 * result.std[:3]).all()
    assert result.std.max() < 0.03


def test_labels_may_be_class_names():
    explainer = Explainer(LimeTabularExplainer(DATA, class_names=["low", "mid", "high"]))
    for labels in (("high",), "high"):
        assert explainer.explain_instance(DATA[0], softmax, labels=labels).available_labels() == [2]
    with pytest.raises(ValueError, match=r"No class 'top'.*'high'"):
        explainer.explain_instance(DATA[0], softmax, labels=["top"])


def test_plots_take_an_explanation_of_one_label():
    assert gf.plots.interactive(regressor(DATA).explain_instance(DATA[0], total))
    exp = Explainer(LimeTabularExplainer(DATA)).explain_instance(DATA[0], softmax, top_labels=2)
    with pytest.raises(ValueError, match=r"exp\.results\[label\]"):
        gf.plots.graph(exp)
