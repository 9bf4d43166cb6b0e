import pickle

import numpy as np
import pytest
import shap
from scipy.special import expit, logit

import gemfix_plugins as gf
import truth
from gemfix_plugins.gbex.holdout import LowFidelityWarning
from hosted import explain_row, explain_rows, games_of
from toy_games import Plain

X = np.random.default_rng(0).uniform(-1, 1, size=(300, 5))


def model(X):
    return np.sin(2 * X[:, 0]) + 2 * X[:, 1] * X[:, 2] + X[:, 3] * X[:, 0]


def exact(rows, background=X):
    return np.array([truth.shapley(truth.tabular_game(model, row, background), 5) for row in rows])


def quadratic(masks):
    return 7 + masks @ np.arange(masks.shape[1]) + 3.0 * (masks[:, 1] & masks[:, 3])


def test_a_table_is_fitted_once_and_each_row_costs_one_model_row():
    sizes = []
    explainer = shap.Explainer(lambda X: sizes.append(len(X)) or model(X), X, algorithm="gbex")
    results = explainer(X[:4]).result
    assert results.values == pytest.approx(exact(X[:4]), abs=0.02)
    assert results.stacked("base_value") == pytest.approx(model(X).mean())
    assert sum(sizes) - results[0].context.setup_rows == 4
    sizes.clear()
    later = explainer(X[3:103]).result
    assert 100 < sum(sizes) < 1500  # the rest checks that the model is the same
    assert (later[0].values == results[3].values).all()
    assert (gf.GBEx().solve(games_of(model, X, X[:4])[3]).values == results[3].values).all()
    assert pickle.loads(pickle.dumps(results))[3].interactions == results[3].interactions


def test_an_edge_inside_a_group_joins_its_node():
    result = explain_row(model, X, X[0], gf.GBEx(), groups={"both": [1, 2]})
    by_column = exact(X[:1])[0]
    assert result.values == pytest.approx(np.bincount([0, 1, 1, 2, 3], by_column), abs=0.02)
    assert result.node_values[1] == pytest.approx(result.values[1], abs=0.02)
    assert next(iter(result.interactions)) == (0, 3)
    assert result.labels[1] == "both"


def test_the_link_applies_to_the_mean_over_the_background():
    result = explain_row(lambda X: expit(model(X)), X, X[0], gf.GBEx(), link="logit")
    assert result.base_value == pytest.approx(logit(expit(model(X)).mean()))
    assert result.prediction == pytest.approx(model(X[:1])[0])
    assert result.values == pytest.approx(exact(X[:1])[0], abs=0.03)
    assert result.context.scale == "log-odds"


def test_a_small_background_goes_through_coalitions():
    results = explain_rows(model, X[:10], X[20:22], gf.GBEx())
    assert results.values == pytest.approx(exact(X[20:22], X[:10]))
    assert results[0].evaluations == 32


def test_through_shap():
    explanation = shap.Explainer(model, X, algorithm="gbex")(X[:3])
    assert explanation.values == pytest.approx(exact(X[:3]), abs=0.02)
    assert explanation.values.sum(1) + explanation.base_values == pytest.approx(model(X[:3]))
    assert {(0, 3), (1, 2)} <= set(explanation[0].interactions)


@pytest.mark.parametrize(
    ("method", "n_players", "budget"), [("smooth", 40, 200), ("paper", 8, 150)]
)
def test_a_game_of_pairs_is_recovered(method, n_players, budget):
    result = gf.GBEx(method=method, budget=budget).explain_game(quadratic, n_players)
    nodes = np.arange(n_players)
    assert result.node_values == pytest.approx(nodes, abs=1e-6)
    assert result.values == pytest.approx(nodes + 1.5 * np.isin(nodes, [1, 3]), abs=1e-6)
    assert dict(result.interactions) == pytest.approx({(1, 3): 3})
    assert (result.base_value, result.fidelity) == pytest.approx((7, 1))


@pytest.mark.filterwarnings("ignore:GBEx")
@pytest.mark.parametrize("n_players", [1, 2, 3, 6])
def test_all_coalitions_give_the_shapley_values(n_players):
    game = truth.table_game(np.random.default_rng(n_players).normal(size=(2**n_players, 2)))
    result = gf.GBEx().explain_game(game, n_players)
    assert result.values == pytest.approx(truth.shapley(game, n_players))


@pytest.mark.filterwarnings("ignore:GBEx")
@pytest.mark.parametrize("method", ["smooth", "paper"])
@pytest.mark.parametrize("budget", [2, 3, 4, 7, 20, 63])
def test_any_budget_is_a_ceiling_and_inactive_players_get_nothing(method, budget):
    asked, active = [], np.arange(7) != 4

    class Counted(gf.Game):
        def evaluate(self, masks):
            asked.extend(masks)
            return quadratic(masks | ~active)

    result = gf.GBEx(method=method, budget=budget).solve(Counted(7, active=active))
    assert result.evaluations == len(asked) <= budget
    assert (result.values[4], result.prediction) == (0, pytest.approx(31))


def test_a_game_may_propose_its_coalitions():
    class Proposing(Plain):
        def propose(self, count, rng):
            return rng.random((count, self.n_players)) < 0.3

    result = gf.GBEx(budget=300).solve(Proposing(quadratic, 12))
    assert result.values == pytest.approx(truth.shapley(quadratic, 12), abs=1e-6)
    assert dict(result.interactions) == pytest.approx({(1, 3): 3})


def test_a_game_beyond_pairs_warns():
    with pytest.warns(LowFidelityWarning, match="below 0.8"):
        result = gf.GBEx().explain_game(lambda masks: masks[:, :5].sum(1) % 2, 14)
    assert result.fidelity < 0.3


def test_copies_of_one_row_teach_nothing_so_coalitions_are_used():
    explainer = shap.Explainer(lambda X: X @ [1, 2, 3], np.zeros((60, 3)), algorithm="gbex")
    assert explainer(np.ones((1, 3))).values[0] == pytest.approx([1, 2, 3])


@pytest.mark.parametrize(("budget", "n_players"), [(10**9, 40), (16, 5000)])
def test_a_game_past_the_limits_is_refused_before_any_evaluation(budget, n_players):
    with pytest.raises(ValueError, match="The limit is"):
        gf.GBEx(budget=budget).explain_game(pytest.fail, n_players)
