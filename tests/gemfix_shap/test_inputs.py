"""Other frames, several inputs, texts in frames, and shap's own arguments."""

import datetime as dt
from decimal import Decimal

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import shap
from polars.testing import assert_frame_equal
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import gemfix_plugins as gf
from gemfix_plugins.tabular.containers import converter
from gemfix_plugins.tabular.rows import as_rows
from truth import relative_error, shapley, tabular_game

TABLE = np.random.default_rng(0).normal(size=(300, 5))
MOMENTS = [dt.datetime(2020, 1, 1, 5), None, dt.datetime(2021, 6, 1)]
EVERY_KIND = pl.DataFrame(
    [
        pl.Series("float", [1.5, None, 2.0], pl.Float32),
        pl.Series("nan", [1.5, np.nan, 2.0]),
        pl.Series("int", [2**60 + 1, None, 3]),
        pl.Series("small", [1, 2, 3], pl.UInt8),
        pl.Series("flag", [True, None, False]),
        pl.Series("text", ["a", None, "b"]),
        pl.Series("category", ["y", None, "x"], pl.Categorical),
        pl.Series("enum", ["high", None, "low"], pl.Enum(["low", "mid", "high"])),
        pl.Series("date", MOMENTS).cast(pl.Date),
        pl.Series("moment", MOMENTS).dt.replace_time_zone("Asia/Tokyo"),
        pl.Series("span", [dt.timedelta(1), None, dt.timedelta(seconds=2)]),
        pl.Series("time", MOMENTS).dt.time(),
        pl.Series("money", [Decimal("1.10"), None, Decimal("2.25")]),
        pl.Series("list", [[1, 2], None, []]),
    ]
)
TEXTS = ["a good film", "a bad film", "good acting", "bad plot and bad acting"]


def model(x):
    x = np.asarray(x)
    return x[:, 0] * x[:, 1] + np.sin(x[:, 2]) * x[:, 4] + x[:, 3]


def exact(rows, background):
    return np.array([shapley(tabular_game(model, row, background), 5) for row in rows])


def in_polars(frame):
    expression = pl.col("a") * pl.col("b") + pl.col("c").sin() * pl.col("e") + pl.col("d")
    return frame.select(expression).to_series()


def as_polars(cells):
    return pl.DataFrame(cells, schema=[*"abcde"], orient="row")


def test_polars_cells_come_back_as_they_were():
    for frame in (EVERY_KIND, EVERY_KIND[1], EVERY_KIND[2]):
        assert_frame_equal(converter(frame)(as_rows(frame).data), frame)


@pytest.mark.parametrize("row", range(3))
def test_a_polars_model_sees_every_dtype_and_gap(row):
    def hashes(frame):
        assert frame.schema == EVERY_KIND.schema
        cells = [[sum(repr(cell).encode()) for cell in row] for row in frame.rows()]
        return np.array(cells, float)

    others = EVERY_KIND[[at for at in range(3) if at != row]]
    explainer = shap.Explainer(lambda x: hashes(x).sum(1), others, algorithm="gemfix")
    e = explainer(EVERY_KIND[row].select(EVERY_KIND.columns[::-1]), max_evals=64)
    np.testing.assert_allclose(
        e.values, hashes(EVERY_KIND[row]) - hashes(others).mean(0), atol=1e-3
    )


@pytest.mark.parametrize(
    ("algorithm", "count", "error"),
    [("gemfix", 9, 1e-12), ("gemfix", 300, 0.05), ("gbex", 300, 0.1)],
)
def test_a_model_of_polars_expressions(algorithm, count, error):
    explainer = shap.Explainer(in_polars, as_polars(TABLE[:count]), algorithm=algorithm)
    for rows in (as_polars(TABLE[-3:]), TABLE[-3:]):
        e = explainer(rows)
        assert relative_error(e.values, exact(TABLE[-3:], TABLE[:count])) < error
        assert not e.result[0].context.notes


def test_a_surrogate_is_fitted_to_a_polars_model():
    assert sorted(gf.GBEx().fit(as_polars(TABLE), in_polars).graph.edges) == [
        ("a", "b"),
        ("c", "e"),
    ]


def test_a_model_that_needs_pandas_gets_it_and_the_result_says_so():
    explainer = shap.Explainer(lambda x: model(x.iloc[:]), as_polars(TABLE[:9]), algorithm="gemfix")
    e = explainer(as_polars(TABLE[-2:]))
    np.testing.assert_allclose(e.values, exact(TABLE[-2:], TABLE[:9]))
    assert e.result[0].context.notes == (
        "The model fails on a polars DataFrame, so it got a pandas DataFrame.",
    )


def test_whole_numbers_do_not_truncate_a_polars_background():
    explainer = shap.Explainer(in_polars, as_polars(TABLE[:9]), algorithm="gemfix")
    row = np.arange(5)[None]
    np.testing.assert_allclose(explainer(as_polars(row)).values, exact(row, TABLE[:9]))


