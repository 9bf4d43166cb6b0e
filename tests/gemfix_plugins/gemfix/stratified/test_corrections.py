"""Each correction of the stratified estimator, on a model that needs it."""

import numpy as np
import pytest

import gemfix_plugins as gf
import truth
from gemfix_plugins.gemfix.stratified import exact, tuning
from hosted import explain_row


def explain(model, row, background, **settings):
    return explain_row(model, background, row, gf.GemFix(**settings))


def table_of(model, row, background):
    masks = truth.coalitions(len(row))
    return np.mean([model(np.where(masks, row, each)) for each in background], axis=0)


def shapley(model, row, background):
    return truth.shapley(lambda _: table_of(model, row, background), len(row))


def mobius(model, row, background, players):
    masks = np.zeros((2 ** len(players), len(row)), bool)
    masks[:, players] = truth.coalitions(len(players))
    table = truth.tabular_game(model, row, background)(masks)
    return truth.interaction(table, range(len(players)), "mobius")


def normal(seed, d, count):
    rng = np.random.default_rng(seed)
    return rng.normal(size=d), rng.normal(size=(count, d))


def waves(d, size=1.0):
    """A dense model, a sum of cosines, and its exact index of any one or two players."""
    frequencies = np.random.default_rng(d).normal(size=(4, d)) * size / np.arange(2, d + 2)

    def index(row, background, order):
        own, other = (np.exp(1j * x[..., None, :] * frequencies) for x in (row, background))
        total = 0
        for node, weight in zip(*np.polynomial.legendre.leggauss(8), strict=True):
            levels = other + (node + 1) / 2 * (own - other)
            slopes, products = (own - other) / levels, weight / 2 * levels.prod(-1)
            if order == 1:
                total += np.einsum("gk,gkj->j", products, slopes).real
            else:
                total += np.einsum("gk,gki,gkj->ij", products, slopes, slopes).real
        return total / len(background)

    return lambda x: np.cos(x @ frequencies.T).sum(1), index


def test_other_strata_help_with_fewer_pairs_than_players():
    model, index = waves(60)
    cases = [normal(seed, 60, 100) for seed in range(4)]
    found = [explain(lambda x: model(x) + x.sum(1), *case, budget=64).values for case in cases]
    truths = [index(row, rows, 1) + row - rows.mean(0) for row, rows in cases]
    assert truth.relative_error(np.array(found), np.array(truths)) < 0.03  # 0.16 without them


def test_noisy_pairs_are_shrunk_by_their_players_relevance():
    model, index = waves(60, 2)
    off_diagonal, errors = ~np.eye(60, dtype=bool), []
    for seed in range(4):
        row, background = normal(seed, 60, 60)
        found = 2 * explain(model, row, background, budget=64).pairwise[off_diagonal]
        errors.append(truth.relative_error(found, index(row, background, 2)[off_diagonal]))
    assert np.mean(errors) < 0.8  # 0.92 if their control variate is not damped


def test_rows_that_share_most_cells_with_the_example_are_enumerated():
    rng, calls = np.random.default_rng(0), []
    row, background = normal(0, 12, 40)
    background = np.where(
        rng.random((40, 12)).argsort(1) < rng.integers(8, size=(40, 1)), background, row
    )
    model, _ = waves(12, 4)
    table = table_of(model, row, background)
    result = explain(lambda x: (calls.append(len(x)), model(x))[1], row, background, budget=200)
    np.testing.assert_allclose(result.values, truth.shapley(lambda _: table, 12), atol=1e-9)
    assert sum(calls) - result.context.setup_rows < 40 * 64
    assert 2 * result.pairwise[0, 1] == pytest.approx(truth.interaction(table, [0, 1]))
    assert result.banzhaf_interaction([0, 1, 2]) == pytest.approx(
        truth.interaction(table, [0, 1, 2], "banzhaf")
    )
    assert len(result.interactions) >= 10
    for players, value in result.interactions.items():
        assert value == pytest.approx(truth.interaction(table, players, "mobius"))


