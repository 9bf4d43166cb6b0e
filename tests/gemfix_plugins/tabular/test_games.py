import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import logit

import truth
from gemfix_plugins.games.checks import NoisyModelWarning
from hosted import explain_row, explain_rows, games_of


def never(x):
    pytest.fail("the model was called")


def model(x):
    return np.tanh(x[:, 0] * x[:, 1] + x[:, 2]) + x[:, 3] * x[:, 4] * x[:, 5]


@pytest.mark.parametrize("container", [np.array, pd.DataFrame, sparse.csr_array, sparse.csc_matrix])
def test_values_are_the_mean_over_the_background(container):
    cells = np.random.default_rng(0).integers(3, size=(41, 6)) / 2
    rows = []

    def dense(x):
        rows.append(x.shape[0])
        return model(x.toarray() if sparse.issparse(x) else np.asarray(x))

    (game,) = games_of(dense, container(cells[1:]), container(cells[:1]))
    masks = truth.coalitions(6)
    expected = truth.tabular_game(model, cells[0], cells[1:])(masks)
    np.testing.assert_allclose(game(masks)[:, 0], expected, atol=1e-12)
    assert sum(rows) < 64 * 40 / 2  # mixed rows that repeat are skipped
    parts = game.split(3)
    assert len(parts) == 3
    np.testing.assert_allclose(
        sum(w * part(masks) for w, part in parts)[:, 0], expected, atol=1e-12
    )


def test_frames_keep_their_dtypes_and_match_by_name():
    background = pd.DataFrame(
        {
            "kind": pd.Categorical(["b", "a"], categories=["b", "a"]),
            "count": pd.array([1, None], "Int64"),
            "flag": [True, False],
            "text": ["x", None],
            "when": pd.to_datetime(["2020-01-01", "2021-01-01"], utc=True),
            "size": np.float32([1, 2]),
        }
    )

    def score(frame):
        pd.testing.assert_series_equal(frame.dtypes, background.dtypes)
        return frame["kind"].cat.codes + 2 * frame["count"].isna() + 4 * frame["flag"]

    row = background.iloc[[1], ::-1].assign(kind="a")
    result = explain_row(score, background, row)
    np.testing.assert_allclose(result.values, [0.5, 1, -2, 0, 0, 0], atol=1e-12)


def test_a_column_of_text_against_numbers_is_refused():
    with pytest.raises(ValueError, match=r"'a'.*'1,5'"):
        explain_row(never, pd.DataFrame({"a": [1.0]}), pd.DataFrame({"a": ["1,5"]}))


@pytest.mark.parametrize("budget", [64, 256])
def test_a_large_background_is_nearly_exact_for_an_additive_model(budget):
    rng = np.random.default_rng(0)
    background = rng.lognormal(size=(3000, 8))
    background[rng.random(3000) < 0.1, 0] = np.nan

    def terms(x):
        return np.nan_to_num(np.sin(3 * x), nan=5) * np.arange(8, 0, -1)

    result = explain_row(lambda x: terms(x).sum(1), background, np.ones(8), max_evals=budget)
    exact = terms(np.ones(8)) - terms(background).mean(0)
    assert truth.relative_error(result.values, exact) < 0.01
    assert (np.abs(result.values - exact) < 3 * result.std).all()
    assert result.base_value == pytest.approx(terms(background).sum(1).mean())
    assert not result.exact
    assert not result.interactions


def test_one_off_work_is_bounded_and_a_linear_model_stays_exact():
    background = np.random.default_rng(0).standard_t(2, size=(100_000, 6))
    result = explain_row(lambda x: x.sum(1), background, np.zeros(6))
    np.testing.assert_allclose(result.values, -background.mean(0), atol=1e-6)
    assert len(background) < result.context.setup_rows < len(background) + 10_000


@pytest.mark.parametrize(("link", "scaled"), [("identity", np.asarray), ("logit", logit)])
def test_error_bars_count_the_sampling(link, scaled):
    rng = np.random.default_rng(1)
    background, rows = rng.normal(size=(1500, 6)), rng.normal(size=(12, 6))

    def probability(x):
        return 1 / (1 + np.exp(-model(x)))

    results = explain_rows(probability, background, rows, link=link)
    games = [truth.tabular_game(probability, row, background) for row in rows]
    exact = np.array([truth.shapley(lambda z, g=g: scaled(g(z)), 6) for g in games])
    assert truth.relative_error(results.values, exact) < 0.05
    assert np.mean(np.abs(results.values - exact) < 1.96 * results.stacked("std")) > 0.85
    assert np.linalg.norm(results.stacked("std")) < 0.2 * np.linalg.norm(exact)


