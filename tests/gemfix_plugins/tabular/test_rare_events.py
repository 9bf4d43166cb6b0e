"""Error bars hold where a few rows of a large background decide the game."""

import numpy as np
import pytest
from scipy.special import expit, logit

import truth
from hosted import explain_row, games_of
from watched import Metered

FAMILIES = {
    "rare event": (lambda x: (x > 1.5).all(1), [3, 3, 0], "identity"),
    "unseen event": (lambda x: (x[:, :2] > 2.5).all(1), [3, 0, 0], "identity"),
    "event beside a line": (lambda x: 20 * (x > 1.5).all(1) + x.sum(1), [3, 3, 0], "identity"),
    "rare probability": (lambda x: expit(4 * x.sum(1) - 20), [1, 0, -1, 2, 1], "logit"),
}


def coverage(family, count, seeds):
    model, row, link = FAMILIES[family]
    scaled, covered = logit if link == "logit" else np.asarray, []
    for seed in range(seeds):
        background = np.random.default_rng(seed).normal(size=(count, len(row)))
        game = truth.tabular_game(model, np.array(row, float), background)
        exact = truth.shapley(lambda z, game=game: scaled(game(z)), len(row))
        result = explain_row(model, background, np.array(row, float), link=link)
        assert result.base_value == pytest.approx(scaled(model(background).mean()))
        covered.append(np.abs(result.values - exact) <= 1.96 * result.std + 1e-9)
    return np.mean(covered)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("count", [1000, 8000])
def test_intervals_cover(family, count):
    assert coverage(family, count, 30) >= 0.85


def test_an_ordinary_model_keeps_the_small_sample():
    X = np.random.default_rng(0).normal(size=(2000, 6))
    model = Metered(lambda x: x[:, 0] * x[:, 1] + np.tanh(x[:, 2:].sum(1)))
    games = games_of(model, X, X[:20])
    assert len(games) == 20
    for game in games:
        model.spent()
        game(np.array([[True, False] * 3]))
        assert 90 < model.spent() <= 100
