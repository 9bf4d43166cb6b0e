import numpy as np
import pytest
import shap
import torch

import gemfix_plugins as gf
from gemfix_captum import Explainer
from truth import relative_error, shapley

X = torch.tensor([[1.0, -2.0, 0.5, 1.5]], dtype=torch.float64)


def forward(x):
    return 2 * x[:, 0] + x[:, 1] * x[:, 2] - x[:, 3]


def exact(background, weights):
    def game(masks):
        return [np.average(forward(np.where(m, X.numpy(), background)), 0, weights) for m in masks]

    return shapley(game, 4)


@pytest.mark.parametrize("algorithm", ["gemfix", "gbex"])
@pytest.mark.parametrize(("count", "error"), [(8, 1e-4), (600, 0.02)])
def test_a_weighted_set_of_baselines(algorithm, count, error):
    rows = np.random.default_rng(0).normal(size=(count, 4))
    weights = np.floor(np.exp(rows[:, 0] + rows[:, 2]))
    background = gf.Background(torch.tensor(rows), weights=torch.tensor(weights))
    values = Explainer(forward, algorithm).attribute(X, background=background)
    assert relative_error(values[0].numpy(), exact(rows, weights)) < error


def test_weights_cover_every_input():
    rows, weights = torch.tensor(np.random.default_rng(0).normal(size=(3, 4))), [1, 0, 5]
    method = Explainer(lambda a, b: forward(torch.cat([a, b], 1)))
    values = method.attribute(X.split(2, 1), background=gf.Background(rows.split(2, 1), weights))
    np.testing.assert_allclose(torch.cat(values, 1)[0], exact(rows.numpy(), weights))


def test_a_kmeans_summary_is_a_background_and_no_baseline():
    summary = shap.kmeans(np.random.default_rng(0).lognormal(size=(100, 4)), 3)
    values = Explainer(forward).attribute(X, background=summary)
    np.testing.assert_allclose(values[0], exact(summary.data, summary.weights))
    with pytest.raises(TypeError, match="as background="):
        Explainer(forward).attribute(X, baselines=summary)