def test_parts_stay_within_the_budget_and_keep_sparse_terms_exact():
    background, rows = np.random.default_rng(0).normal(size=(40, 20)), []

    def counted(x):
        rows.append(len(x))
        return x.sum(1) + x[:, 0] * x[:, 1] * x[:, 2]

    result = explain_row(counted, background, np.full(20, 2.0), max_evals=256)
    assert sum(rows) - result.context.setup_rows <= 256 * 40
    small = truth.tabular_game(counted, np.full(3, 2.0), background[:, :3])(truth.coalitions(3))
    terms = [(0, 1), (0, 2), (1, 2), (0, 1, 2)]
    assert dict(result.interactions) == pytest.approx(
        {t: truth.interaction(small, t, "mobius") for t in terms}
    )
    np.testing.assert_allclose(result.values[:3], truth.shapley(lambda _: small, 3))


@pytest.mark.parametrize(
    ("known", "new"),
    [(pd.to_datetime(["2020"]), ["2020-01-05"]), (pd.Categorical([1]), ["1"]), ([True], ["no"])],
)
def test_text_against_dates_flags_or_numbered_categories_is_refused(known, new):
    with pytest.raises(ValueError, match=f"'a'.*'{new[0]}'"):
        explain_row(never, pd.DataFrame({"a": known}), pd.DataFrame({"a": new}))


@pytest.mark.parametrize(
    ("known", "new", "dtype"),
    [
        ([1], [None], "float64"),
        (pd.array([1, 2], "Int64"), np.array([3, pd.NA], object), "Int64"),
        ([1.5], pd.array([2.5], "Float64"), "float64"),
        (pd.to_datetime(["2020"], utc=True), pd.to_datetime(["2020"]).tz_localize("CET"), None),
    ],
)
def test_a_row_of_another_dtype_reaches_the_model_in_a_usable_one(known, new, dtype):
    background, seen = pd.DataFrame({"a": known, "b": 0.0}), []

    def recorded(frame):
        seen.append(frame["a"])
        return frame["b"]

    game = games_of(recorded, background, pd.DataFrame({"a": new, "b": 1.0}))[0]
    seen.clear()
    game(np.array([[True, False]]))
    cells = pd.concat(seen)
    assert cells.dtype == (dtype or background["a"].dtype)
    assert (cells.isna() if new[0] is None else cells == new[0]).all()


@pytest.mark.parametrize(
    ("start", "step", "count", "effect"),
    [
        (2**62, 1, 300, np.sin),
        (pd.Timestamp("2020"), pd.Timedelta(minutes=1), 140_000, np.negative),
    ],
)
def test_large_integers_and_dates_stay_exact_in_a_large_background(start, step, count, effect):
    rng = np.random.default_rng(0)
    steps = rng.permutation(count)
    frame = pd.DataFrame({"t": start + step * steps, "x": rng.normal(size=count)})
    result = explain_row(lambda d: effect((d["t"] - start) // step) + d["x"], frame, frame[:1])
    expected = [effect(steps[0]) - effect(steps).mean(), frame["x"][0] - frame["x"].mean()]
    assert truth.relative_error(result.values, expected) < 1e-6


def test_a_large_background_that_is_too_wide_is_refused_before_the_work():
    background = sparse.eye_array(5000, format="csr")
    with pytest.raises(ValueError, match=r"at most 4,096 features .* got 5,000"):
        explain_row(never, background, background[[0]])


@pytest.mark.parametrize(("background", "row"), [(0.0, 1.0), (1.0, 0.0)])
def test_light_dropout_is_noticed_at_the_row_or_the_background(background, row):
    rng = np.random.default_rng(0)

    def dropping(x):
        return (x * (rng.random(x.shape) < 0.9)).sum(1)

    for _ in range(20):
        with pytest.warns(NoisyModelWarning):
            result = explain_row(dropping, np.full((1, 3), background), np.full(3, row))
        assert not result.exact
        assert (result.std > 0).all()


def test_a_link_that_is_not_finite_is_refused():
    with pytest.raises(ValueError, match="link turned the output 0 into -inf"):
        explain_row(lambda x: x.sum(1), np.zeros((1, 2)), np.ones(2), link=np.log)


@pytest.mark.parametrize("other", [1.0, 0.0])  # at 0 their own predictions are ordinary
@pytest.mark.parametrize("count", [500, 20_000])
def test_rare_rows_that_act_through_an_interaction_count_at_their_weight(count, other):
    background, row = np.random.default_rng(0).normal(size=(count, 4)), np.arange(1.0, 5)
    background[:3, :2] = 1e5, other

    def product(x):
        return x[:, 0] * x[:, 1] + x[:, 2] + x[:, 3]

    results = [explain_row(product, background, row, seed=seed) for seed in range(12)]
    exact = truth.shapley(truth.tabular_game(product, row, background), 4)
    assert truth.relative_error(np.mean([result.values for result in results], 0), exact) < 0.15
    assert all((np.abs(result.values - exact) < 3 * result.std + 1e-9).all() for result in results)
    (game,), masks = games_of(product, background, row[None]), truth.coalitions(4)
    np.testing.assert_allclose(sum(w * part(masks) for w, part in game.split(4)), game(masks))
