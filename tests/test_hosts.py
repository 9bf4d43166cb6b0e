"""One game through every host, with our back ends and with a stranger's."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import shap
import torch
from lime.lime_tabular import LimeTabularExplainer

import gemfix_captum
import gemfix_lime
import gemfix_plugins as gf
import truth

D = 12
WEIGHTS = np.random.default_rng(0).normal(size=(D, 4))


def game(z):
    return np.tanh(z @ WEIGHTS).sum(1)


def through_hosts(algorithm, budget):
    def model(x):
        return game(np.asarray(x) > 0.5)

    lime = LimeTabularExplainer(np.zeros((2, D)), mode="regression")
    limed = gemfix_lime.Explainer(lime, algorithm=algorithm).explain_instance(
        np.ones(D), model, num_samples=budget, num_features=D
    )
    captum = gemfix_captum.Explainer(lambda x: torch.as_tensor(model(x)), algorithm=algorithm)
    shaped = shap.Explainer(model, np.zeros((1, D)), algorithm=algorithm)
    return [
        shaped(np.ones((1, D)), max_evals=budget).values[0],
        [weight for _, weight in sorted(limed.as_map()[1])],
        captum.attribute(torch.ones(1, D, dtype=torch.float64), n_samples=budget)[0].numpy(),
    ]


@pytest.mark.parametrize("algorithm", ["gemfix", "gbex"])
def test_every_host_gives_the_same_values(algorithm):
    expected = gf.get_backend(algorithm, budget=300).explain_game(game, D).values
    np.testing.assert_allclose(through_hosts(algorithm, 300), [expected] * 3, atol=1e-9)


def test_a_covering_budget_equals_enumeration_in_every_host():
    np.testing.assert_allclose(through_hosts("gemfix", 2**D), [truth.shapley(game, D)] * 3)


def test_a_strangers_back_end_works_in_every_host_and_the_benchmark(stranger):
    script = """
        import numpy as np, gemfix_bench, test_hosts as t

        solo = t.game(np.eye(t.D)) - t.game(np.zeros((1, t.D)))
        np.testing.assert_allclose(t.through_hosts("solo", 100), [solo] * 3)
        report = gemfix_bench.compare(t.game, np.ones((1, t.D)), np.zeros((1, t.D)), seeds=1)
        assert report.tables["Error"].loc["solo"].min() > 0.1
    """
    paths = os.pathsep.join([str(stranger), os.path.dirname(__file__), *sys.path])
    command = [sys.executable, "-c", textwrap.dedent(script)]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, check=True)


def test_gbex_finds_a_step_beyond_its_table_in_every_host():
    def model(x):
        return 10.0 * (x[:, 0] > 4) + x[:, 1]

    table, row = np.random.default_rng(0).normal(size=(1000, 3)), np.array([5.0, 1, 0])
    lime = LimeTabularExplainer(table, mode="regression", discretize_continuous=False)
    limed = gemfix_lime.Explainer(lime, algorithm="gbex").explain_instance(row, model)
    found = [
        shap.Explainer(model, table, algorithm="gbex")(row).values,
        [weight for _, weight in sorted(limed.as_map()[1])],
        gemfix_captum.GBEx(model).attribute(
            torch.tensor(row[None]), background=torch.tensor(table)
        )[0],
    ]
    np.testing.assert_allclose(found, [[10, 0.97, 0]] * 3, atol=0.1)
