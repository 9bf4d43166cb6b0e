"""Conditional removal through the hosts, against closed forms."""

import io

import numpy as np
import pandas as pd
import pytest
import shap
from scipy import sparse
from scipy.special import logit, ndtr

import gemfix_plugins as gf
from gemfix_plugins.runs.checkpoint import CheckpointError
from truth import relative_error, shapley


def gaussian(d, count=5000, seed=0):
    rng, places = np.random.default_rng(seed), np.arange(d)
    covariance = 0.8 ** np.abs(places - places[:, None])
    X = rng.normal(size=(count, d)) @ np.linalg.cholesky(covariance).T
    return X, covariance, np.random.default_rng(d).normal(size=d)


def closed_form(slopes, covariance, row, finish=lambda mean, variance: mean):
    """The game of ``finish(x @ slopes)`` for centred Gaussian features."""

    def value(keep):
        shared = covariance[keep] @ slopes
        weights = np.linalg.solve(covariance[np.ix_(keep, keep)], shared)
        return finish(row[keep] @ weights, slopes @ covariance @ slopes - shared @ weights)

    return lambda masks: [value(keep) for keep in masks]


def probit(mean, variance):
    return ndtr(mean / np.sqrt(1 + variance))


def explain(model, masker, rows, algorithm="gemfix", call=None, **options):
    explainer = shap.Explainer(model, masker, algorithm=algorithm, **options)
    return explainer(rows, silent=True, **call or {})


@pytest.mark.parametrize("d", [5, 12])
def test_linear_models_are_near_the_closed_form(d):
    X, covariance, slopes = gaussian(d)
    e = explain(lambda x: x @ slopes, gf.Conditional(X), X[:2], call={"max_evals": 256})
    truth = [shapley(closed_form(slopes, covariance, row), d) for row in X[:2]]
    assert relative_error(e.values, np.array(truth)) < 0.05
    np.testing.assert_allclose(e.base_values, (X @ slopes).mean(), atol=1e-12)
    np.testing.assert_allclose(e.base_values + e.values.sum(1), X[:2] @ slopes)
    assert "conditional" in e[0].result.context.background and not e[0].result.exact


def test_a_given_mean_and_covariance_reach_beyond_any_table():
    _, covariance, slopes = gaussian(5)
    names, row = list("abcde"), np.array([9.0, -7, 0, 1, 2])
    mean, cov = pd.Series(3.0, names), pd.DataFrame(covariance, names, names).iloc[::-1, ::-1]
    example = pd.DataFrame([row + 3], columns=names).iloc[:, ::-1]
    e = explain(lambda x: x.to_numpy() @ slopes, gf.Conditional.gaussian(mean, cov), example)
    assert relative_error(e.values[0], shapley(closed_form(slopes, covariance, row), 5)) < 0.002
    assert e.feature_names == names and e.base_values[0] == pytest.approx(3 * slopes.sum())


def test_an_unused_proxy_gets_nothing_marginally_and_half_conditionally():
    rng = np.random.default_rng(0)
    temp = rng.gamma(4, size=700)
    X = pd.DataFrame({"temp": temp, "atemp": temp + 0.1 * rng.normal(size=700), "year": 2011})
    X = X.assign(wind=rng.random(700), total=lambda X: X["wind"] + X["year"])
    row, model = X.iloc[temp.argsort()[-40]], lambda x: np.sqrt(x["temp"])
    assert abs(explain(model, X, row).values[1]) < 1e-9
    values = explain(model, gf.Conditional(X), row).values
    np.testing.assert_allclose(values / values.sum(), [0.5, 0.5, 0, 0, 0], atol=0.04)
    assert values[2] == 0


@pytest.mark.parametrize("budget", [24, 64])
def test_error_bars_count_the_sampling_of_rows(budget):
    scores = []
    for seed in range(12):
        X, _, slopes = gaussian(6, 1500, seed)
        model = lambda x: np.sin(x @ slopes) + x[:, 0] * x[:, 3]  # noqa: B023, E731
        whole = explain(model, gf.Conditional(X, sample_size=1500), X[0])
        e = explain(model, gf.Conditional(X, sample_size=64), X[0], call={"max_evals": budget})
        assert whole.result.exact
        scores.append((e.values - whole.values) / e.error_std)
    assert 0.55 < np.sqrt(np.mean(np.square(scores))) < 1.35


def test_weights_count_as_repeated_rows():
    X, _, slopes = gaussian(4, 1000)
    counts, model = np.where(X[:, 0] * X[:, 2] < 0, 6, 1) * (X[:, 1] < 1), lambda x: x @ slopes
    weighted = explain(model, gf.Conditional(gf.Background(X, counts)), X[0])
    repeated = explain(model, gf.Conditional(X.repeat(counts, 0)), X[0])
    assert relative_error(weighted.values, repeated.values) < 0.04
    assert weighted.base_values == pytest.approx(repeated.base_values)


