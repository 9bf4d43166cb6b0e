import numpy as np

import truth
from gemfix_bench.session import Session
from gemfix_bench.suites import games


def test_a_simulated_game_has_the_stated_mobius_coefficients():
    essential, additive = (games.simulate(5, 0, essential=flag) for flag in (True, False))
    for players in [[1], [0, 3], [1, 2, 4], [0, 1, 2, 3, 4]]:
        assert 0 < abs(truth.interaction(essential, players, "mobius")) < 1 / len(players)
    np.testing.assert_allclose(additive, truth.coalitions(5) @ additive[2 ** np.arange(5)])


def test_the_paper_prior_wins_on_its_own_games_and_loses_on_additive_ones():
    tables = games.run(Session(size="quick")).tables
    essential, additive = (
        tables[f"{setting}: L1 error by number of players"][7]
        for setting in (games.UNIFORM, games.ADDITIVE)
    )
    assert essential["GEM-FIX as printed"] < essential["KernelSHAP"]
    assert additive["GEM-FIX as printed"] > 10 * additive["KernelSHAP"]
