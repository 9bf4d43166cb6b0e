"""Tables as users hold them, each against enumeration or a known answer."""

import numpy as np
import pandas as pd
import pytest
import shap
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import gemfix_plugins  # noqa: F401
import truth


def total(x):
    return np.asarray(x.sum(axis=1)).ravel()


def explain(model, row, background=None, max_evals="auto", **settings):
    background = np.zeros((1, len(row))) if background is None else background
    explainer = shap.Explainer(model, background, algorithm="gemfix", **settings)
    return explainer(row, max_evals=max_evals)


def frame_shapley(model, row, background):
    def value(mask):
        kept = background.columns[mask]
        repeated = row.iloc[[0] * len(background)].set_axis(background.index)
        return np.mean(model(background.assign(**{name: repeated[name] for name in kept})), axis=0)

    return truth.shapley(lambda masks: [value(mask) for mask in masks], background.shape[1])


@pytest.fixture
def customers():
    rng, n = np.random.default_rng(0), 80
    return pd.DataFrame(
        {
            "job": rng.choice(["cook", "nurse", None], n),
            "plan": pd.Categorical(rng.choice(["basic", "plus"], n), ["plus", "basic"]),
            "autopay": rng.random(n) < 0.5,
            "calls": pd.array(rng.choice([1, 2, 5, None], n), "Int64"),
            "age": np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n)),
        }
    )


def test_a_pipeline_on_mixed_columns_is_explained_by_its_probabilities(customers):
    encode = make_column_transformer(
        (OneHotEncoder(), ["job", "plan", "autopay"]), (SimpleImputer(), ["calls", "age"])
    )
    pipeline = make_pipeline(encode, LogisticRegression())
    pipeline.fit(customers, np.where(customers.autopay ^ (customers.age > 0), "yes", "no"))
    row, background = customers.iloc[[20]], customers.iloc[:8]
    e = explain(pipeline, row, background)
    assert e.feature_names == list(customers)
    assert e.output_names == ["no", "yes"]
    assert_allclose(e.values[0], frame_shapley(pipeline.predict_proba, row, background), atol=1e-9)


@pytest.mark.parametrize("wrap", [lambda frame: frame, shap.maskers.Independent])
def test_the_model_gets_the_frames_dtypes(customers, wrap):
    def model(frame):
        pd.testing.assert_series_equal(frame.dtypes, customers.dtypes)
        return frame.plan.cat.codes * frame.calls.fillna(7).astype(float) + frame.job.isna()

    row, background = customers.iloc[[20]], customers.iloc[:10]
    e = explain(model, row, wrap(background))
    assert_allclose(e.values[0], frame_shapley(model, row, background), atol=1e-9)


def test_lightgbm_gets_its_category_column_even_from_a_series(customers):
    table = customers[["plan", "age"]]
    model = LGBMRegressor(n_estimators=5, min_child_samples=3, verbose=-1, n_jobs=1)
    model.fit(table, (table.plan == "plus") * table.age.fillna(2))
    exact = frame_shapley(model.predict, table.iloc[[20]], table.iloc[:10])
    assert_allclose(explain(model, table.iloc[20], table.iloc[:10]).values, exact, atol=1e-9)


@pytest.mark.parametrize("wrap", [lambda frame: frame, shap.maskers.Independent])
def test_columns_match_by_name(wrap):
    background = wrap(pd.DataFrame({"a": [0], "b": [0]}))
    e = explain(lambda x: 2 * x.a, pd.DataFrame({"b": [1], "a": [5]}), background)
    assert_allclose([e[0, "a"].values, e[0, "b"].values], [10, 0], atol=1e-9)
    assert e[0, "a"].data == 5
    assert_allclose(explain(lambda x: 2 * x.a, {"b": 1, "a": 5}, background).values, e.values[0])
    with pytest.raises(ValueError, match=r"lack.*'b'"):
        explain(total, pd.DataFrame({"a": [5]}), background)
    with pytest.raises(ValueError, match=r"extra.*'c'"):
        explain(total, pd.DataFrame({"a": [5], "b": [1], "c": [1]}), background)


@pytest.mark.parametrize("weights", [np.arange(1, 13), np.arange(1, 41), np.ones(300)], ids=len)
def test_the_default_budget_finds_every_weight(weights):
    assert_allclose(explain(lambda x: x @ weights, np.ones(len(weights))).values, weights, 1e-6)


