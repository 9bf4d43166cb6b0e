from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.datasets import load_digits
from sklearn.tree import DecisionTreeRegressor

import gemfix_plugins as gf
import truth
from gemfix_bench import truth as closed_forms
from hosted import explain_row
from toy_games import Noisy, Plain, needle
from watched import Metered

D = 14
RNG = np.random.default_rng(0)
FIRST, SECOND, ROWS = RNG.normal(size=(D, 12)), RNG.normal(size=12), RNG.normal(size=(21, D))


def network(x):
    return np.maximum(x @ FIRST, 0) @ SECOND


@pytest.mark.parametrize("background_rows", [1, 20])
def test_it_stops_once_the_error_bars_are_small_enough(background_rows):
    background = ROWS[1 : 1 + background_rows]
    exact = truth.shapley(truth.tabular_game(network, ROWS[0], background), D)
    loose, tight = (
        explain_row(network, background, ROWS[0], tolerance=share) for share in (0.2, 0.02)
    )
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


@cache
def needle_beside_a_curve(absent, flatness, seeds, budget=None):
    """Whether each run met the needle, converged, and is within three times its tolerance."""
    heights, runs = [], []

    def game(z):
        heights.extend(rule := needle(3, absent)(z) / 10)
        return rule + np.tanh(z @ FIRST[:, 0] / flatness)

    exact = truth.shapley(game, D)
    for seed in range(seeds):
        heights.clear()
        result = gf.GemFix(tolerance=0.01, budget=budget, seed=seed).explain_game(game, D)
        error = truth.relative_error(result.values, exact)
        runs.append((max(heights) > 5, result.converged, error < 0.03))
    return pd.DataFrame(runs, columns=["met", "converged", "right"])


def test_a_needle_beside_a_smooth_curve_is_found():
    """One run in a hundred has the fault below, and the processor's rounding decides which."""
    runs = needle_beside_a_curve(2, 4, 40)
    assert (runs.converged & runs.right).sum() >= 36


def test_a_curve_that_is_fitted_early_does_not_end_the_run_before_the_needle_is_met():
    """A fifth of the runs would miss it, if they stopped as soon as the error bars were small."""
    runs = needle_beside_a_curve(3, 16, 60, budget=512)
    assert (runs.converged & ~runs.met).sum() <= 2


@pytest.mark.xfail(
    strict=True,
    raises=AssertionError,
    reason="Wrong terms that fit the needle's few hits join the prior and silence the residuals.",
)
def test_a_run_that_met_a_needle_a_few_times_is_right_or_has_not_converged():
    runs = needle_beside_a_curve(3, 16, 60, budget=512)
    assert (runs.met & runs.converged & ~runs.right).sum() <= 2


def test_a_smooth_game_stops_only_once_a_rare_rule_could_not_matter():
    result = gf.GemFix(tolerance=0.01).explain_game(lambda z: np.tanh(z @ FIRST[:, 0] / 9), D)
    assert (result.converged, result.evaluations) == (True, 512)


def test_a_deep_tree_is_right_or_has_not_converged():
    images, digits = load_digits(return_X_y=True)
    tree = DecisionTreeRegressor(random_state=0).fit(images, digits)
    exact = closed_forms.of_trees(tree, images[15], images[100:101])
    for seed in range(3):
        result = explain_row(tree, images[100:101], images[15], tolerance=0.01, seed=seed)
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


@pytest.mark.parametrize("link", ["identity", "logit"])
def test_a_large_background_goes_on_to_the_tolerance_and_pays_for_no_input_twice(link):
    background = np.random.default_rng(1).normal(size=(3000, D))
    model = Metered(lambda x: expit(network(x) / 8))
    result = explain_row(model, background, ROWS[3], link=link, tolerance=0.02)
    assert result.converged and result.evaluations > 128
    assert model.spent() <= 100 * result.evaluations + result.context.setup_rows
    result = explain_row(model, background, ROWS[3], link=link, tolerance=1e-5, max_evals=1024)
    assert result.converged is False


@pytest.mark.parametrize(
    "settings", [{"tolerance": 0}, {"tolerance": np.nan}, {"tolerance": 0.1, "kernel": "paper"}]
)
def test_a_tolerance_that_cannot_work_is_refused(settings):
    with pytest.raises(ValueError, match="tolerance must"):
        gf.GemFix(**settings).explain_game(network, D)


def test_a_users_sampler_stops_early_too():
    class Sampled(Plain):
        def propose(self, count, rng):
            return rng.random((count, D)) < 0.5

    result = gf.GemFix(tolerance=0.01).solve(Sampled(lambda z: z @ FIRST[:, 0], D))
    assert (result.converged, result.evaluations) == (True, 2048)
    np.testing.assert_allclose(result.values, FIRST[:, 0], atol=1e-9)