def test_null_beside_nan_is_refused():
    explainer = shap.Explainer(model, pl.DataFrame({"a": [1.0, None]}), algorithm="gemfix")
    with pytest.raises(ValueError, match="both null and NaN"):
        explainer(pl.DataFrame({"a": [np.nan]}))


def test_an_imputer_serves_a_polars_model():
    class Zeros(gf.Imputer):
        def impute(self, example, coalitions, draws):
            return example * coalitions

    e = shap.Explainer(in_polars, Zeros(), algorithm="gemfix")(as_polars(TABLE[:2]))
    np.testing.assert_allclose(e.values, exact(TABLE[:2], np.zeros((1, 5))))


def in_two(cells):
    return [pd.DataFrame(cells[:, :1], columns=["a"]), cells[:, 1:].reshape(-1, 2, 2)]


def of_two(frame, blocks):
    return model(np.c_[frame["a"], blocks.reshape(len(blocks), 4)])


@pytest.mark.parametrize(
    ("algorithm", "count", "error"),
    [("gemfix", 9, 1e-12), ("gemfix", 300, 0.05), ("gbex", 300, 0.1)],
)
def test_a_background_for_each_input(algorithm, count, error):
    explainer = shap.Explainer(of_two, in_two(TABLE[:count]), algorithm=algorithm)
    first, second = explainer(*in_two(TABLE[-3:]))
    assert (first.feature_names, second.shape) == (["a"], (3, 2, 2))
    values = np.c_[first.values, second.values.reshape(3, 4)]
    assert relative_error(values, exact(TABLE[-3:], TABLE[:count])) < error
    assert ("a", 1) in first.result[0].interactions


def test_inputs_in_a_list_reach_the_model_in_a_list_with_weights():
    background = gf.Background(in_two(TABLE[:3]), weights=[1, 0, 2])
    explainer = shap.Explainer(lambda both: of_two(*both), background, algorithm="gemfix")
    first, second = explainer.shap_values(in_two(TABLE[-2:]))
    np.testing.assert_allclose(
        np.c_[first, second.reshape(2, 4)], exact(TABLE[-2:], TABLE[[0, 2, 2]])
    )


def test_each_input_keeps_its_dtype():
    def embed(ids, numbers):
        return TABLE[ids[:, 0], 0] * numbers[:, 0]

    backgrounds = [np.array([[0], [1]]), np.array([[0.0], [0.0]], np.float32)]
    ids, numbers = shap.Explainer(embed, backgrounds, algorithm="gemfix")([2], [1.5])
    np.testing.assert_allclose(ids.values, 0.75 * (TABLE[2, 0] - TABLE[:2, 0].mean()))
    np.testing.assert_allclose(numbers.values, 0.75 * (TABLE[2, 0] + TABLE[:2, 0].mean()))


def test_backgrounds_of_unequal_length_are_refused():
    explainer = shap.Explainer(
        of_two, [in_two(TABLE[:3])[0], in_two(TABLE[:4])[1]], "identity", "gemfix"
    )
    with pytest.raises(ValueError, match=r"same number of background rows, got \[3, 4\]"):
        explainer(*in_two(TABLE[:1]))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("takes_frames", [False, True])
def test_one_column_of_texts(frame, takes_frames):
    plain = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(TEXTS, [1, 0, 1, 0])
    columns = make_column_transformer((TfidfVectorizer(), "review"))
    framed = make_pipeline(columns, LogisticRegression()).fit(
        frame({"review": TEXTS}), [1, 0, 1, 0]
    )
    explainer = shap.Explainer(
        framed if takes_frames else plain, shap.maskers.Text(), algorithm="gemfix"
    )
    words = np.array(TEXTS[0].split())
    truth = shapley(lambda masks: plain.predict_proba([" ".join(words[m]) for m in masks]), 3)
    np.testing.assert_allclose(explainer(frame({"review": TEXTS})).values[0], truth, atol=1e-9)
    with pytest.raises(ValueError, match="one column of texts"):
        explainer(frame({"review": TEXTS, "title": TEXTS}))


@pytest.mark.parametrize("container", [list, np.array, pd.Series])
@pytest.mark.parametrize("texts", [TEXTS, TEXTS[:1], TEXTS[0]])
def test_training_texts_as_a_background_are_refused_with_the_fix(container, texts):
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(TEXTS, [1, 0, 1, 0])
    with pytest.raises(TypeError, match=r"shap\.maskers\.Text\(\)"):
        shap.Explainer(pipeline, container(TEXTS), algorithm="gemfix")(texts)


def test_no_background_is_refused_with_the_line():
    with pytest.raises(TypeError, match=r"shap\.Explainer\(model, X_train"):
        shap.Explainer(LogisticRegression().fit(TABLE, TABLE[:, 0] > 0), algorithm="gemfix")