KNOWN = {
    "integer background": (total, [0.5, 1.5, 2.5], [[0, 0, 0]], [0.5, 1.5, 2.5]),
    "unix time": (lambda x: x[:, 0] / 3600, [1.7e9 + 7200], [[1.7e9]], [2]),
    "large offset": (lambda x: total(x) + 1e9, [1.0, 2, 3], None, [1, 2, 3]),
    "missing cell": (lambda x: 3 * np.isnan(x[:, 0]) + x[:, 1], [np.nan, 1], None, [3, 1]),
    "one feature": (lambda x: x[:, 0] ** 2, [3], [[1]], [8]),
    "constant model": (lambda x: np.ones(len(x)), [1, 2], None, [0, 0]),
    "row equal to background": (total, [1, 2], [[1, 2]], [0, 0]),
    "list output": (lambda x: list(total(x)), [1, 2], None, [1, 2]),
    "one-column frame output": (lambda x: pd.DataFrame(total(x)), [1, 2], None, [1, 2]),
}


@pytest.mark.parametrize("case", KNOWN)
@pytest.mark.parametrize("as_masker", [False, True])
def test_small_inputs_with_known_answers(case, as_masker):
    model, row, background, expected = KNOWN[case]
    if as_masker:
        background = shap.maskers.Independent(np.array(background or [[0] * len(row)]))
    e = explain(model, row, background)
    assert e.shape == (len(row),)
    assert_allclose(e.values, expected, atol=1e-6)


def test_a_pair_lands_on_the_right_features():
    e = explain(lambda x: x[:, 0] * x[:, 2] + x[:, 1], [2, 0, 3])
    assert dict(e.interactions) == pytest.approx({(0, 2): 6})
    assert e.values[1] == 0


def test_one_pair_among_thirty_features_is_the_only_term():
    e = explain(lambda x: total(x) + 2 * x[:, 4] * x[:, 17], np.ones(30), max_evals=256)
    assert dict(e.interactions) == pytest.approx({(4, 17): 2})


def test_the_whole_background_counts():
    background = np.zeros((1000, 3))
    background[::200, 0] = 200
    e = explain(total, np.zeros(3), background)
    assert e.base_values == pytest.approx(1)
    assert_allclose(e.values, [-1, 0, 0], atol=1e-6)


@pytest.mark.parametrize("masker", [shap.maskers.Independent, shap.maskers.Partition])
@pytest.mark.parametrize("max_samples", [20, 300])
def test_a_users_masker_is_taken_as_it_stands(masker, max_samples):
    def model(x):
        return np.sin(x[:, 0] * x[:, 1]) + x[:, 2] * x[:, 3] ** 2

    table = np.random.default_rng(0).normal(size=(300, 4))
    built = masker(table, max_samples=max_samples)
    e = explain(model, table[0], built)
    assert e.result.exact
    exact = truth.shapley(truth.tabular_game(model, table[0], built.data), 4)
    assert_allclose(e.values, exact, atol=1e-9)


def test_a_nan_from_the_model_is_shown_with_its_row():
    with pytest.raises(ValueError, match=r"nan.*0: 7\.0, 1: 0\.0"):
        explain(lambda x: np.where(x[:, 0] > x[:, 1] + 6, np.nan, 0), [7.0, 7.0])


def test_a_tensor_that_needs_grad_is_read():
    torch = pytest.importorskip("torch")
    weights = torch.tensor([2.0, 3.0], dtype=torch.double, requires_grad=True)
    assert_allclose(explain(lambda x: torch.as_tensor(x) @ weights, [1.0, 1.0]).values, [2, 3])


def test_a_random_model_gets_a_warning_and_error_bars():
    rng = np.random.default_rng(0)
    with pytest.warns(UserWarning, match=r"eval\(\)"):
        e = explain(lambda x: total(2 * x * (rng.random(x.shape) < 0.5)), np.ones(5))
    assert not e.result.exact
    assert (e.error_std > 0.05).all()


def test_a_one_hot_group_is_one_player_and_stays_valid():
    def model(frame):
        assert (frame[["red", "green", "blue"]].sum(axis=1) == 1).all()
        return 3 * frame.green + frame.blue + frame.width

    table = pd.DataFrame(np.c_[np.eye(3), [0, 4, 2]], columns=["red", "green", "blue", "width"])
    e = explain(model, table.iloc[1], table.iloc[[0, 2]], groups={"colour": table.columns[:3]})
    assert e.feature_names == ["colour", "width"]
    assert e.display_data.tolist() == ["green", 4]
    assert_allclose(e.values, [2.5, 3])


@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csr_matrix, sparse.coo_array])
def test_the_zeros_of_a_sparse_row_cost_nothing(container):
    def model(x):
        assert sparse.issparse(x)
        return total(x)

    dense = np.zeros((1, 2000))
    dense[0, [3, 700, 1999]] = 1, 2, 3
    e = explain(model, container(dense), container((1, 2000)))
    assert_allclose(e.values, dense, atol=1e-9)
    assert e[0].result.evaluations == 8


def test_a_block_keeps_its_shape():
    def model(x):
        return x.sum(axis=(1, 2))

    background = np.zeros((1, 4, 2))
    assert_allclose(explain(model, np.ones((3, 4, 2)), background).values, np.ones((3, 4, 2)))
    assert_allclose(explain(model, np.ones((4, 2)), background).values, np.ones((4, 2)))


