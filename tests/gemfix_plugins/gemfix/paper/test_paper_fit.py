import pickle

import numpy as np
import pytest
from scipy.optimize import minimize

import truth
from gemfix_plugins.gemfix.paper import PrintedMethod, draw_coalitions, listing


def fit_paper(design, outputs, **settings):
    return PrintedMethod(**settings).fit(design, outputs)


def sample(d, budget, seed=0, outputs=1):
    rng = np.random.default_rng(seed)
    design = draw_coalitions(d, budget, rng)
    return design, rng.normal(size=(len(design), outputs)) + design @ rng.normal(size=(d, 1))


def contains(design):
    """The paper's z: a column for every non-empty set."""
    sets = truth.coalitions(design.shape[1])[1:]
    return (design[:, None] >= sets).all(2).astype(float), sets


def primal(design, values, ridge):
    """Problem (10) over the intercept and all Möbius coefficients, by its KKT system."""
    z, sets = contains(design)
    z = np.c_[np.ones(len(z)), z]
    ends = [rows for rows in (~design.any(1), design.all(1)) if rows.any()]
    held = np.array([z[rows][0] for rows in ends]).reshape(len(ends), z.shape[1])
    curvature = z.T @ z + ridge * np.diag(np.r_[0, np.ones(len(sets))])
    system = np.block([[curvature, held.T], [held, np.zeros((len(ends),) * 2)]])
    solution = np.linalg.solve(system, np.r_[z.T @ values, [values[rows].mean() for rows in ends]])
    return solution[0], solution[1 : len(sets) + 1], sets


def printed_matrices(fit, design, values, ridge=1e-3):
    """Ω, Lemma 1's Γ, α and v, from the explicit z."""
    z, sets = contains(fit.coalitions)
    omega = z @ z.T + np.diag(ridge * ~fit.coalitions.all(1))
    gamma = (sets.T / sets.sum(1)) @ z.T
    rows = (fit.coalitions[:, None] == design).all(2).argmax(1)
    return omega, gamma, fit.dual / 2.0 ** fit.coalitions.sum(1), values[rows, 0] - values[0, 0]


@pytest.mark.parametrize(("d", "budget"), [(1, 2), (2, 3), (3, 8), (6, 2), (7, 61), (10, 500)])
def test_equals_the_primal_ridge_problem(d, budget):
    design, outputs = sample(d, budget, outputs=2)
    values, base, fits = fit_paper(design, outputs)
    for k in range(2):
        intercept, mobius, sets = primal(design, outputs[:, k], 1e-3)
        assert base[k] == pytest.approx(intercept, abs=1e-8)
        np.testing.assert_allclose(values[:, k], (mobius / sets.sum(1)) @ sets, atol=1e-8, rtol=0)
        expected = {tuple(np.flatnonzero(s)): m for s, m in zip(sets, mobius, strict=True)}
        listed = {term.players: term.value for term in fits[k].terms}
        assert listed == pytest.approx(
            {key: m for key, m in expected.items() if len(key) > 1 and abs(m) > 1e-3}, abs=1e-7
        )


@pytest.mark.parametrize("ends", [[], [False], [True, True], [False, False, True]])
def test_takes_repeats_and_missing_ends(ends):
    rng = np.random.default_rng(1)
    design = truth.coalitions(5)[rng.integers(1, 31, 40)]
    design = np.vstack([design, *(np.full(5, end) for end in ends)])
    outputs = rng.normal(size=(len(design), 1))
    values, base, _ = fit_paper(design, outputs, ridge=0.3)
    intercept, mobius, sets = primal(design, outputs[:, 0], 0.3)
    np.testing.assert_allclose(values[:, 0], (mobius / sets.sum(1)) @ sets, atol=1e-10)
    assert base[0] == pytest.approx(intercept)


def test_the_fitted_game_has_the_primal_indices():
    design, outputs = sample(6, 30)
    fit = pickle.loads(pickle.dumps(fit_paper(design, outputs)[2][0]))
    table = contains(truth.coalitions(6))[0] @ primal(design, outputs[:, 0], 1e-3)[1]
    for index in ("mobius", "shapley", "banzhaf"):
        for players in ([2], [0, 5], [1, 2, 4]):
            expected = truth.interaction(table, players, index)
            assert fit.game.index(players, index) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(("d", "budget", "strength"), [(5, 20, 0.5), (8, 120, 2.0), (10, 300, 1.0)])
