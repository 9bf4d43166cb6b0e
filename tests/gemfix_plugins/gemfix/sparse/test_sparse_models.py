import numpy as np
import pytest

import truth
from gemfix_plugins.games.coalitions import draw_pairs
from gemfix_plugins.gemfix.sparse import exact_model, find_terms, models


def paired(d, budget, rng):
    half = np.vstack([np.zeros(d, bool), draw_pairs(d, budget // 2 - 1, rng)])
    return np.vstack([half, ~half])


def coins(d, budget, rng):
    return rng.random((budget, d)) < 0.5


def planted(design, orders, rng):
    """Values on the design, and their Möbius coefficients."""
    d = design.shape[1]
    sets = [(j,) for j in range(d)] + [sorted(rng.choice(d, k, replace=False)) for k in orders]
    terms = {tuple(map(int, players)): rng.uniform(0.1, 1) for players in sets}
    return sum(weight * design[:, term].all(1) for term, weight in terms.items()), terms


def as_dict(model, lowest_order=1):
    return {
        tuple(np.flatnonzero(term).tolist()): weight
        for term, weight in zip(model.terms, model.weights, strict=True)
        if term.sum() >= lowest_order
    }


def predict(model, design):
    return model.intercept + (design[:, None] >= model.terms).all(2) @ model.weights


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("draw", "d", "budget", "orders"),
    [
        (coins, 10, 500, [2, 2, 3, 3, 4, 4]),
        (paired, 30, 256, [2]),
        (paired, 100, 1024, [2, 3, 4, 5, 6] * 2),
    ],
)
def test_recovers_planted_games_exactly(draw, d, budget, orders, seed):
    rng = np.random.default_rng(seed)
    design = draw(d, budget, rng)
    values, terms = planted(design, orders, rng)
    model = exact_model(design, values + 3)
    assert as_dict(model) == pytest.approx(terms, abs=1e-10)
    assert model.intercept == pytest.approx(3)


@pytest.mark.parametrize(
    ("scale", "offset", "dtype"),
    [
        (1e-30, 0, float),
        (1e30, 0, float),
        (1, 1e9, float),
        (1, 0, np.float32),
        (1, 1e3, np.float32),
    ],
)
def test_scale_offset_and_rounding_change_nothing(scale, offset, dtype):
    rng = np.random.default_rng(0)
    design = paired(30, 512, rng)
    values, terms = planted(design, [2, 3, 5], rng)
    model = exact_model(design, (scale * values + offset).astype(dtype).astype(float))
    assert {term: w / scale for term, w in as_dict(model).items()} == pytest.approx(terms, abs=1e-4)


def test_selects_main_effects_when_players_outnumber_rows():
    design = paired(400, 300, np.random.default_rng(0))
    values = design[:, 7] - 2.0 * design[:, 300] + 1.5 * design[:, [1, 50, 399]].all(1)
    expected = {(7,): 1, (300,): -2, (1, 50, 399): 1.5}
    assert as_dict(exact_model(design, values)) == pytest.approx(expected)


NESTED = {
    "or": lambda z: z[:, :7].any(1),
    "and": lambda z: z[:, :9].all(1) + z[:, 3],
    "xor": lambda z: z[:, :4].sum(1) % 2,
    "product of sums": lambda z: (z[:, :9].reshape(-1, 3, 3) @ [1, 2, 0.7]).prod(1),
    "tree": lambda z: np.where(
        z[:, 0],
        np.where(z[:, 1], np.where(z[:, 2], 0.3, -1.1), np.where(z[:, 3], 2.4, 0.9)),
        np.where(z[:, 4], np.where(z[:, 1], -0.6, 1.7), np.where(z[:, 5], 0.1, 3.2)),
    ),
}


@pytest.mark.parametrize("name", NESTED)
def test_nested_families_are_right_on_every_coalition(name):
    design, everything = paired(12, 512, np.random.default_rng(0)), truth.coalitions(12)
    model = exact_model(design, NESTED[name](design).astype(float))
    np.testing.assert_allclose(predict(model, everything), NESTED[name](everything), atol=1e-9)
    assert np.abs(model.weights).min() > 0.01


@pytest.mark.parametrize("draw", [paired, coins])
def test_finds_terms_under_noise(draw):
    rng = np.random.default_rng(0)
    design = np.tile(draw(20, 300, rng), (2, 1))
    values, terms = planted(design, [2, 3, 4], rng)
    model = find_terms(design, values + rng.normal(0, 0.02, len(values)))
    assert set(as_dict(model)) == set(terms)
    errors = model.weights - [terms[term] for term in as_dict(model)]
    assert 0.5 < np.std(errors / model.std) < 1.5
    assert model.residual_std == pytest.approx(0.02, rel=0.1)
    assert not model.exact
    assert not model.dense


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize(("d", "budget"), [(4, 14), (12, 200), (60, 160), (200, 64)])
def test_additive_games_give_no_terms(d, budget, noise):
    for rng in map(np.random.default_rng, range(10)):
        design = paired(d, budget, rng)
        values = design @ rng.random(d) + rng.normal(0, noise, len(design))
        assert not as_dict(find_terms(design, values), 2)


def test_one_outlier_is_no_term():
    rng = np.random.default_rng(0)
    design = coins(10, 300, rng)
    values = design @ rng.random(10) + rng.normal(0, 0.01, 300)
    values[design.sum(1).argmax()] += 5
    assert not as_dict(find_terms(design, values), 2)


@pytest.mark.parametrize("needed", [26, 29, 30])
def test_a_rare_event_is_not_exact_and_gives_no_false_term(needed):
    design = paired(30, 128, np.random.default_rng(0))
    model = find_terms(design, design[:, :needed].all(1).astype(float))
    assert not model.exact
    assert set(as_dict(model, 2)) <= {tuple(range(needed))}


def test_players_that_the_design_cannot_tell_apart_are_not_exact():
    rng = np.random.default_rng(0)
    design = coins(10, 400, rng)
    design[:, 1] = design[:, 0]
    assert exact_model(design, planted(design, [2, 3], rng)[0]) is None


@pytest.mark.parametrize(
    ("voters", "budgets", "fewest_exact"),
    # So few coalitions can prove nothing about ten voters, though simple rules often fit them.
    [(4, [16, 32, 64, 128, 256], 20), (10, [2, 4, 16, 32, 64], 0)],
)
def test_a_model_called_exact_is_right_on_votes_and_small_budgets(voters, budgets, fewest_exact):
    everything, n_exact = truth.coalitions(10), 0
    for rng in map(np.random.default_rng, range(160)):
        design = rng.choice([paired, coins])(10, rng.choice(budgets), rng)
        votes = rng.integers(1, 6, 10) ** 3 * (rng.permutation(10) < voters)
        game = truth.table_game(1.0 * (everything @ votes > rng.uniform(0, votes.sum())))
        model = find_terms(design, game(design))
        assert np.isfinite(model.weights).all()
        if model.exact:
            n_exact += 1
            np.testing.assert_allclose(predict(model, everything), game(everything), atol=1e-9)
    assert n_exact >= fewest_exact


@pytest.mark.parametrize("noise", [0, 0.01])
def test_dense_and_noisy_games_are_refused_without_a_search(noise, monkeypatch):
    rng = np.random.default_rng(0)
    design = paired(30, 512, rng)
    values = design @ rng.normal(size=30)
    monkeypatch.delattr(models, "search")
    assert (
        exact_model(design, values + rng.normal(0, noise, 512) if noise else np.tanh(values / 4))
        is None
    )


def test_a_dense_game_gives_some_candidates_led_by_its_strong_term():
    rng = np.random.default_rng(0)
    design = paired(16, 512, rng)
    values = np.tanh(design @ rng.normal(size=(16, 8)) / 2).sum(1) + 5 * design[:, [2, 9]].all(1)
    model = find_terms(design, values)
    found = as_dict(model, 2)
    assert model.dense
    assert 10 <= len(found) <= 90
    assert max(found, key=lambda term: abs(found[term])) == (2, 9)


def test_a_large_design_is_searched_in_part_and_checked_in_full():
    design = truth.coalitions(14)
    values, terms = planted(design, [2, 5, 13], np.random.default_rng(0))
    assert as_dict(exact_model(design, values)) == pytest.approx(terms)


def test_finds_a_long_term_that_few_rows_hold():
    everything = truth.coalitions(14)
    design = np.vstack(
        [paired(14, 400, np.random.default_rng(0)), everything[everything.sum(1) == 12]]
    )
    model = find_terms(design, design[:, :12].all(1).astype(float))
    assert as_dict(model, 2) == pytest.approx({tuple(range(12)): 1})
