"""What must hold for every game, on seeded random ones."""

import numpy as np
import pandas as pd
import pytest
import shap
from numpy.testing import assert_allclose, assert_array_equal

import gemfix_plugins as gf
import truth

SEEDS = range(3)
SMALL, LARGE = 6, 14
pytestmark = pytest.mark.filterwarnings("ignore::gemfix_plugins.gbex.holdout.LowFidelityWarning")


def any_game(seed):
    return truth.table_game(np.random.default_rng(seed).normal(size=2**SMALL))


def network(seed):
    rng = np.random.default_rng(seed)
    first, (shifts, second) = rng.normal(size=(LARGE, 5)) / 2, rng.normal(size=(2, 5))
    return lambda z: np.tanh(z @ first + shifts) @ second


@pytest.fixture(params=["gemfix", "gbex", "sampled"])
def case(request):
    """A family of games, and a function that gives one's values and standard errors."""
    sampled = request.param == "sampled"
    backend = gf.GemFix(budget=128) if sampled else gf.get_backend(request.param)
    d = LARGE if sampled else SMALL

    def explain(game):
        result = backend.explain_game(game, d)
        ends = game(np.repeat([[False], [True]], d, axis=1))
        assert_allclose([result.base_value, result.prediction], ends, atol=1e-9 * abs(ends).max())
        return result.values, result.std if sampled else np.zeros(d)

    return network if sampled else any_game, explain, d


def assert_agree(first, second, *errors):
    """To rounding for exact values, and otherwise within the error bars."""
    doubt = np.hypot.reduce(np.atleast_2d(errors))
    assert np.linalg.norm(first - second) <= 2.5 * np.linalg.norm(doubt) + 1e-9


@pytest.mark.parametrize("seed", SEEDS)
def test_a_null_player_gets_nothing_and_twins_get_the_same(case, seed):
    games, explain, _ = case
    game = games(seed)
    values, std = explain(
        lambda z: game(np.c_[z[:, :2].all(1), z[:, :2].any(1), z[:, 3:], z[:, 3]])
    )
    assert abs(values[2]) <= 4 * std[2] + 1e-9
    assert abs(values[0] - values[1]) <= 4 * np.hypot(*std[:2]) + 1e-9


@pytest.mark.parametrize("seed", SEEDS)
def test_values_are_linear_in_the_game(case, seed):
    games, explain, _ = case
    first, second = games(seed), games(seed + 10)
    (a, std_a), (b, std_b) = explain(first), explain(second)
    mixed, std = explain(lambda z: 2 * first(z) - second(z) + 7)
    assert_agree(mixed, 2 * a - b, std, 2 * std_a, std_b)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_order_of_the_players_does_not_matter(case, seed):
    games, explain, d = case
    game, order = games(seed), np.random.default_rng(seed).permutation(d)
    (values, std), (moved, moved_std) = explain(game), explain(lambda z: game(z[:, order]))
    assert_agree(moved[order], values, std, moved_std[order])


@pytest.mark.parametrize("scale", [1e-12, -1e-5, 3e4, 1e12])
def test_values_and_errors_scale_with_the_output(case, scale):
    games, explain, _ = case
    game = games(0)
    (values, std), (scaled, scaled_std) = explain(game), explain(lambda z: scale * game(z))
    assert_agree(scaled / scale, values, std)
    assert np.linalg.norm(scaled_std / scale) == pytest.approx(np.linalg.norm(std), rel=0.5)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
@pytest.mark.parametrize("d", [SMALL, 20])
def test_interactions_scale_with_the_output(d, scale):
    def game(z):
        return scale * (z @ np.arange(d) + 2 * z[:, 0] * z[:, 1] - 3 * z[:, 2:5].all(1))

    found = gf.GemFix(budget=256).explain_game(game, d).interactions
    assert {term: v / scale for term, v in found.items()} == pytest.approx(
        {(0, 1): 2, (2, 3, 4): -3}
    )


@pytest.mark.parametrize("scale", [1e-12, 1e12])
@pytest.mark.parametrize(("backend", "error"), [(gf.GemFix(), 1e-9), (gf.GBEx(), 5e-3)])
def test_a_large_backgrounds_values_scale_with_the_output(backend, error, scale):
    """GBEx's iterative fit moves with rounding, by far less than its own error of 0.03."""

    def explain(scale):
        def model(x):
            return scale * (x[:, 0] * x[:, 1] + np.sin(x[:, 2]) + x[:, 3])

        return shap.Explainer(model, x, algorithm=backend)(x[:3]).values / scale

    x = np.random.default_rng(0).normal(size=(200, 4))
    assert_allclose(explain(scale), explain(1), atol=error)


@pytest.mark.parametrize("backend", [gf.GemFix(budget=20), gf.GBEx(extra_rows=100)])
@pytest.mark.parametrize("n_background", [5, 150])
def test_named_columns_in_another_order_change_nothing(backend, n_background):
    def model(x):
        return np.tanh(x.a * x.b + x.c) + x.d * (x.kind == "u") + x.flag * x.e

    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(153, 5)), columns=list("abcde"))
    frame = frame.assign(kind=rng.choice(["u", "v"], 153), flag=rng.random(153) < 0.5)
    explainer = shap.Explainer(model, frame[3:][:n_background], algorithm=backend)
    expected = explainer(frame[:3])
    for _ in SEEDS:
        found = explainer(frame[:3][rng.permutation(frame.columns)])
        assert found.feature_names == expected.feature_names
        assert_array_equal(found.values, expected.values)
        assert_array_equal(found.display_data, expected.display_data)
