from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import shap
from scipy.special import expit

import gemfix_plugins as gf
import truth
from gemfix_plugins.results import Results
from gemfix_plugins.results.errors import FitErrors, Kernel, definition
from gemfix_plugins.results.indices import rule_for
from hosted import explain_row, explain_rows
from planted import planted_result

D = 11


def network(seed, width=D):
    rng = np.random.default_rng(seed)
    first, second = rng.normal(size=(width, 8)) / 2, rng.normal(size=8)
    return lambda x: expit(np.maximum(x @ first, 0) @ second / 2)


def scores(result, exact, index, order):
    found, true = (r.interaction_index(index, order, min_order=order) for r in (result, exact))
    return [(term.value - true[term.players]) / term.std for term in found.terms]


@pytest.mark.parametrize("index", ["k-SII", "STII", "FBII"])
@pytest.mark.parametrize("order", [1, 2, 3])
def test_variances_are_those_of_the_dense_posterior(index, order):
    rng, masks = np.random.default_rng(0), truth.coalitions(6)
    kernel = Kernel(rng.uniform(0.1, 0.6, 6), rng.random(6), rng.uniform(0.01, 0.1, 7))
    seen, sets = rng.permutation(64)[:25], np.array(list(combinations(range(6), order)))
    rule, gram = rule_for(index, order, 3, 6), kernel.gram(masks)
    left = gram - gram[:, seen] @ np.linalg.solve(gram[np.ix_(seen, seen)], gram[seen])
    weights = definition(masks, sets, rule)
    errors = FitErrors(1.0, masks[seen], **vars(kernel), importance=np.ones(6), scale=1.0)
    found = errors.variances(sets, rule, np.zeros(len(sets))).unseen
    np.testing.assert_allclose(found, np.diag(weights @ left @ weights.T), rtol=1e-4)


@pytest.mark.parametrize(("n_background", "width"), [(1, D), (20, D), (700, 7)])
def test_intervals_cover_and_are_not_much_too_wide(n_background, width):
    """With 700 rows every coalition is evaluated, so the error is all from sampling them."""
    pairs, triples = [], []
    for seed in range(8):
        model, X = network(seed, width), np.random.default_rng(seed).normal(size=(701, width))
        background = X[1 : 1 + n_background]
        whole = shap.maskers.Independent(background, max_samples=n_background)
        result = explain_row(model, background, X[0], max_evals=128, seed=seed)
        exact = explain_row(model, whole, X[0], max_evals=2**width)
        pairs += scores(result, exact, "k-SII", 2)
        triples += scores(result, exact, "FSII", 3)
    for found in (pairs, triples):
        assert np.mean(np.abs(found) < 1.96) > 0.88
        assert np.quantile(np.abs(found), 0.95) > 0.6


def test_noise_has_error_bars_and_does_not_swell_a_mean_over_rows():
    rng = np.random.default_rng(0)
    masks = np.repeat(truth.coalitions(6), 3, axis=0)
    values = masks.sum(1) + 2.0 * masks[:, 0] * masks[:, 1] + rng.normal(size=(60, len(masks)))
    rows = Results([gf.GemFix().explain_samples(masks, own) for own in values])
    null, std = (2 * rows.stacked(field)[:, 2, 3] for field in ("pairwise", "pairwise_std"))
    assert null.std() == pytest.approx(std.mean(), rel=0.25)
    table = rows.interaction_index(min_order=2)
    assert table["lower"][0] < 2 < table["upper"][0]
    assert table["mean_abs"][1:].mean() < 0.2 * np.abs(null).mean()
    assert (table["lower"][1:] == 0).mean() > 0.8


def test_a_mean_over_many_rows_keeps_strong_pairs_and_swells_no_weak_one():
    X = np.random.default_rng(0).normal(size=(60, D))
    rough, exact = (explain_rows(network(0), X[40:], X[:40], max_evals=n) for n in (64, 2**D))
    table, truths = (r.interaction_index(min_order=2).set_index("term") for r in (rough, exact))
    true = truths["mean_abs"][table.index]
    assert table["mean_abs"][:5].sum() == pytest.approx(true[:5].sum(), rel=0.15)
    assert table["mean_abs"][-20:].sum() < true[-20:].sum()
    assert ((table["lower"] < true) & (true < table["upper"])).mean() > 0.9


