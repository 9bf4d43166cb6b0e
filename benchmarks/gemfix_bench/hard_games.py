"""Games on which error bars are easily too narrow. Each function draws one, with its values."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor

from gemfix_bench import truth
from gemfix_bench.problems import function_game, table_games
from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games import Game, Link
from gemfix_plugins.games.coalitions import all_coalitions
from gemfix_plugins.tabular.table import Table


class Case(NamedTuple):
    """`counts` says whether a finished run belongs to the family, such as by having seen a rule."""

    game: Game
    exact: Floats
    counts: Callable[[], bool] = lambda: True


def rare_event(rng: np.random.Generator) -> Case:
    """Two to four of 4 to 20 features must pass a threshold, against 500 to 5,000 rows.

    The explained row passes on all but one. In half of the games a line is added.
    """
    background = rng.normal(size=(rng.integers(500, 5000), rng.integers(4, 21)))
    order, threshold = rng.integers(2, 5), rng.uniform(1.2, 2.4)
    slopes: Floats = rng.standard_normal(background.shape[1:]) / 20 * rng.integers(2)
    row = np.r_[0, np.full(len(slopes) - 1, 3.0)]

    def event(x: Floats) -> Floats:
        return np.all(x[:, :order] > threshold, axis=1).astype(float)

    exact = slopes * (row - background.mean(0))
    exact[:order] += _against_all(Table(event, background[:, :order], sample=False), row[:order])
    return Case(table_games(Table(lambda x: event(x) + x @ slopes, background), row)[0], exact)


def rare_probability(rng: np.random.Generator) -> Case:
    """The log-odds of the mean of a logistic model that is seldom positive, on 4 to 8 features."""
    background = rng.normal(size=(rng.integers(500, 3000), rng.integers(4, 9)))
    slopes = rng.uniform(0.5, 3) * rng.choice([-1, 1], background.shape[1])
    offset, row = rng.uniform(2, 3.5) * np.linalg.norm(slopes), rng.normal(size=len(slopes))
    table = Table(lambda x: expit(x @ slopes - offset), background, link=Link.logit())
    return Case(table_games(table, row)[0], _against_all(table.replace(sampled=False), row))


def _against_all(table: Table, row: Floats) -> Floats:
    return truth.of_game(table_games(table, row)[0])


def vote(rng: np.random.Generator) -> Case:
    """A weighted vote of 12 to 16 players, which needs half to three quarters of the weight."""
    weights = rng.integers(1, rng.choice([5, 15, 50]), rng.integers(12, 17))
    quota = rng.uniform(0.5, 0.75) * weights.sum()
    return _enumerated(lambda present: 1.0 * (present @ weights > quota), len(weights))


def rare_rule(rng: np.random.Generator) -> Case:
    """A high rule of five to eight conditions, beside main effects and perhaps a smooth curve."""
    n_players = int(rng.integers(11, 17))
    holds, seen = _rule(rng, n_players, int(rng.integers(5, 9))), []
    mains, direction = rng.normal(size=(2, n_players))
    height, curve = rng.uniform(10, 100), rng.choice([0, 1])

    def value(present: Masks) -> Floats:
        seen.append(holds(present).any())
        return height * holds(present) + present @ mains + curve * np.tanh(present @ direction / 3)

    case = _enumerated(value, n_players)
    seen.clear()
    return case._replace(counts=lambda: any(seen))


def rules(rng: np.random.Generator) -> Case:
    """Main effects and up to five rules of two to seven conditions, with heavy-tailed heights."""
    n_players = int(rng.integers(12, 17))
    each = [_rule(rng, n_players, length) for length in rng.integers(2, 8, rng.integers(1, 6))]
    mains, heights = rng.normal(size=n_players), 10 * rng.standard_t(2, len(each))
    return _enumerated(
        lambda present: present @ mains + heights @ [holds(present) for holds in each], n_players
    )


def network(rng: np.random.Generator) -> Case:
    """A layer of eight ReLU units on 12 to 16 players."""
    n_players = int(rng.integers(12, 17))
    first = rng.normal(size=(n_players, 8)) * rng.random((n_players, 1))
    shifts, second = rng.normal(size=(2, 8))
    return _enumerated(lambda present: np.maximum(present @ first + shifts, 0) @ second, n_players)


def saturated(rng: np.random.Generator) -> Case:
    """A logistic model of 100 to 300 players, whose log-odds rise by 10 to 25."""
    n_players, rise = int(rng.integers(100, 301)), rng.uniform(10, 25)
    weights = rng.uniform(0.2, 0.7) * rng.standard_t(rng.choice([2, 4, 30]), n_players)
    weights += (rise - weights.sum()) / n_players
    model = LogisticRegression()
    model.coef_, model.intercept_ = weights[None], -rise * rng.uniform(0.05, 0.95, 1)
    exact = truth.of_logistic(model, np.ones(n_players), np.zeros((1, n_players)))
    return Case(function_game(lambda z: expit(z @ weights + model.intercept_), n_players), exact)


def tree(rng: np.random.Generator) -> Case:
    """One image of a digit against one of another digit, in a tree that is grown in full."""
    model, images, digits = _digits_tree()
    first = rng.integers(len(images))
    row, baseline = images[first], rng.choice(images[digits != digits[first]])
    differs = row != baseline

    def value(present: Masks) -> Floats:
        mixed = np.tile(row, (len(present), 1))
        mixed[:, differs] = np.where(present, row[differs], baseline[differs])
        return model.predict(mixed)

    exact = truth.of_trees(model, row, baseline[None])[differs]
    return Case(function_game(value, len(exact)), exact)


@cache
def _digits_tree() -> tuple[DecisionTreeRegressor, Floats, Floats]:
    images, digits = load_digits(return_X_y=True)
    return DecisionTreeRegressor(random_state=0).fit(images, digits), images, digits


def _rule(rng: np.random.Generator, n_players: int, length: int) -> Callable[[Masks], Masks]:
    players, wanted = rng.choice(n_players, length, replace=False), rng.random(length) < 0.5
    return lambda present: (present[:, players] == wanted).all(1)


def _enumerated(value: Callable[[Masks], Floats], n_players: int) -> Case:
    return Case(function_game(value, n_players), truth.of_table(value(all_coalitions(n_players))))