def test_arguments_for_shaps_own_algorithms():
    explainer = shap.Explainer(
        model, TABLE[:9], "identity", "gemfix", feature_perturbation="interventional"
    )
    truth = exact(TABLE[-1:], TABLE[:9])
    with pytest.warns(UserWarning, match="fixed_context has no effect"):
        np.testing.assert_allclose(explainer(TABLE[-1:], fixed_context=1).values, truth)
    values = explainer.shap_values(TABLE[-1:], npermutations=7, check_additivity=False)
    np.testing.assert_allclose(values, truth)
    with pytest.raises(TypeError, match="max_eval"):
        explainer(TABLE[-1:], max_eval=3)


@pytest.mark.parametrize("algorithm", ["gemfix", "gbex"])
def test_expected_value_and_explain_as_in_kernel_explainer(algorithm):
    explainer = shap.Explainer(model, TABLE, algorithm=algorithm)
    assert explainer.expected_value == pytest.approx(model(TABLE).mean())
    for row in (TABLE[0], TABLE[:1]):
        np.testing.assert_array_equal(explainer.explain(row), explainer(TABLE[0]).values)
    explainer.masker = TABLE[:5]
    assert explainer.expected_value == pytest.approx(model(TABLE[:5]).mean())


@pytest.mark.parametrize("ids", [["x", "y", "z"], [2, 0, 1], [("a", 1), ("a", 2), ("b", 1)]])
def test_the_rows_keep_their_labels(ids):
    rows = pd.DataFrame(TABLE[-3:], pd.Index(ids))
    e = shap.Explainer(model, TABLE[:9], algorithm="gemfix")(rows)
    names = [str(label) if isinstance(label, tuple) else label for label in ids]
    assert (list(e.instance_names), list(e[1:].instance_names)) == (names, names[1:])
    assert e[0].instance_names == names[0]
    np.testing.assert_array_equal(e.abs[0].values, np.abs(e.values[0]))
    shap.plots.waterfall(e[0], show=False)
    shap.plots.beeswarm(e, show=False)


def test_a_partition_maskers_tree_reaches_the_bar_plot():
    masker = shap.maskers.Partition(TABLE[:9])
    e = shap.Explainer(model, masker, algorithm="gemfix")(TABLE[-3:])
    for part in (e[0], e.abs.mean(0)):
        np.testing.assert_array_equal(part.clustering, masker.clustering)
    shap.plots.bar(e, clustering_cutoff=2, show=False)


def test_base_values_can_be_assigned():
    explainer = shap.Explainer(lambda x: np.c_[model(x), -model(x)], TABLE[:9], algorithm="gemfix")
    e, expected = explainer(TABLE[-3:]), explainer(TABLE[-3:])[..., 1]
    e.values, e.base_values = e.values[..., 1], e.base_values[:, 1]
    np.testing.assert_array_equal(e[2].values, expected[2].values)
    assert e[2].base_values == expected[2].base_values
    expected.base_values = 0.5
    assert expected[1].base_values == 0.5
    shap.plots.waterfall(e[0], show=False)


def test_joblibs_multiprocessing_back_end():
    explainer = shap.Explainer(lambda x: model(x), TABLE[:9], algorithm="gemfix")
    with joblib.parallel_config(backend="multiprocessing"):
        e = explainer(TABLE[-3:], n_jobs=2)
    np.testing.assert_allclose(e.values, exact(TABLE[-3:], TABLE[:9]))


def conditional_values(slopes, mean, cov, row):
    def game(mask):
        solved = np.linalg.solve(cov[np.ix_(mask, mask)], (row - mean)[mask])
        return slopes @ (mean + cov[:, mask] @ solved)

    return shapley(lambda masks: list(map(game, masks)), len(row))


@pytest.mark.parametrize("algorithm", ["gemfix", "gbex"])
@pytest.mark.parametrize("form", ["moments", "Impute", "Impute of a frame", "Impute of moments"])
def test_shaps_gaussian_maskers_remove_conditionally(form, algorithm):
    table, slopes = TABLE.cumsum(1), np.array([1.0, 0, -2, 0, 1])
    moments = {"mean": table.mean(0), "cov": np.cov(table, rowvar=False)}
    masker = {
        "moments": moments,
        "Impute": shap.maskers.Impute(table),
        "Impute of a frame": shap.maskers.Impute(pd.DataFrame(table, columns=[*"abcde"])),
        "Impute of moments": shap.maskers.Impute(moments),
    }[form]
    e = shap.Explainer(lambda x: x @ slopes, masker, algorithm=algorithm)(table[:2])
    truth = [conditional_values(slopes, *moments.values(), row) for row in table[:2]]
    assert relative_error(e.values, np.array(truth)) < 0.02


def test_conditional_removal_takes_weights_and_polars():
    table, counts = TABLE.cumsum(1), 1 + 4 * (TABLE[:, 0] > 0)
    weighted, repeated = (
        shap.Explainer(in_polars, gf.Conditional(data, sample_size=1024), algorithm="gemfix")(
            as_polars(table[:2])
        )
        for data in (gf.Background(as_polars(table), counts), as_polars(table.repeat(counts, 0)))
    )
    np.testing.assert_allclose(weighted.base_values, repeated.base_values)
    assert relative_error(weighted.values, repeated.values) < 0.05
