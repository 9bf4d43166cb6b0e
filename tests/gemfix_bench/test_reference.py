import numpy as np
import pytest

import truth
from gemfix_bench.reference import kept, of_function


def game(masks):
    return np.sin(masks @ np.linspace(0.2, 1, masks.shape[1])) + masks[:, :3].all(1)


def test_a_small_game_is_enumerated():
    found = of_function(game, 9, 512)
    np.testing.assert_allclose(found.values, truth.shapley(game, 9))
    assert found.error == 0


@pytest.mark.parametrize("evaluations", [2**11, 2**14])
def test_a_long_run_knows_its_own_error(evaluations):
    found = of_function(game, 15, evaluations)
    assert 0.5 < truth.relative_error(found.values, truth.shapley(game, 15)) / found.error < 2


def test_work_is_kept_by_its_key(tmp_path):
    assert [kept(tmp_path, key, lambda n=n: n) for n, key in enumerate("aba")] == [0, 1, 0]
