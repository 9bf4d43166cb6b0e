"""A design's maps, against the definitions and the dense algebra."""

from itertools import combinations

import numpy as np
import pytest

import truth
from gemfix_plugins.games.coalitions import draw_pairs
from gemfix_plugins.gemfix.stratified.design import Design, design_for
from gemfix_plugins.gemfix.stratified.kernel import harmonic_table, inner_products

WIDTH = 9
COALITIONS = truth.coalitions(WIDTH)
BITS = 2 ** np.arange(WIDTH)
GAME = np.tanh(COALITIONS @ np.linspace(0.2, 1, WIDTH) - 1.5)


def by_set(design, table):
    """``(pairs, sets)``: the weights that a table stands for."""
    sets = list(combinations(range(design.width), table.shape[1] - 1))
    return np.take_along_axis(table, design.pairs[:, sets].sum(2), 1)


def estimates(design, table, orders):
    """The index of the first few players, for each order in which they fill the columns."""
    order, found = table.shape[1] - 1, []
    for columns in orders:
        held = design.pairs[:, columns]
        part = (GAME[held @ BITS] + (-1) ** order * GAME[~held @ BITS]) / 2
        weights = table[np.arange(design.count), held[:, :order].sum(1)]
        found.append(design.duals(part, order % 2) @ weights)
    return np.array(found)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_inner_products_equal_the_sum_over_sets(order):
    design = design_for(WIDTH, 24)
    left, right = np.random.default_rng(0).normal(size=(2, design.count, order + 1))
    dense = by_set(design, left) @ by_set(design, right).T / by_set(design, left).shape[1]
    np.testing.assert_allclose(inner_products(design.signs, left, right), dense, atol=1e-12)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_a_complete_design_is_exact(order):
    design = design_for(WIDTH, 2 ** (WIDTH - 1))
    found = estimates(design, design.index_map(order).table, [np.arange(WIDTH)])
    assert found[0] == pytest.approx(truth.interaction(GAME, range(order)))


@pytest.mark.parametrize("order", [1, 2])
def test_calibration_removes_the_bias_of_the_posterior_mean(order):
    design, exact = design_for(WIDTH, 32), truth.interaction(GAME, range(order))
    orders = np.random.default_rng(0).permuted(np.tile(np.arange(WIDTH), (4000, 1)), axis=1)
    calibrated = estimates(design, design.index_map(order).table, orders)
    plain = estimates(design, design.table(order, "shapley"), orders)
    margin = 4 * calibrated.std() / np.sqrt(len(orders))
    assert abs(calibrated.mean() - exact) < margin < abs(plain.mean() - exact)


def test_chosen_pairs_beat_drawn_ones_of_the_same_sizes():
    chosen = design_for(20, 128)
    drawn = Design(np.vstack([chosen.pairs[:1], draw_pairs(20, 127, np.random.default_rng(0))]))
    assert sorted(chosen.sizes) == sorted(drawn.sizes)
    assert len(np.unique(chosen.pairs ^ chosen.pairs[:, :1], axis=0)) == 128
    assert chosen.index_map(1).prior_error < 0.85 * drawn.index_map(1).prior_error


@pytest.mark.parametrize("order", [2, 3])
def test_an_instrument_ignores_smaller_terms_at_every_size(order):
    sizes = COALITIONS.sum(1)
    table = harmonic_table(WIDTH, sizes, order)
    instrument = table[np.arange(len(sizes)), COALITIONS[:, :order].sum(1)]
    for smaller in ([], [0], [WIDTH - 1], list(range(order - 1))):
        overlaps = np.bincount(sizes, instrument * COALITIONS[:, smaller].all(1))
        np.testing.assert_allclose(overlaps, 0, atol=1e-12)
    assert instrument @ COALITIONS[:, :order].all(1) > 0
