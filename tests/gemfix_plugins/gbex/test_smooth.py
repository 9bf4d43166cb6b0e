import numpy as np
import pytest
from scipy.linalg import block_diag
from sklearn.ensemble import HistGradientBoostingRegressor

from gemfix_plugins import GBEx
from gemfix_plugins.gbex.features.columns import Categorical, Ordered
from gemfix_plugins.gbex.holdout import LowFidelityWarning
from gemfix_plugins.gbex.model.surrogate import bin_masses
from gemfix_plugins.gbex.smooth import solver
from gemfix_plugins.gbex.smooth.bases import Basis
from gemfix_plugins.gbex.smooth.curves import Curves
from gemfix_plugins.gbex.smooth.edges import Edges

both_ways = pytest.mark.parametrize("logged", [False, True], ids=["model", "logged"])


def normal(n_rows, width, correlation=0.0, seed=0):
    cells = np.random.default_rng(seed).normal(size=(n_rows, width + 1))
    return np.sqrt(correlation) * cells[:, :1] + np.sqrt(1 - correlation) * cells[:, 1:]


def fit(X, model, logged, **settings):
    return GBEx(**settings).fit(X, model(X) if logged else model)


def additive(X):
    return np.sin(3 * X[:, 0]) + X[:, 1] ** 2 + (X[:, 2] > 0.3) + np.abs(X[:, 3])


def tangled(X):
    return additive(X) + X[:, 0] * X[:, 4] + 0.5 * X[:, 1:4].prod(1)


@both_ways
@pytest.mark.parametrize("correlation", [0, 0.6, 0.95])
def test_an_additive_model_has_no_edges(logged, correlation):
    g = fit(normal(1000, 6, correlation), additive, logged)
    assert not g.graph.edges
    assert g.score(normal(1000, 6, correlation, seed=1), additive) > 0.98


@both_ways
def test_boosted_stumps_have_no_edges(logged):
    X = normal(2000, 4, 0.8)
    stumps = HistGradientBoostingRegressor(max_depth=1, max_iter=40).fit(X, additive(X))
    g = fit(X, stumps.predict, logged)
    assert not g.graph.edges
    assert g.fidelity > 0.99


@both_ways
@pytest.mark.parametrize("shape", [np.asarray, np.sign, lambda x: np.cos(2 * x) - np.exp(-2)])
def test_a_pair_without_main_effects_is_the_top_edge_among_50(logged, shape):
    g = fit(normal(1000, 50), lambda X: shape(X[:, 7]) * shape(X[:, 31]), logged, extra_rows=500)
    *others, top = sorted(g.graph.edges(data="weight"), key=lambda edge: edge[2])
    assert top[:2] == (7, 31)
    assert all(weight < top[2] / 20 for *_, weight in others)
    assert g.fidelity > 0.9


@both_ways
def test_a_table_of_few_distinct_rows_is_fitted_exactly(logged):
    X = np.random.default_rng(0).integers(2, size=(300, 3))
    g = fit(X, lambda X: (X[:, 0] ^ X[:, 1]) + 2 * X[:, 2], logged)
    assert g.predict(X) == pytest.approx((X[:, 0] ^ X[:, 1]) + 2 * X[:, 2], abs=1e-3)
    assert list(g.graph.edges) == [(0, 1)]


def test_the_seed_decides_the_graph():
    X, state = normal(300, 5), np.random.get_state()[1].copy()  # noqa: NPY002
    first, again, other = (
        list(GBEx(seed=seed).fit(X, tangled).graph.edges(data="weight")) for seed in (1, 1, 2)
    )
    assert first == again != other
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


@both_ways
def test_fidelity_agrees_with_fresh_rows(logged):
    g = fit(normal(6000, 5), tangled, logged, extra_rows=1000)
    assert g.fidelity == pytest.approx(g.score(normal(20_000, 5, seed=1), tangled), abs=0.025)
    assert g.fidelity < 0.97


def test_repeated_rows_do_not_flatter_fidelity():
    X, noise = np.split(normal(100, 4).repeat(20, axis=0), [3], axis=1)
    with pytest.warns(LowFidelityWarning):
        assert GBEx().fit(X, noise.ravel()).fidelity < 0.1


@pytest.mark.filterwarnings("ignore:GBEx's fidelity")
def test_extra_rows_help_a_small_table():
    X, fresh = normal(80, 5), normal(2000, 5, seed=1).clip(-2, 2)
    without = GBEx(extra_rows=0).fit(X, tangled).score(fresh, tangled)
    assert 1 - GBEx().fit(X, tangled).score(fresh, tangled) < (1 - without) / 2


def test_a_straight_line_carries_on_beyond_the_table():
    X = np.random.default_rng(0).random((200, 2))
    g = GBEx().fit(X, X @ [2, -1])
    assert g.predict([[1.5, -0.5]]) == pytest.approx([3.5], abs=0.01)


def test_a_sample_is_fitted_and_every_row_is_the_background():
    X = normal(5000, 4)
    g = GBEx(max_rows=1000).fit(X, additive(X))
    assert g.explain(X[0]).base_value == pytest.approx(additive(X).mean())
    assert g.predict(X).mean() == pytest.approx(additive(X).mean())


def test_conjugate_gradients_reach_the_dense_solution(monkeypatch):
    monkeypatch.setattr(solver, "MAX_STEPS", 300)
    monkeypatch.setattr(solver, "TOLERANCE", 1e-13)
    rng = np.random.default_rng(0)
    columns = [
        Ordered("number", np.arange(6.0), np.zeros(0), False, False),
        Categorical(list("abc"), [], False),
    ]
    positions = np.array([rng.uniform(0, 5, 200), rng.integers(3, size=200)])
    target = np.sin(positions[0]) * (positions[1] - 0.5) + rng.normal(0, 0.1, 200)
    shapes = [
        Basis(np.arange(float(n)), rng.normal(size=(2, n)), np.array([0.7, 0.3])) for n in (7, 4)
    ]
    blocks = [Curves(columns, bin_masses(positions, [7, 4])), Edges(shapes)]
    for block in blocks:
        block.observe(positions)
        block.learn(target, solver.Noise(0.1, 1.0))
    residual = solver.conjugate_gradients(blocks, target, 0.1)

    units = [(block, np.eye(len(block.coefficients))) for block in blocks]
    design = np.column_stack([block.forward(unit) for block, eye in units for unit in eye])
    penalty = block_diag(*([block.penalty(unit) for unit in eye] for block, eye in units))
    weights = np.linalg.solve(design.T @ design + penalty, design.T @ target)
    assert residual == pytest.approx(target - design @ weights, abs=1e-4)


@both_ways
def test_a_pair_that_acts_on_few_rows_is_found(logged):
    g = fit(normal(4000, 5), lambda X: X.sum(1) + 5 * (X[:, :2] > 1.3).all(1), logged)
    assert max(g.graph.edges(data="weight"), key=lambda edge: edge[2])[:2] == (0, 1)


def test_pairs_are_found_among_many_columns_that_move_together():
    def model(X):
        return X[:, 0] + X[:, :30].mean(1) * X[:, 30:].mean(1)

    def table(seed):
        return np.hstack([normal(1500, 30, 0.9, seed), normal(1500, 30, 0.9, seed + 1)])

    assert fit(table(0), model, logged=True).score(table(2), model) > 0.95