def test_the_interaction_penalty_meets_the_lasso_conditions(d, budget, strength):
    design, outputs = sample(d, budget)
    fit = fit_paper(design, outputs, penalty="interactions", strength=strength)[2][0]
    omega, _, alpha, target = printed_matrices(fit, design, outputs)
    slope = omega @ (target - omega @ alpha) / strength
    assert 0 < np.count_nonzero(alpha) < len(alpha)
    assert np.abs(slope).max() < 1 + 1e-6
    np.testing.assert_allclose(slope[alpha != 0], np.sign(alpha[alpha != 0]), atol=1e-6)


@pytest.mark.parametrize(("d", "budget", "strength"), [(5, 20, 2.0), (9, 120, 5.0), (9, 6, 1.0)])
def test_the_shapley_penalty_closes_the_duality_gap(d, budget, strength):
    design, outputs = sample(d, budget)
    values, _, (fit,) = fit_paper(design, outputs, penalty="shapley", strength=strength)
    omega, gamma, alpha, target = printed_matrices(fit, design, outputs)
    reached = np.sum((omega @ alpha - target) ** 2) / 2 + strength * np.abs(gamma @ alpha).sum()
    influence = np.linalg.solve(omega, gamma.T)
    dual = minimize(
        lambda u: np.sum((target - influence @ u) ** 2) / 2,
        np.zeros(d),
        bounds=[(-strength, strength)] * d,
        tol=1e-14,
    )
    assert reached == pytest.approx(target @ target / 2 - dual.fun, rel=1e-6)
    np.testing.assert_allclose(values[:, 0], gamma @ alpha, atol=1e-10)
    assert np.abs(values).min() < 1e-9


@pytest.mark.parametrize("penalty", [None, "interactions", "shapley"])
def test_stays_finite_with_thousands_of_players(penalty):
    design, outputs = sample(3000, 40)
    values, base, (fit,) = fit_paper(design, outputs, penalty=penalty, strength=1e-9)
    assert values.sum() + base[0] == pytest.approx(outputs[design.all(1)][0, 0], abs=1e-5)
    assert fit.game.index([7], "shapley") == pytest.approx(values[7, 0], abs=1e-9)
    assert np.isfinite([term.value for term in fit.terms]).all()


def test_the_cap_keeps_the_largest_terms():
    design, outputs = sample(11, 100)
    _, coefficients, sets = primal(design, outputs[:, 0], PrintedMethod.ridge)
    sizes = np.sort(np.abs(coefficients[sets.sum(1) > 1]))[::-1]
    assert sizes[listing.MAX_TERMS] > 1e-6
    capped = fit_paper(design, outputs, threshold=1e-6)[2][0].terms
    np.testing.assert_allclose(
        [abs(term.value) for term in capped], sizes[: listing.MAX_TERMS], atol=1e-7
    )


def test_the_search_ends_among_exponentially_many_terms():
    design = np.array([np.zeros(60, bool), np.ones(60, bool)])
    outputs = np.array([[0], [2.0**60]])
    assert len(fit_paper(design, outputs)[2][0].terms) == listing.MAX_TERMS
    assert fit_paper(design, outputs, time_limit=0)[2][0].terms == []


@pytest.mark.parametrize(("d", "budget"), [(1, 2), (4, 15), (4, 99), (30, 2), (30, 513)])
def test_draws_distinct_coalitions_with_both_ends(d, budget):
    design = draw_coalitions(d, budget, np.random.default_rng(0))
    assert len(np.unique(design, axis=0)) == len(design) == min(2**d, budget - budget % 2)
    assert {0, d} <= set(design.sum(1))


def test_sizes_follow_the_shapley_kernel():
    counts = np.bincount(draw_coalitions(200, 1000, np.random.default_rng(0)).sum(1))
    mass = 1 / (np.arange(1, 200) * np.arange(199, 0, -1))
    np.testing.assert_allclose(counts[1:-1], 998 * mass / mass.sum(), atol=2)


@pytest.mark.parametrize("setting", [{"ridge": -1}, {"penalty": "l1"}, {"threshold": np.nan}])
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        fit_paper(*sample(3, 6), **setting)
