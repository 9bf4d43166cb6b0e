import numpy as np
import pytest

import truth
from gemfix_bench.suites import recovery


def test_a_planted_game_knows_its_shapley_values():
    game = recovery.PlantedGame(7, (2, 3, 6), noise=0, seed=0)
    np.testing.assert_allclose(game.shapley(), truth.shapley(game, 7))


def test_the_quick_study_finds_what_was_planted():
    pytest.importorskip("shapiq")
    planted, additive, race = recovery.run(None, quick=True).values()
    assert planted["found"][:2].tolist() == planted["planted"][:2].tolist()
    assert planted["games exact to 1e-6"].tolist() == [1, 1, 0]
    assert not planted["missed above 0.25"].any()
    assert additive["nothing listed"].all()
    assert race["found"].tolist() == [6]
