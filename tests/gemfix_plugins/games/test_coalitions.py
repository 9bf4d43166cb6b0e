import numpy as np
import pytest

from gemfix_plugins.games.coalitions import draw_pairs, with_complements


@pytest.mark.parametrize("n_players", [1, 2, 3, 6, 9, 70, 1200])
@pytest.mark.parametrize("count", [0, 1, 30, 300])
def test_pairs_are_distinct_and_as_many_as_exist(n_players, count):
    drawn = with_complements(draw_pairs(n_players, count, np.random.default_rng(count)))
    assert len({row.tobytes() for row in drawn}) == len(drawn) == min(2 * count, 2**n_players - 2)
    assert not np.isin(drawn.sum(1), [0, n_players]).any()


def test_sizes_share_the_draws_equally():
    sizes = with_complements(draw_pairs(20, 190, np.random.default_rng(0))).sum(1)
    assert np.bincount(sizes)[1:].tolist() == [20] * 19
