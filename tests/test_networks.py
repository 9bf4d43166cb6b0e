"""torch modules and tensors in the hosts that know only arrays."""

import numpy as np
import pandas as pd
import pytest
import shap
import torch

from gemfix_plugins.games.checks import NoisyModelWarning
from truth import shapley, tabular_game

TABLE = np.random.default_rng(0).normal(size=(12, 4))


@pytest.fixture
def net():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 2))


def exact(net):
    def function(x):
        return net(torch.tensor(x).float()).detach().numpy()

    return np.array([shapley(tabular_game(function, row, TABLE[:10]), 4) for row in TABLE[10:]])


def tensor(cells):
    return torch.tensor(cells, dtype=torch.float32, requires_grad=True)


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, tensor, torch.tensor])
def test_a_module_takes_any_table(net, container):
    e = shap.Explainer(net, container(TABLE[:10]), algorithm="gemfix")(container(TABLE[10:]))
    np.testing.assert_allclose(e.values, exact(net), atol=1e-6)


def test_a_function_gets_the_tensors_that_it_takes(net):
    for function in (lambda x: net(x), lambda x: net(torch.from_numpy(x))):
        e = shap.Explainer(function, tensor(TABLE[:10]), algorithm="gemfix")(tensor(TABLE[10:]))
        np.testing.assert_allclose(e.values, exact(net), atol=1e-6)


def test_a_module_of_two_inputs_gets_them_apart(net):
    class Two(torch.nn.Module):
        def forward(self, first, second):
            return net(torch.cat([first, second], 1))

    background, rows = (list(tensor(part).split(2, 1)) for part in (TABLE[:10], TABLE[10:]))
    values = shap.Explainer(Two(), background, algorithm="gemfix").shap_values(rows)
    np.testing.assert_allclose(np.hstack(values), exact(net), atol=1e-6)


def test_token_ids_stay_whole():
    torch.manual_seed(0)
    bag = torch.nn.EmbeddingBag(5, 1, mode="sum")
    e = shap.Explainer(bag, np.zeros((1, 2), int), algorithm="gemfix")(np.array([3, 4]))
    np.testing.assert_allclose(e.values, (bag.weight[3:] - bag.weight[0]).detach()[:, 0], atol=1e-6)


def test_dropout_and_half_precision_count_as_noise(net):
    with pytest.warns(NoisyModelWarning):
        shap.Explainer(torch.nn.Sequential(net, torch.nn.Dropout()), TABLE, algorithm="gemfix")(
            TABLE[:1]
        )
    truth, half = exact(net), torch.tensor(TABLE).bfloat16()
    e = shap.Explainer(net.bfloat16(), half[:10], algorithm="gemfix")(half[10:])
    np.testing.assert_allclose(e.values, truth, atol=0.02)
    assert not e.result[0].exact
