import numpy as np
import pytest

from gemfix_plugins.games.sampler import draw_rows, visit_rows

COUNT = 60
SCORES = np.random.default_rng(0).normal(size=COUNT)
WEIGHTS = np.random.default_rng(1).uniform(0.2, 3, COUNT)


def visits(count, seed, weights=WEIGHTS, distances=0):
    return visit_rows(weights, SCORES, count, np.random.default_rng(seed), distances)


@pytest.mark.parametrize("count", [25, 60, 150])
def test_every_row_is_visited_before_any_is_visited_again(count):
    times = np.bincount(visits(count, 0, np.ones(COUNT))[0], minlength=COUNT)
    assert times.sum() == count
    assert np.ptp(times) <= 1


def test_a_larger_sample_starts_with_a_smaller_one():
    np.testing.assert_equal(visits(200, 3)[0][:45], visits(45, 3)[0])
    small, large = (draw_rows(WEIGHTS, SCORES, n, np.random.default_rng(3)).rows for n in (9, 30))
    np.testing.assert_equal(large[:9], small)


def test_a_distant_row_is_visited_more_often_and_counts_for_no_more():
    rows, shares = visits(600, 0, np.ones(COUNT), np.r_[10, np.zeros(COUNT - 1)])
    assert np.sum(rows == 0) > 4 * np.sum(rows == 1)
    np.testing.assert_allclose(np.bincount(rows, shares), 1 / COUNT, rtol=0.12)


def test_the_shares_follow_the_weights_on_average():
    totals = np.zeros((2, COUNT))
    for seed in range(2000):
        drawn = draw_rows(WEIGHTS, SCORES, 20, np.random.default_rng(seed))
        totals += [np.bincount(*each, COUNT) for each in (visits(20, seed), drawn[:2])]
    np.testing.assert_allclose(totals / 2000, [WEIGHTS / WEIGHTS.sum()] * 2, atol=0.004)


def test_a_sample_is_spread_over_the_scores():
    means = [SCORES[visits(15, seed, np.ones(COUNT))[0]].mean() for seed in range(200)]
    at_random = SCORES.std() * np.sqrt((1 - 15 / COUNT) / 15)
    assert np.std(means) < 0.7 * at_random
