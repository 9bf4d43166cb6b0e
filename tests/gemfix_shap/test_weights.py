import io

import numpy as np
import pandas as pd
import pytest
import shap
from scipy import sparse

import gemfix_plugins as gf
from truth import relative_error, shapley

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(3, 5))


def model(x):
    x = x.toarray() if sparse.issparse(x) else np.asarray(x)
    return np.tanh(x[:, 0] + x[:, 1] * x[:, 2]) + x[:, 3] * x[:, 4]


def quadratic(x):
    return 2 * x[:, 0] + x[:, 1] * x[:, 2] - x[:, 3]


def exact(function, row, background, weights, link=lambda mean: mean):
    def game(masks):
        mixed = (np.where(mask, row, background) for mask in masks)
        return [link(np.average(function(x), 0, weights)) for x in mixed]

    return shapley(game, len(row))


def skewed(count, kind, seed=1):
    """Rows whose weights follow their cells, so that leaving the weights out shows."""
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(count, 5))
    weights = np.ceil(np.exp(table[:, 0] / 2 + table[:, 3] / 2 + table[:, 2] / 2))
    if kind == "a few heavy rows":
        weights[:3] = weights.sum() // 3
    if kind == "geometric":
        weights = 0.9 ** table[:, 3].argsort().argsort()
    return table, weights


@pytest.mark.parametrize("algorithm", ["gemfix", "gbex"])
@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, sparse.csr_matrix])
def test_weights_equal_the_same_rows_repeated(algorithm, container):
    table, counts = RNG.normal(size=(6, 5)), np.array([1, 4, 0, 2, 9, 1])
    weighted, repeated = (
        shap.Explainer(model, background, algorithm=algorithm)(container(ROWS))
        for background in (
            gf.Background(container(table), weights=counts / 7),
            container(table.repeat(counts, 0)),
        )
    )
    np.testing.assert_allclose(weighted.values, repeated.values, atol=1e-9)
    np.testing.assert_allclose(weighted.base_values, repeated.base_values)
    assert weighted.result[0].context.background == "the weighted mean over 5 rows"


def test_strata_carry_their_weights():
    rng = np.random.default_rng(2)
    table, row, weights = rng.normal(size=(40, 12)), rng.normal(size=12), rng.random(40) ** 4
    slopes = rng.normal(size=12) / 3

    def smooth(x):
        return np.tanh(x @ slopes)

    explainer = shap.Explainer(smooth, gf.Background(table, weights), algorithm="gemfix")
    e, truth = explainer(row, max_evals=256), exact(smooth, row, table, weights)
    assert relative_error(e.values, truth) < 0.02
    assert relative_error(exact(smooth, row, table, None), truth) > 0.1


@pytest.mark.parametrize("kind", ["survey", "a few heavy rows", "geometric"])
@pytest.mark.parametrize("count", [150, 5000])
def test_a_sampled_background_keeps_its_weights(count, kind):
    table, weights = skewed(count, kind)
    e = shap.Explainer(model, gf.Background(table, weights), algorithm="gemfix")(ROWS)
    truth = np.array([exact(model, row, table, weights) for row in ROWS])
    np.testing.assert_allclose(e.base_values, np.average(model(table), 0, weights))
    assert relative_error(e.values, truth) < 0.06  # the same rows repeated average 0.02 to 0.04
    assert (np.abs(e.values - truth) <= 4 * e.error_std + 1e-9).all()


@pytest.mark.parametrize("kind", ["survey", "a few heavy rows"])
def test_an_additive_model_is_nearly_exact_under_weights(kind):
    table, weights = skewed(3000, kind)
    explainer = shap.Explainer(
        lambda x: np.sin(x).sum(1), gf.Background(table, weights), algorithm="gemfix"
    )
    truth = np.sin(ROWS) - np.average(np.sin(table), 0, weights)
    np.testing.assert_allclose(explainer(ROWS).values, truth, atol=5e-4)