def test_groups_outputs_and_the_link():
    X, covariance, slopes = gaussian(4)
    model = lambda x: ndtr(np.outer(x @ slopes, [-1, 1]))  # noqa: E731
    options = {"groups": {"pair": [0, 2]}, "link": shap.links.logit, "outputs": 1}
    e = explain(model, gf.Conditional(X, sample_size=2000), X[1], **options)
    game = closed_form(slopes, covariance, X[1], lambda *moments: logit(probit(*moments)))
    assert relative_error(e.values, shapley(lambda masks: game(masks[:, [0, 1, 0, 2]]), 3)) < 0.05


def test_rules_for_outputs_and_a_kept_index():
    X = pd.DataFrame(gaussian(3, 200)[0], columns=list("abc"))
    model = lambda x: np.outer(x["a"], [1, -1])  # noqa: E731
    both = explain(model, gf.Conditional(X), X[:4])
    top = explain(model, gf.Conditional(X), X[:4], outputs=shap.Explanation.argsort.flip[:1])
    np.testing.assert_allclose(top.values, both.values[range(4), :, model(X[:4]).argmax(1)])
    labelled = explain(lambda x: x["a"] * x.index, gf.Conditional(X), X[2:4], keep_index=True)
    np.testing.assert_allclose(labelled.values, both.values[2:, :, 0] * [[2], [3]])


def test_gbex_answers_the_conditional_question():
    X, covariance, _ = gaussian(4)
    row, slopes = np.array([1.5, 1.2, 1, 0.8]), np.array([1.0, 0, 0, 0])
    e = explain(lambda x: x @ slopes, gf.Conditional(X), row, "gbex")
    assert relative_error(e.values, shapley(closed_form(slopes, covariance, row), 4)) < 0.15
    assert "conditional" in e.result.context.background


def test_workers_batches_checkpoints_and_files_change_nothing(tmp_path):
    X, _, slopes = gaussian(8, 600)
    model = lambda x: np.tanh(x @ slopes)  # noqa: E731
    explainer = shap.Explainer(model, gf.Conditional(X), algorithm="gemfix", max_evals=32)
    values, file = explainer(X[:3]).values, io.BytesIO()
    for options in ({"n_jobs": 2}, {"batch_size": 3}, *2 * [{"checkpoint": tmp_path}]):
        np.testing.assert_allclose(explainer(X[:3], **options).values, values, atol=1e-12)
    np.testing.assert_allclose(explainer(X[2]).values, values[2], atol=1e-12)
    explainer.save(file)
    loaded = type(explainer).load(io.BytesIO(file.getvalue()))
    np.testing.assert_allclose(loaded(X[0]).values, values[0], atol=1e-12)
    with pytest.raises(CheckpointError, match="background"):
        explain(model, X, X[:3], call={"checkpoint": tmp_path, "max_evals": 32})


def test_a_changed_model_is_explained_afresh():
    X, _, slopes = gaussian(4, 600)
    explainer = shap.Explainer(lambda x: x @ slopes, gf.Conditional(X), algorithm="gemfix")
    explainer(X[0])
    slopes[:] = [0, 5, 1, -2]
    fresh = explain(lambda x: x @ slopes, gf.Conditional(X), X[0])
    np.testing.assert_array_equal(explainer(X[0]).values, fresh.values)


def test_what_it_cannot_do_is_refused():
    X = gaussian(3, 50)[0]
    with pytest.raises(TypeError, match="toarray"):
        explain(lambda x: x @ np.ones(3), gf.Conditional(sparse.csr_matrix(X)), X[:1])
    with pytest.raises(TypeError, match="segments"):
        explain(lambda x: x.sum(1), gf.Conditional(X), X[:1], segments=4)


def test_captum_gives_shaps_answer(tmp_path):
    torch = pytest.importorskip("torch")
    captum = pytest.importorskip("gemfix_captum")
    X, _, slopes = gaussian(4, 200)
    weights = np.c_[slopes, slopes[::-1]]
    e = explain(lambda x: np.tanh(x @ weights), gf.Conditional(X), X[:2], groups={"g": [0, 1]})
    table, method = torch.tensor(X), captum.GemFix(lambda x: (x @ torch.tensor(weights)).tanh())
    options = {"target": [1, 0], "feature_mask": torch.tensor([[0, 0, 1, 2]])}
    for data in (table, X):
        found = method.explain(
            table[:2],
            background=gf.Conditional(data),
            checkpoint=tmp_path / str(id(data)),
            **options,
        )
        np.testing.assert_allclose([r.values for r in found], e.values[[0, 1], :, [1, 0]])
    halves = captum.GemFix(lambda a, b: (torch.cat([a, b], 1) @ torch.tensor(weights)).tanh())
    mask = options["feature_mask"].split(2, 1)
    background = gf.Conditional(table.split(2, 1))
    found = halves.explain(
        table[:1].split(2, 1), target=1, feature_mask=mask, background=background
    )
    np.testing.assert_allclose(found[0].values, e.values[0, :, 1])
