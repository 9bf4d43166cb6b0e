"""A rare event that few background rows can show, through every way of giving a background."""

import numpy as np
import pytest
import torch
from lime.lime_tabular import LimeTabularExplainer
from scipy.stats import norm

import gemfix_captum
import gemfix_lime
import gemfix_plugins as gf
import truth
from gemfix_plugins.results.means import feature_means
from hosted import explain_row, explain_rows

ROW, LIMITS = np.array([3.0, 3, 0, 1]), np.array([2, 2, 2.5])


def model(x):
    x = np.asarray(x)
    return 1000 * (x[:, :3] > LIMITS).all(1) + x[:, 3]


def over_table(X, weights=None):
    def game(masks):
        return [np.average(model(np.where(mask, ROW, X)), weights=weights) for mask in masks]

    return truth.shapley(game, 4)


def over_normals(means, spreads):
    def game(masks):
        chances = np.where(masks[:, :3], ROW[:3] > LIMITS, norm.sf(LIMITS, means[:3], spreads[:3]))
        return 1000 * chances.prod(1) + np.where(masks[:, 3], ROW[3], means[3])

    return truth.shapley(game, 4)


def through_shap(X, seed):
    return explain_row(model, X, ROW, seed=seed), over_table(X)


def through_captum(X, seed):
    explainer = gemfix_captum.Explainer(
        lambda x: torch.as_tensor(model(x)), algorithm=gf.GemFix(seed=seed)
    )
    found = explainer.explain(torch.tensor(ROW[None]), background=torch.tensor(X))
    return found[0], over_table(X)


def with_weights(X, seed):
    weights = np.random.default_rng(seed).uniform(0.5, 2, len(X))
    return explain_row(model, gf.Background(X, weights), ROW, seed=seed), over_table(X, weights)


def through_lime(X, seed):
    lime = LimeTabularExplainer(X, mode="regression", discretize_continuous=False)
    explanation = gemfix_lime.Explainer(lime, seed=seed).explain_instance(ROW, model)
    return explanation.results[1], over_normals(X.mean(0), X.std(0))


def conditionally(X, seed):
    """The truth is the fitted law's, from every coalition on every row."""
    whole = explain_row(model, gf.Conditional(X), ROW, gf.GemFix(budget=10**4))
    assert whole.exact
    return explain_row(model, gf.Conditional(X), ROW, seed=seed), whole.values


@pytest.mark.parametrize(
    "explain", [through_shap, through_captum, with_weights, through_lime, conditionally]
)
@pytest.mark.parametrize("count", [1000, 5000])
def test_a_rare_event_is_within_the_bars(explain, count):
    covered = []
    for seed in range(20):
        result, exact = explain(np.random.default_rng(seed).normal(size=(count, 4)), seed)
        assert not result.exact or np.allclose(result.values, exact)
        covered.append(np.abs(result.values - exact) <= 1.96 * result.std + 1e-9)
    assert np.mean(covered) >= 0.85


def test_lime_seldom_misses_the_event():
    X = np.random.default_rng(0).normal(size=(1000, 4))
    assert sum(abs(through_lime(X, seed)[0].values[0]) < 0.01 for seed in range(200)) <= 2


def test_an_event_that_was_not_met_still_has_a_bar():
    """A line fits every evaluation, but some input that was not tried could still differ."""
    X, row = np.random.default_rng(0).normal(size=(3000, 12)), np.full(12, 9.0)
    result = explain_row(lambda x: x.sum(1), X, row)
    assert result.std.min() > np.ptp(np.r_[X.sum(1), row.sum()]) / 10_000


@pytest.mark.parametrize("count", [300, 20_000])
def test_equal_outputs_are_no_proof_of_a_constant_model(count):
    X = np.random.default_rng(0).normal(size=(count, 12))
    result = explain_row(lambda x: 1.0 * (x > 5).all(1), X, np.zeros(12))
    assert not result.values.any()
    assert result.std.min() > 1e-5


@pytest.mark.parametrize("num_samples", [10, 65, 70, 100])
def test_few_of_limes_samples_give_wide_bars(num_samples):
    X = np.random.default_rng(0).normal(size=(1000, 4))
    lime = LimeTabularExplainer(X, mode="regression", discretize_continuous=False)
    explanation = gemfix_lime.Explainer(lime).explain_instance(
        np.zeros(4), lambda x: x[:, 0] ** 2, num_samples=num_samples
    )
    result, exact = explanation.results[1], [-np.mean(X[:, 0] ** 2), 0, 0, 0]
    assert not result.exact
    assert (np.abs(result.values - exact) < 1.96 * result.std).all()


def test_means_over_rows_count_the_error_that_rows_share():
    """The rows are all but the same, so their own scatter says nothing of that error."""

    def smooth(x):
        return np.tanh(x.sum(1)) + x[:, 0] * x[:, 1]

    rng = np.random.default_rng(0)
    X, rows = rng.normal(size=(3000, 6)), 1 + 1e-4 * rng.normal(size=(30, 6))
    exact = truth.shapley(truth.tabular_game(smooth, np.ones(6), X), 6)
    means = [
        feature_means(explain_rows(smooth, X, rows, gf.GemFix(budget=20, seed=s)))
        for s in range(25)
    ]
    assert np.mean([(m["lower"] <= exact) & (exact <= m["upper"]) for m in means]) > 0.88
    assert np.mean([abs(m["mean"] - exact) <= 1.96 * m["mean_std"] for m in means]) > 0.85


def test_a_design_of_every_coalition_leaves_an_error_on_a_triple():
    def product(x):
        return x.prod(1) + np.sin(x.sum(1))

    covered = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X, row = rng.normal(size=(3000, 3)), rng.normal(size=3)
        result = explain_row(product, X, row, max_evals=16)
        exact = truth.interaction(
            truth.tabular_game(product, row, X)(truth.coalitions(3)), range(3)
        )
        std = result.interaction_index("SII", 3).term((0, 1, 2)).std
        covered.append(abs(result.shapley_interaction(range(3)) - exact) < 1.96 * std < 1)
    assert np.mean(covered) > 0.85
