"""`explain_loss` against enumeration of the definition."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import mean_squared_error

import gemfix_plugins as gf
from hosted import Catcher
from truth import coalitions, interaction, relative_error, shapley


def model(x):
    return x[:, 0] + x[:, 1] * x[:, 2] + np.tanh(x[:, 3:-1].sum(1))


def table(count, d=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, d))
    return X, model(X) + rng.normal(0, 0.5, count)


def squared(y, means):
    return (y - means) ** 2


def bernoulli(y, means):
    return -np.log(np.where(y, means, 1 - means))


def loss_game(predict, X, y, background, loss=squared):
    def value(keep):
        outputs = predict(np.where(keep, X[:, None], background).reshape(-1, len(keep)))
        return -loss(y, outputs.reshape(len(X), len(background), *outputs.shape[1:]).mean(1)).mean()

    return lambda masks: np.array([value(keep) for keep in masks])


def test_values_interactions_and_ends_equal_enumeration(tmp_path):
    (X, y), B = table(150), table(10, seed=1)[0]
    game = loss_game(model, X, y, B)
    result = gf.GemFix().explain_loss(model, X, y, background=B, population=True)
    np.testing.assert_allclose(result.values, shapley(game, 5), atol=1e-12)
    values = game(coalitions(5))
    np.testing.assert_allclose([result.base_value, result.prediction], values[[0, -1]])
    assert result.interactions[1, 2] == pytest.approx(interaction(values, (1, 2), "mobius"))
    assert result.exact and result.graph.has_edge(1, 2) and abs(result.values[4]) < 1e-12
    result.save(tmp_path / "loss.gemfix")
    assert gf.load(tmp_path / "loss.gemfix").context == result.context


def test_the_standard_error_is_that_of_a_mean_over_rows():
    (X, y), B = table(60), table(10, seed=1)[0]
    by_row = np.array([shapley(loss_game(model, X[[i]], y[[i]], B), 5) for i in range(len(X))])
    result = gf.GemFix().explain_loss(model, X, y, background=B)
    np.testing.assert_allclose(result.std, by_row.std(0, ddof=1) / np.sqrt(len(X)), atol=1e-12)
    assert not result.exact


def test_a_small_budget_is_a_ceiling_and_gives_close_values():
    (X, y), B, seen = table(600, 10), table(4, 10, seed=1)[0], []
    counted = lambda x: seen.append(np.isin(x, B)) or model(x)  # noqa: E731
    result = gf.GemFix(budget=48).explain_loss(counted, X, y, background=B, population=True)
    assert relative_error(result.values, shapley(loss_game(model, X, y, B), 10)) < 0.03
    absent = np.vstack(seen)
    assert len(absent) <= 48 * 600 * 4 + result.context.setup_rows
    assert len(np.unique(np.packbits(absent, 1).view("u2"))) > 4 * 48  # strata get their own
    assert result.graph.has_edge(1, 2)


def test_intervals_cover_over_fresh_draws_of_the_rows():
    B, (X, y) = table(4, 7, seed=1)[0], table(4000, 7)
    truth, scores = shapley(loss_game(model, X, y, B), 7), []
    for seed in range(50):
        rows = np.random.default_rng(seed).integers(len(X), size=200)
        result = gf.GemFix(budget=48, seed=seed).explain_loss(model, X[rows], y[rows], background=B)
        scores.append(((result.values - truth) / result.std)[:-1])
    assert 0.9 <= np.mean(np.abs(scores) < 1.96) <= 0.99


def test_a_sample_of_a_long_table_keeps_its_losses_and_counts_its_error():
    B, scores = table(4, seed=1)[0], []
    for seed in range(20):
        X, y = table(2000, seed=seed + 2)
        y[0] += 100
        game = loss_game(model, X, y, B)
        result = gf.GemFix().explain_loss(model, X, y, background=B, population=True, max_rows=200)
        np.testing.assert_allclose(
            [result.base_value, result.prediction], game(coalitions(5)[[0, -1]])
        )
        scores.append((result.values - shapley(game, 5))[:-1] / result.std[:-1])
    assert 0.4 < np.sqrt(np.mean(np.square(scores))) < 1.3 and not result.exact


@pytest.mark.parametrize(("loss", "budget"), [("squared_error", 32), ("log_loss", 24)])
def test_error_bars_count_the_draws_from_a_large_background(loss, budget):
    scores = []
    for seed in range(10):
        (X, y), B = table(100, seed=seed), table(200, seed=seed + 100)[0]
        predict, exact = model, squared
        if loss == "log_loss":
            predict, y, exact = lambda x: expit(2 * model(x)), y > 0, bernoulli
        game, backend = loss_game(predict, X, y, B, exact), gf.GemFix(budget=budget, seed=seed)
        result = backend.explain_loss(predict, X, y, background=B, loss=loss, population=True)
        assert result.base_value == pytest.approx(game(coalitions(5)[:1])[0]) and not result.exact
        scores.append((result.values - shapley(game, 5)) / result.std)
    assert 0.4 < np.sqrt(np.mean(np.square(scores))) < 1.3


def test_the_loss_of_a_few_draws_is_not_biased_upwards():
    """With the first feature present, 64 draws would add 1/64 to a loss of 1/100."""
    rng = np.random.default_rng(0)
    X, B = rng.normal(size=(2, 2000, 2))
    X[:, 0], B[:, 0] = 1, rng.choice([-1, 1], len(B))
    product, y = lambda x: x[:, 0] * x[:, 1], rng.normal(0, 0.1, len(X))
    first = np.array([[True, False]])
    catcher = Catcher()
    catcher.explain_loss(product, X, y, background=B)
    found = catcher.games[0](first)
    assert found.item() == pytest.approx(loss_game(product, X, y, B)(first)[0], abs=0.004)


def test_weights_equal_repeated_rows():
    (X, y), B, counts = table(40), table(5, seed=1)[0], [3, 1, 0, 2, 1]
    result = gf.GemFix().explain_loss(model, X, y, background=gf.Background(B, weights=counts))
    truth = shapley(loss_game(model, X, y, B.repeat(counts, 0)), 5)
    np.testing.assert_allclose(result.values, truth, atol=1e-12)


def test_a_conditional_background_shares_the_credit_with_a_proxy():
    X, _ = table(1000, 3)
    X[:, 1] = X[:, 0]
    result = gf.GemFix().explain_loss(lambda x: x[:, 0], X, X[:, 0], background=gf.Conditional(X))
    np.testing.assert_allclose(result.values / X[:, 0].var(), [0.5, 0.5, 0], atol=0.01)
    assert "conditional" in result.context.background


def test_frames_groups_and_a_function():
    (X, y), B = table(40), table(6, seed=1)[0]
    frame, background = (pd.DataFrame(t, columns=list("abcde")).assign(kind="x") for t in (X, B))
    absolute = lambda y, means: np.abs(y - means)  # noqa: E731
    result = gf.GemFix().explain_loss(
        lambda rows: model(rows.iloc[:, :5].to_numpy()),
        frame.iloc[:, ::-1],
        pd.DataFrame({"y": y}),
        background=background,
        loss=absolute,
        groups={"bc": ["b", "c"]},
    )
    game = loss_game(model, X, y, B, absolute)
    truth = shapley(lambda masks: game(masks[:, [0, 1, 1, 2, 3]]), 5)
    np.testing.assert_allclose(result.values, truth, atol=1e-12)
    assert result.names == ("a", "bc", "d", "e", "kind")


@pytest.mark.parametrize("classes", [["low", "mid", "high"], [5, 1, 3], [2.0, 0.0, 1.0]])
@pytest.mark.parametrize("loss", ["log_loss", "squared_error"])
def test_labels_are_matched_to_the_models_classes(classes, loss):
    X, y = table(120, 4)
    labels = np.array(classes)[np.digitize(y, [-0.5, 0.5])]
    fitted = LogisticRegression().fit(X, labels)
    rows = labels != fitted.classes_[0]  # the first class is missing from y
    hot = labels[rows, None] == fitted.classes_

    def exact(hot, means):
        return -np.log(means[hot]) if loss == "log_loss" else ((hot - means) ** 2).sum(1)

    truth = shapley(loss_game(fitted.predict_proba, X[rows], hot, X[:8], exact), 4)
    for given, y in [
        (fitted, pd.Series(labels[rows], dtype="category")),
        (fitted.predict_proba, labels[rows].tolist()),
        (lambda x: fitted.predict_proba(x), hot),
    ]:
        result = gf.GemFix().explain_loss(given, X[rows], y, background=X[:8], loss=loss)
        np.testing.assert_allclose(result.values, truth, atol=1e-12)


def test_tensors_and_polars_frames_reach_the_model_as_they_are():
    torch, pl = pytest.importorskip("torch"), pytest.importorskip("polars")
    X, y = table(30)
    truth = shapley(loss_game(model, X, y, X), 5)
    for given, rows, labels in [
        (lambda x: model(x.numpy())[:, None], torch.tensor(X), torch.tensor(y)),
        (lambda x: model(x.select(pl.all()).to_numpy()), pl.DataFrame(X), pl.Series(y)),
    ]:
        result = gf.GemFix().explain_loss(given, rows, labels, loss=squared)
        np.testing.assert_allclose(result.values, truth, atol=1e-12)


def test_other_back_ends_and_a_noisy_model():
    (X, y), B, rng = table(60), table(6, seed=1)[0], np.random.default_rng(0)
    truth = shapley(loss_game(model, X, y, B), 5)
    assert relative_error(gf.GBEx().explain_loss(model, X, y, background=B).values, truth) < 0.15
    noisy = lambda x: model(x) + rng.normal(0, 0.2, len(x))  # noqa: E731
    with pytest.warns(UserWarning, match="different outputs"):
        result = gf.GemFix().explain_loss(noisy, X, y, background=B, population=True)
    assert not result.exact and (np.abs(result.values - truth) < 4 * result.std).all()


def test_bad_input_names_its_cause():
    X, y = table(30)
    frame, words = pd.DataFrame(X), np.where(y > 0, "yes", "no")
    fitted, on_frame = LogisticRegression().fit(X, words), lambda rows: model(rows.to_numpy())
    for given, rows, labels, loss, message in [
        (on_frame, frame, pd.Series(y)[::-1], "squared_error", "another order"),
        (model, X, y[:-1], "squared_error", "each of the 30 rows"),
        (model, X, np.where(y > 1, np.nan, y), "squared_error", "no label at position"),
        (model, X, words, "squared_error", "names no classes"),
        (model, X, np.c_[y, y], "squared_error", "column for each output"),
        (model, X, y > 0, "log_loss", "needs probabilities"),
        (lambda x: expit(model(x)), X, np.sign(y), "log_loss", "from 0 to 1"),
        (lambda x: fitted.predict_proba(x), X, words, "log_loss", "positions of its outputs"),
        (lambda x: fitted.predict_proba(x), X, 1 + (y > 0), "log_loss", "estimator itself"),
        (RidgeClassifier().fit(X, words), X, words, "squared_error", "needs probabilities"),
        (fitted, X, y > 0, "log_loss", r"classes: \['no', 'yes'\]"),
        (model, X, y, mean_squared_error, "not their mean"),
        (model, X, y, lambda y, means: np.where(y > 0, np.inf, 0), "must be finite"),
        (model, X, y, "mse", "must be one of"),
        (model, X[:1], y[:1], "squared_error", "population=True"),
    ]:
        with pytest.raises(ValueError, match=message):
            gf.GemFix().explain_loss(given, rows, labels, loss=loss)
