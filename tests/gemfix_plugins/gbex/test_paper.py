from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from gemfix_plugins import GBEx

pytestmark = pytest.mark.filterwarnings("ignore:GBEx's fidelity")


@pytest.fixture(scope="module")
def table():
    """Three clear clusters of heat, so that the nodes are known without k-means."""
    rng = np.random.default_rng(0)
    nodes = pd.DataFrame(rng.integers(3, size=(60, 4)), columns=["heat", "kind", "size", "id"])
    X = nodes.assign(
        heat=10 * nodes["heat"] + rng.normal(0, 0.3, 60),
        kind=nodes["kind"].map(dict(enumerate("abc"))),
    )
    return X, nodes.astype(str), rng.normal(size=60) + X["heat"].to_numpy()


def presence(nodes, order):
    keys = {
        "".join(names): nodes[list(names)].agg("|".join, axis=1)
        for names in combinations(nodes, order)
    }
    return pd.get_dummies(pd.DataFrame(keys)).to_numpy(float) / len(keys)


def dense_fit(matrix, target):
    design = np.column_stack([matrix, np.ones(len(target))])
    return design @ np.linalg.lstsq(design, target)[0]


def test_joint_solution_is_equation_7(table):
    X, nodes, y = table
    expected = dense_fit(np.hstack([presence(nodes, 1), presence(nodes, 2)]), y)
    assert GBEx(method="paper", n_clusters=3).fit(X, y).predict(X) == pytest.approx(
        expected, abs=1e-7
    )


def test_two_stage_solution_is_equations_3_and_4(table):
    X, nodes, y = table
    first = dense_fit(presence(nodes, 1), y)
    expected = first + dense_fit(presence(nodes, 2), y - first)
    g = GBEx(method="paper", solution="two-stage", n_clusters=3).fit(X, y)
    assert g.predict(X) == pytest.approx(expected, abs=1e-7)


def test_one_feature_is_equation_3(table):
    X, nodes, y = table
    g = GBEx(method="paper", n_clusters=3).fit(X[["heat"]], y)
    assert g.predict(X[["heat"]]) == pytest.approx(dense_fit(presence(nodes[["heat"]], 1), y))
    assert list(g.support("heat").index) == ["heat below 5", "heat 5 to 15", "heat from 15"]


def test_classes_are_fitted_as_log_odds(table):
    X, nodes, y = table
    odds = (y - 10) / 5
    chance = 1 / (1 + np.exp(-odds))
    g = GBEx(method="paper", n_clusters=3).fit(X, np.column_stack([1 - chance, chance]))
    expected = dense_fit(presence(nodes, 2), odds)
    assert g.predict_scores(X) == pytest.approx(np.column_stack([-expected, expected]), abs=1e-7)


def test_too_many_pairs_are_refused():
    X = np.random.default_rng(0).integers(2, size=(1000, 300))
    with pytest.raises(ValueError, match="keeps all 44,850 pairs"):
        GBEx(method="paper").fit(X, X[:, 0])
