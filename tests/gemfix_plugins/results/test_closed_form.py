from itertools import combinations

import numpy as np
import pytest

import truth
from gemfix_plugins.results import closed_form as forms

D = 7
MASKS = truth.coalitions(D)


def mobius_sum(rng):
    part = forms.MobiusSum(rng.random((9, D)) < 0.4, rng.normal(size=9))
    return part, [part.weights[(part.terms <= mask).all(1)].sum() for mask in MASKS]


def product_sum(rng):
    part = forms.ProductSum(
        rng.random((5, D)) < 0.5, rng.uniform(0.2, 2, (D, 2, 2)), rng.normal(size=5)
    )
    factors = [part.factors[range(D), 1 * part.anchors, 1 * mask] for mask in MASKS]
    return part, np.prod(factors, axis=2) @ part.weights


def wave_sum(rng):
    part = forms.WaveSum(rng.normal(size=D) / D, rng.uniform(0, 9, 4), *rng.normal(size=(2, 4)))
    angles = np.outer((2 * MASKS - 1) @ part.direction, part.frequencies)
    return part, np.cos(angles) @ part.cosines + np.sin(angles) @ part.sines


def size_sum(rng):
    part = forms.SizeSum(
        rng.normal(size=D + 1), rng.normal(size=(D + 1, 2)), rng.normal(size=(2, D))
    )
    sizes = MASKS.sum(1)
    return part, part.levels[sizes] + (part.curves[sizes] @ part.loadings * MASKS).sum(1)


def point_sum(rng):
    table = rng.normal(size=2**D) * (rng.random(2**D) < 0.5)
    table[[0, -1]] = 1, 2
    return forms.PointSum(MASKS[table != 0], table[table != 0]), table


@pytest.mark.parametrize("make", [mobius_sum, product_sum, wave_sum, size_sum, point_sum])
@pytest.mark.parametrize("seed", range(2))
def test_every_index_equals_enumeration(make, seed):
    rng = np.random.default_rng(seed)
    part, table = make(rng)
    table, form = np.array(table), forms.ClosedForm(D, (part,))
    for order in range(1, D + 1):
        players = sorted(rng.choice(D, order, replace=False).tolist())
        for index in ("mobius", "shapley", "banzhaf"):
            expected = truth.interaction(table, players, index)
            assert form.index(players, index) == pytest.approx(expected, abs=1e-10)
    for pair in combinations(range(D), 2):
        assert form.pairs()[pair] == pytest.approx(truth.interaction(table, pair), abs=1e-10)
    if hasattr(part, "shapley"):
        np.testing.assert_allclose(part.shapley(), truth.shapley(lambda _: table, D), atol=1e-10)


@pytest.mark.parametrize("make", [mobius_sum, product_sum, wave_sum, size_sum])
def test_marginal_contributions_equal_the_tables_differences(make):
    part, table = make(np.random.default_rng(0))
    table, rows, bits = np.array(table), np.arange(2**D)[:, None], 2 ** np.arange(D)
    expected = table[rows | bits] - table[rows & ~bits]
    np.testing.assert_allclose(part.marginals(MASKS), expected, atol=1e-10)


@pytest.mark.parametrize("n_players", [40, 400, 4000])
def test_few_nodes_integrate_a_product_of_many_players(n_players):
    nodes, weights = forms.quadrature("shapley", n_players)
    assert weights @ nodes ** (n_players - 1) == pytest.approx(1 / n_players, rel=1e-9)
