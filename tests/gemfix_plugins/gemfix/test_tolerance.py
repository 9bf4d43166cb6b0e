import numpy as np
import pytest

import gemfix_plugins as gf
import truth
from gemfix_plugins.games import FunctionGame
from gemfix_plugins.tabular.games import TableGames
from gemfix_plugins.tabular.table import Table

D = 14
RNG = np.random.default_rng(0)
FIRST, SECOND, ROWS = RNG.normal(size=(D, 12)), RNG.normal(size=12), RNG.normal(size=(21, D))


def network(x):
    return np.maximum(x @ FIRST, 0) @ SECOND


@pytest.mark.parametrize("background_rows", [1, 20])
def test_it_stops_once_the_error_bars_are_small_enough(background_rows):
    game = TableGames(Table(network, ROWS[1 : 1 + background_rows]), ROWS[:1])[0]
    exact = truth.shapley(lambda z: game(z)[:, 0], D)
    loose, tight = (gf.GemFix(tolerance=share).solve(game) for share in (0.2, 0.02))
    assert loose.evaluations < tight.evaluations < 8192
    for result, share in ((loose, 0.2), (tight, 0.02)):
        assert result.converged is True
        assert np.linalg.norm(result.std) <= share * np.linalg.norm(result.values)
        assert truth.relative_error(result.values, exact) < 1.5 * share


def test_the_budget_stays_a_ceiling():
    seen = []
    backend = gf.GemFix(tolerance=1e-9, budget=700)
    result = backend.explain_game(lambda z: (seen.extend(z), network(z))[1], D)
    assert (result.converged, result.evaluations) == (False, 700)
    assert len({z.tobytes() for z in seen}) == len(seen) == 700


def test_it_ends_in_enumeration_if_it_must():
    table = RNG.normal(size=2**9)
    result = gf.GemFix(tolerance=1e-9).explain_game(truth.table_game(table), 9)
    assert (result.converged, result.exact, result.evaluations) == (True, True, 512)
    np.testing.assert_allclose(result.values, truth.shapley(lambda _: table, 9))


def test_a_constant_has_converged_and_no_tolerance_says_nothing():
    assert gf.GemFix(tolerance=0.01).explain_game(lambda z: np.ones(len(z)), 30).evaluations == 128
    assert gf.GemFix(budget=32).explain_game(network, D).converged is None


@pytest.mark.parametrize(
    "settings", [{"tolerance": 0}, {"tolerance": np.nan}, {"tolerance": 0.1, "kernel": "paper"}]
)
def test_a_tolerance_that_cannot_work_is_refused(settings):
    with pytest.raises(ValueError, match="tolerance must"):
        gf.GemFix(**settings).explain_game(network, D)


def test_a_users_sampler_stops_early_too():
    class Sampled(FunctionGame):
        def propose(self, count, rng):
            return rng.random((count, D)) < 0.5

    result = gf.GemFix(tolerance=0.01).solve(Sampled(lambda z: z @ FIRST[:, 0], D))
    assert (result.converged, result.evaluations) == (True, 128)
    np.testing.assert_allclose(result.values, FIRST[:, 0], atol=1e-9)
