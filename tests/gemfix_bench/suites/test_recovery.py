import numpy as np
import pytest

import truth
from gemfix_bench.planted import PlantedGame
from gemfix_bench.session import Session
from gemfix_bench.suites import recovery


def test_a_planted_game_knows_its_shapley_values():
    game = PlantedGame(7, (2, 3, 6), noise=0, seed=0)
    np.testing.assert_allclose(game.shapley(), truth.shapley(game, 7))


def test_the_quick_suite_finds_what_was_planted():
    pytest.importorskip("shapiq")
    orders, planted, additive, race = recovery.run(Session(size="quick")).tables.values()
    assert orders.loc["GEM-FIX", "found"].tolist() == [2, 2, 2, 0]
    assert (
        orders.loc["GEM-FIX", "false"].sum() == 0 < orders.loc["GEM-FIX as printed", "false"].sum()
    )
    assert planted["found"].iloc[0] == planted["planted"].iloc[0]
    assert planted["exact to 1e-6"].tolist() == [1, 0]
    assert not planted["missed above 0.25"].any()
    assert additive["nothing listed"].tolist() == [1] * 4
    assert race["found"].tolist() == [6]
