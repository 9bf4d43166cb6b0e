import numpy as np
import pytest
from scipy.special import expit
from sklearn.datasets import load_digits
from sklearn.tree import DecisionTreeRegressor

import gemfix_plugins as gf
import truth
from gemfix_bench import truth as closed_forms
from gemfix_plugins.games import FunctionGame, Link
from gemfix_plugins.tabular.games import TableGames
from gemfix_plugins.tabular.table import Table
from toy_games import Noisy, needle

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


def test_no_tolerance_says_nothing():
    assert gf.GemFix(budget=32).explain_game(network, D).converged is None


@pytest.mark.parametrize(
    "game",
    [
        lambda z: np.ones(len(z)),
        lambda z: z[:, 0] ^ z[:, 1],
        lambda z: z.sum(1) % 2,
        lambda z: z[:, :3].all(1),
    ],
    ids=["constant", "xor", "parity", "rule"],
)
def test_an_exact_fit_stops_once_it_could_have_seen_a_rule(game):
    result = gf.GemFix(tolerance=0.01).explain_game(game, 16)
    assert (result.converged, result.evaluations) == (True, 2048)
    np.testing.assert_allclose(result.values, truth.shapley(game, 16), atol=1e-9)


def test_a_needle_is_found():
    exact = truth.shapley(needle(3, 3), 12)
    for seed in range(10):
        result = gf.GemFix(tolerance=0.05, seed=seed).explain_game(needle(3, 3), 12)
        assert truth.relative_error(result.values, exact) < 0.05


def test_a_needle_beside_a_smooth_curve_is_found():
    def game(z):
        return needle(3, 2)(z) / 10 + np.tanh(z @ FIRST[:, 0] / 4)

    exact = truth.shapley(game, D)
    for seed in range(12):
        result = gf.GemFix(tolerance=0.01, seed=seed).explain_game(game, D)
        assert truth.relative_error(result.values, exact) < 0.03


def test_a_smooth_game_stops_only_once_a_rare_rule_could_not_matter():
    result = gf.GemFix(tolerance=0.01).explain_game(lambda z: np.tanh(z @ FIRST[:, 0] / 9), D)
    assert (result.converged, result.evaluations) == (True, 512)


def test_a_deep_tree_is_right_or_has_not_converged():
    images, digits = load_digits(return_X_y=True)
    tree = DecisionTreeRegressor(random_state=0).fit(images, digits)
    exact = closed_forms.of_trees(tree, images[15], images[100:101])
    game = TableGames(Table(tree, images[100:101]), images[15:16])[0]
    for seed in range(3):
        result = gf.GemFix(tolerance=0.01, seed=seed).solve(game)
        assert not result.converged or truth.relative_error(result.values, exact) < 0.03


def test_a_tolerance_below_rounding_is_given_up():
    result = gf.GemFix(tolerance=1e-12).explain_game(lambda z: z @ FIRST[:, 0], D)
    assert (result.converged, result.evaluations) == (False, 2048)


@pytest.mark.parametrize(("d", "unreachable"), [(D, 0.05), (80, 0.005)])
def test_a_tolerance_below_the_noise_is_given_up_and_one_above_it_is_met(d, unreachable):
    rng = np.random.default_rng(0)
    game = Noisy(lambda z: z @ np.resize(FIRST[:, 0], d) + rng.normal(size=len(z)), d, 1.0)
    below, above = (gf.GemFix(tolerance=share).solve(game) for share in (unreachable, 0.2))
    assert (below.converged, above.converged) == (False, True)
    assert below.evaluations <= 2048


@pytest.mark.parametrize("link", [None, Link.logit()])
def test_a_tolerance_below_the_sampling_error_is_given_up(link):
    background = np.random.default_rng(1).normal(size=(3000, D))
    table = Table(lambda x: expit(network(x) / 8), background, link=link)
    game = TableGames(table, ROWS[:1])[0]
    result = gf.GemFix(tolerance=1e-4).solve(game)
    assert result.converged is False
    assert result.evaluations <= 4096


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
    assert (result.converged, result.evaluations) == (True, 2048)
    np.testing.assert_allclose(result.values, FIRST[:, 0], atol=1e-9)