@pytest.mark.parametrize("shared", [0.0, 0.35])
@pytest.mark.parametrize("corrected", [tuning.CORRECTED_CELLS, 12 * 20])
def test_one_fit_gives_values_pairs_and_terms_also_from_a_file(
    shared, corrected, tmp_path, monkeypatch
):
    monkeypatch.setattr(tuning, "CORRECTED_CELLS", corrected)
    row, background = normal(1, 12, 40)
    background = np.where(np.random.default_rng(1).random((40, 12)) < shared, row, background)
    model, _ = waves(12, 3)
    both = explain(lambda x: np.c_[model(x), 1 - 3 * model(x)], row, background, budget=200)
    both.save(tmp_path / "saved")
    result = both.output(1)
    assert len(result.interactions) >= 3
    for each in (result, gf.load(tmp_path / "saved").output(1)):
        np.testing.assert_allclose(
            [each.shapley_interaction([i]) for i in range(12)], result.values
        )
        np.testing.assert_allclose(each.pairwise, -3 * both.output(0).pairwise, atol=1e-9)
        for players, value in result.interactions.items():
            assert each.mobius(players) == pytest.approx(value)


def rule(x):
    return 100.0 * (x[:, :3] > 0).all(1) * (x[:, 3:6] < 0).all(1) + x[:, -1]


def vote(x):
    return 1.0 * ((x > 0) @ np.arange(1, 13) > 39)


def rare_event(x):
    return (x[:, :6] > 0.5).all(1) + 0.01 * np.tanh(x.sum(1))


@pytest.mark.parametrize("model", [rule, vote, rare_event, waves(12, 3)[0]])
def test_intervals_cover(model):
    covered = []
    for seed in range(30):
        row, background = normal(seed, 12, 24)
        result = explain(model, np.abs(row), background, budget=(64, 128, 256)[seed % 3], seed=seed)
        covered += [
            np.abs(result.values - shapley(model, np.abs(row), background)) <= 1.96 * result.std
        ]
    assert 0.88 < np.mean(covered) < 1


def test_an_exact_fit_allows_for_the_rule_that_some_strata_have_not_met():
    for seed in range(20):
        row, background = normal(seed, 12, 40)
        result = explain(rule, np.abs(row), background, budget=256, seed=seed)
        assert (
            np.abs(result.values - shapley(rule, np.abs(row), background)) < 5 * result.std
        ).all()


def test_a_line_claims_rounding_only_if_a_rule_would_have_shown():
    row, background = normal(0, 12, 20)
    few, many = (explain(lambda x: x.sum(1), row, background, budget=n) for n in (48, 512))
    np.testing.assert_allclose(few.values, row - background.mean(0))
    assert few.std.min() > 1e-3
    assert many.std.max() < 1e-5


def test_terms_are_found_where_they_differ_from_row_to_row():
    dense, _ = waves(20)
    planted = [(1, 7), (3, 9, 15), (4, 12, 18)]

    def model(x):
        return sum(x[:, players].prod(1) for players in planted) + 0.3 * dense(x)

    found = []
    for seed in range(12):
        background = normal(seed, 20, 100)[1]
        row = np.full(20, 0.8)
        listed = explain(model, row, background, budget=256).interactions
        clear = [term for term in planted if abs(mobius(model, row, background, term)) > 0.15]
        found += [term in listed for term in clear]
    assert len(found) >= 24 and np.mean(found) > 0.9


def test_a_trend_in_size_is_not_listed_as_terms():
    row, background = np.full(40, 2.0), normal(0, 40, 100)[1]

    def model(x):
        return np.tanh(x.mean(1)) + 0.02 * x[:, 0] * x[:, 1]

    terms = [
        t
        for s in range(4)
        for t in explain(model, row, background, budget=256, seed=s).interactions.terms
    ]
    assert sum(term.players == (0, 1) for term in terms) == 4
    wrong = [abs(t.value - mobius(model, row, background, t.players)) > 3 * t.std for t in terms]
    assert sum(wrong) <= 1