def test_a_row_has_one_answer_whatever_the_batch():
    rng = np.random.default_rng(0)
    weights, table = rng.normal(size=(14, 3)), rng.normal(size=(5, 14))
    explainer = shap.Explainer(
        lambda x: np.tanh((x[:, :, None] * weights).sum(1)).prod(1), table[2:], algorithm="gemfix"
    )
    batch = explainer(table[[0, 1, 0]], max_evals=64).values
    assert_array_equal(batch[0], batch[2])
    assert_array_equal(batch[1], explainer(table[1], max_evals=64).values)


@pytest.mark.parametrize(("batch_size", "most"), [("auto", 20_000), (3, 300)])
def test_model_calls_are_bounded_and_within_the_budget(batch_size, most):
    sizes = []

    def model(x):
        sizes.append(len(x))
        return np.tanh(total(x))

    table = np.random.default_rng(0).normal(size=(101, 50))
    explainer = shap.Explainer(model, table[1:], algorithm="gemfix")
    result = explainer(table[0], max_evals=300, batch_size=batch_size).result
    assert max(sizes) <= most
    assert sum(sizes) <= 300 * 100 + result.context.setup_rows


def test_the_logit_link_removes_the_sigmoids_pairs():
    table = np.random.default_rng(0).normal(size=(60, 3))
    model = LogisticRegression().fit(table, total(table) > 0)
    plain = explain(model, np.ones(3))[:, 1]
    linked = explain(model, np.ones(3), link=shap.links.logit)[:, 1]
    assert (plain.result.context.scale, linked.result.context.scale) == ("probability", "log-odds")
    assert plain.interactions
    assert not linked.interactions
    assert_allclose(linked.values, model.coef_[0])


def test_a_certain_probability_is_clipped_and_says_so():
    e = explain(lambda x: 0.5 + x[:, 0] / 2, [1.0], link=shap.links.logit)
    assert np.isfinite(e.values).all()
    assert "clipped" in e.result.context.notes[0]


class _ForeignFrame:
    """As much of a polars or Arrow table as the adapter uses."""

    def __init__(self, **columns):
        self.shape, self.to_pandas = (1, len(columns)), lambda: pd.DataFrame(columns)


@pytest.mark.parametrize(
    "rows",
    [
        [{"b": 0.5, "a": 2**60 + 3}],
        [pd.Series({"b": 0.5, "a": 2**60 + 3}, dtype=object)],
        {"b": 0.5, "a": 2**60 + 3},
        _ForeignFrame(b=[0.5], a=[2**60 + 3]),
    ],
)
def test_named_columns_match_by_name_in_any_container(rows):
    explainer = shap.Explainer(
        lambda d: d["a"] % 8 + d["b"], {"a": 0, "b": 0.0}, algorithm="gemfix"
    )
    np.testing.assert_allclose(explainer(rows).values.ravel(), [3, 0.5])


def test_feature_names_give_the_order_of_a_background_without_names():
    explainer = shap.Explainer(
        lambda d: 2 * d["a"], np.zeros((1, 2)), algorithm="gemfix", feature_names=["a", "b"]
    )
    np.testing.assert_allclose(explainer(pd.DataFrame({"b": [1], "a": [5]})).values, [[10, 0]])


@pytest.mark.parametrize("count", [10, 300])
@pytest.mark.parametrize("container", [list, np.array])
def test_cells_may_hold_lists_or_arrays(container, count):
    sizes = np.arange(count) % 4
    frame = pd.DataFrame({"items": [container(range(size)) for size in sizes], "x": sizes})
    e = shap.Explainer(lambda d: d["items"].map(len) - d["x"], frame, algorithm="gemfix")(
        frame[2:3]
    )
    np.testing.assert_allclose(e.values, np.array([[1, -1]]) * (2 - sizes.mean()))
    assert e.display_data[0, 0] == str(frame["items"][2])


def test_a_model_may_squeeze_a_single_row():
    explainer = shap.Explainer(lambda x: (x * [1, 2]).squeeze(), np.zeros(2), algorithm="gemfix")
    np.testing.assert_allclose(explainer(np.ones(2), outputs=1).values, [0, 2])


@pytest.mark.parametrize("algorithm", ["gemfix", "gbex"])
def test_a_refitted_model_is_explained_as_it_is_now(algorithm):
    background, weights = np.random.default_rng(0).normal(size=(300, 4)), np.array([1.0, 0, 2, 0])
    explainer = shap.Explainer(lambda x: x @ weights, background, algorithm=algorithm)
    explainer(background[:1])
    weights[:] = 0, 3, 0, 1
    expected = (background[:1] - background.mean(0)) * weights
    assert_allclose(explainer(background[:1]).values, expected, atol=1e-3)
