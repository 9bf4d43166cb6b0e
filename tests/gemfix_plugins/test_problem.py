"""What a back end gets from a host: a problem, whose items are each example's game."""

import numpy as np
import pandas as pd
import pytest
import shap
from numpy.testing import assert_allclose, assert_array_equal

import gemfix_plugins as gf
import truth
from gemfix_plugins.runs import CheckpointError, Run
from toy_games import network
from watched import D, Metered, smooth, table

ROWS = table(5, 2)


class Keeper(gf.GemFix):
    """Keeps what `solve_all` is given."""

    def solve_all(self, games, **options):
        self.given.append(games)
        return super().solve_all(games, **options)


def problem_of(model, masker, rows=ROWS, **options):
    (backend := Keeper(budget=4)).given = []
    shap.Explainer(model, masker, algorithm=backend, **options)(rows)
    return backend.given[0]


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize("batch_size", ["auto", 7])
def test_many_examples_share_the_models_calls(container, batch_size):
    background, calls = table(6, 1), []
    background[:, 0] = ROWS[0, 0]  # so that the first row has a player less

    def model(x):
        calls.append(len(x))
        return smooth(x)

    problem = problem_of(model, container(background), container(ROWS), batch_size=batch_size)
    coalitions = np.random.default_rng(0).random((10, D)) < 0.5
    calls.clear()
    for row, values in zip(ROWS, problem.evaluate(coalitions), strict=True):
        assert_allclose(values[:, 0], truth.tabular_game(smooth, row, background)(coalitions))
    assert calls == ([300] if batch_size == "auto" else [42, 18] * 5)


@pytest.mark.parametrize(
    "masker",
    [table(200, 1), gf.Conditional(table(60, 1)), lambda mask, x: (x * mask)[None]],
    ids=["sampled", "conditional", "masker"],
)
@pytest.mark.parametrize("link", [shap.links.identity, np.arctan])
def test_a_game_is_one_examples_view(masker, link):
    problem, coalitions = problem_of(smooth, masker, link=link), truth.coalitions(D)[::500]
    assert_allclose(
        problem.evaluate(coalitions), [game(coalitions) for game in problem], atol=1e-12
    )
    assert [game.names for game in problem[1:3]] == [tuple(range(D))] * 2


@pytest.mark.parametrize("masker", [table(200, 1), table(1, 1), lambda mask, x: (x * mask)[None]])
def test_reading_an_attribute_never_calls_the_model(masker):
    problem = problem_of(model := Metered(smooth), masker)
    holders = [problem, problem[1]]
    model.spent()
    for holder in holders:
        assert [getattr(holder, name) for name in dir(holder)]
    assert model.spent() == 0


def test_an_index_error_of_the_model_does_not_end_the_games_early():
    class Loop(gf.GemFix):
        def solve_all(self, games, *, n_jobs=None, progress=False):
            return gf.Results([self.solve(game) for game in games])

    def model(x):
        return smooth(x) if (x[:, 0] != ROWS[2, 0]).all() else [][0]

    with pytest.raises(IndexError):
        shap.Explainer(model, table(1, 1), algorithm=Loop(budget=8))(ROWS)


def test_a_back_end_with_its_own_loop_gets_the_checkpoint_too(tmp_path):
    class Loop(gf.GemFix):
        def solve_all(self, games, *, n_jobs=None, progress=False, checkpoint=None):
            def solve(rows):
                return [self.solve(games[row]) for row in rows]

            run = Run(n_jobs, progress, checkpoint)
            (results,) = run.in_chunks("Loop", solve, count=len(games), size=99, take=list)
            return gf.Results(results)

    explainer = shap.Explainer(model := Metered(smooth), table(20, 1), algorithm=Loop(budget=64))
    first, cost = explainer(ROWS, checkpoint=tmp_path), model.spent()
    assert_array_equal(explainer(ROWS, checkpoint=tmp_path).values, first.values)
    assert model.spent() < cost / 10


class Mean(gf.Game):
    """A plugin's own game, which is the mean of some `functions`."""

    def __init__(self, functions):
        super().__init__(D)
        self.functions = functions

    def evaluate(self, coalitions):
        return np.mean([function(coalitions) for function in self.functions], axis=0)

    def split(self, count):
        return [(1 / len(self.functions), Mean([function])) for function in self.functions]


@pytest.mark.parametrize("n_parts", [1, 16])
def test_a_plugins_own_games_are_kept_and_checked(tmp_path, n_parts):
    functions = [Metered(network(D, seed)) for seed in range(n_parts)]

    def explain(functions, **options):
        return gf.GemFix(budget=128).solve_all([Mean(functions)], **options).values

    expected = explain(functions)
    assert_array_equal(explain(functions, checkpoint=tmp_path), expected)
    cost = functions[0].spent() / 2
    assert_array_equal(explain(functions, checkpoint=tmp_path), expected)
    assert functions[0].spent() < cost / 4
    with pytest.raises(CheckpointError, match="model's answers"):
        explain([lambda z: functions[0](z[:, ::-1]), *functions[1:]], checkpoint=tmp_path)


def test_a_plugins_own_game_is_solved_as_it_is():
    class Counting(gf.Game):
        count = 0

        def evaluate(self, coalitions):
            self.count += len(coalitions)
            return coalitions.sum(1) ** 2

    gf.GemFix().solve_all([game := Counting(5)])
    assert game.count == 32
