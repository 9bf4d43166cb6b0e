from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import gemfix_plugins as gf
import truth
from toy_games import Noisy, network


def recorded(game, seen):
    return lambda z: (seen.extend(z), game(z))[1]


AWKWARD = {
    "constant": lambda z: np.full(len(z), 3.0),
    "xor": lambda z: z.sum(1) % 2,
    "vote": lambda z: 2 * z.sum(1) > z.shape[1],
    "rare": lambda z: z.all(1),
    "any": lambda z: z.any(1),
    "dictator": lambda z: z[:, 0],
    "noisy": lambda z: z.sum(1) + np.random.default_rng(len(z)).normal(size=len(z)),
    "huge": lambda z: 1e200 * np.sqrt(z @ np.arange(z.shape[1])),
    "tiny": lambda z: 1e-200 * np.sqrt(z @ np.arange(z.shape[1])),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize("d", [1, 2, 3, 7, 40])
def test_awkward_games_give_finite_values_within_any_budget(name, d):
    for budget in (2, 3, 4, 7, 18, 21, 64, 127):
        seen = []
        result = gf.GemFix(budget=budget).explain_game(recorded(AWKWARD[name], seen), d)
        assert np.isfinite([result.values, result.std]).all()
        assert len({z.tobytes() for z in seen}) == result.evaluations <= budget
        assert name == "noisy" or len(seen) == result.evaluations + result.context.setup_rows
        assert result.evaluations == 2**d or not result.context.setup_rows
        if name != "noisy":
            full = float(AWKWARD[name](np.ones((1, d), bool))[0])
            assert result.prediction == pytest.approx(full, rel=1e-9, abs=1e-12 * (name != "tiny"))
        if budget in (2, 7, 64):
            assert np.isfinite(result.pairwise).all()


def test_a_budget_that_covers_the_game_is_exact():
    result = gf.GemFix().explain_game(network(10), 10)
    assert (result.exact, result.evaluations, result.std.any()) == (True, 1024, False)
    np.testing.assert_allclose(result.values, truth.shapley(network(10), 10), atol=1e-12)


@pytest.mark.parametrize("d", [5, 6, 8, 13, 40, 150])
@pytest.mark.parametrize("strength", [0, 1], ids=["additive", "pairwise"])
def test_four_evaluations_per_player_are_exact_up_to_pairs(d, strength):
    for seed in range(10 if d < 20 else 2):
        rng = np.random.default_rng(seed)
        mains, pairs = rng.normal(size=d), strength * np.triu(rng.normal(size=(d, d)), 1)

        def game(z, mains=mains, pairs=pairs):
            return 7 + z @ mains + (z @ pairs * z).sum(1)

        result = gf.GemFix(budget=4 * d, seed=seed).explain_game(game, d)
        np.testing.assert_allclose(result.values, mains + (pairs + pairs.T).sum(1) / 2, atol=1e-8)


def test_two_evaluations_per_player_are_exact_for_an_additive_game():
    result = gf.GemFix(budget=100).explain_game(lambda z: z @ np.arange(50.0), 50)
    np.testing.assert_allclose(result.values, np.arange(50), atol=1e-7)


def test_outputs_share_their_evaluations():
    def game(z):
        first = network(12, 1)(z)
        return np.c_[first, 1 - 2 * first, network(12, 2)(z), np.ones(len(z)), z[:, 3]]

    seen = []
    result, exact = (
        gf.GemFix(budget=400).explain_game(recorded(game, seen), 12),
        truth.shapley(game, 12),
    )
    assert len(seen) == 400
    np.testing.assert_allclose(result.values, exact, atol=0.01 * np.abs(exact).max())
    np.testing.assert_allclose(result.values[:, 3:], exact[:, 3:], atol=1e-10)
    np.testing.assert_allclose(result.base_value, game(np.zeros((1, 12)))[0])


def test_the_seed_alone_decides():
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    first, again, other = (
        gf.GemFix(budget=128, seed=s).explain_game(network(15), 15) for s in (0, 0, 1)
    )
    assert (first.values == again.values).all()
    assert (first.values != other.values).any()
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


def test_dense_games_list_true_coefficients_and_confirm_measures_them():
    game, seen = network(13), []
    table = game(truth.coalitions(13))
    result = gf.GemFix(budget=512).explain_game(game, 13)
    assert len(result.interactions) >= 5
    values, std = result.interactions.to_frame()[["value", "std"]].to_numpy().T
    exact = [truth.interaction(table, players, "mobius") for players in result.interactions]
    assert truth.relative_error(values, exact) < 0.15
    assert 0.5 < np.linalg.norm(std) / np.linalg.norm(values - exact) < 4
    for players, value in result.interactions.items():
        assert result.mobius(players) == pytest.approx(value, abs=1e-6)
    pairs = list(combinations(range(13), 2))
    exact = np.array([truth.interaction(table, pair) for pair in pairs])
    assert truth.relative_error(2 * result.pairwise[tuple(np.transpose(pairs))], exact) < 0.1

    confirmed = gf.GemFix(budget=512, confirm=True).explain_game(recorded(game, seen), 13)
    assert len({z.tobytes() for z in seen}) == len(seen) == 512 + confirmed.confirmations > 512
    assert (confirmed.values == result.values).all()
    for players, value in confirmed.interactions.items():
        assert value == pytest.approx(truth.interaction(table, players, "mobius"))
        assert confirmed.mobius(players) == pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize("ends", [True, False])
def test_any_design_can_be_explained(ends):
    rng, game = np.random.default_rng(0), network(11)
    design = rng.random((700, 11)) < rng.uniform(0.1, 0.9, (700, 1))
    design = design[design.any(1) & ~design.all(1)]
    design = np.vstack([design, design[:100], truth.coalitions(11)[[0, -1] * ends]])
    values = game(design) + 0.01 * rng.normal(size=len(design))
    result = gf.GemFix().explain_samples(
        pd.DataFrame(1 * design, columns=list("abcdefghijk")), values
    )
    exact = truth.shapley(game, 11)
    assert truth.relative_error(result.values, exact) < 0.03
    assert 0.5 < np.linalg.norm(result.std) / np.linalg.norm(result.values - exact) < 4
    assert result.base_value == pytest.approx(game(np.zeros((1, 11)))[0], abs=0.1)
    assert (result.names[0], result.evaluations, result.exact) == ("a", len(design), False)


@pytest.mark.parametrize("rows", [2, 5, 5000])
def test_fair_coin_designs_of_any_length(rows):
    design = np.random.default_rng(0).random((rows, 15)) < 0.5
    result = gf.GemFix().explain_samples(design, network(15)(design))
    assert np.isfinite([result.values, result.std]).all()
    if rows > 1000:
        assert truth.relative_error(result.values, truth.shapley(network(15), 15)) < 0.05


def test_the_printed_method_is_one_setting_away():
    result = gf.GemFix(kernel="paper", ridge=1e-9).explain_game(network(6), 6)
    np.testing.assert_allclose(result.values, truth.shapley(network(6), 6), atol=1e-6)
    assert result.std is None


@pytest.mark.parametrize(
    ("settings", "game", "d", "message"),
    [
        ({"budget": 1}, network(3), 3, "at least 2"),
        ({"budget": 10**9}, network(40), 40, "limit is .* evaluations"),
        ({"kernel": "rbf"}, network(3), 3, "kernel must be"),
        ({"ridge": -1, "threshold": 100}, None, 3, 'ridge and threshold. Pass kernel="paper"'),
        ({"kernel": "paper", "ridge": -1}, network(3), 3, "ridge must be"),
        ({}, None, 5000, "at most 4,096"),
        ({}, lambda z: np.where(z[:, 1] > z[:, 0], np.nan, 0), 3, r"nan for the coalition \[1\]"),
        ({}, lambda z: z.sum(), 3, "must return"),
    ],
)
def test_bad_input_names_its_cause(settings, game, d, message):
    with pytest.raises(ValueError, match=message):
        gf.GemFix(**settings).explain_game(game, d)


def test_bad_samples_name_their_cause():
    with pytest.raises(ValueError, match="0 and 1"):
        gf.GemFix().explain_samples([[0, 0.5]], [1])
    with pytest.raises(ValueError, match="two different"):
        gf.GemFix().explain_samples([[0, 1], [0, 1]], [1, 2])
    with pytest.raises(ValueError, match="2 values for 1"):
        gf.GemFix().explain_samples([[0, 1]], [1, 2])


def test_a_rare_event_lists_its_term_and_no_false_one():
    def rare(z):
        return 1.0 * (z[:, :3].all(1) & (z.sum(1) > 7)) + 0.5 * z[:, 10] * z[:, 11]

    table, found = rare(truth.coalitions(13)), 0
    for seed in range(8):
        listed = gf.GemFix(budget=512, seed=seed).explain_game(rare, 13).interactions
        assert all(v * truth.interaction(table, term, "mobius") > 0 for term, v in listed.items())
        found += listed.get((10, 11)) == pytest.approx(0.5, abs=0.1)
    assert found >= 6


def test_as_many_pairs_as_players_prove_no_sparse_model():
    """Main effects alone fit so few pairs, so a model with the wrong terms would look exact."""
    terms = np.r_[[-2 / 3] * 3, [1 / 3] * 3, np.zeros(54)]
    for seed in range(6):
        mains = np.random.default_rng(seed).normal(size=60)
        result = gf.GemFix(budget=121, seed=seed).explain_game(
            lambda z, mains=mains: z @ mains + 2 * (~z[:, :3]).all(1) + z[:, 3:6].all(1), 60
        )
        assert np.linalg.norm(result.values - mains - terms) < 3 * np.linalg.norm(result.std)


@pytest.mark.parametrize(("d", "budget"), [(3, 8), (4, 16), (7, 128), (12, 300)])
@pytest.mark.parametrize("confirm", [False, True])
def test_noise_is_not_listed_as_terms(d, budget, confirm):
    listed = []
    for rng in map(np.random.default_rng, range(100 if d < 5 else 20)):
        game = Noisy(lambda z, rng=rng: z.sum(1) + 0.1 * rng.normal(size=len(z)), d, 0.1)
        listed += gf.GemFix(budget=budget, confirm=confirm).solve(game).interactions
    assert len(listed) <= 1  # chance passes the threshold once in 15,000 coefficients


def test_rounding_is_not_listed_as_terms_but_a_term_above_it_is():
    masks = truth.coalitions(4)
    for rng in map(np.random.default_rng, range(20)):
        weights = rng.normal(size=4)
        table = np.round(32 * (masks @ weights + masks[:, 0] * masks[:, 1])) / 32
        game = Noisy(truth.table_game(table), 4, 1 / 32 / 12**0.5)
        assert list(gf.GemFix().solve(game).interactions) == [(0, 1)]


@pytest.mark.parametrize(
    ("game", "d", "settings"),
    [
        (network(6), 6, {}),
        (network(13), 13, {"budget": 200}),
        (network(13), 13, {"budget": 200, "confirm": True}),
        (network(30), 30, {"budget": 50}),
        (lambda z: 1 / (1 + np.exp(3 - z @ np.linspace(-1, 2, 14))), 14, {"budget": 200}),
        (lambda z: z[:, :3].all(1) + z @ np.arange(20), 20, {"budget": 200}),
        (lambda z: np.c_[network(12)(z), 1 - 2 * network(12)(z)], 12, {"budget": 100}),
        (AWKWARD["vote"], 15, {"budget": 100}),
    ],
)
def test_the_index_of_one_player_is_its_value(game, d, settings):
    result = gf.GemFix(**settings).explain_game(game, d).output(-1)
    indices = [result.shapley_interaction([player]) for player in range(d)]
    np.testing.assert_allclose(indices, result.values, atol=1e-8)
