"""Backgrounds with too many rows for each to have a design of its own, against enumeration."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import gemfix_plugins as gf
import truth
from hosted import explain_row, explain_rows
from watched import Metered

D = 8
RNG = np.random.default_rng(0)
BACKGROUND = np.c_[RNG.normal(size=(1500, D - 2)), RNG.random((1500, 2)) < 0.15]
ROWS = np.c_[RNG.normal(size=(40, D - 2)), RNG.random((40, 2)) < 0.5]
ROW = np.array([1.5, 1.5, -1, 0.5, 1, 2, 0, 1])
PAIRS = list(combinations(range(D), 2))


def model(x):
    return np.tanh(x[:, 2:].sum(1)) + x[:, 0] * x[:, 1] + x[:, 3] * x[:, 7]


def table_of(function, row, background=BACKGROUND):
    return truth.tabular_game(function, row, background)(truth.coalitions(len(row)))


@pytest.fixture(scope="module")
def table():
    return table_of(model, ROW)


@pytest.fixture(scope="module")
def seeded():
    results = [explain_row(model, BACKGROUND, ROW, seed=seed) for seed in range(40)]
    assert results[0].context.route.startswith("pooled")
    return results


def assert_honest(estimates, stds, exact):
    errors = np.array(estimates) - exact
    assert np.mean(np.abs(errors) <= 1.96 * np.array(stds)) > 0.88
    assert np.linalg.norm(stds) < 1.5 * np.linalg.norm(errors)


def test_values_are_unbiased_and_their_intervals_cover(seeded, table):
    exact, values = truth.shapley(truth.table_game(table), D), [r.values for r in seeded]
    assert truth.relative_error(values[0], exact) < 0.04
    assert truth.relative_error(np.mean(values, axis=0), exact) < 0.01
    assert_honest(values, [result.std for result in seeded], exact)
    assert_allclose([result.prediction for result in seeded], table[-1])
    assert_allclose([result.base_value for result in seeded], table[0])


def test_pairs_are_close_and_their_intervals_cover(seeded, table):
    exact, upper = [truth.interaction(table, pair) / 2 for pair in PAIRS], np.triu_indices(D, 1)
    pairs = [result.pairwise[upper] for result in seeded]
    assert truth.relative_error(pairs[0], exact) < 0.15
    assert_honest(pairs, [result.pairwise_std[upper] for result in seeded], exact)


def test_a_strong_term_is_listed_and_listed_terms_are_within_their_bars(seeded, table):
    terms = [term for result in seeded for term in result.fits[0].terms]
    assert sum(term.players == (0, 1) for term in terms) == len(seeded)
    scores = [(value - truth.interaction(table, s, "mobius")) / std for s, value, std in terms]
    assert np.mean(np.abs(scores) <= 1.96) > 0.85


def test_the_default_takes_about_a_third_of_shaps_model_rows():
    metered = Metered(model)
    explain_rows(metered, BACKGROUND, ROWS)
    assert metered.spent() / len(ROWS) < 500 * 100 / 3


def test_every_row_is_used_until_the_budget_has_no_pair_for_each():
    assert "sample" not in explain_row(model, BACKGROUND, ROW).context.background
    assert "sample" in explain_row(model, BACKGROUND, ROW, gf.GemFix(budget=12)).context.background


def test_a_small_budget_still_answers(table):
    exact = truth.shapley(truth.table_game(table), D)
    results = [
        explain_row(model, BACKGROUND, ROW, gf.GemFix(budget=8, seed=seed)) for seed in range(20)
    ]
    assert np.mean([truth.relative_error(result.values, exact) for result in results]) < 0.15
    assert np.mean([np.abs(r.values - exact) <= 1.96 * r.std for r in results]) > 0.85


@pytest.mark.parametrize("count", [60, 300, 1500])
def test_a_row_does_not_depend_on_its_batch(count):
    together = explain_rows(model, BACKGROUND[:count], ROWS, gf.GemFix(budget=100))
    for at in (0, 17, 39):
        alone = explain_row(model, BACKGROUND[:count], ROWS[at], gf.GemFix(budget=100))
        for field in ("values", "std", "pairwise"):
            assert_allclose(getattr(together[at], field), getattr(alone, field), atol=1e-5)


@pytest.mark.parametrize(
    ("effects", "tolerance"), [(lambda x: x * np.arange(D), 1e-5), (lambda x: np.sin(2 * x), 0.01)]
)
def test_additive_models_are_nearly_exact(effects, tolerance):
    values = explain_rows(lambda x: effects(x).sum(1), BACKGROUND, ROWS).values
    assert truth.relative_error(values, effects(ROWS) - effects(BACKGROUND).mean(0)) < tolerance


def test_the_loss_is_drawn_again_by_another_seed():
    y = model(ROWS)
    first, second = (
        gf.GemFix(seed=seed).explain_loss(model, ROWS, y, background=BACKGROUND).values
        for seed in (1, 2)
    )
    assert 0 < truth.relative_error(first, second) < 0.3


def test_a_saved_row_is_small_and_whole(tmp_path):
    X = np.random.default_rng(1).normal(size=(2010, 20))
    rows = explain_rows(lambda x: expit(x.sum(1) / 3) + x[:, 0] * x[:, 1], X[10:], X[:10])
    rows.save(tmp_path / "rows")
    assert (tmp_path / "rows").stat().st_size < 150_000 * len(rows)
    for loaded, row in zip(gf.load(tmp_path / "rows"), rows, strict=True):
        for field in ("values", "std", "error_draws", "pairwise", "pairwise_std"):
            assert_allclose(getattr(loaded, field), getattr(row, field), atol=1e-6)
        assert dict(loaded.interactions) == dict(row.interactions)
        assert loaded.mobius((2, 3, 4)) == pytest.approx(row.mobius((2, 3, 4)), abs=1e-6)


def test_terms_allow_for_the_bias_that_many_small_designs_share():
    def rule(x):
        return 3.0 * (x[:, :3] > 0).all(1) + np.sin(x[:, 3:]).sum(1)

    scores = []
    for seed in range(12):
        background = np.random.default_rng(seed).normal(size=(600, 6))
        table, result = (
            table_of(rule, np.ones(6), background),
            explain_row(rule, background, np.ones(6)),
        )
        assert result.context.route.startswith("stratified")
        terms = result.fits[0].terms
        scores += [(value - truth.interaction(table, s, "mobius")) / std for s, value, std in terms]
    assert len(scores) >= 36
    assert np.mean(np.abs(scores) <= 1.96) > 0.75


@pytest.mark.parametrize(("count", "budget"), [(500, None), (2000, 500)])
def test_pairs_lose_the_bias_that_many_small_designs_share(count, budget):
    background, upper = np.random.default_rng(0).normal(size=(count, 9)), np.triu_indices(9, 1)
    exact = np.zeros(36)
    exact[0] = np.mean((2 - background[:, 0]) * (2 - background[:, 1])) / 2
    results = [
        explain_row(
            lambda x: x[:, 0] * x[:, 1] + x[:, 3],
            background,
            np.full(9, 2.0),
            gf.GemFix(budget=budget, seed=seed),
        )
        for seed in range(6)
    ]
    assert results[0].context.route.startswith("stratified")
    assert_honest(
        [r.pairwise[upper] for r in results], [r.pairwise_std[upper] for r in results], exact
    )


def test_one_outlying_cell_does_not_swamp_the_bars():
    background = BACKGROUND.copy()
    background[7, :2] = 999, 1
    exact = truth.shapley(truth.tabular_game(model, ROW, background), D)
    results = [explain_row(model, background, ROW, seed=seed) for seed in range(20)]
    assert np.mean([np.abs(r.values - exact) <= 1.96 * r.std for r in results]) > 0.88
    assert np.median([result.std for result in results]) < 0.04


def test_a_heavy_row_gets_its_share_of_the_budget():
    background, weights = BACKGROUND[:400], np.r_[1200, np.ones(399)]

    def game(masks):
        return [np.average(model(np.where(m, ROW, background)), weights=weights) for m in masks]

    exact, weighted = truth.shapley(game, D), gf.Background(background, weights)
    results = [explain_row(model, weighted, ROW, seed=seed) for seed in range(20)]
    assert np.mean([truth.relative_error(result.values, exact) for result in results]) < 0.02
    assert_honest([r.values for r in results], [r.std for r in results], exact)


@pytest.mark.parametrize(("unit", "last"), [("ns", "2262-04-11"), ("s", "9999-12-31")])
def test_dates_may_have_a_far_placeholder(unit, last):
    days = np.arange("1960-01-01", 1500, dtype="M8[D]")
    days[5] = last
    frame = pd.DataFrame(BACKGROUND[:, :3]).assign(day=days.astype(f"M8[{unit}]"))
    values = explain_rows(lambda x: x[0].to_numpy(), frame, frame[:1]).values[0]
    assert_allclose(values, [frame[0][0] - frame[0].mean(), 0, 0, 0], atol=1e-5)
