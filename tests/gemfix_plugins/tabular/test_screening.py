"""Error bars hold where a few rows of a large background decide the game."""

import numpy as np
import pytest
from scipy.special import expit

import gemfix_plugins as gf
import truth
from gemfix_plugins.games import Link
from gemfix_plugins.tabular import games, screening
from gemfix_plugins.tabular.table import Table

FAMILIES = {
    "rare event": (lambda x: (x > 1.5).all(1), [3, 3, 0], Link()),
    "unseen event": (lambda x: (x[:, :2] > 2.5).all(1), [3, 0, 0], Link()),
    "event beside a line": (lambda x: 20 * (x > 1.5).all(1) + x.sum(1), [3, 3, 0], Link()),
    "rare probability": (lambda x: expit(4 * x.sum(1) - 20), [1, 0, -1, 2, 1], Link.logit()),
}


def solve(model, background, row, link):
    return gf.GemFix().solve(games.TableGames(Table(model, background, link=link), row)[0])


def coverage(family, count, seeds):
    model, row, link = FAMILIES[family]
    covered = []
    for seed in range(seeds):
        background = np.random.default_rng(seed).normal(size=(count, len(row)))
        game = truth.tabular_game(model, np.array(row, float), background)
        exact = truth.shapley(lambda z, game=game: link(game(z)), len(row))
        result = solve(model, background, np.array(row, float), link)
        assert result.base_value == pytest.approx(link(model(background).mean(keepdims=True))[0])
        covered.append(np.abs(result.values - exact) <= 1.96 * result.std + 1e-9)
    return np.mean(covered)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("count", [1000, 8000])
def test_intervals_cover(family, count):
    assert coverage(family, count, 30) >= 0.85


def test_they_would_not_without_the_screening(monkeypatch):
    monkeypatch.setattr(screening, "_USUAL_KURTOSIS", np.inf)
    assert coverage("rare event", 1000, 10) < 0.6


def test_an_ordinary_model_keeps_the_small_sample():
    X = np.random.default_rng(0).normal(size=(2000, 6))
    table = Table(lambda x: x[:, 0] * x[:, 1] + np.tanh(x[:, 2:].sum(1)), X)
    assert {len(game.draws) for game in games.TableGames(table, X[:20])} == {100}