def test_pairwise_std_is_laid_out_as_pairwise():
    result = gf.GemFix(budget=100).explain_game(lambda z: np.c_[network(0)(z), network(1)(z)], D)
    index = result.output(1).interaction_index()
    assert result.pairwise_std.shape == result.pairwise.shape
    assert result.pairwise_std[3, 0, 1] == pytest.approx(index.term((0, 3)).std / 2)
    assert result.pairwise[4, 4, 1] == pytest.approx(index[(4,)])
    assert result.pairwise_std[4, 4, 1] == pytest.approx(index.term((4,)).std)
    assert gf.GBEx().explain_game(lambda z: z.sum(1), 4).pairwise_std is None


@pytest.mark.parametrize("n_background", [1, 20])
def test_files_keep_error_bars_and_explained(n_background, tmp_path):
    X = np.random.default_rng(0).normal(size=(21, D))
    result = explain_row(network(0), X[-n_background:], X[0], max_evals=100)
    result.save(tmp_path / "r")
    loaded = gf.load(tmp_path / "r")
    np.testing.assert_allclose(loaded.pairwise_std, result.pairwise_std, rtol=1e-5)
    first, second = (r.interaction_index("STII", 3).to_frame() for r in (result, loaded))
    np.testing.assert_allclose(first[["value", "std"]], second[["value", "std"]], 1e-5, 1e-9)
    assert loaded.interactions.explained == pytest.approx(result.interactions.explained)


def test_a_file_without_errors_gives_every_index_and_no_error_bar():
    loaded = gf.load(Path(__file__).parent / "files" / "version1.gemfix")
    result = replace((loaded[0] if isinstance(loaded, Results) else loaded).output(0), exact=False)
    index = result.interaction_index("FSII", 2)
    assert sum(index.values()) == pytest.approx(result.values.sum())
    assert result.pairwise_std is None and index.to_frame()["std"].isna().all()


def dense_share(table, terms):
    """By weighted least squares on every coalition, with each size weighing the same."""
    masks = truth.coalitions(len(table).bit_length() - 1)
    roots = np.bincount(masks.sum(1))[masks.sum(1)] ** -0.5
    listed = sum(value * masks[:, list(key)].all(1) for key, value in terms.items())
    design, targets = np.c_[masks, np.ones(len(masks))], np.c_[table - listed, table]
    left, whole = np.linalg.lstsq(design * roots[:, None], targets * roots[:, None])[1]
    return 1 - left / whole


def test_explained_is_the_share_of_non_additive_variance():
    terms, unlisted = {(0, 1): 3.0, (2, 3, 4): -2.0}, {(5, 6): 1.5, (1, 7): -1.0, (0, 2, 5): 1.0}
    result = planted_result(np.arange(8.0), terms, unlisted=unlisted)
    expected = dense_share(result.fits[0].game.at(truth.coalitions(8)), terms)
    assert result.interactions.explained == pytest.approx(expected, abs=0.05)
    assert "explain" in repr(result.interactions) and not result.graph.graph["describes"]


@pytest.mark.parametrize(
    ("game", "describes", "additive"),
    [
        (lambda z: z @ np.arange(14.0), True, True),
        (lambda z: z @ np.arange(14.0) + z[:, 0] * z[:, 5], True, False),
        (lambda z: z[:, :7].any(1), False, False),
        (lambda z: np.sin(z @ np.arange(14.0) ** 2.1), False, False),
    ],
    ids=["additive", "sparse", "redundant", "rough"],
)
def test_only_an_additive_game_is_called_so(game, describes, additive):
    coverage = gf.GemFix(budget=2048).explain_game(game, 14).interactions.coverage
    assert (coverage.describes, coverage.additive) == (describes, additive)
