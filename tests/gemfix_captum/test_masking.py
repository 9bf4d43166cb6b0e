import numpy as np
import pytest

import gemfix_plugins as gf
import truth
from gemfix_plugins.games.strata import Strata
from hosted import Catcher, explain_row, games_of

torch = pytest.importorskip("torch")

import gemfix_captum  # noqa: E402


def game_of(model, row, baselines):
    catcher = Catcher()
    gemfix_captum.Explainer(model, catcher).explain(
        torch.tensor(row[None]), background=torch.tensor(baselines), perturbations_per_eval=7
    )
    (game,) = catcher.games
    return game


@pytest.mark.parametrize("count", [1, 2, 5, 9])
def test_the_parts_average_to_the_game(count):
    rng = np.random.default_rng(count)
    row, baselines = rng.normal(size=4), rng.normal(size=(5, 4))
    game, masks = game_of(lambda x: x.prod(1), row, baselines), truth.coalitions(4)
    wanted = truth.tabular_game(lambda x: x.prod(1), row, baselines)(masks)[:, None]
    parts = game.split(count)
    assert len(parts) == min(count, 5)
    np.testing.assert_allclose(sum(weight * part(masks) for weight, part in parts), wanted)
    np.testing.assert_allclose(game(masks), wanted)


def test_a_surrogate_is_fitted_to_the_same_table_as_in_shap():
    def model(x):
        return x[:, 0] * x[:, 1] + x[:, 2] - 2 * x[:, 3]

    rows, baselines = np.split(np.random.default_rng(0).uniform(-1, 1, (101, 4)), [1])
    found = gf.GBEx().solve(game_of(model, rows[0], baselines))
    assert found.evaluations == 1  # the row itself, and no coalition
    np.testing.assert_allclose(found.values, explain_row(model, baselines, rows, gf.GBEx()).values)
    exact = truth.shapley(truth.tabular_game(model, rows[0], baselines), 4)
    np.testing.assert_allclose(found.values, exact, atol=0.02)


@pytest.mark.parametrize("count", [2, 5])
def test_groups_of_baselines_are_evaluated_together_as_they_are_apart(count):
    rng = np.random.default_rng(count)
    row, baselines = rng.normal(size=4), rng.normal(size=(5, 4))
    baselines[:, 1] = row[1]
    game = game_of(lambda x: x.cumprod(1), row, baselines)
    parts, masks = Strata.of(game, count), rng.random((6, count, 3)) < 0.5
    apart = [part(game.widen(masks[:, at])) for at, (_, part) in enumerate(parts)]
    np.testing.assert_allclose(parts.evaluate(masks), np.stack(apart, axis=1))
    (in_shap,) = games_of(lambda x: x.cumprod(1), baselines, row[None])
    np.testing.assert_allclose(parts.covariates(), Strata.of(in_shap, count).covariates())