def test_a_rare_event_under_weights_is_found():
    table, weights = skewed(30_000, "survey")

    def rare(x):
        return (x[:, 0] + x[:, 1] + x[:, 2] < -3) * 1.0

    row = np.array([1.0, 1, -0.5, 0, 0])
    background, truth = gf.Background(table, weights), exact(rare, row, table, weights)
    each = [shap.Explainer(rare, background, algorithm="gemfix", seed=s)(row) for s in range(8)]
    assert np.median([relative_error(e.values, truth) for e in each]) < 0.15


def test_the_link_is_of_the_weighted_mean():
    table, weights = skewed(20, "survey")

    def chance(x):
        return 1 / (1 + np.exp(-model(x)))

    explainer = shap.Explainer(
        chance, gf.Background(table, weights), shap.links.logit, algorithm="gemfix"
    )
    truth = exact(chance, ROWS[0], table, weights, lambda p: np.log(p / (1 - p)))
    np.testing.assert_allclose(explainer(ROWS[0]).values, truth, atol=1e-9)


def test_the_surrogate_is_centred_on_the_weighted_rows():
    table, weights = skewed(600, "survey")
    e = shap.Explainer(quadratic, gf.Background(table, weights), algorithm="gbex")(ROWS)
    truth = np.array([exact(quadratic, row, table, weights) for row in ROWS])
    np.testing.assert_allclose(e.base_values, np.average(quadratic(table), 0, weights))
    assert relative_error(e.values, truth) < 0.02


@pytest.mark.parametrize("algorithm", ["gemfix", "gbex"])
@pytest.mark.parametrize("container", [np.asarray, lambda x: pd.DataFrame(x, columns=[*"abcde"])])
def test_a_kmeans_summary_gives_what_it_gives_in_shap(algorithm, container):
    def function(x):
        return quadratic(np.asarray(x))

    summary = shap.kmeans(container(np.random.default_rng(3).lognormal(size=(200, 5))), 4)
    explainer = shap.Explainer(function, summary, algorithm=algorithm)
    theirs = shap.KernelExplainer(function, summary).shap_values(ROWS, silent=True)
    np.testing.assert_allclose(explainer(container(ROWS)).values, theirs, atol=1e-3)
    file = io.BytesIO()
    explainer.save(file)
    again = shap.Explainer.load(io.BytesIO(file.getvalue()))
    np.testing.assert_allclose(again(container(ROWS)).values, theirs, atol=1e-3)


def test_a_row_of_no_weight_never_reaches_the_model():
    background = gf.Background([[0.0] * 5, [np.nan] * 5], weights=[2, 0])
    assert shap.Explainer(model, background, algorithm="gemfix")(ROWS[0]).base_values == 0


def test_a_series_of_weights_is_matched_by_label():
    frame = pd.DataFrame(ROWS, index=[7, 8, 9])
    shuffled = pd.Series({9: 5, 1: 100, 7: 2, 8: 3})
    np.testing.assert_allclose(gf.Background(frame, shuffled).weights, [0.2, 0.3, 0.5])
    with pytest.raises(ValueError, match=r"each label.*to_numpy"):
        gf.Background(frame, pd.Series([1, 2, 3]))


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ([1, -1, 2], "not negative, got -1.0 at position 1"),
        ([1, np.nan, 2], "finite"),
        ([1, np.inf, 2], "finite"),
        (pd.Series([1, None, 2], dtype="Int64"), "finite"),
        (np.ma.array([1, 2, 3], mask=[0, 1, 0]), "finite"),
        ([0, 0, 0], "No row has a weight"),
        ([1, 2], "2 weights for 3 background rows"),
        ("weight", "must be numbers"),
    ],
)
def test_bad_weights_are_refused(weights, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        shap.Explainer(model, gf.Background(ROWS, weights), algorithm="gemfix")(ROWS)


def test_a_checkpoint_is_for_its_own_weights(tmp_path):
    def run(weights):
        explainer = shap.Explainer(model, gf.Background(ROWS, weights), algorithm="gemfix")
        return explainer(ROWS, checkpoint=tmp_path).values

    np.testing.assert_array_equal(run([1, 2, 3]), run([1, 2, 3]))
    with pytest.raises(ValueError, match="background"):
        run([3, 2, 1])
