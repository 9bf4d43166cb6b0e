from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import gemfix_plugins as gf
import truth


def network(d, seed=0):
    rng = np.random.default_rng(seed)
    first = rng.normal(size=(d, 6)) * rng.random((d, 1)) * 0.8
    shifts, second = rng.normal(size=(2, 6))
    return lambda z: np.tanh(z @ first + shifts) @ second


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


def test_accuracy_and_coverage_on_smooth_games():
    errors, covered, widths = [], [], []
    for seed in range(12):
        game = network(13, seed)
        result, exact = (
            gf.GemFix(budget=256, seed=seed).explain_game(game, 13),
            truth.shapley(game, 13),
        )
        errors.append(truth.relative_error(result.values, exact))
        widths.append(np.linalg.norm(result.std) / np.linalg.norm(result.values - exact))
        covered.extend(np.abs(result.values - exact) <= 1.96 * result.std)
    assert np.median(errors) < 0.015
    assert np.mean(covered) >= 0.9
    assert np.median(widths) < 4  # error bars that cover by being vague are no use


def test_evaluations_beyond_the_dense_solve_still_count():
    table = network(14)(truth.coalitions(14)) + np.random.default_rng(0).normal(size=2**14) / 20
    exact = truth.shapley(lambda _: table, 14)
    results = [gf.GemFix(budget=n).explain_game(truth.table_game(table), 14) for n in (3000, 16000)]
    few, most = (truth.relative_error(result.values, exact) for result in results)
    assert most < few / 5
    assert (np.abs(results[1].values - exact) < 4 * results[1].std).all()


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
    for players, value, std in result.interactions.terms:
        assert value == pytest.approx(
            truth.interaction(table, players, "mobius"), abs=4 * std + 1e-4
        )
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
    assert (np.abs(result.values - exact) < 4 * result.std).all()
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
        ({"kernel": "paper", "ridge": -1}, None, 3, "ridge must be"),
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


def test_error_bars_allow_for_an_index_that_separates_a_vote():
    weights = np.random.default_rng(0).integers(1, 10, 13)

    def vote(z):
        return z @ weights > weights.sum() / 2

    exact = truth.shapley(vote, 13)
    results = [gf.GemFix(budget=128, seed=seed).explain_game(vote, 13) for seed in range(6)]
    assert np.mean([np.abs(r.values - exact) <= 1.96 * r.std for r in results]) > 0.8


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_event_lists_no_false_terms(seed):
    def rare(z):
        return 1.0 * (z[:, :3].all(1) & (z.sum(1) > 7))

    table = rare(truth.coalitions(13))
    listed = gf.GemFix(budget=512, seed=seed).explain_game(rare, 13).interactions
    assert all(v * truth.interaction(table, term, "mobius") > 0 for term, v in listed.items())


@pytest.mark.parametrize("name", ["xor", "vote"])
def test_a_game_of_size_alone_is_shared_equally(name):
    for seed in range(4):
        result = gf.GemFix(budget=128, seed=seed).explain_game(AWKWARD[name], 15)
        np.testing.assert_allclose(result.values, 1 / 15)


@pytest.mark.parametrize("seed", range(4))
def test_as_many_pairs_as_players_prove_no_sparse_model(seed):
    mains = np.random.default_rng(seed).normal(size=60)
    result = gf.GemFix(budget=121, seed=seed).explain_game(
        lambda z: z @ mains + 2 * (~z[:, :3]).all(1) + z[:, 3:6].all(1), 60
    )
    exact = mains + np.repeat([-2 / 3, 1 / 3, 0], [3, 3, 54])
    assert np.linalg.norm(result.values - exact) < 3 * np.linalg.norm(result.std)
