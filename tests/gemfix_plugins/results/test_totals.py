import numpy as np
import pytest
import shap

import gemfix_plugins as gf
from toy_games import network
from truth import coalitions, interaction, relative_error, shapley, tabular_game

D = 12


def tokens(seed):
    """Three outputs whose errors are neither independent nor alike."""
    first, second = network(D, seed), network(D, seed + 100)
    return lambda z: np.c_[first(z), second(z) - first(z) / 2, 3.0 * z[:, 0] * z[:, 5]]


def test_samples_are_what_the_game_was_asked(tmp_path):
    game = tokens(0)
    result = gf.GemFix(budget=100).explain_game(game, D)
    result.save(tmp_path / "saved")
    for each in result, gf.load(tmp_path / "saved"):
        asked, values = each.samples
        assert len(np.unique(asked, axis=0)) == each.evaluations == 100
        np.testing.assert_allclose(values, game(asked), atol=1e-12)
        np.testing.assert_array_equal(each.output(1).samples.values, values[:, 1])
    again = gf.GemFix().explain_samples(*result.samples)
    assert relative_error(again.values, result.values) < 0.1


def test_samples_hold_a_player_that_changes_nothing_as_present():
    row = np.array([1.0, 0.0, 2.0])
    explainer = shap.Explainer(lambda x: x.sum(1) ** 2, np.zeros((1, 3)), algorithm="gemfix")
    asked, values = explainer(row).result.samples
    assert asked.shape == (4, 3) and asked[:, 1].all()
    np.testing.assert_allclose(values, (asked @ row) ** 2)


def test_an_exact_total_is_the_summed_game():
    game = tokens(1)
    total = gf.GemFix(budget=2**D).explain_game(game, D).total()
    table = game(coalitions(D)).sum(1)
    assert total.exact and not total.std.any() and total.context.outputs == ("total",)
    np.testing.assert_allclose(total.values, shapley(game, D).sum(1), atol=1e-10)
    assert total.shapley_interaction([0, 5]) == pytest.approx(interaction(table, [0, 5]))


def test_a_total_has_error_bars_of_its_own():
    covered, widths = [], []
    for seed in range(8):
        result = gf.GemFix(budget=128, seed=seed).explain_game(tokens(seed), D)
        total = result.total()
        np.testing.assert_allclose(total.values, result.values.sum(1))
        errors = total.values - shapley(tokens(seed), D).sum(1)
        covered.append(np.abs(errors) <= 1.96 * total.std)
        widths.append(total.std.sum() / result.std.sum())
        assert np.isfinite(total.pairwise_std).all()
        np.testing.assert_allclose(total.pairwise.sum(1), total.values)
    assert np.mean(covered) > 0.85 and np.mean(widths) < 0.85


@pytest.mark.parametrize("kernel", ["learned", "paper"])
def test_terms_that_cancel_leave_the_total(kernel, tmp_path):
    def game(z):
        pair = 2.0 * z[:, 0] * z[:, 1]
        return np.c_[pair, z[:, 2] * z[:, 3] - pair]

    gf.GemFix(kernel=kernel).explain_game(game, 5).save(tmp_path / "both")
    gf.load(tmp_path / "both").total().save(tmp_path / "total")
    terms = gf.load(tmp_path / "total").interactions
    # The printed method's ridge leaves many tiny terms in every output.
    clear = {key: value for key, value in terms.items() if abs(value) > 0.01 * (kernel == "paper")}
    assert clear == {(2, 3): pytest.approx(1, abs=0.01)}


def test_a_total_without_samples_adds_the_errors():
    rng = np.random.default_rng(0)
    background, row = rng.normal(size=(40, 9)), rng.normal(size=9) + 2

    def model(x):
        return np.c_[x[:, 0] * x[:, 1] + np.tanh(x.sum(1)), x[:, 2] * x[:, 3] - x[:, 0] * x[:, 1]]

    results = shap.Explainer(model, background, algorithm="gemfix")(row[None], max_evals=128).result
    total, game = results.total()[0], tabular_game(model, row, background)
    assert results[0].samples is None
    assert np.mean(np.abs(total.values - shapley(game, 9).sum(1)) <= 1.96 * total.std) > 0.85
    assert (2, 3) in total.interactions and (0, 1) not in total.interactions