def test_many_background_rows_lower_the_default_budget():
    model, _ = waves(12)
    spent = [explain(model, *normal(0, 12, count)).evaluations for count in (20, 100)]
    assert spent == [512 + 4 * 12, 144 + 12 // 2]


def test_stages_and_repeats_keep_lowering_the_error():
    row, background = normal(0, 24, 16)
    model, index = waves(24, 4)
    truths = index(row, background, 1)
    once, repeated = (explain(model, row, background, budget=n) for n in (512, 4100))
    staged = explain(model, row, background, budget=4100, tolerance=1e-9)
    errors = [truth.relative_error(r.values, truths) for r in (once, repeated, staged)]
    assert max(errors[1:]) < errors[0] / 2
    assert 4000 < staged.evaluations <= 4100
    assert (np.abs(staged.values - truths) < 4 * staged.std).all()


def test_rows_that_differ_in_one_cell_need_no_design():
    row, background = np.zeros(30), np.vstack([np.eye(30), np.zeros((20, 30))])
    result = explain(lambda x: np.exp(x @ np.arange(30) / 30), row, background)
    np.testing.assert_allclose(result.values, (1 - np.exp(np.arange(30) / 30)) / 50, atol=1e-12)
    np.testing.assert_allclose(result.pairwise, np.diag(result.values), atol=1e-12)
    assert result.evaluations <= 4
    assert not result.interactions


def test_an_output_that_rarely_parts_from_another_is_solved_by_itself():
    row, background = normal(0, 12, 100)
    background[7, 0] = 50
    dense, _ = waves(12)

    def model(x):
        return np.c_[dense(x), dense(x) + (x[:, 0] == 50) * (x[:, 1:] == row[1:]).all(1)]

    result = explain(model, row, background, budget=512)
    assert result.values[0, 1] - result.values[0, 0] == pytest.approx(-1 / 1200, rel=0.3)


@pytest.mark.parametrize("model", [waves(20, 4)[0], lambda x: np.round(50 * waves(20, 4)[0](x))])
def test_no_search_runs_on_a_dense_model(model, monkeypatch):
    searches = []
    monkeypatch.setattr(exact, "exact_model", lambda *given: searches.append(given))
    explain(model, *normal(0, 20, 20), budget=256)
    assert not searches
    explain(lambda x: x[:, :3].prod(1), *normal(0, 20, 20), budget=256)
    assert searches


def test_intervals_cover_a_dominant_player_with_fewer_pairs_than_players():
    sizes, scores = 1 / np.arange(1, 61), []
    for seed in range(30):
        row, background = normal(seed, 60, 100)
        result = explain(lambda x: np.cos(3 * x) @ sizes, row, background, budget=64, seed=seed)
        truths = (np.cos(3 * row) - np.cos(3 * background).mean(0)) * sizes
        scores.append((result.values - truths) / result.std)
    assert np.mean(np.abs(scores)[:, :2] < 1.96) > 0.85
    assert 0.7 < np.sqrt(np.mean(np.square(scores))) < 1.15


def test_terms_allow_for_effects_that_grow_with_the_coalition():
    def model(x):
        return np.exp(x @ (1 / np.arange(2, 32)))

    row, covered = np.full(30, 0.5), []
    for seed in range(3):
        background = normal(seed, 30, 100)[1] / 4
        for players, value, std in explain(model, row, background, budget=512).interactions.terms:
            covered.append(abs(value - mobius(model, row, background, players)) < 1.96 * std)
    assert len(covered) > 15
    assert np.mean(covered) > 0.7


def test_a_long_term_claims_rounding_only_if_each_stratum_would_have_met_a_rule_as_long():
    row, background = np.ones(12), -np.abs(normal(0, 12, 40)[1])
    few, many = (
        explain(lambda x: x[:, -1] + (x[:, :6] > 0).all(1), row, background, budget=budget)
        for budget in (256, 1024)
    )
    np.testing.assert_allclose(few.values[:6], 1 / 6)
    assert few.std.min() > 1e-3
    assert many.std.max() < 1e-5
