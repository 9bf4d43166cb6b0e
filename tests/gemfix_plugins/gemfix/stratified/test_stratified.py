"""Tables, whose background rows get coalitions of their own, against enumeration."""

from itertools import combinations

import numpy as np
import pytest

import gemfix_plugins as gf
import truth
from gemfix_plugins.games.checks import NoisyModelWarning
from hosted import explain_row
from toy_games import Plain

D = 11
RNG = np.random.default_rng(0)
ROW, BACKGROUND = RNG.normal(size=D), RNG.normal(size=(60, D))
FIRST, SECOND = RNG.normal(size=(D, 8)) / 2, RNG.normal(size=8)


def network(x):
    return np.tanh(x @ FIRST) @ SECOND


def table_of(model, background=BACKGROUND):
    return truth.tabular_game(model, ROW, background)(truth.coalitions(D))


def explain(model, background=BACKGROUND, **settings):
    return explain_row(model, background, ROW, gf.GemFix(**settings))


TABLE = table_of(network)
EXACT = truth.shapley(lambda _: TABLE, D)


def test_own_coalitions_beat_shared_ones_at_equal_model_rows():
    split = [explain(network, budget=64, seed=seed) for seed in range(8)]
    shared = [
        gf.GemFix(budget=64, seed=seed).explain_game(truth.table_game(TABLE), D)
        for seed in range(8)
    ]
    errors = [
        np.mean([truth.relative_error(r.values, EXACT) for r in rs]) for rs in (split, shared)
    ]
    assert errors[0] < errors[1]
    assert 0.88 < np.mean([np.abs(r.values - EXACT) < 1.96 * r.std for r in split]) < 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("budget", [16, 21, 100, 1500])
@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_the_budget_holds_and_the_values_add_up(budget, scale):
    rows = []
    result = explain(lambda x: (rows.append(len(x)), scale * network(x))[1], budget=budget)
    assert sum(rows) - result.context.setup_rows <= budget * len(BACKGROUND)
    assert result.base_value / scale == pytest.approx(TABLE[0])
    assert result.prediction / scale == pytest.approx(TABLE[-1])
    assert (np.abs(result.values / scale - EXACT) < 5 * result.std / scale).all()


@pytest.mark.parametrize(
    ("model", "terms"),
    [
        (lambda x: np.sin(x).sum(1), set()),
        (lambda x: x.sum(1) + x[:, 0] * x[:, 1], {(0, 1)}),
        (lambda x: x[:, 5] + x[:, :3].prod(1), {(0, 1), (0, 2), (1, 2), (0, 1, 2)}),
    ],
)
def test_few_terms_are_exact(model, terms):
    result, table = explain(model, budget=128), table_of(model)
    np.testing.assert_allclose(result.values, truth.shapley(lambda _: table, D), atol=1e-9)
    expected = {term: truth.interaction(table, term, "mobius") for term in terms}
    assert dict(result.interactions) == pytest.approx(expected)


def test_dense_terms_and_pairs():
    result = explain(network, budget=512)
    assert len(result.interactions) >= 5
    for players, value, std in result.interactions.terms:
        assert value == pytest.approx(truth.interaction(TABLE, players, "mobius"), abs=4 * std)
        assert result.mobius(players) == pytest.approx(value, abs=1e-6)
    pairs = list(combinations(range(D), 2))
    exact = np.array([truth.interaction(TABLE, pair) for pair in pairs])
    assert truth.relative_error(2 * result.pairwise[tuple(np.transpose(pairs))], exact) < 0.06
    for players, value in explain(network, budget=256, confirm=True).interactions.items():
        assert value == pytest.approx(truth.interaction(TABLE, players, "mobius"))


def test_each_output_takes_its_own_route():
    def model(x):
        return np.c_[network(x), 3 - 2 * network(x), x[:, 0], np.ones(len(x)), network(x) ** 2]

    result = explain(model, budget=256)
    exact = truth.shapley(
        lambda _: np.array([table_of(lambda x, k=k: model(x)[:, k]) for k in range(5)]).T, D
    )
    assert (np.abs(result.values - exact) <= 4 * result.std + 1e-9).all()
    assert truth.relative_error(result.values, exact) < 0.05
    np.testing.assert_allclose(result.values[:, 2:4], exact[:, 2:4], atol=1e-9)


def test_noise_widens_the_error_bars():
    rng = np.random.default_rng(1)
    with pytest.warns(NoisyModelWarning):
        result = explain(lambda x: network(x) + rng.normal(size=len(x)), budget=512)
    assert (np.abs(result.values - EXACT) < 4 * result.std).all()
    assert result.std.mean() > 2 * explain(network, budget=512).std.mean()


def test_a_game_may_split_into_any_games():
    class Mean(Plain):
        def split(self, count):
            groups = np.array_split(BACKGROUND, min(count, 20))
            games = (Plain(truth.tabular_game(network, ROW, rows), D) for rows in groups)
            return [(len(rows) / 60, game) for rows, game in zip(groups, games, strict=True)]

    result = gf.GemFix(budget=128).solve(Mean(truth.tabular_game(network, ROW, BACKGROUND), D))
    assert result.values.shape == (D,)
    assert (np.abs(result.values - EXACT) < 4 * result.std).all()


def test_strata_unlike_those_that_the_prior_learns_from():
    def model(x):
        return x[:, :3].prod(1) + np.where(x[:, 3] > 1e3, network(np.tanh(x)), 0)

    background = BACKGROUND.copy()
    background[10:25, 3] = background[35:50, 3] = 1e4
    result = explain(model, background, budget=512)
    exact = truth.shapley(lambda _: table_of(model, background), D)
    assert (np.abs(result.values - exact) < 4 * result.std).all()


@pytest.mark.parametrize("count", [250, 900])
def test_a_large_budget_goes_on_more_of_a_large_background(count):
    background, rows = np.random.default_rng(2).normal(size=(count, D)), []
    exact = truth.shapley(lambda _: table_of(network, background), D)
    few = explain(network, background, budget=64)
    many = explain(lambda x: (rows.append(len(x)), network(x))[1], background, budget=520)
    assert sum(rows) - many.context.setup_rows <= 100 * many.evaluations <= 100 * 520
    assert truth.relative_error(many.values, exact) < truth.relative_error(few.values, exact) / 2
    assert (np.abs(many.values - exact) < 4 * many.std).all()
    assert many.base_value == pytest.approx(network(background).mean())


def test_a_well_balanced_sample_hides_no_plain_interaction():
    background = np.random.default_rng(1).normal(size=(2000, 4))
    result = explain_row(lambda x: x[:, 0] * x[:, 1], background, np.array([0.5, 0.5, 1, 1]))
    assert dict(result.interactions) == {(0, 1): pytest.approx(0.25, abs=0.03)}
